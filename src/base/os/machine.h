// How much of the machine this process may use.
#ifndef RP_BASE_OS_MACHINE_H
#define RP_BASE_OS_MACHINE_H

#include <stdint.h>

// How many threads the process can run at once, given its affinity mask and its cgroup's quota.
uint32_t rp_machine_processors(void);

// The bytes of memory and swap that the machine has, or the cgroup's limit if that is less.
uint64_t rp_machine_memory(void);

// A bit for each kind of GPU that the kernel has a driver for. No driver library is loaded.
uint32_t rp_machine_gpu_kinds(void);

// These give what the tightest cgroup allows, or 0 if none has a limit. Processors are rounded up.
// `membership` is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup.
uint64_t rp_cgroup_processors(const char *membership, const char *root);
uint64_t rp_cgroup_memory(const char *membership, const char *root);

#endif
