// Maps in the float32 domain.
#include <stdalign.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/tiles.h"

enum {
    TILE_CAPACITY = 2048
};

typedef struct map_plan {
    rp_tiling tiling;
    rp_vector_program program;
} map_plan;

// A tile of an operand, converted to dense floats if it is not stored that way.
typedef struct staging {
    alignas(RP_ALIGNMENT) float floats[TILE_CAPACITY];
    const float *data;
    // The tile that `floats` holds. A broadcast input is the same in the next tile, and is not read
    // again.
    const char *start;
    size_t size[RP_BOX_RANK];
} staging;

typedef struct workspace {
    staging operands[RP_TILING_MAX_OPERANDS];
    uint64_t raw[TILE_CAPACITY]; // Elements of another type, on their way in or out.
} workspace;

static const float *read_input(const rp_simd *simd, const rp_tiling *tiling,
                               const rp_cpu_tile *tile, int operand, workspace *space)
{
    staging *stage = &space->operands[operand];
    bool is_held = stage->start == tile->starts[operand];
    for (int side = 0; side < RP_BOX_RANK; side++) {
        is_held = is_held && stage->size[side] == tile->size[side];
        stage->size[side] = tile->size[side];
    }
    if (is_held)
        return stage->data;

    stage->start = tile->starts[operand];
    if (tiling->dtypes[operand] == RP_FLOAT32)
        return stage->data = rp_cpu_tile_read(tiling, tile, operand, stage->floats);
    simd->to_float(tiling->dtypes[operand], rp_cpu_tile_read(tiling, tile, operand, space->raw),
                   stage->floats, tile->count);
    return stage->data = stage->floats;
}

static void map_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const map_plan *plan = step->state;
    const rp_tiling *tiling = &plan->tiling;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    workspace *space = rp_scratch_at(step, tiling->workspace, thread);
    for (int i = 1; i < tiling->operand_count; i++)
        space->operands[i].start = NULL;

    for (size_t index = first; index < end; index++) {
        rp_cpu_tile tile = rp_cpu_tile_at(step, index);
        const float *inputs[RP_PROGRAM_MAX_INPUTS];
        for (int i = 1; i < tiling->operand_count; i++)
            inputs[i - 1] = read_input(simd, tiling, &tile, i, space);

        void *results = rp_cpu_tile_target(tiling, &tile, space->raw);
        if (tiling->dtypes[0] == RP_FLOAT32) {
            simd->evaluate(&plan->program, inputs, results, tile.count);
        } else {
            simd->evaluate(&plan->program, inputs, space->operands[0].floats, tile.count);
            simd->from_float(tiling->dtypes[0], space->operands[0].floats, results, tile.count);
        }
        rp_cpu_tile_write(tiling, &tile, results);
    }
}

static bool applies(const rp_host_step *step)
{
    return step->node->program.domain == RP_DOMAIN_FLOAT32;
}

static rp_status prepare(rp_host_step *step)
{
    RP_TRY(rp_tiling_prepare(step, sizeof(map_plan), TILE_CAPACITY));
    map_plan *plan = step->state;
    plan->program = rp_vector_program_of(&step->node->program, plan->tiling.operand_count - 1);
    plan->tiling.workspace = rp_scratch_private(step, sizeof(workspace));
    return RP_OK;
}

static rp_status run(const rp_host_step *step)
{
    const map_plan *plan = step->state;
    double vectors = (double)TILE_CAPACITY / (double)rp_cpu_of(step)->simd->lanes;
    rp_step_share(step, map_tiles, plan->tiling.count, vectors * 2 * plan->program.step_count);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_map_float = {
    .name = "map",
    .primitive = RP_PRIMITIVE_MAP,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
