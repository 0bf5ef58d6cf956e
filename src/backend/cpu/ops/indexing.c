// Gather and scatter.
#include <stdatomic.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/tiles.h"
#include "backend/reference/reference.h"

enum {
    TILE_CAPACITY = 4096
};

// A gather's operands, as its tiling numbers them.
enum {
    OUTPUT,
    DATA,
    INDICES
};

typedef struct gather_job {
    const rp_host_step *step;
    atomic_bool has_failed;
} gather_job;

// Gives the distance, in elements, that an index stands for. Returns false if the index is out of
// range.
static inline bool follow_index(rp_index_params params, rp_dtype dtype, const void *indices,
                                ptrdiff_t place, ptrdiff_t *out_distance)
{
    int64_t index =
        dtype == RP_INT64 ? ((const int64_t *)indices)[place] : ((const int32_t *)indices)[place];
    if (index < -params.extent || index >= params.extent)
        return false;
    *out_distance = (index < 0 ? index + params.extent : index) * params.stride;
    return true;
}

// Runs the node on the reference, which finds the first bad index and names it in the error.
static rp_status fail_at_index(const rp_host_step *step)
{
    return rp_reference_evaluate(step->graph, step->node, step->inputs, step->output);
}

// Gathers one row of a tile. `at` is where each operand's row starts, from the start of the tile.
// Returns false for a bad index.
static inline bool gather_row(const rp_host_step *step, const rp_cpu_tile *tile,
                              const ptrdiff_t *at, ptrdiff_t element_size)
{
    const rp_tiling *tiling = step->state;
    rp_index_params params = step->node->index;
    ptrdiff_t to_step = tiling->strides[OUTPUT][2], from_step = tiling->strides[DATA][2];
    ptrdiff_t index_step = tiling->strides[INDICES][2], length = (ptrdiff_t)tile->size[2];
    bool is_one_run = index_step == 0 && to_step == 1 && from_step == 1;

    for (ptrdiff_t i = 0; i < (is_one_run ? 1 : length); i++) {
        ptrdiff_t distance;
        if (!follow_index(params, tiling->dtypes[INDICES], tile->starts[INDICES],
                          at[INDICES] + i * index_step, &distance))
            return false;
        char *to = tile->starts[OUTPUT] + (at[OUTPUT] + i * to_step) * element_size;
        const char *from =
            tile->starts[DATA] + (at[DATA] + i * from_step + distance) * element_size;
        if (is_one_run)
            memcpy(to, from, (size_t)(length * element_size));
        else
            memcpy(to, from, (size_t)element_size);
    }
    return true;
}

static void gather_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    gather_job *job = context;
    const rp_tiling *tiling = job->step->state;
    ptrdiff_t element_size = (ptrdiff_t)rp_dtype_size(tiling->dtypes[OUTPUT]);
    for (size_t index = first; index < end; index++) {
        rp_cpu_tile tile = rp_cpu_tile_at(job->step, index);
        for (size_t row = 0; row < tile.size[0] * tile.size[1]; row++) {
            ptrdiff_t at[INDICES + 1];
            for (int i = OUTPUT; i <= INDICES; i++)
                at[i] = (ptrdiff_t)(row / tile.size[1]) * tiling->strides[i][0] +
                        (ptrdiff_t)(row % tile.size[1]) * tiling->strides[i][1];
            // The usual size is a constant, so that its copies are single moves.
            if (!(element_size == 4 ? gather_row(job->step, &tile, at, 4)
                                    : gather_row(job->step, &tile, at, element_size)))
                atomic_store(&job->has_failed, true);
        }
    }
}

static rp_status prepare_gather(rp_host_step *step)
{
    return rp_tiling_prepare(step, sizeof(rp_tiling), TILE_CAPACITY);
}

static rp_status run_gather(const rp_host_step *step)
{
    const rp_tiling *tiling = step->state;
    gather_job job = {step};
    rp_cpu_share(rp_cpu_of(step), gather_tiles, &job, tiling->count, TILE_CAPACITY);
    return atomic_load(&job.has_failed) ? fail_at_index(step) : RP_OK;
}

const rp_host_algorithm rp_cpu_gather = {
    .name = "gather",
    .primitive = RP_PRIMITIVE_GATHER,
    .applies = rp_step_always,
    .prepare = prepare_gather,
    .run = run_gather,
};

static bool scatter_applies(const rp_host_step *step)
{
    rp_reduction combine = step->node->index.combine;
    return step->node->output.shape.rank > 0 &&
           (combine == RP_REDUCE_LAST || (combine == RP_REDUCE_SUM && rp_step_is_float(step)));
}

// Scatters the updates along the last axis, from `at`. Returns false for a bad index.
static bool scatter_row(const rp_host_step *step, const int64_t *at)
{
    const rp_view *out = &step->node->output, *updates = step->node->inputs, *indices = updates + 1;
    int last = out->shape.rank - 1;
    rp_dtype index_dtype = rp_step_dtype(step, indices);
    ptrdiff_t unit = (ptrdiff_t)rp_dtype_size(rp_step_dtype(step, out));
    bool adds = step->node->index.combine == RP_REDUCE_SUM;
    bool is_one_run = !adds && indices->strides[last] == 0 && out->strides[last] == 1 &&
                      updates->strides[last] == 1;
    ptrdiff_t run = is_one_run ? out->shape.dims[last] : 1;

    char *row = (char *)step->output + rp_view_locate(out, at) * unit;
    const char *source = (const char *)step->inputs[0] + rp_view_locate(updates, at) * unit;
    ptrdiff_t place = rp_view_locate(indices, at), distance;
    for (ptrdiff_t i = 0; i < out->shape.dims[last]; i += run) {
        if (!follow_index(step->node->index, index_dtype, step->inputs[1],
                          place + i * indices->strides[last], &distance))
            return false;
        void *to = row + (i * out->strides[last] + distance) * unit;
        const void *from = source + i * updates->strides[last] * unit;
        if (adds)
            *(float *)to += *(const float *)from;
        else
            memcpy(to, from, (size_t)(run * unit));
    }
    return true;
}

// A scatter runs on one thread, since the order of the updates matters.
static rp_status run_scatter(const rp_host_step *step)
{
    rp_shape rows = step->node->output.shape;
    rows.rank--;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        if (!scatter_row(step, at))
            return fail_at_index(step);
    } while (rp_index_next(&rows, at));
    return RP_OK;
}

const rp_host_algorithm rp_cpu_scatter = {
    .name = "scatter",
    .primitive = RP_PRIMITIVE_SCATTER,
    .applies = scatter_applies,
    .run = run_scatter,
};
