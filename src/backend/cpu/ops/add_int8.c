// The sum of two quantised tensors, as ONNX spells it: dequantise each, add, and quantise. It is
// one pass here, where the interpreter would make a dozen.
#include <math.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/tiles.h"

enum {
    OPERANDS = 3,
    TILE_CAPACITY = 8192,
};

typedef struct add_plan {
    rp_tiling tiling;
    rp_byte_sum sum;
} add_plan;

// What an operand slot holds before a step.
typedef struct term {
    const rp_program *program;
    int before, slot;
} term;

// Returns the step that computed the term, or NULL if it is an input or a constant.
static const rp_step *step_of(term x)
{
    for (int i = x.before - 1; i >= 0; i--)
        if (x.program->steps[i].target == x.slot)
            return &x.program->steps[i];
    return NULL;
}

// If `op` made the term, moves on to that step's first operand.
static const rp_step *peel(term *x, rp_op op)
{
    const rp_step *step = step_of(*x);
    if (!step || step->op != op)
        return NULL;
    *x = (term){x->program, (int)(step - x->program->steps), step->operands[0]};
    return step;
}

// Does what peel() does, and returns the step's second operand, or NaN if that is not a constant.
// Returns `if_absent` if `op` did not make the term.
static float peel_constant(term *x, rp_op op, float if_absent)
{
    const rp_step *step = peel(x, op);
    if (!step)
        return if_absent;
    int index = step->operands[1] - RP_PROGRAM_REGISTERS;
    return index < 0 ? NAN : (float)x->program->constants[index].real;
}

// Whether `x` is a scale with which no step overflows or becomes subnormal.
static bool is_scale(float x)
{
    return x > 1e-15f && x < 1e15f;
}

static bool set_side(rp_byte_side *side, rp_dtype dtype, float zero, float scale)
{
    if (!(fabsf(zero) <= UINT8_MAX) || zero != truncf(zero) || !is_scale(scale))
        return false;
    *side = (rp_byte_side){dtype, (int32_t)zero, scale};
    return dtype == RP_INT8 || dtype == RP_UINT8;
}

static bool match(const rp_host_step *step, rp_byte_sum *out_sum)
{
    const rp_node *node = step->node;
    const rp_program *program = &node->program;
    if (program->domain != RP_DOMAIN_FLOAT32 || rp_map_input_count(node) != 2)
        return false;
    term x = {program, program->step_count, rp_program_result(program)};
    float zero = peel_constant(&x, RP_OP_ADD, 0);
    if (!peel(&x, RP_OP_ROUND) || !set_side(&out_sum->output, rp_step_dtype(step, &node->output),
                                            zero, peel_constant(&x, RP_OP_DIV, 1)))
        return false;
    out_sum->least = peel_constant(&x, RP_OP_MAX, -INFINITY) / out_sum->output.scale;
    const rp_step *add = peel(&x, RP_OP_ADD);
    if (!add || isnan(out_sum->least))
        return false;

    bool is_seen[2] = {false};
    for (int i = 0; i < 2; i++) {
        term side = {program, x.before, add->operands[i]};
        float scale = peel_constant(&side, RP_OP_MUL, 1);
        zero = peel_constant(&side, RP_OP_SUB, 0);
        if (step_of(side) || side.slot > 1 ||
            !set_side(&out_sum->inputs[side.slot], rp_step_dtype(step, &node->inputs[side.slot]),
                      zero, scale))
            return false;
        is_seen[side.slot] = true;
    }
    return is_seen[0] && is_seen[1];
}

static bool applies(const rp_host_step *step)
{
    return match(step, &(rp_byte_sum){0});
}

static rp_status prepare(rp_host_step *step)
{
    RP_TRY(rp_tiling_prepare(step, sizeof(add_plan), TILE_CAPACITY));
    add_plan *plan = step->state;
    match(step, &plan->sum);
    plan->tiling.workspace = rp_scratch_private(step, (size_t)OPERANDS * TILE_CAPACITY);
    return RP_OK;
}

static void add_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const add_plan *plan = step->state;
    const rp_tiling *tiling = &plan->tiling;
    uint8_t(*buffers)[TILE_CAPACITY] = rp_scratch_at(step, tiling->workspace, thread);
    for (size_t index = first; index < end; index++) {
        rp_cpu_tile tile = rp_cpu_tile_at(step, index);
        const uint8_t *a = rp_cpu_tile_read(tiling, &tile, 1, buffers[1]);
        const uint8_t *b = rp_cpu_tile_read(tiling, &tile, 2, buffers[2]);
        uint8_t *results = rp_cpu_tile_target(tiling, &tile, buffers[0]);
        rp_cpu_of(step)->integer->add_bytes(&plan->sum, a, b, results, tile.count);
        rp_cpu_tile_write(tiling, &tile, results);
    }
}

static rp_status run(const rp_host_step *step)
{
    const add_plan *plan = step->state;
    double vectors = (double)TILE_CAPACITY / (double)rp_cpu_of(step)->simd->lanes;
    rp_step_share(step, add_tiles, plan->tiling.count, 6 * vectors);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_add_int8 = {
    .name = "add_int8",
    .primitive = RP_PRIMITIVE_MAP,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
