// Element-wise operations, each a map of one step. A pass joins them.
#include "base/dtype.h"
#include "graph/build/emit.h"
#include "graph/constants/reading.h"

static rp_domain domain_for(rp_domain domain, rp_dtype dtype)
{
    if (domain == RP_DOMAIN_FLOAT64 || dtype == RP_FLOAT64)
        return RP_DOMAIN_FLOAT64;
    return rp_dtype_is_float(dtype) ? RP_DOMAIN_FLOAT32 : domain;
}

static int64_t distinct_count(const rp_view *view)
{
    rp_view distinct = rp_view_distinct(view);
    return rp_view_count(&distinct);
}

// A map's result is laid out as its largest input is. Among equals that is the newest that is not
// constant, which a conv is likeliest to have written.
static const rp_view *leading_input(const rp_builder *b, const rp_node *node)
{
    const rp_view *leader = &node->inputs[0];
    for (const rp_view *next = leader + 1; next->value; next++) {
        int64_t lead = distinct_count(next) - distinct_count(leader);
        bool is_newer = next->value > leader->value || rp_build_is_constant(b, *leader);
        if (lead > 0 || (lead == 0 && is_newer && !rp_build_is_constant(b, *next)))
            leader = next;
    }
    return leader;
}

// Emits a map whose inputs have `shape`. Where all of them repeat, so does the result.
static rp_view emit_map(rp_builder *b, rp_node *node, rp_dtype dtype, rp_shape shape)
{
    rp_shape computed = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool repeats = shape.dims[axis] > 1;
        for (const rp_view *input = node->inputs; input->value; input++)
            repeats = repeats && input->strides[axis] == 0;
        if (repeats)
            computed.dims[axis] = 1;
    }
    for (rp_view *input = node->inputs; input->value; input++)
        input->shape = computed;

    int order[RP_MAX_RANK];
    const rp_view *leader = leading_input(b, node);
    rp_view_memory_order(leader, order);
    rp_view result = rp_emit_with_result(b, node, dtype, computed, leader->value ? order : NULL);
    return rp_build_broadcast(b, result, shape);
}

// Makes `x` a constant of the node's program if it is one number, or else one of its inputs.
static uint8_t add_operand(const rp_builder *b, rp_node *node, rp_view x)
{
    rp_program *program = &node->program;
    if (rp_build_is_constant(b, x) && rp_view_count(&x) > 0 && rp_view_is_uniform(&x)) {
        double real = rp_constant_real(b->graph, &x, x.offset);
        rp_scalar *constant = &program->constants[program->constant_count];
        if (program->domain == RP_DOMAIN_INTEGER)
            constant->integer = rp_constant_integer(b->graph, &x, x.offset);
        else
            constant->real = program->domain == RP_DOMAIN_FLOAT32 ? (float)real : real;
        return (uint8_t)(RP_PROGRAM_REGISTERS + program->constant_count++);
    }

    uint8_t input = 0;
    while (node->inputs[input].value && !rp_view_equal(&node->inputs[input], &x))
        input++;
    node->inputs[input] = x;
    return input;
}

static rp_dtype result_dtype(const rp_builder *b, rp_op op, const rp_view *operands)
{
    if (op == RP_OP_EQUAL || op == RP_OP_LESS || op == RP_OP_LESS_EQUAL || op == RP_OP_NOT)
        return RP_BOOL;
    return rp_build_dtype(b, operands[op == RP_OP_SELECT]);
}

static rp_view build_step(rp_builder *b, rp_op op, const rp_view *operands, int count)
{
    rp_shape shape;
    if (!rp_emit_common_shape(b, operands, (size_t)count, &shape))
        return RP_NO_VIEW;

    rp_domain domain = RP_DOMAIN_INTEGER;
    for (int i = 0; i < count; i++)
        domain = domain_for(domain, rp_build_dtype(b, operands[i]));
    if (domain == RP_DOMAIN_INTEGER && !rp_op_exists_in(op, domain))
        domain = RP_DOMAIN_FLOAT64;
    if (!rp_op_exists_in(op, domain))
        return rp_build_fail(b, RP_ERROR_ARGUMENT, "%s takes integers, not floats", rp_op_name(op));

    rp_node node = {
        .primitive = RP_PRIMITIVE_MAP,
        .program = {.domain = domain, .step_count = 1, .steps = {{.op = (uint8_t)op}}},
    };
    for (int i = 0; i < count; i++)
        node.program.steps[0].operands[i] =
            add_operand(b, &node, rp_build_broadcast(b, operands[i], shape));
    return emit_map(b, &node, result_dtype(b, op, operands), shape);
}

