// machine.h and processor.h for Linux, which answers through /proc, /sys and the auxiliary vector.
#include <errno.h>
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

// The bits go into keys of the tuning file, so a new kind goes at the end.
uint32_t rp_machine_gpu_kinds(void)
{
    static const char *const nodes[] = {
        "/dev/dri",            // Every driver in the mainline kernel.
        "/proc/driver/nvidia", // Its library makes its nodes when it first needs them.
        "/dev/nvidiactl",
        "/dev/nvhost-gpu", // Jetson.
        "/dev/nvgpu",
        "/dev/kfd", // ROCm.
        "/dev/dxg", // Windows' subsystem for Linux.
        "/dev/mali",
        "/dev/mali0",
        "/dev/kgsl-3d0", // Adreno.
        "/dev/galcore",  // Vivante.
        "/dev/pvrsrvkm", // PowerVR.
        "/dev/pvr_sync",
        "/dev/vcio", // VideoCore IV.
    };
    uint32_t kinds = 0;
    for (size_t i = 0; i < RP_COUNT_OF(nodes); i++) {
        // A sandbox may forbid the question, and still let a driver open its node.
        if (access(nodes[i], F_OK) == 0 || errno != ENOENT)
            kinds |= 1U << i;
    }
    return kinds;
}

// processor.h

bool rp_processor_has(rp_processor_feature feature)
{
    // The bits of AT_HWCAP are part of the kernel's ABI, but C libraries give them different names.
    switch (feature) {
#if defined(__aarch64__)
    case RP_PROCESSOR_DOT_PRODUCT: return getauxval(AT_HWCAP) >> 20 & 1;
    case RP_PROCESSOR_HALVES: return getauxval(AT_HWCAP) >> 10 & 1;
    case RP_PROCESSOR_INT8_MATRICES: return getauxval(AT_HWCAP2) >> 13 & 1;
#elif defined(__arm__)
    case RP_PROCESSOR_NEON: return getauxval(AT_HWCAP) >> 12 & 1;
#endif
    default: return false;
    }
}

// Gives a core's share of its second-level cache, which on Arm may serve a whole cluster. `folder`
// describes the core.
static size_t cache_share(const char *folder)
{
    char list[256];
    rp_core_set sharers;
    if (!read_line(folder, "cache/index2/shared_cpu_list", list, sizeof list))
        return 0;
    list[strcspn(list, "\n")] = '\0';
    long long kibibytes = read_number(folder, "cache/index2/size", 0);
    if (!rp_core_set_parse(list, &sharers) || kibibytes < 0 || kibibytes > 1 << 20)
        return 0;
    return (size_t)kibibytes * 1024 / rp_core_set_count(&sharers);
}

// The first core of a kind speaks for the rest, so that a large machine costs few more reads.
static void add_core(const char *root, unsigned core, rp_core_kind model, rp_processor *processor)
{
    rp_core_kind *kind = processor->kinds, *end = kind + processor->kind_count;
    while (kind < end && (kind->implementer != model.implementer || kind->part != model.part))
        kind++;
    if (kind == processor->kinds + RP_MAX_CORE_KINDS)
        return;
    if (kind == end) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%u", root, core);
        *kind = model;
        kind->capacity = (unsigned)read_number(folder, "cpu_capacity", 0);
        kind->cache_size = cache_share(folder);
        processor->kind_count++;
    }
    rp_core_set_add(&kind->cores, core);
}

// Whether a line of /proc/cpuinfo is "NAME : NUMBER", where the number may be hexadecimal.
static bool read_field(const char *line, const char *name, unsigned *out_number)
{
    if (strncmp(line, name, strlen(name)) != 0)
        return false;
    line += strlen(name);
    line += strspn(line, " \t");
    if (*line == ':')
        *out_number = (unsigned)strtoul(line + 1, NULL, 0);
    return *line == ':';
}

void rp_processor_read_kinds(const char *root, rp_processor *processor)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/cpuinfo", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return;
    rp_core_kind model = {0};
    for (unsigned core = RP_MAX_CORES; fgets(line, sizeof line, file);) {
        read_field(line, "processor", &core);
        read_field(line, "CPU implementer", &model.implementer);
        if (read_field(line, "CPU part", &model.part) && core < RP_MAX_CORES)
            add_core(root, core, model, processor);
    }
    fclose(file);
}

void rp_processor_describe(rp_processor *out_processor)
{
    *out_processor = (rp_processor){.allowed = rp_thread_cores()};
#if defined(__aarch64__) || defined(__arm__)
    rp_processor_read_kinds("", out_processor);
#endif
#ifdef _SC_LEVEL2_CACHE_SIZE // Only glibc has this.
    long size = sysconf(_SC_LEVEL2_CACHE_SIZE);
    out_processor->cache_size = (size_t)RP_MAX(size, 0);
#endif
    if (!out_processor->cache_size)
        out_processor->cache_size = cache_share("/sys/devices/system/cpu/cpu0");
}

_Static_assert(sizeof(rp_core_set) == sizeof(cpu_set_t), "a set of cores is the kernel's mask");

rp_core_set rp_thread_cores(void)
{
    rp_core_set cores = {0};
    sched_getaffinity(0, sizeof cores, (cpu_set_t *)&cores);
    return cores;
}

void rp_thread_set_cores(const rp_core_set *cores)
{
    sched_setaffinity(0, sizeof *cores, (const cpu_set_t *)cores);
}
