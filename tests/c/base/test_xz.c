// The decoder of packed kernels, against the encoder in CMake.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/xz.h"
#include "support/testing.h"

enum {
    NOISE_BYTES = 150000, // More than two chunks' worth, which are stored as they are.
    SIZE = 600000,
    DAMAGED_SIZE = 3000,
};

static uint8_t original[SIZE], unpacked[SIZE];

static uint32_t next_random(void)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 33);
}

// Literals of a small alphabet and matches of every length and distance, with noise in the middle.
static void make_original(void)
{
    size_t distances[4] = {1, 1, 1, 1};
    for (size_t at = 0; at < SIZE;) {
        bool is_noise = at > SIZE / 2 && at < SIZE / 2 + NOISE_BYTES;
        original[at++] = (uint8_t)(next_random() % (is_noise ? 256 : 40));
        size_t *distance = &distances[next_random() % 4];
        if (next_random() % 2)
            *distance = 1 + next_random() % (1u << next_random() % 19) % at;
        size_t length = is_noise ? 0 : next_random() % (1u << next_random() % 9);
        for (; length-- && at < SIZE; at++)
            original[at] = original[at - *distance];
    }
}

static rp_file_contents pack(size_t size)
{
    static const char script[] =
        "file(ARCHIVE_CREATE OUTPUT test_xz.xz PATHS test_xz.raw FORMAT raw COMPRESSION XZ)";
    assert_ok(rp_file_replace("test_xz.raw", original, size));
    assert_ok(rp_file_replace("test_xz.cmake", script, strlen(script)));
    assert_int_equal(system("\"" CMAKE_PROGRAM "\" -P test_xz.cmake"), 0);
    rp_file_contents file;
    assert_ok(rp_file_read("test_xz.xz", &file));
    assert_false(remove("test_xz.raw") || remove("test_xz.cmake") || remove("test_xz.xz"));
    return file;
}

static void test_round_trips(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 77, SIZE};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        rp_file_contents file = pack(sizes[i]);
        assert_true(rp_xz_unpack(file.data, file.size, unpacked, sizes[i]));
        assert_memory_equal(unpacked, original, sizes[i]);
        assert_false(rp_xz_unpack(file.data, file.size, unpacked, sizes[i] - 1));
        rp_file_free(&file);
    }
}

// The sanitizers judge the runs on flipped bits.
static void test_damage_stays_in_bounds(void **state)
{
    (void)state;
    rp_file_contents file = pack(DAMAGED_SIZE);
    uint8_t *copy = malloc(file.size), *bytes = malloc(DAMAGED_SIZE);
    for (size_t at = 0; copy && at < file.size; at++) {
        memcpy(copy, file.data, file.size);
        if (at < file.size / 2)
            assert_false(rp_xz_unpack(copy, at, bytes, DAMAGED_SIZE));
        copy[at] ^= (uint8_t)(1 << at % 8);
        rp_xz_unpack(copy, file.size, bytes, DAMAGED_SIZE);
    }
    free(copy);
    free(bytes);
    rp_file_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_round_trips),
        cmocka_unit_test(test_damage_stays_in_bounds),
    };
    make_original();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
