// The memory plan, against brute force.
#include "backend/memory_plan.h"
#include "support/testing.h"

static void assert_blocks_are_apart(const rp_block *blocks, size_t count, uint64_t alignment,
                                    uint64_t limit)
{
    for (const rp_block *a = blocks; a < blocks + count; a++) {
        assert_true(a->offset % alignment == 0 && a->offset + a->size <= limit);
        for (const rp_block *b = blocks; b < a; b++)
            assert_true(a->arena != b->arena || a->first > b->last || b->first > a->last ||
                        a->offset >= b->offset + b->size || b->offset >= a->offset + a->size);
    }
}

static void blocks_with_very_many_rivals_do_not_overlap(void **state)
{
    (void)state;
    enum {
        COUNT = 3000,
        LIMIT = 1 << 20
    };
    static rp_block blocks[COUNT];
    random_source source = {3};
    for (size_t i = 0; i < COUNT; i++) {
        size_t first = (size_t)random_integer(&source, 0, COUNT);
        blocks[i] = (rp_block){(uint64_t)random_integer(&source, 1, 5000), first,
                               first + (size_t)random_integer(&source, 0, i % 2 ? 3 : COUNT)};
    }
    assert_ok(rp_blocks_place(blocks, COUNT, 16, LIMIT));
    assert_blocks_are_apart(blocks, COUNT, 16, LIMIT);
}

static void blocks_that_live_together_do_not_overlap(void **state)
{
    (void)state;
    enum {
        COUNT = 200,
        ALIGNMENT = 64,
        LIMIT = 8000
    };
    random_source source = {2};
    rp_block blocks[COUNT];
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = (rp_block){(uint64_t)random_integer(&source, 1, 5000), i,
                               i + (size_t)random_integer(&source, 0, 6)};
        total += blocks[i].size;
    }
    assert_ok(rp_blocks_place(blocks, COUNT, ALIGNMENT, LIMIT));
    assert_blocks_are_apart(blocks, COUNT, ALIGNMENT, LIMIT);
    uint64_t used = 0;
    for (size_t arena = 0; arena < COUNT; arena++)
        used += rp_blocks_arena_size(blocks, COUNT, arena);
    assert_in_range(used, LIMIT + 1, total / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_with_very_many_rivals_do_not_overlap),
        cmocka_unit_test(blocks_that_live_together_do_not_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
