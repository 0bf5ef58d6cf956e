// Compiled kernels on disk, one file each, so that processes need no lock to share a folder.
#ifndef RP_DEVICE_KERNEL_CACHE_H
#define RP_DEVICE_KERNEL_CACHE_H

#include "device/driver.h"

// A folder that would grow past this size loses its least recently used files.
enum {
    RP_KERNEL_CACHE_BYTES = 256 << 20
};

// Asks the driver to create `kernel`, using and updating the device's cache folder if it has one.
rp_status rp_kernel_compile(rp_kernel *kernel, rp_compilation *compilation);

#endif