// The integer domain is signed, so uint64 needs help wherever its top bit matters.

static bool is_uint64(const rp_builder *b, rp_view x)
{
    return rp_build_dtype(b, x) == RP_UINT64;
}

static rp_view signed_binary(rp_builder *b, rp_op op, rp_view x, rp_view y)
{
    return build_step(b, op, (const rp_view[]){x, y}, 2);
}

rp_view rp_emit_flip_top_bit(rp_builder *b, rp_view x)
{
    rp_dtype other = is_uint64(b, x) ? RP_INT64 : RP_UINT64;
    return signed_binary(b, RP_OP_BIT_XOR, rp_build_cast(b, x, other),
                         rp_build_integer(b, other, INT64_MIN));
}

static rp_view in_signed_order(rp_builder *b, rp_op op, rp_view x, rp_view y)
{
    x = rp_emit_flip_top_bit(b, x);
    return signed_binary(b, op, x, rp_emit_flip_top_bit(b, y));
}

static rp_view unsigned_quotient(rp_builder *b, rp_view x, rp_view y)
{
    // Dividing half of x gives all of the quotient but its last bit, unless y has its top bit set.
    rp_view zero = rp_build_integer(b, RP_UINT64, 0);
    rp_view one = rp_build_integer(b, RP_UINT64, 1);
    rp_view half = signed_binary(b, RP_OP_DIV, signed_binary(b, RP_OP_SHIFT_RIGHT, x, one), y);
    rp_view even = rp_build_ternary(b, RP_OP_SELECT, signed_binary(b, RP_OP_LESS, y, zero), zero,
                                    signed_binary(b, RP_OP_ADD, half, half));
    rp_view rest = signed_binary(b, RP_OP_SUB, x, signed_binary(b, RP_OP_MUL, even, y));
    rp_view last_bit = rp_build_binary(b, RP_OP_LESS_EQUAL, y, rest);
    return rp_build_ternary(b, RP_OP_SELECT, y, signed_binary(b, RP_OP_ADD, even, last_bit), zero);
}

static rp_view unsigned_binary(rp_builder *b, rp_op op, rp_view x, rp_view y)
{
    switch (op) {
    case RP_OP_LESS:
    case RP_OP_LESS_EQUAL: return in_signed_order(b, op, x, y);
    case RP_OP_MIN:
    case RP_OP_MAX: return rp_emit_flip_top_bit(b, in_signed_order(b, op, x, y));
    case RP_OP_DIV: return unsigned_quotient(b, x, y);
    case RP_OP_REM:
        return signed_binary(b, RP_OP_SUB, x,
                             signed_binary(b, RP_OP_MUL, unsigned_quotient(b, x, y), y));
    case RP_OP_PRELU: return x;
    default: return signed_binary(b, op, x, y);
    }
}

rp_view rp_build_unary(rp_builder *b, rp_op op, rp_view x)
{
    if (is_uint64(b, x) && op == RP_OP_ABS)
        return x;
    if (is_uint64(b, x) && op == RP_OP_SIGN)
        return rp_build_cast(b, rp_build_cast(b, x, RP_BOOL), RP_UINT64);
    return build_step(b, op, &x, 1);
}

rp_view rp_build_binary(rp_builder *b, rp_op op, rp_view x, rp_view y)
{
    if (is_uint64(b, x) && is_uint64(b, y))
        return unsigned_binary(b, op, x, y);
    return signed_binary(b, op, x, y);
}

rp_view rp_build_ternary(rp_builder *b, rp_op op, rp_view x, rp_view y, rp_view z)
{
    if (is_uint64(b, x) && op == RP_OP_CLAMP)
        return rp_build_binary(b, RP_OP_MIN, rp_build_binary(b, RP_OP_MAX, x, y), z);
    return build_step(b, op, (const rp_view[]){x, y, z}, 3);
}

rp_view rp_build_with_scalar(rp_builder *b, rp_op op, rp_view x, double y)
{
    if (!rp_emit_accepts(b, x))
        return RP_NO_VIEW;
    return rp_build_binary(b, op, x, rp_build_scalar(b, rp_build_dtype(b, x), y));
}

rp_view rp_build_cast(rp_builder *b, rp_view x, rp_dtype dtype)
{
    if (!rp_emit_accepts(b, x))
        return RP_NO_VIEW;
    if (rp_build_dtype(b, x) == dtype)
        return x;
    rp_node node = {.primitive = RP_PRIMITIVE_MAP, .inputs = {x}};
    node.program.domain = domain_for(domain_for(RP_DOMAIN_INTEGER, rp_build_dtype(b, x)), dtype);
    return emit_map(b, &node, dtype, x.shape);
}
