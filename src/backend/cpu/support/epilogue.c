#include "backend/cpu/support/epilogue.h"

#include <math.h>
#include <string.h>

static bool has_operands(const rp_step *step, int a, int b)
{
    return (step->operands[0] == a && step->operands[1] == b) ||
           (step->operands[0] == b && step->operands[1] == a);
}

static bool is_read_after(const rp_program *program, int index, int slot)
{
    for (int i = index + 1; i < program->step_count && program->steps[i - 1].target != slot; i++)
        if (memchr(program->steps[i].operands, slot, (size_t)rp_op_arity(program->steps[i].op)))
            return true;
    return false;
}

// Whether steps `index` and the next are x * sigmoid(x), and nothing else needs the sigmoid.
static bool is_swish(const rp_program *program, int index)
{
    const rp_step *step = &program->steps[index];
    return index + 1 < program->step_count && step->op == RP_OP_SIGMOID &&
           step->target != step->operands[0] && step[1].op == RP_OP_MUL &&
           has_operands(&step[1], step->operands[0], step->target) &&
           !is_read_after(program, index + 1, step->target);
}

static bool constant_operand(const rp_program *program, const rp_step *step, int operand,
                             float *out_value)
{
    int index = step->operands[operand] - RP_PROGRAM_REGISTERS;
    if (index >= 0)
        *out_value = (float)program->constants[index].real;
    return index >= 0 && !isnan(*out_value);
}

rp_vector_program rp_vector_program_of(const rp_program *program, int input_count)
{
    rp_vector_program result = {input_count, 0, program->constant_count};
    for (int i = 0; i < program->constant_count; i++)
        result.constants[i] = (float)program->constants[i].real;

    for (int i = 0; i < program->step_count; i++) {
        rp_step step = program->steps[i];
        for (int unused = rp_op_arity(step.op); unused < 3; unused++)
            step.operands[unused] = step.operands[0];
        float power;
        if (step.op == RP_OP_POW && constant_operand(program, &step, 1, &power) && power == 2) {
            step.op = RP_OP_MUL;
            step.operands[1] = step.operands[0];
        } else if (is_swish(program, i)) {
            step.op = RP_OP_SWISH;
            step.target = program->steps[++i].target;
        }
        result.steps[result.step_count++] = step;
    }
    if (result.step_count == 0)
        result.steps[result.step_count++] = (rp_step){RP_OP_MOVE};
    return result;
}

// Makes a step on the running result part of the activation. Returns false unless the step comes
// where the activation's fixed order of operations has room for it.
static bool absorb(const rp_program *program, const rp_step *step, rp_activation *into)
{
    if (into->has_high)
        return false;
    switch (step->op) {
    case RP_OP_PRELU:
        if (into->is_leaky || into->has_low)
            return false;
        return into->is_leaky = constant_operand(program, step, 1, &into->slope);
    case RP_OP_MAX:
        return !into->has_low && (into->has_low = constant_operand(program, step, 1, &into->low));
    case RP_OP_MIN: return into->has_high = constant_operand(program, step, 1, &into->high);
    case RP_OP_CLAMP:
        return !into->has_low && (into->has_low = constant_operand(program, step, 1, &into->low)) &&
               (into->has_high = constant_operand(program, step, 2, &into->high));
    default: return step->op == RP_OP_MOVE;
    }
}

rp_epilogue rp_epilogue_interpreted(const rp_node *node)
{
    int input_count = node->inputs[RP_PRODUCT_ADDEND].value ? 2 : 1;
    return (rp_epilogue){.is_interpreted = node->program.step_count > 0,
                         .program = rp_vector_program_of(&node->program, input_count)};
}

rp_epilogue rp_epilogue_of(const rp_node *node, bool can_add)
{
    const rp_program *program = &node->program;
    rp_epilogue epilogue = {0};
    int result = 0;
    for (int i = 0; i < program->step_count; i++) {
        const rp_step *step = &program->steps[i];
        if (i == 0 && can_add && step->op == RP_OP_ADD && has_operands(step, 0, 1)) {
            epilogue.adds = true;
        } else if (step->operands[0] != result || !absorb(program, step, &epilogue.activation)) {
            return rp_epilogue_interpreted(node);
        }
        result = step->target;
    }
    return epilogue;
}

void rp_epilogue_run(const rp_epilogue *epilogue, const rp_simd *simd, size_t rows, size_t columns,
                     float *results, ptrdiff_t stride, const float *addend, ptrdiff_t addend_stride)
{
    if (stride == (ptrdiff_t)columns && (!addend || addend_stride == stride)) {
        columns *= rows;
        rows = 1;
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        float *line = results + row * stride;
        const float *inputs[] = {line, addend ? addend + row * addend_stride : NULL};
        simd->evaluate(&epilogue->program, inputs, line, columns);
    }
}
