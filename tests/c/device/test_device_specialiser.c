// The SPIR-V specialiser keeps a kernel's meaning, and leaves no variable index into its arrays.
#include "base/memory.h"
#include "base/numbers.h"
#include "device/spirv/module.h"
#include "support/devices.h"

extern const rp_kernel_code control_flow_kernel;

enum {
    INPUTS = 48,
    SKIPPED = 11,
    MOST_COUNT = 5,
    OP_ACCESS_CHAIN = 65,
    STORAGE_FUNCTION = 7,
};

typedef struct constants {
    int32_t count, mode;
} constants;

static const constants cases[] = {{1, 0}, {3, 1}, {2, 2}, {MOST_COUNT, 3}};

static rp_kernel_options options_for(const constants *c)
{
    return (rp_kernel_options){sizeof(rp_kernel_options), {1}, c, 2};
}

static int apply(int mode, int x)
{
    x = mode == 0 ? x + 1 : mode < 3 ? x * 3 : (mode == 3 ? x - 7 : x) ^ 5;
    return x > 40 && mode > 1 ? x - 40 : x;
}

static int expected_for(constants c, int x)
{
    int held[2 * MOST_COUNT], total = 299 * 300 / 2;
    for (int i = 0; i < 2 * c.count; i++) {
        held[i] = apply(c.mode + i % 2, x + i / 2);
        total += held[i] & 1 ? 0 : held[RP_MAX(i - 1, 0)];
    }
    total += x <= 9 && (c.mode == 1 || x < 3);
    total += x % 4 ? 2 + 5 * (x % 4 - 1) : 0;
    int trips = RP_MIN(c.count, x) + 2;
    while (trips < x)
        trips += 2;
    total += (x > 9 ? 4000 : 1000) + (x % 4 ? 500 : 200) + 17 * apply(x % 8, 3) + 31 * trips;
    return x == SKIPPED ? x : total;
}

static void every_construct_keeps_its_meaning(void **state)
{
    rig *r = *state;
    uint32_t inputs[INPUTS];
    for (uint32_t x = 0; x < INPUTS; x++)
        inputs[x] = x;
    for (const constants *c = cases; c < cases + RP_COUNT_OF(cases); c++) {
        rp_tensor *values = make_words(r, RP_MEMORY_READBACK, INPUTS, inputs);
        rp_kernel *kernel;
        rp_kernel_options options = options_for(c);
        assert_ok(rp_kernel_create(r->device, &control_flow_kernel, &options, &kernel));
        rp_dispatch dispatch = {sizeof dispatch,     kernel,          (rp_range[]){{values}}, 1,
                                &(int32_t){SKIPPED}, sizeof(int32_t), .groups = {INPUTS}};
        assert_ok(rp_sequence_dispatch(r->sequence, &dispatch));
        assert_ok(rp_sequence_run(r->sequence));
        const int32_t *seen = rp_tensor_data(values);
        for (int x = 0; x < INPUTS; x++)
            assert_int_equal(seen[x], expected_for(*c, x));

        rp_sequence_clear(r->sequence);
        rp_kernel_release(kernel);
        rp_tensor_release(values);
    }
}

typedef struct unknowns {
    int indices, lengths; // Those of arrays that are not plain constants.
} unknowns;

static unknowns count_unknowns(const rp_kernel_code *code)
{
    rp_spirv_module module = {0};
    assert_ok(rp_spirv_index(&module, code, &(rp_spirv){0}));
    unknowns count = {0};
    rp_spirv_instruction next;
    for (size_t position = 0; rp_spirv_next(&module, &position, &next);) {
        rp_spirv_instruction type = rp_spirv_operand_id(&module, next, 0)->definition;
        count.indices += next.op == OP_ACCESS_CHAIN &&
                         rp_spirv_operand(type, 1) == STORAGE_FUNCTION &&
                         !rp_spirv_operand_id(&module, next, 3)->definition.op;
        count.lengths += next.op == OP_TYPE_ARRAY &&
                         rp_spirv_operand_id(&module, next, 2)->definition.op != OP_CONSTANT;
    }
    rp_free(module.ids);
    return count;
}

static void arrays_are_left_with_constant_indices_and_lengths(void **state)
{
    unknowns before = count_unknowns(&control_flow_kernel);
    assert_true(before.indices > 0 && before.lengths > 0);
    for (const constants *c = cases; c < cases + RP_COUNT_OF(cases); c++) {
        rp_spirv spirv = {0};
        assert_ok(rp_spirv_read(&(rp_compilation){&control_flow_kernel, options_for(c)},
                                &(rp_kernel){.device = ((rig *)*state)->device}, &spirv));
        uint32_t *words;
        size_t size;
        assert_ok(rp_spirv_specialise(&control_flow_kernel, &spirv, &words, &size));
        rp_kernel_code code = {sizeof code, .spirv = words, .spirv_size = size};
        unknowns after = count_unknowns(&code);
        assert_int_equal(after.indices, 0);
        assert_int_equal(after.lengths, 0);
        rp_free(words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_construct_keeps_its_meaning),
        cmocka_unit_test(arrays_are_left_with_constant_indices_and_lengths),
    };
    return run_device_tests(tests, NULL);
}
