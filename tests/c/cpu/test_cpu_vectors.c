// The CPU's inner loops on awkward numbers, at every level that this processor has.
#include <float.h>
#include <math.h>

#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/processor.h"
#include "backend/reference/reference.h"
#include "base/dtype.h"
#include "support/testing.h"

static const float awkward[] = {
    0,     -0.0f, 1,       -1,          0.5f,  -0.5f,  1.5f,     2.5f,      -2.5f, 1e-4f, -1e-20f,
    3.9f,  -4.1f, 9,       20,          -20,   87,     -87,      88.6f,     89,    -110,  300,
    65519, 65520, 8388609, -8388607.5f, 3e38f, -3e38f, INFINITY, -INFINITY, NAN,
};

static void assert_close(float actual, double expected, double size, const char *what, float x)
{
    float rounded = (float)expected;
    if (!(actual == rounded || (isnan(actual) && isnan(rounded)) ||
          fabs(actual - expected) <= 1e-6 * size + 2 * FLT_MIN))
        fail_msg("%s of %.9g is %.9g, not %.9g", what, x, actual, expected);
}

static void check_operation(const rp_simd *simd, rp_op op)
{
    enum {
        PAIRS = RP_COUNT_OF(awkward) * RP_COUNT_OF(awkward),
        COUNT = PAIRS + 2000
    };
    static float operands[3][COUNT], results[COUNT];
    random_source source = {op};
    for (size_t i = 0; i < COUNT; i++) {
        for (int k = 0; k < 3; k++)
            operands[k][i] = ldexpf(random_float(&source), (int)random_integer(&source, -6, 6));
        if (i < PAIRS) {
            operands[0][i] = awkward[i % RP_COUNT_OF(awkward)];
            operands[1][i] = awkward[i / RP_COUNT_OF(awkward)];
        }
    }

    rp_vector_program program =
        rp_vector_program_of(&(rp_program){.step_count = 1, .steps = {{op, 0, {0, 1, 2}}}}, 3);
    simd->evaluate(&program, (const float *[]){operands[0], operands[1], operands[2]}, results,
                   COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        double expected = rp_reference_real_op(op, operands[0][i], operands[1][i], operands[2][i]);
        double size = fabs(expected) + (op == RP_OP_MUL_ADD ? fabsf(operands[2][i]) : 0);
        assert_close(results[i], expected, size, rp_op_name(op), operands[0][i]);
    }
}

static void check_casts(const rp_simd *simd)
{
    for (rp_dtype dtype = RP_UINT8; dtype <= RP_BFLOAT16; dtype++) {
        uint64_t actual[RP_COUNT_OF(awkward)], expected[RP_COUNT_OF(awkward)];
        float back[RP_COUNT_OF(awkward)];
        if (!rp_dtype_size(dtype))
            continue;
        simd->from_float(dtype, awkward, actual, RP_COUNT_OF(awkward));
        simd->to_float(dtype, actual, back, RP_COUNT_OF(awkward));
        for (size_t i = 0; i < RP_COUNT_OF(awkward); i++) {
            rp_store_real(dtype, expected, (int64_t)i, awkward[i]);
            assert_close(back[i], rp_load_real(dtype, expected, (int64_t)i), 0,
                         rp_dtype_name(dtype), awkward[i]);
        }
    }
}

static void operations_are_accurate_over_their_whole_range(void **state)
{
    (void)state;
    const rp_cpu_level *level;
    for (size_t i = 0; (level = rp_cpu_level_at(i)); i++) {
        for (rp_op op = 0; op < RP_OP_COUNT; op++)
            if (rp_op_exists_in(op, RP_DOMAIN_FLOAT32))
                check_operation(level->simd, op);
        check_casts(level->simd);
    }
}

static void rescaling_is_exact(void **state)
{
    (void)state;
    enum {
        COUNT = 4096
    };
    static int64_t x[COUNT], multiplier[COUNT], shift[COUNT], results[COUNT];
    random_source source = {7};
    for (size_t i = 0; i < COUNT; i++) {
        // Multipliers with few bits make ties.
        x[i] = random_integer(&source, INT32_MIN, INT32_MAX) >> random_integer(&source, 0, 30);
        multiplier[i] = i % 2 ? random_integer(&source, 0, INT32_MAX) : 3 << 29;
        shift[i] = random_integer(&source, i % 3 ? -4 : -31, i % 3 ? 0 : 30);
    }
    const rp_cpu_level *level;
    for (size_t l = 0; (level = rp_cpu_level_at(l)); l++) {
        level->integer->sweep(RP_OP_RESCALE, x, multiplier, shift, results, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            assert_int_equal(results[i],
                             rp_reference_integer_op(RP_OP_RESCALE, x[i], multiplier[i], shift[i]));
    }
}

static void a_nan_anywhere_in_a_row_is_its_extreme(void **state)
{
    (void)state;
    const rp_cpu_level *level;
    for (size_t i = 0; (level = rp_cpu_level_at(i)); i++) {
        for (size_t at = 0; at < 83; at++) {
            float row[83] = {-1, 1}, extreme;
            row[at] = NAN;
            for (rp_reduction r = RP_REDUCE_MIN; r <= RP_REDUCE_MAX; r++) {
                assert_true(isnan(level->simd->reduce_row(r, row, 83)));
                level->simd->reduce_columns(r, row, 83, 1, 1, &extreme);
                assert_true(isnan(extreme));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_are_accurate_over_their_whole_range),
        cmocka_unit_test(rescaling_is_exact),
        cmocka_unit_test(a_nan_anywhere_in_a_row_is_its_extreme),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
