#include "graph/program.h"

#include <string.h>

enum {
    FLOATS = 1 << RP_DOMAIN_FLOAT32 | 1 << RP_DOMAIN_FLOAT64,
    INTEGERS = 1 << RP_DOMAIN_INTEGER,
    ANY = FLOATS | INTEGERS,
};

static const struct {
    const char *name;
    int arity;
    unsigned domains;
} ops[RP_OP_COUNT] = {
    [RP_OP_MOVE] = {"move", 1, ANY},
    [RP_OP_NEG] = {"neg", 1, ANY},
    [RP_OP_ABS] = {"abs", 1, ANY},
    [RP_OP_SIGN] = {"sign", 1, ANY},
    [RP_OP_NOT] = {"not", 1, ANY},
    [RP_OP_FLOOR] = {"floor", 1, FLOATS},
    [RP_OP_CEIL] = {"ceil", 1, FLOATS},
    [RP_OP_TRUNC] = {"trunc", 1, FLOATS},
    [RP_OP_ROUND] = {"round", 1, FLOATS},
    [RP_OP_ROUND_HALF] = {"round_half", 1, FLOATS},
    [RP_OP_SQRT] = {"sqrt", 1, FLOATS},
    [RP_OP_EXP] = {"exp", 1, FLOATS},
    [RP_OP_LOG] = {"log", 1, FLOATS},
    [RP_OP_SIGMOID] = {"sigmoid", 1, FLOATS},
    [RP_OP_TANH] = {"tanh", 1, FLOATS},
    [RP_OP_ERF] = {"erf", 1, FLOATS},
    [RP_OP_SIN] = {"sin", 1, FLOATS},
    [RP_OP_COS] = {"cos", 1, FLOATS},
    [RP_OP_ATAN] = {"atan", 1, FLOATS},
    [RP_OP_EXPM1] = {"expm1", 1, FLOATS},
    [RP_OP_ADD] = {"add", 2, ANY},
    [RP_OP_SUB] = {"sub", 2, ANY},
    [RP_OP_MUL] = {"mul", 2, ANY},
    [RP_OP_DIV] = {"div", 2, ANY},
    [RP_OP_REM] = {"rem", 2, ANY},
    [RP_OP_POW] = {"pow", 2, ANY},
    [RP_OP_MIN] = {"min", 2, ANY},
    [RP_OP_MAX] = {"max", 2, ANY},
    [RP_OP_PRELU] = {"prelu", 2, ANY},
    [RP_OP_EQUAL] = {"equal", 2, ANY},
    [RP_OP_LESS] = {"less", 2, ANY},
    [RP_OP_LESS_EQUAL] = {"less_equal", 2, ANY},
    [RP_OP_BIT_AND] = {"bit_and", 2, INTEGERS},
    [RP_OP_BIT_OR] = {"bit_or", 2, INTEGERS},
    [RP_OP_BIT_XOR] = {"bit_xor", 2, INTEGERS},
    [RP_OP_SHIFT_LEFT] = {"shift_left", 2, INTEGERS},
    [RP_OP_SHIFT_RIGHT] = {"shift_right", 2, INTEGERS},
    [RP_OP_MUL_ADD] = {"mul_add", 3, ANY},
    [RP_OP_CLAMP] = {"clamp", 3, ANY},
    [RP_OP_SELECT] = {"select", 3, ANY},
    [RP_OP_RESCALE] = {"rescale", 3, INTEGERS},
};

const char *rp_op_name(rp_op op)
{
    return ops[op].name;
}

int rp_op_arity(rp_op op)
{
    return ops[op].arity;
}

bool rp_op_exists_in(rp_op op, rp_domain domain)
{
    return ops[op].domains >> domain & 1;
}

