// How many processors the process may use.
#include "base/threads.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

// Number `index` in a file of one line, or 0 if it is absent or a word, such as "max".
static long long read_number(const char *folder, const char *name, int index)
{
    char path[PATH_MAX + 32], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *cursor = fgets(line, sizeof line, file);
    fclose(file);

    long long number = 0;
    for (int i = 0; cursor && i <= index; i++)
        number = strtoll(cursor, &cursor, 10);
    return number;
}

static uint32_t quota_of_group(const char *folder, bool is_unified)
{
    long long quota = read_number(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = is_unified ? read_number(folder, "cpu.max", 1)
                                  : read_number(folder, "cpu.cfs_period_us", 0);
    if (quota <= 0 || period <= 0)
        return 0;
    return (uint32_t)RP_MIN((quota - 1) / period + 1, RP_MAX_THREADS);
}

// 0 is no limit.
static uint32_t tighter(uint32_t a, uint32_t b)
{
    return a && b ? RP_MIN(a, b) : a + b;
}

// A line is "number:controllers:/group", with no controllers in version 2. Every ancestor's quota
// binds too, and in a container only the mount's top may be visible.
static uint32_t quota_of_line(char *line, const char *root)
{
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
        return 0;
    *group++ = '\0';
    group[strcspn(group, "\n")] = '\0';
    bool is_unified = !*controllers;
    if (!is_unified && !strstr(controllers, "cpu"))
        return 0;

    uint32_t quota = 0;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) < PATH_MAX)
            quota = tighter(quota, quota_of_group(folder, is_unified));
    }
    return quota;
}

uint32_t rp_threads_quota(const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;
    uint32_t quota = 0;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        quota = tighter(quota, quota_of_line(line, root));
    fclose(file);
    return quota;
}

uint32_t rp_threads_available(void)
{
    cpu_set_t mask;
    long count = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
    return tighter((uint32_t)RP_CLAMP(count, 1, RP_MAX_THREADS),
                   rp_threads_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
