// Telling a board's cores apart, from files like those that its kernel has, and choosing among
// them.
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/support/cores.h"
#include "base/file.h"
#include "base/numbers.h"
#include "support/testing.h"

typedef struct cluster {
    unsigned count, implementer, part;
    unsigned capacity, cache_kibibytes; // A kernel that does not say has 0.
    bool shares_cache;
} cluster;

typedef cluster board[4];

static const board rk3588 = {{4, 0x41, 0xd05, 530, 128}, {4, 0x41, 0xd0b, 1024, 512}};
static const board rk3399 = {{4, 0x41, 0xd03, 381, 512, true}, {2, 0x41, 0xd08, 1024, 1024, true}};
static const board rk3399_of_old_kernel = {{4, 0x41, 0xd03}, {2, 0x41, 0xd08}};
static const board rk3566 = {{4, 0x41, 0xd05, 1024}};
static const board pi4 = {{4, 0x41, 0xd08, 1024, 1024, true}};
static const board pi5 = {{4, 0x41, 0xd0b, 1024, 512}};
static const board s922x = {{2, 0x41, 0xd03, 592}, {4, 0x41, 0xd09, 1024}};
static const board snapdragon_888 = {
    {4, 0x41, 0xd05, 325}, {3, 0x41, 0xd41, 828}, {1, 0x41, 0xd44, 1024}};
static const board apple_m1 = {{4, 0x61, 0x022, 459}, {4, 0x61, 0x023, 1024}};

