// The copy, a tile at a time, so that a transpose stays in the cache.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/tiles.h"

enum {
    TILE_CAPACITY = 4096
};

static rp_status prepare(rp_host_step *step)
{
    return rp_tiling_prepare(step, sizeof(rp_tiling), TILE_CAPACITY);
}

static void copy_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const rp_host_step *step = context;
    const rp_tiling *tiling = step->state;
    for (size_t index = first; index < end; index++) {
        rp_cpu_tile tile = rp_cpu_tile_at(step, index);
        rp_copy_box(rp_dtype_size(tiling->dtypes[0]), tile.size, tile.starts[0], tiling->strides[0],
                    tile.starts[1], tiling->strides[1]);
    }
}

static rp_status run(const rp_host_step *step)
{
    const rp_tiling *tiling = step->state;
    rp_step_share(step, copy_tiles, tiling->count, TILE_CAPACITY / 2.0);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_copy = {
    .name = "copy",
    .primitive = RP_PRIMITIVE_COPY,
    .applies = rp_step_always,
    .prepare = prepare,
    .run = run,
};
