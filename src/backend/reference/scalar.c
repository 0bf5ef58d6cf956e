// Arithmetic on single elements.
#include <math.h>

#include "backend/reference/primitives.h"
#include "backend/reference/reference.h"
#include "base/dtype.h"
#include "base/fixed_point.h"

static double real_min(double a, double b)
{
    return b < a || isnan(b) ? b : a;
}

static double real_max(double a, double b)
{
    return b > a || isnan(b) ? b : a;
}

double rp_reference_real_op(rp_op op, double a, double b, double c)
{
    switch (op) {
    case RP_OP_MOVE: return a;
    case RP_OP_NEG: return -a;
    case RP_OP_ABS: return fabs(a);
    case RP_OP_SIGN: return isnan(a) ? a : (a > 0) - (a < 0);
    case RP_OP_NOT: return a == 0;
    case RP_OP_FLOOR: return floor(a);
    case RP_OP_CEIL: return ceil(a);
    case RP_OP_TRUNC: return trunc(a);
    case RP_OP_ROUND: return rint(a);
    case RP_OP_ROUND_HALF: return rp_half_to_float(rp_float_to_half((float)a));
    case RP_OP_SQRT: return sqrt(a);
    case RP_OP_EXP: return exp(a);
    case RP_OP_EXPM1: return expm1(a);
    case RP_OP_LOG: return log(a);
    case RP_OP_SIGMOID: return 1 / (1 + exp(-a));
    case RP_OP_TANH: return tanh(a);
    case RP_OP_ERF: return erf(a);
    case RP_OP_SIN: return sin(a);
    case RP_OP_COS: return cos(a);
    case RP_OP_ATAN: return atan(a);
    case RP_OP_ADD: return a + b;
    case RP_OP_SUB: return a - b;
    case RP_OP_MUL: return a * b;
    case RP_OP_DIV: return a / b;
    case RP_OP_REM: return fmod(a, b);
    case RP_OP_POW: return pow(a, b);
    case RP_OP_MIN: return b < a ? b : a;
    case RP_OP_MAX: return b > a ? b : a;
    case RP_OP_PRELU: return a < 0 ? a * b : a;
    case RP_OP_EQUAL: return a == b;
    case RP_OP_LESS: return a < b;
    case RP_OP_LESS_EQUAL: return a <= b;
    case RP_OP_MUL_ADD: return a * b + c;
    case RP_OP_CLAMP: return rp_reference_real_op(RP_OP_MIN, b > a ? b : a, c, 0);
    case RP_OP_SELECT: return a != 0 ? b : c;
    default: return NAN;
    }
}

static int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1;
    uint64_t square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return (int64_t)result;
}

int64_t rp_reference_integer_op(rp_op op, int64_t a, int64_t b, int64_t c)
{
    // Unsigned arithmetic wraps, where signed would be undefined.
    uint64_t ua = (uint64_t)a;
    uint64_t ub = (uint64_t)b;
    switch (op) {
    case RP_OP_MOVE: return a;
    case RP_OP_NEG: return (int64_t)-ua;
    case RP_OP_ABS: return (int64_t)(a < 0 ? -ua : ua);
    case RP_OP_SIGN: return (a > 0) - (a < 0);
    case RP_OP_NOT: return a == 0;
    case RP_OP_ADD: return (int64_t)(ua + ub);
    case RP_OP_SUB: return (int64_t)(ua - ub);
    case RP_OP_MUL: return (int64_t)(ua * ub);
    case RP_OP_DIV: return b == 0 || b == -1 ? (int64_t)(ua * ub) : a / b;
    case RP_OP_REM: return b == 0 || b == -1 ? 0 : a % b;
    case RP_OP_POW: return integer_power(a, b);
    case RP_OP_MIN: return RP_MIN(a, b);
    case RP_OP_MAX: return RP_MAX(a, b);
    case RP_OP_PRELU: return a < 0 ? (int64_t)(ua * ub) : a;
    case RP_OP_EQUAL: return a == b;
    case RP_OP_LESS: return a < b;
    case RP_OP_LESS_EQUAL: return a <= b;
    case RP_OP_BIT_AND: return a & b;
    case RP_OP_BIT_OR: return a | b;
    case RP_OP_BIT_XOR: return a ^ b;
    case RP_OP_SHIFT_LEFT: return ub < 64 ? (int64_t)(ua << ub) : 0;
    case RP_OP_SHIFT_RIGHT: return ub < 64 ? (int64_t)(ua >> ub) : 0;
    case RP_OP_MUL_ADD: return (int64_t)(ua * ub + (uint64_t)c);
    case RP_OP_CLAMP: return RP_CLAMP(a, b, c);
    case RP_OP_SELECT: return a ? b : c;
    case RP_OP_RESCALE: return rp_rescale((int32_t)a, (rp_fixed_point){(int32_t)b, (int32_t)c});
    default: return 0;
    }
}

