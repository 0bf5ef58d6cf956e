// How many processors and how much memory the process may use.
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/os/machine.h"
#include "support/testing.h"

static void the_count_follows_the_affinity_mask(void **state)
{
    (void)state;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(rp_machine_processors(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

static void put(const char *root, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    rp_file_make_folders(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void quotas_of_both_cgroup_versions_bind(void **state)
{
    (void)state;
    char root[] = "cgroup-XXXXXX", membership[64];
    assert_non_null(mkdtemp(root));
    snprintf(membership, sizeof membership, "%s/self", root);
    assert_int_equal(rp_cgroup_processors(membership, root), 0);

    put(root, "self", "0::/outer/inner\n");
    put(root, "outer/inner/cpu.max", "max 100000\n");
    assert_int_equal(rp_cgroup_processors(membership, root), 0);
    put(root, "outer/cpu.max", "250000 100000\n");
    assert_int_equal(rp_cgroup_processors(membership, root), 3);

    put(root, "self", "5:memory:/\n4:cpu,cpuacct:/hidden/by/the/container\n");
    put(root, "cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    put(root, "cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(rp_cgroup_processors(membership, root), 0);
    put(root, "cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
    assert_int_equal(rp_cgroup_processors(membership, root), 2);

    assert_int_equal(rp_cgroup_memory(membership, root), 0);
    put(root, "memory/memory.limit_in_bytes", "6000000000\n");
    assert_int_equal(rp_cgroup_memory(membership, root), 6000000000);
    put(root, "self", "0::/outer/inner\n");
    put(root, "outer/inner/memory.max", "max\n");
    put(root, "outer/memory.max", "4096\n");
    assert_int_equal(rp_cgroup_memory(membership, root), 4096);
    nftw(root, remove_entry, 8, FTW_DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_count_follows_the_affinity_mask),
        cmocka_unit_test(quotas_of_both_cgroup_versions_bind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
