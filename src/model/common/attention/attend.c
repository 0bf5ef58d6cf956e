#include "model/common/attention/attend.h"

#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/layers.h"
#include "model/common/tensors.h"

// Ranges are float32, which counts no further.
static const int64_t MOST_RANGED_KEYS = 1 << 24;

rp_view rp_split_heads(rp_builder *b, rp_view x, int64_t heads)
{
    rp_require_rank(b, x, 3, 3, "an input with its heads side by side");
    return rp_move_axis(b, rp_split_axis(b, x, 2, heads), 2, 1);
}

rp_view rp_join_heads(rp_builder *b, rp_view x)
{
    return rp_merge_axes(b, rp_move_axis(b, x, 1, 2), 2, 4);
}

rp_view rp_multiply_heads(rp_builder *b, rp_view x, rp_view y)
{
    rp_view rows = rp_merge_axes(b, rp_split_axis(b, x, 1, rp_dim(y, 1)), 2, 4);
    return rp_build_reshape(b, rp_build_matmul(b, rows, y),
                            RP_SHAPE(rp_dim(x, 0), rp_dim(x, 1), rp_dim(x, 2), rp_dim(y, 3)));
}

rp_view rp_places_after(rp_builder *b, int64_t past, int64_t count)
{
    return rp_along(b, rp_plus(b, rp_build_iota(b, RP_INT32, count), (double)past), 2, 4);
}

rp_view rp_key_ranges(rp_builder *b, const rp_sight *sight)
{
    if (sight->behind < 0 && sight->ahead < 0 && !sight->counts.value)
        return RP_NO_VIEW;
    int64_t behind = RP_MIN(sight->behind, MOST_RANGED_KEYS);
    int64_t ahead = sight->ahead < 0 ? MOST_RANGED_KEYS : RP_MIN(sight->ahead, MOST_RANGED_KEYS);
    float slopes[RP_RANGE_COLUMNS] = {
        [RP_RANGE_START] = behind >= 0, [RP_RANGE_END] = sight->ahead >= 0};
    float offsets[RP_RANGE_COLUMNS] = {
        [RP_RANGE_START] = (float)-RP_MAX(behind, 0), [RP_RANGE_END] = (float)(ahead + 1)};
    rp_shape columns = RP_SHAPE(RP_RANGE_COLUMNS);
    rp_view ranges = rp_mul_add(b, rp_build_cast(b, sight->places, RP_FLOAT32),
                                rp_build_constant(b, RP_FLOAT32, columns, slopes),
                                rp_build_constant(b, RP_FLOAT32, columns, offsets));
    return sight->counts.value ? rp_min(b, ranges, rp_build_cast(b, sight->counts, RP_FLOAT32))
                               : ranges;
}

// Attention as one node

static bool is_narrow_or_float32(const rp_builder *b, rp_view x)
{
    rp_dtype dtype = rp_build_dtype(b, x);
    return rp_dtype_is_float(dtype) && dtype != RP_FLOAT64;
}

// Operands that do not fit are left to the plain nodes, which say what is wrong with them.
static bool suits_one_node(const rp_builder *b, const rp_attention *a)
{
    const rp_view *operands[] = {&a->queries, &a->keys, &a->values};
    for (size_t i = 0; i < RP_COUNT_OF(operands); i++) {
        if (operands[i]->shape.rank != 4 || rp_view_count(operands[i]) == 0 ||
            !is_narrow_or_float32(b, *operands[i]))
            return false;
    }
    const int64_t *q = a->queries.shape.dims, *k = a->keys.shape.dims, *v = a->values.shape.dims;
    return q[0] == k[0] && q[1] % k[1] == 0 && q[3] == k[3] && k[0] == v[0] && k[1] == v[1] &&
           k[2] == v[2] && !a->sinks.value && !a->has_wide_softmax && !a->out_stages;
}

