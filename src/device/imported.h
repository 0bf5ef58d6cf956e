// Imported memory: offering it to the driver, and copying it where the driver cannot use it.
#ifndef RP_DEVICE_IMPORTED_H
#define RP_DEVICE_IMPORTED_H

#include "device/recording.h"

// Checks what does not depend on the tensor's size.
rp_status rp_imported_check(const rp_import *memory, rp_dtype dtype);

// Gives a buffer the first `size` bytes of the memory that it describes, or else storage of its own
// to copy them through. Close it even if this fails, after the driver has destroyed the buffer.
rp_status rp_imported_open(rp_buffer *buffer, size_t size);
void rp_imported_close(const rp_imported *imported);

// The rest also take buffers that are not imported, and do nothing with them.

// Fails if the buffer is read-only.
rp_status rp_imported_check_write(const rp_buffer *buffer);

// The host's own accesses to the memory go between these two.
void rp_imported_begin_access(const rp_imported *imported, bool writes);
void rp_imported_end_access(const rp_imported *imported, bool writes);

// These copy what a recording reads before it is issued, and what it wrote once it has finished.
void rp_imported_copy_in(const rp_recording *recording);
void rp_imported_copy_out(const rp_recording *recording);

#endif