static rp_scalar in_domain(rp_domain domain, double real)
{
    return (rp_scalar){.real = domain == RP_DOMAIN_FLOAT32 ? (float)real : real};
}

rp_scalar rp_reference_run_program(const rp_program *program, const rp_scalar *inputs)
{
    rp_scalar slots[RP_PROGRAM_REGISTERS + RP_PROGRAM_MAX_CONSTANTS] = {{0}};
    // An epilogue sees a product's float64 sum as the float32 that an unfused map would have read.
    bool rounds = program->step_count > 0 && program->domain == RP_DOMAIN_FLOAT32;
    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++)
        slots[i] = rounds ? in_domain(program->domain, inputs[i].real) : inputs[i];
    for (int i = 0; i < program->constant_count; i++)
        slots[RP_PROGRAM_REGISTERS + i] = program->constants[i];

    for (const rp_step *step = program->steps; step < program->steps + program->step_count;
         step++) {
        rp_scalar a = slots[step->operands[0]];
        rp_scalar b = slots[step->operands[1]];
        rp_scalar c = slots[step->operands[2]];
        if (program->domain == RP_DOMAIN_INTEGER)
            slots[step->target].integer =
                rp_reference_integer_op(step->op, a.integer, b.integer, c.integer);
        else
            slots[step->target] =
                in_domain(program->domain, rp_reference_real_op(step->op, a.real, b.real, c.real));
    }
    return slots[rp_program_result(program)];
}

rp_domain rp_reference_domain(rp_dtype dtype)
{
    return rp_dtype_is_float(dtype) ? RP_DOMAIN_FLOAT64 : RP_DOMAIN_INTEGER;
}

rp_scalar rp_reference_load(const rp_operand *operand, int64_t position, rp_domain domain)
{
    if (domain == RP_DOMAIN_INTEGER)
        return (rp_scalar){.integer = rp_load_integer(operand->dtype, operand->data, position)};
    return in_domain(domain, rp_load_real(operand->dtype, operand->data, position));
}

void rp_reference_store(const rp_operand *operand, int64_t position, rp_domain domain, rp_scalar x)
{
    if (domain == RP_DOMAIN_INTEGER)
        rp_store_integer(operand->dtype, operand->data, position, x.integer);
    else
        rp_store_real(operand->dtype, operand->data, position, x.real);
}

rp_scalar rp_reference_get(const rp_operand *operand, const int64_t *indices, rp_domain domain)
{
    return rp_reference_load(operand, rp_view_locate(operand->view, indices), domain);
}

void rp_reference_set(const rp_operand *operand, const int64_t *indices, rp_domain domain,
                      rp_scalar x)
{
    rp_reference_store(operand, rp_view_locate(operand->view, indices), domain, x);
}

bool rp_reference_precedes(rp_dtype dtype, rp_scalar a, rp_scalar b)
{
    if (rp_dtype_is_float(dtype))
        return a.real < b.real || (isnan(b.real) && !isnan(a.real));
    return dtype == RP_UINT64 ? (uint64_t)a.integer < (uint64_t)b.integer : a.integer < b.integer;
}

rp_scalar rp_reference_combine(rp_reduction reduction, rp_dtype dtype, rp_scalar so_far,
                               rp_scalar next)
{
    bool is_real = rp_dtype_is_float(dtype);
    rp_op op = reduction == RP_REDUCE_PRODUCT ? RP_OP_MUL : RP_OP_ADD;
    switch (reduction) {
    case RP_REDUCE_LAST: return next;
    case RP_REDUCE_MIN:
        if (is_real)
            return (rp_scalar){.real = real_min(so_far.real, next.real)};
        return rp_reference_precedes(dtype, next, so_far) ? next : so_far;
    case RP_REDUCE_MAX:
        if (is_real)
            return (rp_scalar){.real = real_max(so_far.real, next.real)};
        return rp_reference_precedes(dtype, so_far, next) ? next : so_far;
    default:
        if (is_real)
            return (rp_scalar){.real = rp_reference_real_op(op, so_far.real, next.real, 0)};
        return (rp_scalar){.integer = rp_reference_integer_op(op, so_far.integer, next.integer, 0)};
    }
}