static rp_program scoring_of(const rp_attention *a)
{
    enum {
        SCALE = RP_PROGRAM_REGISTERS,
        CAP
    };

    rp_program program = {RP_DOMAIN_FLOAT32,
                          1,
                          2,
                          {{RP_OP_MUL, 0, {0, SCALE}}},
                          {{(float)a->scale}, {(float)a->cap}}};
    if (a->cap > 0) {
        program.steps[program.step_count++] = (rp_step){RP_OP_DIV, 0, {0, CAP}};
        program.steps[program.step_count++] = (rp_step){RP_OP_TANH, 0, {0}};
        program.steps[program.step_count++] = (rp_step){RP_OP_MUL, 0, {0, CAP}};
    }
    if (a->bias.value)
        program.steps[program.step_count++] = (rp_step){RP_OP_ADD, 0, {0, 1}};
    return program;
}

// Returns an absent view if the first device cannot run the node. Nothing then reads what has been
// built, so it never runs.
static rp_view attend_in_one_node(rp_lowering *lowering, const rp_attention *a)
{
    rp_builder *b = &lowering->builder;
    rp_program scoring = scoring_of(a);
    rp_view y = rp_build_attention(b, &scoring, rp_build_cast(b, a->queries, RP_FLOAT32), a->keys,
                                   a->values, a->bias, a->ranges);
    bool can_run = !y.value || rp_build_is_constant(b, y) ||
                   lowering->can_run(lowering, &b->graph->nodes[b->graph->node_count - 1]);
    return can_run ? y : RP_NO_VIEW;
}

// Attention as plain nodes

static rp_view range_column(rp_builder *b, const rp_attention *a, int column)
{
    return rp_slice(b, a->ranges, -1, column, 1, 1);
}

// Returns x, which broadcasts to the scores, with minus infinity where a query does not see a key.
static rp_view hide_keys(rp_builder *b, const rp_attention *a, rp_view x)
{
    if (!a->ranges.value)
        return x;
    rp_view keys = rp_build_iota(b, RP_FLOAT32, rp_dim(a->keys, 2));
    rp_view is_hidden = rp_or(b, rp_less(b, keys, range_column(b, a, RP_RANGE_START)),
                              rp_less_equal(b, range_column(b, a, RP_RANGE_END), keys));
    return rp_replace(b, x, is_hidden, -INFINITY);
}

// A cache may hold anything past its last key, and a weight of 0 would not keep a NaN there out.
static rp_view values_of(rp_builder *b, const rp_attention *a, rp_dtype dtype)
{
    rp_view values = rp_build_cast(b, a->values, dtype);
    if (!a->ranges.value || rp_view_count(&a->ranges) == 0)
        return values;
    rp_view end = rp_reduce_axis(b, RP_REDUCE_MAX, range_column(b, a, RP_RANGE_END), -2);
    rp_view keys = rp_along(b, rp_build_iota(b, RP_FLOAT32, rp_dim(values, 2)), 2, 4);
    return rp_replace(b, values, rp_less_equal(b, end, keys), 0);
}

static rp_view weights_of(rp_builder *b, const rp_attention *a, rp_view scores)
{
    rp_view x = a->has_wide_softmax ? rp_build_cast(b, scores, RP_FLOAT64) : scores;
    if (a->sinks.value) {
        rp_shape column = RP_SHAPE(rp_dim(x, 0), rp_dim(x, 1), rp_dim(x, 2), 1);
        x = rp_join(b, x, rp_build_broadcast(b, rp_along(b, a->sinks, 1, 4), column), 3);
    }
    x = rp_slice(b, rp_softmax(b, x, 3), 3, 0, rp_dim(scores, 3), 1);
    return rp_build_cast(b, x, rp_build_dtype(b, scores));
}

