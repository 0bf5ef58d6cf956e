#include "model/common/recurrent/fused.h"

#include "base/numbers.h"
#include "model/common/tensors.h"

enum {
    // The state of a layer this wide fits in any GPU's shared memory. A GRU that resets first needs
    // more for each unit.
    MOST_UNITS = 2048,
    MOST_UNITS_RESET_FIRST = 512,
    // Every GPU can bind 128 MiB. A longer sequence is run in stretches, which also bounds the
    // memory.
    MOST_FLOATS = 30 << 20,
    MOST_STEPS = 1 << 24, // A float32 can count this far.
    // Each sequence loads the weights for itself on a GPU, so from this batch and this many
    // multiplications in a step, a loop around a matmul is faster.
    LARGE_BATCH = 8,
    LARGE_STEP = 1 << 23,
};

static int64_t steps_per_stretch(const rp_fused_layer *layer, rp_view x)
{
    int64_t floats = rp_shape_product(&layer->recurrence.shape, 0, 2);
    return RP_MIN(MOST_FLOATS / floats / rp_dim(x, 1) - 2, MOST_STEPS);
}

bool rp_fused_layer_suits(const rp_lowering *lowering, const rp_fused_layer *layer, rp_view x)
{
    const rp_builder *b = &lowering->builder;
    int64_t units = rp_dim(layer->recurrence, 2), batch = rp_dim(x, 1);
    bool resets_first = layer->params.cell == RP_CELL_GRU_RESET_FIRST;
    if (!rp_build_ok(b) || lowering->is_differentiated || rp_build_dtype(b, x) != RP_FLOAT32 ||
        !rp_build_is_constant(b, layer->recurrence) || rp_dim(x, 0) < 2 || batch == 0 ||
        units == 0 || units > (resets_first ? MOST_UNITS_RESET_FIRST : MOST_UNITS) ||
        rp_view_count(&layer->recurrence) > MOST_FLOATS || steps_per_stretch(layer, x) < 2)
        return false;
    return batch < LARGE_BATCH || batch * units * rp_dim(layer->recurrence, 1) < LARGE_STEP;
}

// Returns the sums of `count` directions from `first` on, [time, B, count, G x H], by one matmul.
static rp_view project(rp_builder *b, const rp_fused_layer *layer, rp_view x, int64_t first,
                       int64_t count)
{
    rp_view weights = rp_merge_axes(b, rp_slice(b, layer->weights, 0, first, count, 1), 0, 2);
    rp_view bias = rp_merge_axes(b, rp_slice(b, layer->bias, 0, first, count, 1), 0, 2);
    rp_view sums = rp_add(b, rp_build_matmul(b, x, rp_move_axis(b, weights, 0, 1)), bias);
    return rp_split_axis(b, sums, 2, count);
}

// Returns how much of each sequence lies in the `count` steps from each direction's start, [B, D,
// 1].
static rp_view lengths_within(rp_builder *b, const rp_fused_layer *layer, const int64_t *starts,
                              int64_t count)
{
    rp_shape shape = RP_SHAPE(rp_dim(layer->hidden, 0), rp_dim(layer->hidden, 1), 1);
    if (!layer->lengths.value)
        return rp_filled(b, RP_FLOAT32, shape, (double)count);
    rp_view lengths = rp_along(b, rp_build_cast(b, layer->lengths, RP_INT64), 0, 3);
    lengths =
        rp_sub(b, lengths, rp_build_constant(b, RP_INT64, RP_SHAPE(shape.dims[1], 1), starts));
    return rp_build_cast(b, rp_clamp(b, lengths, 0, (double)count), RP_FLOAT32);
}

// Takes `count` steps after the first `done`, and returns their hidden states.
static rp_view run_stretch(rp_builder *b, rp_fused_layer *layer, rp_view x, int64_t done,
                           int64_t count)
{
    int64_t directions = rp_dim(layer->recurrence, 0), starts[2];
    rp_view inputs[2];
    for (int d = 0; d < 2; d++) {
        starts[d] = d < layer->params.first_backward ? done : rp_dim(x, 0) - done - count;
        inputs[d] = rp_slice(b, x, 0, starts[d], count, 1);
    }
    bool is_one_input = directions == 1 || starts[0] == starts[1];
    rp_view sums = project(b, layer, inputs[0], 0, is_one_input ? directions : 1);
    if (!is_one_input)
        sums = rp_join(b, sums, project(b, layer, inputs[1], 1, 1), 2);

    rp_view state[4] = {layer->hidden, layer->memory, lengths_within(b, layer, starts, count)};
    if (layer->peepholes.value)
        state[3] = rp_view_insert_axis(&layer->peepholes, 0, rp_dim(x, 1));
    rp_view start = rp_build_concat(b, state, layer->peepholes.value ? 4 : 3, 2);
    rp_view all =
        rp_build_recurrent(b, layer->params, sums, rp_move_axis(b, layer->recurrence, 1, 2), start);
    layer->hidden = rp_pick(b, all, 0, count);
    layer->memory = rp_pick(b, all, 0, count + 1);
    return rp_slice(b, all, 0, 0, count, 1);
}

// Puts each direction's stretches in the order of time. `spare` has room for `count` views.
static rp_view join_stretches(rp_builder *b, const rp_fused_layer *layer, const rp_view *stretches,
                              size_t count, rp_view *spare)
{
    rp_view directions[2];
    int direction_count = (int)rp_dim(layer->recurrence, 0);
    for (int d = 0; d < direction_count; d++) {
        for (size_t i = 0; i < count; i++)
            spare[d < layer->params.first_backward ? i : count - 1 - i] =
                rp_slice(b, stretches[i], 2, d, 1, 1);
        directions[d] = rp_build_concat(b, spare, count, 0);
    }
    return rp_build_concat(b, directions, (size_t)direction_count, 2);
}

rp_view rp_fused_layer_run(rp_builder *b, rp_fused_layer *layer, rp_view x)
{
    int64_t steps = rp_dim(x, 0), most = steps_per_stretch(layer, x);
    if (steps <= most)
        return run_stretch(b, layer, x, 0, steps);

    size_t count = (size_t)RP_DIV_UP(steps, most);
    rp_view *stretches =
        rp_build_take_steps(b, count) ? rp_build_alloc(b, count, 2 * sizeof *stretches) : NULL;
    if (!stretches)
        return RP_NO_VIEW;
    for (size_t i = 0; i < count; i++)
        stretches[i] =
            run_stretch(b, layer, x, (int64_t)i * most, RP_MIN(most, steps - (int64_t)i * most));
    rp_view all = join_stretches(b, layer, stretches, count, stretches + count);
    rp_free(stretches);
    return all;
}
