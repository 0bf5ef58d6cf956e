#include "support/generator.h"

#include "base/dtype.h"
#include "base/numbers.h"

int64_t some_size(generator *g, int64_t most)
{
    int64_t size = between(g, 1, one_in(g, 5) ? 4 : RP_MAX(most, 1));
    int64_t width = one_in(g, 2) ? 1 : 4 << between(g, 0, 2);
    return RP_ROUND_UP(size, width);
}

void random_fill(random_source *source, rp_dtype dtype, void *data, int64_t count, int64_t extent)
{
    int64_t low = extent ? -extent : RP_MAX(rp_dtype_min(dtype), -300);
    int64_t high = extent ? extent - 1 : RP_MIN(rp_dtype_max(dtype), 300);
    for (int64_t i = 0; i < count; i++) {
        if (rp_dtype_is_float(dtype))
            rp_store_real(dtype, data, i, 2 * random_float(source));
        else
            rp_store_integer(dtype, data, i, random_integer(source, low, high));
    }
}

static rp_value_id add_value(generator *g, rp_dtype dtype, int64_t count, unsigned freedom)
{
    bool is_constant = freedom & CONSTANT;
    rp_value value = {.dtype = dtype, .count = count};
    if (is_constant) {
        char *data = rp_pool_alloc(&g->graph->constants, rp_value_byte_size(&value) + 1, 1);
        assert_non_null(data);
        data += one_in(g, 3) && !(freedom & ALIGNED);
        random_fill(g->source, dtype, data, count, 0);
        value.data = data;
    }
    rp_value_id id;
    assert_ok(rp_graph_add_value(g->graph, value, &id));
    if (!is_constant)
        assert_ok(rp_value_list_add(&g->graph->inputs, id));
    return id;
}

rp_view add_operand(generator *g, rp_dtype dtype, rp_shape shape, unsigned freedom)
{
    if (one_in(g, 2))
        freedom &= CONSTANT | REPEATED | ROWS | ALIGNED;
    int free_rank = shape.rank - (freedom & ROWS ? 1 : 0);

    int order[RP_MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++) {
        int j = freedom & ANY_ORDER && i < free_rank ? (int)between(g, 0, i) : i;
        order[i] = order[j];
        order[j] = i;
    }

    rp_view view = {.shape = shape};
    int64_t count = 1;
    for (int i = shape.rank - 1; i >= 0; i--) {
        int axis = order[i];
        unsigned allowed = i < free_rank ? freedom : freedom & GAPS;
        if (allowed & REPEATED && one_in(g, 6))
            continue;
        bool may_skip = allowed & (i == shape.rank - 1 ? ANY_ORDER : GAPS);
        int64_t stride = count * (may_skip && one_in(g, 6) ? 2 : 1);
        int64_t margin = freedom & GAPS && one_in(g, 2) ? between(g, 0, 2) * between(g, 1, 4) : 0;
        margin = i == shape.rank - 1 ? margin : RP_MIN(margin, 1);
        view.offset += stride * (one_in(g, 2) ? margin : 0);
        view.strides[axis] = stride;
        count = stride * (shape.dims[axis] + margin);
        if (allowed & REVERSED && one_in(g, 8))
            view = rp_view_slice(&view, axis, shape.dims[axis] - 1, shape.dims[axis], -1);
    }
    view.value = add_value(g, dtype, count, freedom);
    return view;
}

rp_view add_input(generator *g, rp_dtype dtype, rp_shape shape)
{
    return add_operand(g, dtype, shape, READ | (one_in(g, 5) ? CONSTANT : 0));
}

rp_dtype some_dtype(generator *g)
{
    static const rp_dtype dtypes[] = {RP_FLOAT32, RP_FLOAT16, RP_INT8,  RP_UINT8,
                                      RP_INT16,   RP_INT32,   RP_INT64, RP_BOOL};
    return dtypes[g->types == TYPES_FLOAT32 ? 0 : between(g, 0, RP_COUNT_OF(dtypes) - 1)];
}

rp_shape some_shape(generator *g)
{
    rp_shape shape = {.rank = (int)between(g, 0, 6)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = between(g, 1, 3);
    for (int i = 0; i < 2 && shape.rank; i++)
        shape.dims[between(g, 0, shape.rank - 1)] = some_size(g, g->extent);
    return shape;
}

static uint8_t some_operand(generator *g, int register_count)
{
    return (uint8_t)(one_in(g, 3) ? RP_PROGRAM_REGISTERS + between(g, 0, 2)
                                  : between(g, 0, register_count - 1));
}

rp_program some_program(generator *g, rp_domain domain, int input_count)
{
    static const rp_op real_ops[] = {RP_OP_ADD,   RP_OP_SUB,     RP_OP_MUL,    RP_OP_MAX, RP_OP_MIN,
                                     RP_OP_TANH,  RP_OP_SIGMOID, RP_OP_ERF,    RP_OP_ABS, RP_OP_NEG,
                                     RP_OP_CLAMP, RP_OP_PRELU,   RP_OP_MUL_ADD};
    static const rp_op integer_ops[] = {RP_OP_ADD,    RP_OP_SUB,     RP_OP_MUL,  RP_OP_DIV,
                                        RP_OP_REM,    RP_OP_MIN,     RP_OP_LESS, RP_OP_EQUAL,
                                        RP_OP_SELECT, RP_OP_BIT_XOR, RP_OP_ABS,  RP_OP_CLAMP};
    bool is_integer = domain == RP_DOMAIN_INTEGER;

    rp_program program = {domain, .step_count = (int)between(g, input_count - 1, 4),
                          .constant_count = 3};
    for (int i = 0; i < program.constant_count; i++) {
        if (is_integer)
            program.constants[i].integer = between(g, -9, 9);
        else
            program.constants[i].real = random_float(g->source);
    }

    int registers = input_count;
    for (int s = 0; s < program.step_count; s++) {
        rp_step *step = &program.steps[s];
        step->op = is_integer ? integer_ops[between(g, 0, RP_COUNT_OF(integer_ops) - 1)]
                              : real_ops[between(g, 0, RP_COUNT_OF(real_ops) - 1)];
        // Each step uses the one before, and the first steps use each input.
        if (s + 1 < input_count)
            step->op = one_in(g, 2) ? RP_OP_ADD : RP_OP_MUL;
        step->operands[0] = s ? step[-1].target : 0;
        for (int i = 1; i < rp_op_arity(step->op); i++)
            step->operands[i] = s + 1 < input_count ? (uint8_t)(s + 1) : some_operand(g, registers);
        step->target = (uint8_t)(one_in(g, 2) ? step->operands[0] : registers++);
    }
    return program;
}
