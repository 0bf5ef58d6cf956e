// Layers that rearrange elements, or make them from a shape.
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/layers.h"

// The descriptors of Reshape, Permute, Transpose and Tile are a list alone.
static rp_shape only_list(const rp_armnn_call *call)
{
    return rp_armnn_list(call, call->descriptor, 0);
}

// Arm NN itself goes by the output's shape, which parsers do not always repeat in the descriptor.
static void reshape(const rp_armnn_call *call)
{
    const rp_armnn_info *output = rp_armnn_output_info(call, 0);
    rp_shape shape = rp_armnn_has_shape(output) ? output->shape : only_list(call);
    rp_armnn_set_stored(call, 0, rp_reshape_open(call->b, rp_armnn_stored(call, 0), shape));
}

static void transpose(const rp_armnn_call *call)
{
    rp_armnn_set_stored(call, 0, rp_transpose(call->b, rp_armnn_stored(call, 0), only_list(call)));
}

// The list says where each axis goes, and not where each comes from.
static void permute(const rp_armnn_call *call)
{
    rp_shape places = only_list(call), order = {places.rank};
    unsigned seen = 0;
    for (int axis = 0; axis < places.rank; axis++) {
        int place = rp_axis(call->b, places.dims[axis], places.rank);
        order.dims[place] = axis;
        seen |= 1U << place;
    }
    rp_require(call->b, seen + 1 == 1U << places.rank, "%s is no order of axes",
               rp_shape_text(&places).text);
    rp_armnn_set_stored(call, 0, rp_transpose(call->b, rp_armnn_stored(call, 0), order));
}

static void tile(const rp_armnn_call *call)
{
    rp_armnn_set_stored(call, 0,
                        rp_tile_axes(call->b, rp_armnn_like_output(call, 0), only_list(call)));
}

static void reverse(const rp_armnn_call *call)
{
    rp_shape axes = rp_armnn_integers(call, 1);
    rp_view x = rp_armnn_like_output(call, 0);
    for (int i = 0; i < axes.rank; i++)
        x = rp_reverse(call->b, x, (int)axes.dims[i]);
    rp_armnn_set_stored(call, 0, x);
}

static void shuffle_channels(const rp_armnn_call *call)
{
    enum {
        AXIS,
        GROUP_COUNT
    };

    rp_builder *b = call->b;
    rp_view x = rp_armnn_like_output(call, 0);
    int axis = rp_axis(b, rp_armnn_int(call, AXIS, 0), x.shape.rank);
    x = rp_split_axis(b, x, axis, rp_armnn_size(call, GROUP_COUNT, 0));
    rp_armnn_set_stored(call, 0,
                        rp_merge_axes(b, rp_move_axis(b, x, axis, axis + 1), axis, axis + 2));
}

// Returns the inputs in the output's scale, for the caller to free, or NULL after an error.
static rp_view *read_parts(const rp_armnn_call *call)
{
    size_t count = call->layer->slot_count;
    rp_require(call->b, count > 0, "it has no inputs");
    rp_view *parts = rp_build_alloc(call->b, count, sizeof *parts);
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = rp_armnn_like_output(call, i);
    return parts;
}

static void stack(const rp_armnn_call *call)
{
    enum {
        AXIS
    };

    rp_view *parts = read_parts(call);
    if (parts)
        rp_armnn_set_stored(
            call, 0,
            rp_stack(call->b, parts, call->layer->slot_count, (int)rp_armnn_int(call, AXIS, 0)));
    rp_free(parts);
}

// Concat and Splitter give each part's corner in the whole. The axis that they also give is only a
// hint, which programs that set the corners themselves leave at its default.
enum {
    ORIGINS_CORNERS = 3,
    VIEWS_ORIGINS = 0,
    VIEWS_SIZES = 1,
};

static rp_shape read_entry(const rp_armnn_call *call, rp_flat_table table, int field, size_t i,
                           int rank)
{
    rp_shape entry = {0};
    if (i < rp_flat_child_count(table, field))
        entry = rp_armnn_list(call, rp_flat_child_at(table, field, i), 0);
    rp_require(call->b, entry.rank == rank, "its descriptor does not place part %zu on %d axes", i,
               rank);
    return entry;
}

static rp_shape corner_of(const rp_armnn_call *call, const rp_view *parts, size_t i)
{
    return read_entry(call, call->descriptor, ORIGINS_CORNERS, i, parts[0].shape.rank);
}

static bool lie_in_line(const rp_armnn_call *call, const rp_view *parts, int axis)
{
    rp_shape expected = {parts[0].shape.rank};
    for (size_t i = 0; i < call->layer->slot_count; i++) {
        rp_shape corner = corner_of(call, parts, i);
        if (!rp_shape_equal(&corner, &expected))
            return false;
        expected.dims[axis] += rp_dim(parts[i], axis);
    }
    return true;
}

