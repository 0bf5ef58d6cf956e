// The derivatives of a program's operations. At a kink they are those of PyTorch's abs, relu,
// prelu, hardtanh and maximum.
#include <math.h>

#include "graph/gradient/backward.h"

typedef struct step {
    rp_builder *b;
    rp_op op;
    rp_view a, second, third;
    rp_view result;
    rp_view gradient;
} step;

static rp_view times(const step *s, rp_view factor)
{
    return rp_backward_product(s->b, s->gradient, factor);
}

static rp_view over(const step *s, rp_view divisor)
{
    return rp_build_binary(s->b, RP_OP_DIV, s->gradient, divisor);
}

static rp_view negated(const step *s, rp_view x)
{
    return rp_build_unary(s->b, RP_OP_NEG, x);
}

static rp_view squared(const step *s, rp_view x)
{
    return rp_backward_product(s->b, x, x);
}

static rp_view plus(const step *s, rp_view x, double y)
{
    return rp_build_with_scalar(s->b, RP_OP_ADD, x, y);
}

static rp_view where(const step *s, rp_op comparison, rp_view x, rp_view y, rp_view gradient)
{
    return rp_backward_where(s->b, rp_build_binary(s->b, comparison, x, y), gradient);
}

// Returns an absent view where the derivative is 0.
static rp_view of_unary(const step *s)
{
    rp_builder *b = s->b;
    switch (s->op) {
    case RP_OP_MOVE:
    case RP_OP_ROUND_HALF: return s->gradient;
    case RP_OP_NEG: return negated(s, s->gradient);
    case RP_OP_ABS: return times(s, rp_build_unary(b, RP_OP_SIGN, s->a));
    case RP_OP_SQRT: return over(s, rp_build_with_scalar(b, RP_OP_MUL, s->result, 2));
    case RP_OP_EXP: return times(s, s->result);
    case RP_OP_EXPM1: return times(s, rp_build_unary(b, RP_OP_EXP, s->a));
    case RP_OP_LOG: return over(s, s->a);
    case RP_OP_SIGMOID:
        return times(s, rp_backward_product(b, s->result, plus(s, negated(s, s->result), 1)));
    case RP_OP_TANH: return times(s, plus(s, negated(s, squared(s, s->result)), 1));
    case RP_OP_SIN: return times(s, rp_build_unary(b, RP_OP_COS, s->a));
    case RP_OP_COS: return times(s, negated(s, rp_build_unary(b, RP_OP_SIN, s->a)));
    case RP_OP_ATAN: return over(s, plus(s, squared(s, s->a), 1));
    case RP_OP_ERF: {
        rp_view bell = rp_build_unary(b, RP_OP_EXP, negated(s, squared(s, s->a)));
        return times(s, rp_build_with_scalar(b, RP_OP_MUL, bell, M_2_SQRTPI));
    }
    default: return RP_NO_VIEW;
    }
}

// Against a constant, as in a ReLU, only the result is needed, so that what feeds it can fuse. Two
// tensors share the gradient where they tie.
static rp_view of_extreme(const step *s, rp_view other)
{
    rp_builder *b = s->b;
    rp_view own = rp_view_equal(&other, &s->a) ? s->second : s->a;
    rp_view winner = rp_build_is_constant(b, other) ? s->result : own;
    rp_view won = s->op == RP_OP_MAX ? where(s, RP_OP_LESS, other, winner, s->gradient)
                                     : where(s, RP_OP_LESS, winner, other, s->gradient);
    if (rp_build_is_constant(b, other))
        return won;
    return rp_build_ternary(b, RP_OP_SELECT, rp_build_binary(b, RP_OP_EQUAL, own, other),
                            rp_build_with_scalar(b, RP_OP_MUL, s->gradient, 0.5), won);
}

static rp_view of_first(const step *s)
{
    rp_builder *b = s->b;
    rp_view zero = rp_build_scalar(b, RP_FLOAT32, 0);
    switch (s->op) {
    case RP_OP_ADD:
    case RP_OP_SUB:
    case RP_OP_REM: return s->gradient;
    case RP_OP_MUL:
    case RP_OP_MUL_ADD: return times(s, s->second);
    case RP_OP_DIV: return over(s, s->second);
    case RP_OP_MIN:
    case RP_OP_MAX: return of_extreme(s, s->second);
    case RP_OP_POW: {
        rp_view lower = rp_build_binary(b, RP_OP_POW, s->a, plus(s, s->second, -1));
        return rp_backward_where(b, s->second, times(s, rp_backward_product(b, lower, s->second)));
    }
    case RP_OP_PRELU:
        return rp_build_ternary(b, RP_OP_SELECT, rp_build_binary(b, RP_OP_LESS, zero, s->a),
                                s->gradient, times(s, s->second));
    case RP_OP_CLAMP:
        return where(s, RP_OP_LESS, s->second, s->result,
                     where(s, RP_OP_LESS, s->result, s->third, s->gradient));
    default: return of_unary(s);
    }
}

