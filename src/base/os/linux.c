// machine.h and processor.h for Linux, which answers through /proc, /sys and the auxiliary vector.
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/os/machine.h"
#include "base/os/processor.h"

// Returns `line`, which now holds the first line of the file, or NULL if there is no such line.
static char *read_line(const char *folder, const char *name, char *line, int capacity)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    line = fgets(line, capacity, file);
    fclose(file);
    return line;
}

// machine.h

typedef struct resource {
    const char *controller; // Its name in version 1 of cgroups.
    uint64_t (*limit_of_group)(const char *folder, bool is_unified);
} resource;

// Gives number `index` of a file of one line, or 0 if that is absent or is a word, such as "max".
static long long read_number(const char *folder, const char *name, int index)
{
    char line[64];
    char *cursor = read_line(folder, name, line, sizeof line);
    long long number = 0;
    for (int i = 0; cursor && i <= index; i++)
        number = strtoll(cursor, &cursor, 10);
    return number;
}

static uint64_t processors_of_group(const char *folder, bool is_unified)
{
    long long quota = read_number(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = is_unified ? read_number(folder, "cpu.max", 1)
                                  : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? (uint64_t)((quota - 1) / period + 1) : 0;
}

static uint64_t memory_of_group(const char *folder, bool is_unified)
{
    long long limit = read_number(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", 0);
    return (uint64_t)RP_MAX(limit, 0);
}

// Gives the tighter of two limits, where 0 stands for no limit.
static uint64_t tighter(uint64_t a, uint64_t b)
{
    return a && b ? RP_MIN(a, b) : a + b;
}

// A line is "number:controllers:/group", with no controllers in version 2. Every ancestor's limit
// binds too, and in a container only the mount's top may be visible.
static uint64_t limit_of_line(resource wanted, char *line, const char *root)
{
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
        return 0;
    *group++ = '\0';
    group[strcspn(group, "\n")] = '\0';
    bool is_unified = !*controllers;
    if (!is_unified && !strstr(controllers, wanted.controller))
        return 0;

    uint64_t limit = 0;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) < PATH_MAX)
            limit = tighter(limit, wanted.limit_of_group(folder, is_unified));
    }
    return limit;
}

static uint64_t limit_of(resource wanted, const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;
    uint64_t limit = 0;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        limit = tighter(limit, limit_of_line(wanted, line, root));
    fclose(file);
    return limit;
}

uint64_t rp_cgroup_processors(const char *membership, const char *root)
{
    return limit_of((resource){"cpu", processors_of_group}, membership, root);
}

uint64_t rp_cgroup_memory(const char *membership, const char *root)
{
    return limit_of((resource){"memory", memory_of_group}, membership, root);
}

static const char own_membership[] = "/proc/self/cgroup";
static const char own_root[] = "/sys/fs/cgroup";

uint32_t rp_machine_processors(void)
{
    cpu_set_t mask;
    long count = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
    return (uint32_t)tighter((uint64_t)RP_MAX(count, 1),
                             rp_cgroup_processors(own_membership, own_root));
}

uint64_t rp_machine_memory(void)
{
    struct sysinfo info = {0};
    sysinfo(&info);
    return tighter(((uint64_t)info.totalram + info.totalswap) * info.mem_unit,
                   rp_cgroup_memory(own_membership, own_root));
}

// processor.h

bool rp_processor_has(rp_processor_feature feature)
{
    // The bits of AT_HWCAP are part of the kernel's ABI, but C libraries give them different names.
    switch (feature) {
#if defined(__aarch64__)
    case RP_PROCESSOR_DOT_PRODUCT: return getauxval(AT_HWCAP) >> 20 & 1;
#elif defined(__arm__)
    case RP_PROCESSOR_NEON: return getauxval(AT_HWCAP) >> 12 & 1;
#endif
    default: return false;
    }
}

// Reads one of the files in which the kernel describes a core, such as "cache/index2/size".
static bool read_core_file(unsigned core, const char *name, char *line, int capacity)
{
    char folder[48];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%u", core);
    return read_line(folder, name, line, capacity);
}

// On Arm, the cores of a cluster may share the cache. The kernel lists them as "0" or "0-3".
static long cache_size_from_kernel(void)
{
    char size[32], cores[32];
    if (!read_core_file(0, "cache/index2/size", size, sizeof size) ||
        !read_core_file(0, "cache/index2/shared_cpu_list", cores, sizeof cores))
        return 0;
    const char *last = strchr(cores, '-');
    return strtol(size, NULL, 10) * 1024 / (last ? strtol(last + 1, NULL, 10) + 1 : 1);
}

size_t rp_processor_cache_size(void)
{
    long size = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE // Only glibc has this.
    size = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    if (size <= 0)
        size = cache_size_from_kernel();
    return (size_t)RP_MAX(size, 0);
}