// Joins parts that lie anywhere. Where two overlap, the first counts.
static rp_view patch_together(const rp_armnn_call *call, const rp_view *parts)
{
    rp_builder *b = call->b;
    rp_shape shape = {parts[0].shape.rank};
    for (size_t i = 0; i < call->layer->slot_count; i++) {
        rp_shape corner = corner_of(call, parts, i);
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = RP_MAX(shape.dims[axis], corner.dims[axis] + rp_dim(parts[i], axis));
    }

    rp_view whole = RP_NO_VIEW;
    for (size_t i = call->layer->slot_count; i-- > 0 && rp_build_take_steps(b, 1);) {
        rp_shape before = corner_of(call, parts, i), after = {0};
        for (int axis = 0; axis < shape.rank; axis++)
            after.dims[axis] = shape.dims[axis] - before.dims[axis] - rp_dim(parts[i], axis);
        rp_view placed = rp_build_pad(b, parts[i], before.dims, after.dims, RP_PAD_CONSTANT,
                                      rp_like(b, parts[i], 0));
        rp_view is_inside =
            rp_build_pad(b, rp_filled(b, RP_BOOL, parts[i].shape, true), before.dims, after.dims,
                         RP_PAD_CONSTANT, rp_build_integer(b, RP_BOOL, false));
        whole = whole.value ? rp_select(b, is_inside, placed, whole) : placed;
    }
    return whole;
}

static void concatenate(const rp_armnn_call *call)
{
    rp_view *parts = read_parts(call);
    if (!parts)
        return;
    int axis = 0, rank = parts[0].shape.rank;
    while (axis < rank && !lie_in_line(call, parts, axis))
        axis++;
    rp_armnn_set_stored(call, 0,
                        axis < rank ? rp_build_concat(call->b, parts, call->layer->slot_count, axis)
                                    : patch_together(call, parts));
    rp_free(parts);
}

static rp_view cut_out(rp_builder *b, rp_view x, rp_shape corner, rp_shape size)
{
    rp_require(b, corner.rank == x.shape.rank && size.rank == x.shape.rank,
               "expected a start and a size for each of %d axes", x.shape.rank);
    for (int axis = 0; axis < corner.rank; axis++)
        x = rp_slice(b, x, axis, corner.dims[axis], size.dims[axis], 1);
    return x;
}

static void split(const rp_armnn_call *call)
{
    rp_view x = rp_armnn_stored(call, 0);
    rp_flat_table origins = rp_flat_child(call->descriptor, VIEWS_ORIGINS);
    for (size_t i = 0; i < call->layer->output_count; i++) {
        rp_shape corner = read_entry(call, origins, ORIGINS_CORNERS, i, x.shape.rank);
        rp_shape size = read_entry(call, call->descriptor, VIEWS_SIZES, i, x.shape.rank);
        rp_armnn_set_stored(call, i, cut_out(call->b, x, corner, size));
    }
}

static void slice(const rp_armnn_call *call)
{
    enum {
        BEGIN,
        SIZE
    };

    rp_shape corner = rp_armnn_list(call, call->descriptor, BEGIN);
    rp_shape size = rp_armnn_list(call, call->descriptor, SIZE);
    rp_armnn_set_stored(call, 0, cut_out(call->b, rp_armnn_stored(call, 0), corner, size));
}

typedef struct margins {
    int64_t before[RP_MAX_RANK], after[RP_MAX_RANK];
} margins;

// Reads a pair of amounts for each of `count` axes of x, from axis `first` on.
static margins read_margins(const rp_armnn_call *call, int field, rp_view x, int first, int count,
                            int sign)
{
    rp_flat_vector pairs = rp_flat_array(call->descriptor, field, RP_UINT32);
    margins result = {0};
    if (!rp_require(call->b, pairs.count == 2 * (size_t)count && first + count <= x.shape.rank,
                    "%zu amounts of padding do not fit the shape %s", pairs.count,
                    rp_shape_text(&x.shape).text))
        return result;
    for (int64_t i = 0; i < count; i++) {
        result.before[first + i] = sign * rp_load_integer(RP_UINT32, pairs.data, 2 * i);
        result.after[first + i] = sign * rp_load_integer(RP_UINT32, pairs.data, 2 * i + 1);
    }
    return result;
}