static rp_view of_second(const step *s)
{
    rp_builder *b = s->b;
    switch (s->op) {
    case RP_OP_ADD: return s->gradient;
    case RP_OP_SUB: return negated(s, s->gradient);
    case RP_OP_MUL:
    case RP_OP_MUL_ADD: return times(s, s->a);
    case RP_OP_DIV: return negated(s, rp_backward_product(b, over(s, s->second), s->result));
    case RP_OP_REM:
        return negated(s, times(s, rp_build_unary(b, RP_OP_TRUNC,
                                                  rp_build_binary(b, RP_OP_DIV, s->a, s->second))));
    case RP_OP_POW:
        return rp_backward_where(
            b, s->a,
            times(s, rp_backward_product(b, s->result, rp_build_unary(b, RP_OP_LOG, s->a))));
    case RP_OP_MIN:
    case RP_OP_MAX: return of_extreme(s, s->a);
    case RP_OP_PRELU: return times(s, rp_build_with_scalar(b, RP_OP_MIN, s->a, 0));
    case RP_OP_CLAMP:
        return where(s, RP_OP_LESS_EQUAL, s->a, s->second,
                     where(s, RP_OP_LESS, s->second, s->third, s->gradient));
    case RP_OP_SELECT: return rp_backward_where(b, s->a, s->gradient);
    default: return RP_NO_VIEW;
    }
}

static rp_view of_third(const step *s)
{
    switch (s->op) {
    case RP_OP_MUL_ADD: return s->gradient;
    case RP_OP_CLAMP: return where(s, RP_OP_EQUAL, s->result, s->third, s->gradient);
    case RP_OP_SELECT:
        return rp_build_ternary(s->b, RP_OP_SELECT, s->a,
                                rp_build_scalar(s->b, rp_build_dtype(s->b, s->gradient), 0),
                                s->gradient);
    default: return RP_NO_VIEW;
    }
}

static rp_view operand_view(rp_builder *b, const rp_node *node, int operand, rp_dtype dtype)
{
    if (operand < RP_PROGRAM_REGISTERS)
        return rp_build_cast(b, node->inputs[operand], dtype);
    return rp_build_scalar(b, dtype, node->program.constants[operand - RP_PROGRAM_REGISTERS].real);
}

static bool may_have_infinite_slope(const step *s)
{
    return s->op == RP_OP_EXP || s->op == RP_OP_EXPM1 || s->op == RP_OP_SQRT ||
           s->op == RP_OP_LOG || s->op == RP_OP_POW ||
           (s->op == RP_OP_DIV && !rp_build_is_constant(s->b, s->second));
}

// Before the passes, a map has one step, or none if it is a cast.
void rp_backward_map(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    static rp_view (*const derivatives[])(const step *) = {of_first, of_second, of_third};

    rp_builder *b = pass->b;
    const rp_step *only = &node->program.steps[0];
    if (node->program.step_count == 0) {
        rp_backward_add(pass, node->inputs[0], gradient);
        return;
    }

    rp_view operands[3] = {{0}};
    int arity = rp_op_arity(only->op);
    for (int i = 0; i < arity; i++)
        operands[i] = operand_view(b, node, only->operands[i], rp_build_dtype(b, gradient));
    step s = {b, only->op, operands[0], operands[1], operands[2], node->output, gradient};

    for (int i = 0; i < arity && i < 3; i++) {
        int operand = only->operands[i];
        if (operand >= RP_PROGRAM_REGISTERS || !rp_backward_wants(pass, node->inputs[operand]))
            continue;
        rp_view part = derivatives[i](&s);
        // A gradient of 0, as in the branch that a select did not take, must not become NaN.
        if (may_have_infinite_slope(&s))
            part = rp_backward_where(b, gradient, part);
        if (part.value)
            rp_backward_add(pass, node->inputs[operand], part);
    }
}
