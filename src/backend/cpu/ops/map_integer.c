// Maps in the integer domain: masks, indices and casts.
#include "backend/cpu/ops/map_integer.h"

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/tiles.h"

enum {
    TILE_CAPACITY = RP_INTEGER_SLOT_LENGTH
};

typedef struct workspace {
    rp_integer_slots integers;
    int64_t raw[TILE_CAPACITY];
} workspace;

void rp_integer_slots_fill(rp_integer_slots *space, const rp_program *program, size_t count)
{
    for (int c = 0; c < program->constant_count; c++)
        for (size_t i = 0; i < count; i++)
            space->slots[RP_PROGRAM_REGISTERS + c][i] = program->constants[c].integer;
}

const int64_t *rp_integer_slots_run(rp_integer_slots *space, const rp_simd_integer *simd,
                                    const rp_program *program, size_t count)
{
    for (const rp_step *step = program->steps; step < program->steps + program->step_count;
         step++) {
        const int64_t *operands[3];
        for (int i = 0; i < 3; i++)
            operands[i] = space->slots[step->operands[i < rp_op_arity(step->op) ? i : 0]];
        simd->sweep(step->op, operands[0], operands[1], operands[2], space->slots[step->target],
                    count);
    }
    return space->slots[rp_program_result(program)];
}

static void map_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_tiling *tiling = step->state;
    const rp_program *program = &step->node->program;
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    workspace *space = rp_scratch_at(step, tiling->workspace, thread);
    rp_integer_slots_fill(&space->integers, program,
                          tiling->box[0] * tiling->box[1] * tiling->box[2]);

    for (size_t index = first; index < end; index++) {
        rp_cpu_tile tile = rp_cpu_tile_at(step, index);
        for (int i = 1; i < tiling->operand_count; i++)
            simd->widen(tiling->dtypes[i], rp_cpu_tile_read(tiling, &tile, i, space->raw),
                        space->integers.slots[i - 1], tile.count);
        const int64_t *wide = rp_integer_slots_run(&space->integers, simd, program, tile.count);
        void *results = rp_cpu_tile_target(tiling, &tile, space->raw);
        simd->narrow(tiling->dtypes[0], wide, results, tile.count);
        rp_cpu_tile_write(tiling, &tile, results);
    }
}

static bool applies(const rp_host_step *step)
{
    return step->node->program.domain == RP_DOMAIN_INTEGER;
}

static rp_status prepare(rp_host_step *step)
{
    RP_TRY(rp_tiling_prepare(step, sizeof(rp_tiling), TILE_CAPACITY));
    rp_tiling *tiling = step->state;
    tiling->workspace = rp_scratch_private(step, sizeof(workspace));
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    const rp_tiling *tiling = step->state;
    rp_step_share(step, map_tiles, tiling->count,
                  TILE_CAPACITY * (2.0 + step->node->program.step_count));
    return RP_OK;
}

const rp_host_algorithm rp_cpu_map_integer = {
    .name = "map_integer",
    .primitive = RP_PRIMITIVE_MAP,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