// The value to pad with is a stored number, even in a quantised tensor.
static void pad(const rp_armnn_call *call)
{
    enum {
        AMOUNTS,
        VALUE,
        MODE
    };
    static const rp_padding modes[] = {RP_PAD_CONSTANT, RP_PAD_REFLECT, RP_PAD_SYMMETRIC};

    rp_builder *b = call->b;
    rp_view x = rp_armnn_like_output(call, 0);
    margins m = read_margins(call, AMOUNTS, x, 0, x.shape.rank, 1);
    rp_padding mode = modes[rp_armnn_choice(call, MODE, RP_COUNT_OF(modes), "padding")];
    float value = rp_armnn_float(call, VALUE, 0);
    rp_view fill =
        rp_like(b, x, rp_armnn_is_quantised(rp_armnn_output_info(call, 0)) ? roundf(value) : value);
    rp_armnn_set_stored(call, 0, rp_build_pad(b, x, m.before, m.after, mode, fill));
}

enum {
    FROM_SPACE,
    TO_SPACE
};

static void move_batch_blocks(const rp_armnn_call *call)
{
    enum {
        BLOCK,
        MARGINS,
        LAYOUT
    };

    rp_builder *b = call->b;
    rp_armnn_layout layout = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_LAST);
    rp_view x = rp_armnn_from_layout(b, layout, rp_armnn_like_output(call, 0));
    rp_view zero = rp_like(b, x, rp_armnn_nearest_stored(rp_armnn_output_info(call, 0), 0));
    rp_shape block = rp_armnn_list(call, call->descriptor, BLOCK);
    bool crops = call->layer->kind->variant == TO_SPACE;
    margins m = read_margins(call, MARGINS, x, 1, block.rank, crops ? -1 : 1);
    if (crops)
        x = rp_build_pad(b, rp_batch_to_space(b, x, block), m.before, m.after, RP_PAD_CONSTANT,
                         zero);
    else
        x = rp_space_to_batch(b, rp_build_pad(b, x, m.before, m.after, RP_PAD_CONSTANT, zero),
                              block);
    rp_armnn_set_stored(call, 0, rp_armnn_to_layout(b, layout, x));
}

static void move_depth_blocks(const rp_armnn_call *call)
{
    enum {
        BLOCK_SIZE,
        LAYOUT
    };

    rp_builder *b = call->b;
    rp_armnn_layout layout = rp_armnn_read_layout(call, LAYOUT, RP_CHANNELS_LAST);
    rp_view x = rp_armnn_from_layout(b, layout, rp_armnn_like_output(call, 0));
    int64_t block = rp_armnn_size(call, BLOCK_SIZE, 0);
    x = call->layer->kind->variant == TO_SPACE ? rp_depth_to_space(b, x, block, RP_BLOCK_OUTSIDE)
                                               : rp_space_to_depth(b, x, block, RP_BLOCK_OUTSIDE);
    rp_armnn_set_stored(call, 0, rp_armnn_to_layout(b, layout, x));
}

static void fill(const rp_armnn_call *call)
{
    enum {
        VALUE
    };

    const rp_armnn_info *output = rp_armnn_output_info(call, 0);
    rp_shape shape = rp_armnn_has_shape(output) ? output->shape : rp_armnn_integers(call, 0);
    rp_armnn_set_real(call, 0,
                      rp_filled(call->b, RP_FLOAT32, shape, rp_armnn_float(call, VALUE, 0)));
}

static void shape_of(const rp_armnn_call *call)
{
    rp_shape shape = rp_armnn_stored(call, 0).shape;
    rp_armnn_set_real(call, 0,
                      rp_build_constant(call->b, RP_INT64, RP_SHAPE(shape.rank), shape.dims));
}

static void rank_of(const rp_armnn_call *call)
{
    rp_armnn_set_real(call, 0,
                      rp_build_integer(call->b, RP_INT32, rp_armnn_stored(call, 0).shape.rank));
}

const rp_armnn_kind rp_armnn_movement[] = {
    {"BatchToSpaceNd", 3, move_batch_blocks, TO_SPACE, .fields = "vv"},
    {"ChannelShuffle", 65, shuffle_channels},
    {"Concat", 41, concatenate, .fields = "...l"},
    {"DepthToSpace", 50, move_depth_blocks, TO_SPACE},
    {"Fill", 58, fill},
    {"Merger", 31, concatenate, .fields = "...l"},
    {"Pad", 22, pad, .fields = "v"},
    {"Permute", 12, permute, .fields = "v"},
    {"Rank", 59, rank_of},
    {"Reshape", 14, reshape, .fields = "v"},
    {"ReverseV2", 71, reverse},
    {"Shape", 63, shape_of},
    {"Slice", 49, slice, .fields = "vv"},
    {"SpaceToBatchNd", 16, move_batch_blocks, FROM_SPACE, .fields = "vv"},
    {"SpaceToDepth", 42, move_depth_blocks, FROM_SPACE},
    {"Splitter", 33, split, .fields = "ol"},
    {"Stack", 46, stack, .fields = "..v"},
    {"Tile", 72, tile, .fields = "v"},
    {"Transpose", 56, transpose, .fields = "v"},
    {0},
};