static rp_view attend_plainly(rp_builder *b, const rp_attention *a)
{
    rp_view own_stages[RP_STAGE_COUNT], *stages = a->out_stages ? a->out_stages : own_stages;
    rp_dtype dtype = rp_build_dtype(b, a->queries);
    rp_view keys = rp_move_axis(b, rp_build_cast(b, a->keys, dtype), 2, 3);
    rp_view x = stages[RP_STAGE_PRODUCTS] =
        rp_times(b, rp_multiply_heads(b, a->queries, keys), a->scale);
    if (a->cap > 0)
        x = rp_times(b, rp_build_unary(b, RP_OP_TANH, rp_over(b, x, a->cap)), a->cap);
    stages[RP_STAGE_CAPPED] = x;
    rp_view bias = a->bias.value ? rp_build_cast(b, a->bias, dtype) : rp_like(b, x, 0);
    x = stages[RP_STAGE_MASKED] = hide_keys(b, a, a->bias.value ? rp_add(b, x, bias) : x);
    x = stages[RP_STAGE_WEIGHTS] = weights_of(b, a, x);

    rp_view y = rp_multiply_heads(b, x, values_of(b, a, dtype));
    rp_view mask = hide_keys(b, a, bias);
    if ((a->zeroes_blind || a->ranges.value) && mask.shape.rank) {
        rp_view is_blind = rp_is(b, rp_reduce_axis(b, RP_REDUCE_MAX, mask, -1), -INFINITY);
        y = rp_replace(b, y, is_blind, 0);
        stages[RP_STAGE_WEIGHTS] = rp_replace(b, x, is_blind, 0);
    }
    return y;
}

// Attention with no ranges is left to the passes, which fuse it only where that is faster.
rp_view rp_attend(rp_lowering *lowering, const rp_attention *a)
{
    rp_builder *b = &lowering->builder;
    if (a->ranges.value && rp_dim(a->keys, 2) > MOST_RANGED_KEYS)
        return rp_build_fail(b, RP_ERROR_LIMIT, "it has over %d keys", (int)MOST_RANGED_KEYS);
    bool is_direct = rp_build_ok(b) && a->ranges.value && lowering->can_run &&
                     !lowering->is_differentiated && suits_one_node(b, a);
    rp_view y = is_direct ? attend_in_one_node(lowering, a) : RP_NO_VIEW;
    return y.value ? y : attend_plainly(b, a);
}

// Rotation

bool rp_require_angles(rp_builder *b, rp_view x, rp_view angles)
{
    return rp_require_rank(b, x, 4, 4, "what it rotates") &&
           rp_require(b,
                      !angles.value || (angles.shape.rank == 4 && rp_dim(angles, 3) % 2 == 0 &&
                                        rp_dim(angles, 3) <= rp_dim(x, 3)),
                      "its cosines and sines do not fit the part that it rotates");
}

rp_view rp_rotate(rp_lowering *lowering, rp_view x, rp_view angles, bool interleaves)
{
    rp_builder *b = &lowering->builder;
    if (!rp_require_angles(b, x, angles) || !angles.value || rp_dim(angles, 3) == 0)
        return x;
    if (!lowering->is_differentiated && rp_build_dtype(b, x) == RP_FLOAT32)
        return rp_build_rotate(b, x, rp_build_cast(b, angles, RP_FLOAT32), interleaves);

    int64_t pairs = rp_dim(angles, 3) / 2;
    rp_view cosines = rp_slice(b, angles, 3, 0, pairs, 1);
    rp_view sines = rp_slice(b, angles, 3, pairs, pairs, 1);
    rp_view first = rp_slice(b, x, 3, 0, pairs, 1 + interleaves);
    rp_view second = rp_slice(b, x, 3, interleaves ? 1 : pairs, pairs, 1 + interleaves);
    rp_view turned[] = {rp_sub(b, rp_mul(b, first, cosines), rp_mul(b, second, sines)),
                        rp_add(b, rp_mul(b, first, sines), rp_mul(b, second, cosines))};
    rp_view y = rp_merge_axes(b, rp_stack(b, turned, 2, 3 + interleaves), 3, 5);
    return rp_join(b, y, rp_slice(b, x, 3, 2 * pairs, rp_dim(x, 3) - 2 * pairs, 1), 3);
}
