// Scalar programs: what a map computes for each element, and a conv or matmul for each result.
#ifndef RP_GRAPH_PROGRAM_H
#define RP_GRAPH_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>

enum {
    RP_PROGRAM_MAX_STEPS = 16,
    RP_PROGRAM_REGISTERS = 8,
    RP_PROGRAM_MAX_CONSTANTS = 8,
    // With the result, these fill the four buffers that every GPU can bind.
    RP_PROGRAM_MAX_INPUTS = 3,
};

// The arithmetic of a program. Inputs are converted to it and the result from it, by the rules of
// base/dtype.h. Truth is 1 and falsehood 0; anything but 0 counts as true.
typedef enum rp_domain {
    RP_DOMAIN_FLOAT32,
    RP_DOMAIN_FLOAT64,
    RP_DOMAIN_INTEGER, // 64 bits, signed and wrapping. Dividing by zero gives 0.
} rp_domain;

// Operands are a, b and c.
typedef enum rp_op {
    // One operand, in any domain.
    RP_OP_MOVE,
    RP_OP_NEG,
    RP_OP_ABS,
    RP_OP_SIGN,
    RP_OP_NOT,
    // One operand, in the float domains.
    RP_OP_FLOOR,
    RP_OP_CEIL,
    RP_OP_TRUNC,
    RP_OP_ROUND,      // To nearest, ties to even.
    RP_OP_ROUND_HALF, // To the nearest float16.
    RP_OP_SQRT,
    RP_OP_EXP,
    RP_OP_LOG,
    RP_OP_SIGMOID,
    RP_OP_TANH,
    RP_OP_ERF,
    RP_OP_SIN,
    RP_OP_COS,
    RP_OP_ATAN,
    RP_OP_EXPM1, // exp(a) - 1, with all its digits near 0.
    // Two operands, in any domain.
    RP_OP_ADD,
    RP_OP_SUB,
    RP_OP_MUL,
    RP_OP_DIV, // Integers truncate.
    RP_OP_REM, // With the sign of a, as C's % and fmod.
    RP_OP_POW, // As C's pow.
    RP_OP_MIN, // The minimum and the maximum are NaN if a is NaN.
    RP_OP_MAX,
    RP_OP_PRELU, // a < 0 ? a * b : a
    RP_OP_EQUAL,
    RP_OP_LESS,
    RP_OP_LESS_EQUAL,
    // Two operands, in the integer domain.
    RP_OP_BIT_AND,
    RP_OP_BIT_OR,
    RP_OP_BIT_XOR,
    RP_OP_SHIFT_LEFT,  // Both shifts give 0 unless b is from 0 to 63.
    RP_OP_SHIFT_RIGHT, // Shifts zeros in.
    // Three operands, in any domain.
    RP_OP_MUL_ADD, // a * b + c
    RP_OP_CLAMP,   // min(max(a, b), c)
    RP_OP_SELECT,  // a ? b : c
    // Three operands, in the integer domain.
    RP_OP_RESCALE, // rp_rescale() of base/fixed_point.h: a, multiplier b and shift c, all as int32.
    RP_OP_COUNT,
} rp_op;

// An operand below RP_PROGRAM_REGISTERS is a register; from there on they are the constants.
typedef struct rp_step {
    uint8_t op;
    uint8_t target; // A register.
    uint8_t operands[3];
} rp_step;

typedef union rp_scalar {
    double real;     // In the float domains.
    int64_t integer; // In the integer domain.
} rp_scalar;

// Input i starts in register i. The result is what the last step wrote, or input 0 if there are no
// steps, so a zeroed program passes a float through. A step's target may be one of its operands.
typedef struct rp_program {
    rp_domain domain;
    int step_count;
    int constant_count;
    rp_step steps[RP_PROGRAM_MAX_STEPS];
    rp_scalar constants[RP_PROGRAM_MAX_CONSTANTS];
} rp_program;

const char *rp_op_name(rp_op op);
int rp_op_arity(rp_op op);
bool rp_op_exists_in(rp_op op, rp_domain domain);

static inline int rp_program_result(const rp_program *program)
{
    return program->step_count ? program->steps[program->step_count - 1].target : 0;
}

// Composes outer(..., inner(...), ...). Input i of `inner` becomes input `inner_inputs[i]` of the
// result. So does input i of `outer` by `outer_inputs[i]`, where -1 means the result of `inner`.
// Both lists have RP_PROGRAM_MAX_INPUTS entries. False if the result would pass a limit.
bool rp_program_compose(const rp_program *inner, const int *inner_inputs, const rp_program *outer,
                        const int *outer_inputs, rp_program *out_program);

#endif