// While two programs are joined, each step writes a name of its own. Names below FIRST_STEP_NAME
// are the inputs and constants, numbered as operands are.
enum {
    FIRST_STEP_NAME = RP_PROGRAM_REGISTERS + RP_PROGRAM_MAX_CONSTANTS,
    NAME_COUNT = FIRST_STEP_NAME + RP_PROGRAM_MAX_STEPS,
};

// Returns the operand for a constant, shared with an equal one if there is any; or -1 if there is
// no room.
static int intern_constant(rp_program *program, rp_scalar constant)
{
    int i = 0;
    while (i < program->constant_count && program->constants[i].integer != constant.integer)
        i++;
    if (i == RP_PROGRAM_MAX_CONSTANTS)
        return -1;
    if (i == program->constant_count)
        program->constants[program->constant_count++] = constant;
    return RP_PROGRAM_REGISTERS + i;
}

// Appends the steps of `part`, whose inputs have the given names. Returns its result's name, or -1.
static int append_named(rp_program *joined, const rp_program *part, const int *input_names)
{
    int names[RP_PROGRAM_REGISTERS] = {0};
    memcpy(names, input_names, RP_PROGRAM_MAX_INPUTS * sizeof *names);
    if (joined->step_count + part->step_count > RP_PROGRAM_MAX_STEPS)
        return -1;

    for (int s = 0; s < part->step_count; s++) {
        const rp_step *step = &part->steps[s];
        rp_step named = {.op = step->op};
        for (int i = 0; i < rp_op_arity(step->op); i++) {
            int operand = step->operands[i];
            int name =
                operand < RP_PROGRAM_REGISTERS
                    ? names[operand]
                    : intern_constant(joined, part->constants[operand - RP_PROGRAM_REGISTERS]);
            if (name < 0)
                return -1;
            named.operands[i] = (uint8_t)name;
        }
        names[step->target] = FIRST_STEP_NAME + joined->step_count;
        joined->steps[joined->step_count++] = named;
    }
    return names[rp_program_result(part)];
}

// Turns names into registers, each step taking the lowest whose content is not read again.
static bool assign_registers(rp_program *program)
{
    int last_read[NAME_COUNT] = {0};
    for (int s = 0; s < program->step_count; s++) {
        for (int i = 0; i < rp_op_arity(program->steps[s].op); i++)
            last_read[program->steps[s].operands[i]] = s;
    }

    int busy_until[RP_PROGRAM_REGISTERS];
    memcpy(busy_until, last_read, sizeof busy_until);
    for (int s = 0; s < program->step_count; s++) {
        rp_step *step = &program->steps[s];
        for (int i = 0; i < rp_op_arity(step->op); i++) {
            if (step->operands[i] >= FIRST_STEP_NAME)
                step->operands[i] = program->steps[step->operands[i] - FIRST_STEP_NAME].target;
        }
        step->target = 0;
        while (busy_until[step->target] > s) {
            if (++step->target == RP_PROGRAM_REGISTERS)
                return false;
        }
        busy_until[step->target] = last_read[FIRST_STEP_NAME + s];
    }
    return true;
}

bool rp_program_compose(const rp_program *inner, const int *inner_inputs, const rp_program *outer,
                        const int *outer_inputs, rp_program *out_program)
{
    static const rp_program move = {.step_count = 1, .steps = {{RP_OP_MOVE}}};

    rp_program joined = {.domain = outer->domain};
    int inner_result = append_named(&joined, inner, inner_inputs);
    if (inner_result < 0)
        return false;

    int names[RP_PROGRAM_MAX_INPUTS];
    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++)
        names[i] = outer_inputs[i] < 0 ? inner_result : outer_inputs[i];
    int result = append_named(&joined, outer, names);

    int implied_result = joined.step_count ? FIRST_STEP_NAME + joined.step_count - 1 : 0;
    if (result >= 0 && result != implied_result)
        result = append_named(&joined, &move, (const int[RP_PROGRAM_MAX_INPUTS]){result});
    if (result < 0 || !assign_registers(&joined))
        return false;
    *out_program = joined;
    return true;
}
