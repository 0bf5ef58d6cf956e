// Operators that only rearrange elements. Most give a view and move nothing.
#include <inttypes.h>

#include "base/numbers.h"
#include "model/common/attention/cache.h"
#include "model/common/layers.h"
#include "model/onnx/operators.h"

static rp_view lower_identity(rp_onnx_call *c)
{
    rp_onnx_value value = *rp_onnx_operand(c, 0);
    value.type = value.type ? value.type : rp_onnx_type_of(RP_DTYPE_UNKNOWN);
    return rp_onnx_set_value(c, 0, value);
}

static rp_view lower_reshape(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_elements(c, 0);
    rp_onnx_list sizes = rp_onnx_input_list(c, 1);
    bool zero_copies = !rp_onnx_int(c, "allowzero", 0);
    rp_shape shape = {0};
    for (size_t i = 0; i < sizes.count && rp_build_ok(b); i++) {
        bool copies = sizes.at[i] == 0 && zero_copies;
        rp_append_dim(b, &shape,
                      copies ? rp_dim(x, rp_axis(b, (int64_t)i, x.shape.rank)) : sizes.at[i]);
    }
    return rp_reshape_open(b, x, shape);
}

static rp_view lower_flatten(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    int rank = x.shape.rank;
    int64_t given = rp_onnx_int(c, "axis", 1);
    int axis = given == rank ? rank : rp_axis(c->b, given, rank);
    return rp_build_reshape(
        c->b, x,
        RP_SHAPE(rp_shape_product(&x.shape, 0, axis), rp_shape_product(&x.shape, axis, rank)));
}

static rp_view lower_squeeze(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    rp_onnx_list axes = rp_onnx_moved_list(c, "axes", 13, 1);
    unsigned chosen = 0; // An axis may be named twice.
    for (size_t i = 0; i < axes.count; i++)
        chosen |= 1U << rp_axis(c->b, axes.at[i], x.shape.rank);
    return axes.count ? rp_drop_axes(c->b, x, chosen) : rp_squeeze(c->b, x);
}

static rp_view lower_unsqueeze(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    rp_onnx_list axes = rp_onnx_moved_list(c, "axes", 13, 1);
    int rank = x.shape.rank + (int)RP_MIN(axes.count, RP_MAX_RANK + 1);
    rp_require(c->b, axes.at, "it names no axes");
    unsigned chosen = rp_onnx_axis_set(c, axes, rank);
    for (int axis = 0; axis < rank; axis++)
        x = chosen >> axis & 1 ? rp_unsqueeze(c->b, x, axis) : x;
    return x;
}

