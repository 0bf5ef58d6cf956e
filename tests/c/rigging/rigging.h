// Counts, and on request fails, the library's calls to the allocator and to the GPU drivers. The
// linker sends them here, so the library under test is the one that ships.
#ifndef TESTS_RIGGING_RIGGING_H
#define TESTS_RIGGING_RIGGING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct host_rigging {
    atomic_long requests_left; // The allocation or new thread that takes this to 0 fails.
    atomic_long live_blocks;
    atomic_long live_bytes;
} host_rigging;

typedef enum driver_fault {
    FAULT_NO_MEMORY, // In one call.
    FAULT_LOST,      // In that call and every later one.
} driver_fault;

typedef struct driver_rigging {
    atomic_long calls_left; // The call that takes this to 0 fails.
    _Atomic driver_fault fault;
    const char *_Atomic only;   // Unless it is NULL, the name of the one function that counts.
    const char *_Atomic victim; // The name of the call that failed first.
    atomic_bool is_lost;
    atomic_bool hangs;             // A wait for the device lasts as long as this is set.
    atomic_uint wait_delay_us;     // Added to each such wait.
    atomic_bool poses_as_hardware; // A Vulkan device says that it is an integrated GPU.
    atomic_bool computes_roughly;  // Kernels are rewritten by the two functions below.
    atomic_long live_handles;
    atomic_long made_handles; // It never goes down.
} driver_rigging;

extern host_rigging rigged_host;
extern driver_rigging rigged_drivers;

void fail_driver_call(long number, const char *only, driver_fault fault);
void mend_drivers(void);

// Copies of a kernel whose quotients and roots are not exact. The caller frees them. The size is in
// bytes, and is updated.
uint32_t *roughen_spirv(const uint32_t *words, size_t *size);
char *roughen_opencl(const char *source);

#endif