static void write_file(const char *folder, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    rp_file_make_folders(path);
    FILE *file = fopen(path, "a");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void write_core(const char *root, const cluster *c, unsigned first, unsigned core)
{
    char folder[128], text[320];
    snprintf(text, sizeof text,
             "processor\t: %u\nBogoMIPS\t: 48.00\nFeatures\t: fp asimd evtstrm crc32 cpuid\n"
             "CPU implementer\t: 0x%02x\nCPU architecture: 8\nCPU variant\t: 0x2\n"
             "CPU part\t: 0x%03x\nCPU revision\t: 0\n\n",
             core, c->implementer, c->part);
    write_file(root, "proc/cpuinfo", text);
    snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%u", root, core);
    snprintf(text, sizeof text, "%u\n", c->capacity);
    if (c->capacity)
        write_file(folder, "cpu_capacity", text);
    snprintf(text, sizeof text, "%uK\n", c->cache_kibibytes);
    if (c->cache_kibibytes)
        write_file(folder, "cache/index2/size", text);
    if (c->shares_cache)
        snprintf(text, sizeof text, "%u-%u\n", first, first + c->count - 1);
    else
        snprintf(text, sizeof text, "%u\n", core);
    write_file(folder, "cache/index2/shared_cpu_list", text);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

// Reads the board's files, for a process that may use the cores of `allowed`.
static rp_processor read_board(const board clusters, const char *allowed)
{
    char root[] = "/tmp/redpoll-cores-XXXXXX";
    assert_non_null(mkdtemp(root));
    for (unsigned first = 0; clusters->count; first += clusters++->count)
        for (unsigned core = first; core < first + clusters->count; core++)
            write_core(root, clusters, first, core);
    write_file(root, "proc/cpuinfo", "Serial\t\t: 10000000a1b2c3d4\nModel\t\t: A board\n");
    rp_processor processor = {0};
    assert_true(rp_core_set_parse(allowed, &processor.allowed));
    rp_processor_read_kinds(root, &processor);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return processor;
}

static void each_board_gets_its_cores_name_and_cache(void **state)
{
    (void)state;
    static const struct {
        const cluster *board;
        const char *allowed, *wanted;
        uint32_t threads;
        const char *chosen, *name;
        size_t cache_kibibytes;
    } cases[] = {
        {rk3588, "0-7", NULL, 0, "4-7", "Cortex-A76", 512},
        {rk3588, "0-7", "", 2, "4-7", "Cortex-A76", 512},
        {rk3588, "0-7", NULL, 5, "0-7", "Cortex-A76 + Cortex-A55", 128},
        {rk3588, "0-7", "big", 8, "4-7", "Cortex-A76", 512},
        {rk3588, "0-7", "little", 0, "0-3", "Cortex-A55", 128},
        {rk3588, "0-7", "all", 0, "0-7", "Cortex-A76 + Cortex-A55", 128},
        {rk3588, "0-7", "7,4-5", 0, "4-5,7", "Cortex-A76", 512},
        {rk3588, "2-5", NULL, 0, "4-5", "Cortex-A76", 512},
        {rk3588, "0-2", NULL, 0, "0-2", "Cortex-A55", 128},
        {rk3399, "0-5", NULL, 0, "4-5", "Cortex-A72", 512},
        {rk3399, "0-5", "little", 0, "0-3", "Cortex-A53", 128},
        {rk3399_of_old_kernel, "0-5", NULL, 0, "4-5", "Cortex-A72", 256},
        {rk3566, "0-3", "big", 0, "0-3", "Cortex-A55", 256},
        {pi4, "0-3", NULL, 0, "0-3", "Cortex-A72", 256},
        {pi5, "0-3", NULL, 0, "0-3", "Cortex-A76", 512},
        {s922x, "0-5", NULL, 0, "2-5", "Cortex-A73", 256},
        {snapdragon_888, "0-7", NULL, 0, "4-7", "Cortex-X1 + Cortex-A78", 256},
        {apple_m1, "0-7", NULL, 0, "4-7", "Arm core 61:023", 256},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        rp_processor processor = read_board(cases[i].board, cases[i].allowed);
        rp_cpu_cores cores;
        assert_ok(rp_cpu_cores_choose(&processor, cases[i].wanted, cases[i].threads, &cores));
        assert_string_equal(rp_core_set_text(&cores.set).text, cases[i].chosen);
        assert_int_equal(cores.is_confined, strcmp(cases[i].chosen, cases[i].allowed) != 0);
        assert_string_equal(cores.name, cases[i].name);
        assert_int_equal(cores.cache_size, cases[i].cache_kibibytes << 10);
    }
}

static void a_choice_that_cannot_be_met_is_refused(void **state)
{
    (void)state;
    rp_processor processor = read_board(rk3588, "0-3");
    rp_cpu_cores cores;
    assert_fails(rp_cpu_cores_choose(&processor, "big", 0, &cores), RP_ERROR_ARGUMENT,
                 "(0-3) is a big one");
    assert_fails(rp_cpu_cores_choose(&processor, "3-5,9", 0, &cores), RP_ERROR_ARGUMENT,
                 "cores 4-5,9: this process may use only 0-3");
    static const char *const malformed[] = {"fast", "1,",  ",1",   "3-1", "-1",
                                            "1-",   "0 1", "1024", "0x1", "0-99999999999999999999"};
    for (size_t i = 0; i < RP_COUNT_OF(malformed); i++)
        assert_fails(rp_cpu_cores_choose(&processor, malformed[i], 0, &cores), RP_ERROR_ARGUMENT,
                     "a list such as");
    processor = read_board(pi5, "0-3");
    assert_fails(rp_cpu_cores_choose(&processor, "little", 0, &cores), RP_ERROR_ARGUMENT,
                 "is a little one");
}

static void a_list_of_cores_survives_being_written_and_read(void **state)
{
    (void)state;
    random_source source = {1};
    for (int round = 0; round < 2000; round++) {
        char text[9] = "";
        for (int64_t i = random_integer(&source, 0, 8); i-- > 0;)
            text[i] = "01239-,,"[random_integer(&source, 0, 7)];
        rp_core_set set, again;
        if (!rp_core_set_parse(text, &set))
            continue;
        assert_true(rp_core_set_parse(rp_core_set_text(&set).text, &again));
        assert_memory_equal(&set, &again, sizeof set);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_board_gets_its_cores_name_and_cache),
        cmocka_unit_test(a_choice_that_cannot_be_met_is_refused),
        cmocka_unit_test(a_list_of_cores_survives_being_written_and_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