static rp_view lower_transpose(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    int rank = x.shape.rank;
    rp_onnx_list given = rp_onnx_ints(c, "perm");
    rp_onnx_axis_set(c, given, rank);
    if (!rp_require(c->b, !given.at || given.count == (size_t)rank,
                    "'perm' has %zu axes, but the input has %d", given.count, rank))
        return RP_NO_VIEW;
    int order[RP_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        order[i] = given.at ? rp_axis(c->b, given.at[i], rank) : rank - 1 - i;
    return rp_view_permute(&x, order);
}

static rp_view lower_expand(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    rp_view target = {.shape = rp_onnx_input_shape(c, 1)};
    rp_shape shape = {0};
    for (int axis = -RP_MAX(x.shape.rank, target.shape.rank); axis < 0; axis++)
        rp_append_dim(c->b, &shape, rp_dim(rp_dim(target, axis) == 1 ? x : target, axis));
    return rp_build_broadcast(c->b, x, shape);
}

static rp_view lower_tile(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    return rp_tile_axes(c->b, x, rp_onnx_input_shape(c, 1));
}

static rp_view lower_concat(rp_onnx_call *c)
{
    rp_view *parts = rp_onnx_inputs(c);
    int64_t given = rp_onnx_required_int(c, "axis");
    if (!parts)
        return RP_NO_VIEW;
    rp_lowering *lowering = c->frame->run->lowering;
    if (c->input_count == 2 && rp_cache_takes(lowering, parts[0], parts[1], given))
        return rp_cache_append(lowering, parts[0], parts[1],
                               rp_axis(c->b, given, parts[0].shape.rank));
    // Exporters write an empty part with any shape at all.
    size_t count = 0;
    for (size_t i = 0; i < c->input_count; i++) {
        if (rp_view_count(&parts[i]))
            parts[count++] = parts[i];
    }
    return rp_build_concat(c->b, parts, count ? count : c->input_count,
                           rp_axis(c->b, given, parts[0].shape.rank));
}

static rp_view lower_split(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_elements(c, 0);
    int axis = rp_onnx_axis(c, x, 0);
    int64_t size = rp_dim(x, axis);
    int64_t count = (int64_t)c->output_count;
    rp_onnx_list sizes = rp_onnx_moved_list(c, "split", 13, 1);
    bool agrees = rp_onnx_int(c, "num_outputs", count) == count &&
                  (!sizes.count || sizes.count == c->output_count);
    if (!rp_require(b, agrees, "the number of parts is not that of its %" PRId64 " outputs", count))
        return RP_NO_VIEW;

    int64_t start = 0;
    for (int64_t i = 0; i < count && rp_build_ok(b); i++) {
        int64_t even = c->opset >= 18 ? RP_MIN(RP_DIV_UP(size, count), size - start) : size / count;
        rp_view part = rp_slice(b, x, axis, start, sizes.count ? sizes.at[i] : even, 1);
        rp_onnx_set(c, (size_t)i, part);
        start += rp_dim(part, axis);
    }
    rp_require(b, start == size, "its parts add up to %" PRId64 ", but the axis has size %" PRId64,
               start, size);
    return RP_NO_VIEW;
}

static rp_view slice_axis(rp_builder *b, rp_view x, int axis, int64_t start, int64_t end,
                          int64_t step)
{
    int64_t size = rp_dim(x, axis);
    if (!rp_require(b, step != 0, "a step is 0") || step == 0 || size == 0)
        return x;
    // Exporters write these for "to the end" whichever way they step, and ONNX Runtime agrees.
    if (step < 0 && (end == INT32_MAX || end == INT64_MAX))
        end = INT64_MIN;
    start += start < 0 ? size : 0;
    end += end < 0 ? size : 0;
    step = RP_CLAMP(step, -size, size);
    int64_t backward = step < 0;
    start = RP_CLAMP(start, 0, size - backward);
    end = RP_CLAMP(end, -backward, size - backward);
    int64_t span = RP_MAX(backward ? start - end : end - start, 0);
    return rp_slice(b, x, axis, start, RP_DIV_UP(span, imaxabs(step)), step);
}

static bool is_given_by_data(rp_onnx_call *c, size_t input)
{
    return rp_onnx_has(c, input) && !rp_build_is_constant(c->b, rp_onnx_input(c, input));
}

// Gives element `index` of a slice's starts or ends, as a position from 0 to `size`.
static rp_view clamped_position(rp_builder *b, rp_view positions, size_t index, int64_t size)
{
    rp_view at = rp_build_cast(b, rp_pick(b, positions, 0, (int64_t)index), RP_INT64);
    rp_view whole = rp_build_integer(b, RP_INT64, size);
    at = rp_select(b, rp_below(b, at, 0), rp_add(b, at, whole), at);
    return rp_min(b, rp_at_least(b, at, 0), whole);
}

// A window whose start the data gives is gathered, so one plan serves all its positions. Only its
// lengths decide the plan. They must be asked for, because a window is cut short at the end of its
// axis. Returns false, having done nothing, for a slice of any other form.
static bool slice_moving_window(rp_onnx_call *c, rp_view *out_window)
{
    rp_builder *b = c->b;
    if (c->opset < 10 || !is_given_by_data(c, 1) || !is_given_by_data(c, 2) ||
        is_given_by_data(c, 3) || is_given_by_data(c, 4))
        return false;
    rp_view x = rp_onnx_elements(c, 0), starts = rp_onnx_input(c, 1), ends = rp_onnx_input(c, 2);
    rp_onnx_list axes = rp_onnx_input_list(c, 3), steps = rp_onnx_input_list(c, 4);
    size_t count = (size_t)rp_view_count(&starts);
    bool is_usual = starts.shape.rank == 1 && rp_shape_equal(&starts.shape, &ends.shape) &&
                    count <= (size_t)x.shape.rank && (!axes.count || axes.count == count) &&
                    (!steps.count || steps.count == count);
    for (size_t i = 0; i < steps.count; i++)
        is_usual = is_usual && steps.at[i] > 0;
    if (!is_usual)
        return false;

    rp_onnx_axis_set(c, axes, x.shape.rank);
    int along[RP_MAX_RANK];
    rp_view firsts[RP_MAX_RANK], spans[RP_MAX_RANK];
    for (size_t i = 0; i < count; i++) {
        along[i] = rp_axis(b, axes.count ? axes.at[i] : (int64_t)i, x.shape.rank);
        firsts[i] = clamped_position(b, starts, i, rp_dim(x, along[i]));
        rp_view end = clamped_position(b, ends, i, rp_dim(x, along[i]));
        spans[i] = rp_at_least(b, rp_sub(b, end, firsts[i]), 0);
    }
    rp_view known_spans = rp_onnx_known(c, rp_stack(b, spans, count, 0));
    for (size_t i = 0; i < count && rp_build_ok(b); i++) {
        int64_t span = rp_integer_at(b, known_spans, (int64_t)i);
        int64_t step = steps.count ? RP_MIN(steps.at[i], RP_MAX(span, 1)) : 1;
        rp_view ramp = rp_build_iota(b, RP_INT64, RP_DIV_UP(span, step));
        x = span == 0 || span == rp_dim(x, along[i])
                ? rp_slice(b, x, along[i], 0, rp_view_count(&ramp), step)
                : rp_build_take(b, x, along[i],
                                rp_add(b, rp_times(b, ramp, (double)step), firsts[i]));
    }
    *out_window = x;
    return true;
}

static rp_view lower_slice(rp_onnx_call *c)
{
    rp_view window;
    if (slice_moving_window(c, &window))
        return window;
    rp_onnx_list starts = rp_onnx_moved_list(c, "starts", 10, 1);
    rp_onnx_list ends = rp_onnx_moved_list(c, "ends", 10, 2);
    rp_onnx_list axes = rp_onnx_moved_list(c, "axes", 10, 3);
    rp_onnx_list steps = rp_onnx_input_list(c, 4);
    rp_view x = rp_onnx_elements(c, 0);
    rp_onnx_axis_set(c, axes, x.shape.rank);
    size_t count = starts.count;
    bool agree = starts.at && ends.count == count && (!axes.count || axes.count == count) &&
                 (!steps.count || steps.count == count);
    rp_require(c->b, agree, "its starts, ends, axes and steps differ in number");
    for (size_t i = 0; agree && i < count; i++) {
        int axis = rp_axis(c->b, axes.count ? axes.at[i] : (int64_t)i, x.shape.rank);
        x = slice_axis(c->b, x, axis, starts.at[i], ends.at[i], steps.count ? steps.at[i] : 1);
    }
    return x;
}

static rp_view lower_pad(rp_onnx_call *c)
{
    static const rp_padding modes[] = {RP_PAD_CONSTANT, RP_PAD_REFLECT, RP_PAD_EDGE, RP_PAD_WRAP};
    rp_builder *b = c->b;
    rp_padding mode = modes[rp_onnx_choice(c, "mode", "constant reflect edge wrap")];
    rp_onnx_list pads = rp_onnx_moved_list(c, "pads", 11, 1);
    rp_onnx_list axes = rp_onnx_input_list(c, 3);
    rp_view x = rp_onnx_input(c, 0);
    rp_view fill = rp_onnx_input(c, 2);
    if (!fill.value || rp_view_count(&fill) == 0)
        fill = rp_like(b, x, c->opset < 11 ? rp_onnx_float(c, "value", 0) : 0);

    size_t count = axes.at ? axes.count : (size_t)x.shape.rank;
    rp_onnx_axis_set(c, axes, x.shape.rank);
    rp_require(b, pads.count == 2 * count, "it has %zu pads for %zu axes", pads.count, count);
    int64_t before[RP_MAX_RANK] = {0};
    int64_t after[RP_MAX_RANK] = {0};
    for (size_t i = 0; i < count && rp_build_ok(b); i++) {
        int axis = rp_axis(b, axes.at ? axes.at[i] : (int64_t)i, x.shape.rank);
        before[axis] = pads.at[i];
        after[axis] = pads.at[count + i];
    }
    return rp_build_pad(b, x, before, after, mode, rp_build_reshape(b, fill, (rp_shape){0}));
}

static rp_view lower_center_crop_pad(rp_onnx_call *c)
{
    rp_shape sizes = rp_onnx_input_shape(c, 1);
    rp_onnx_list axes = rp_onnx_ints(c, "axes");
    rp_view x = rp_onnx_input(c, 0);
    rp_require(c->b, (size_t)sizes.rank == (axes.at ? axes.count : (size_t)x.shape.rank),
               "it needs one size for each axis");
    for (int i = 0; i < sizes.rank && rp_build_ok(c->b); i++) {
        int axis = rp_axis(c->b, axes.at ? axes.at[i] : i, x.shape.rank);
        int64_t growth = sizes.dims[i] - rp_dim(x, axis);
        x = rp_pad_axis(c->b, x, axis, growth / 2, growth - growth / 2, 0);
    }
    return x;
}

static rp_view lower_crop(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    rp_shape border = rp_onnx_list_shape(c, rp_onnx_ints(c, "border")); // Left, top, right, bottom.
    rp_shape size = rp_onnx_list_shape(c, rp_onnx_ints(c, "scale"));
    rp_require(c->b, border.rank == 4 && size.rank % 2 == 0, "it needs four borders");
    for (int i = 0; i < 2; i++) {
        int64_t rest = rp_dim(x, 2 + i) - border.dims[1 - i] - border.dims[3 - i];
        x = rp_slice(c->b, x, 2 + i, border.dims[1 - i], size.rank ? size.dims[i] : rest, 1);
    }
    return x;
}

enum block_direction {
    TO_SPACE,
    TO_DEPTH,
};

// DepthToSpace and SpaceToDepth work on [N, H, W, C], so that what they copy keeps its channels
// last.
static rp_view lower_blocks(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    int64_t block = rp_onnx_required_int(c, "blocksize");
    rp_block_order order = (rp_block_order)rp_onnx_choice(c, "mode", "DCR CRD");
    rp_require_rank(c->b, x, 4, 4, "the input");
    x = rp_move_axis(c->b, x, 1, 3);
    x = (c->variant == TO_SPACE ? rp_depth_to_space : rp_space_to_depth)(c->b, x, block, order);
    return rp_move_axis(c->b, x, 3, 1);
}

static rp_view lower_trilu(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_require_rank(b, x, 2, RP_MAX_RANK, "the input");
    rp_view k = rp_onnx_has(c, 1) ? rp_build_reshape(b, rp_onnx_input(c, 1), (rp_shape){0})
                                  : rp_build_integer(b, RP_INT64, 0);
    // This keeps the sum from wrapping.
    k = rp_clamp(b, k, (double)-rp_dim(x, -2), (double)rp_dim(x, -1));
    rp_view columns = rp_build_iota(b, RP_INT64, rp_dim(x, -1));
    rp_view diagonal = rp_add(b, rp_unsqueeze(b, rp_build_iota(b, RP_INT64, rp_dim(x, -2)), 1), k);
    rp_view is_cut =
        rp_onnx_int(c, "upper", 1) ? rp_less(b, columns, diagonal) : rp_less(b, diagonal, columns);
    return rp_replace(b, x, is_cut, 0);
}

const rp_onnx_operator rp_onnx_shapes[] = {
    {"CenterCropPad", lower_center_crop_pad, .since_opset = 18, .inputs = 2},
    {"Concat", lower_concat, .since_opset = 1, .inputs = 1, .optional_inputs = RP_ANY_NUMBER},
    {"Crop", lower_crop, .since_opset = 1, .inputs = 1, .note = RP_NOTE_DROPPED},
    {"DepthToSpace", lower_blocks, TO_SPACE, .since_opset = 1, .inputs = 1},
    {"Expand", lower_expand, .since_opset = 8, .inputs = 2},
    {"Flatten", lower_flatten, .since_opset = 1, .inputs = 1},
    {"Identity", lower_identity, .since_opset = 1, .optional_inputs = 1},
    {"Pad", lower_pad, .since_opset = 2, .inputs = 1, .optional_inputs = 3},
    {"Reshape", lower_reshape, .since_opset = 5, .inputs = 2},
    {"Slice", lower_slice, .since_opset = 1, .inputs = 1, .optional_inputs = 4},
    {"SpaceToDepth", lower_blocks, TO_DEPTH, .since_opset = 1, .inputs = 1},
    {"Split", lower_split, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"Squeeze", lower_squeeze, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"Tile", lower_tile, .since_opset = 6, .inputs = 2},
    {"Transpose", lower_transpose, .since_opset = 1, .inputs = 1},
    {"Trilu", lower_trilu, .since_opset = 14, .inputs = 1, .optional_inputs = 1},
    {"Unsqueeze", lower_unsqueeze, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {"com.microsoft.Trilu", lower_trilu, .since_opset = 1, .inputs = 1, .optional_inputs = 1},
    {0},
};
