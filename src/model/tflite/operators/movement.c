// Operators that rearrange elements, or make them from a shape.
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/layers.h"
#include "model/tflite/operators.h"

// These fields are each the first of an operator's options.
enum {
    RESHAPE_NEW_SHAPE = 0,
    SQUEEZE_AXES = 0,
    MIRROR_IS_SYMMETRIC = 0,
    BLOCK_SIZE = 0,
};

static void set_output(const rp_tflite_call *call, rp_view x)
{
    rp_tflite_set_stored(call, 0, x);
}

// A sparse constant is made dense as it is read.
static void densify(const rp_tflite_call *call)
{
    set_output(call, rp_tflite_stored(call, 0));
}

static rp_shape new_shape(const rp_tflite_call *call)
{
    rp_view given = rp_tflite_stored(call, 1);
    if (given.shape.rank == 1)
        return rp_tflite_shape_input(call, 1);

    rp_shape shape = {0};
    rp_flat_vector dims = rp_flat_array(call->options, RESHAPE_NEW_SHAPE, RP_INT32);
    for (size_t i = 0; i < dims.count; i++)
        rp_append_dim(call->b, &shape, rp_tflite_index(dims, i));
    // Old converters wrote a scalar's shape as [0].
    return shape.rank == 1 && shape.dims[0] == 0 ? (rp_shape){0} : shape;
}

static void reshape(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    set_output(call, rp_reshape_open(call->b, x, new_shape(call)));
}

static void squeeze(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    rp_flat_vector listed = rp_flat_array(call->options, SQUEEZE_AXES, RP_INT32);
    unsigned axes = 0;
    for (size_t i = 0; i < listed.count; i++)
        axes |= 1U << rp_axis(b, rp_tflite_index(listed, i), x.shape.rank);
    set_output(call, listed.count ? rp_drop_axes(b, x, axes) : rp_squeeze(b, x));
}

static void expand_dims(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    set_output(call, rp_unsqueeze(call->b, x, (int)rp_tflite_integer_input(call, 1)));
}

static void transpose(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    set_output(call, rp_transpose(call->b, x, rp_tflite_shape_input(call, 1)));
}

static void reverse(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    rp_shape axes = rp_tflite_shape_input(call, 1);
    for (int i = 0; i < axes.rank; i++)
        x = rp_reverse(call->b, x, (int)axes.dims[i]);
    set_output(call, x);
}

static void broadcast_to(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    set_output(call, rp_build_broadcast(call->b, x, rp_tflite_shape_input(call, 1)));
}

static void tile(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    set_output(call, rp_tile_axes(call->b, x, rp_tflite_shape_input(call, 1)));
}

// Joins all the inputs, in the output's scale, by rp_stack() or rp_build_concat().
static void join(const rp_tflite_call *call, int axis,
                 rp_view (*joiner)(rp_builder *, const rp_view *, size_t, int))
{
    size_t count = call->node->inputs.count;
    rp_view *parts = rp_build_alloc(call->b, count, sizeof *parts);
    if (!parts)
        return;
    for (size_t i = 0; i < count; i++)
        parts[i] = rp_tflite_like_output(call, i);
    set_output(call, joiner(call->b, parts, count, axis));
    rp_free(parts);
}

static void concatenate(const rp_tflite_call *call)
{
    enum {
        AXIS,
        ACTIVATION
    };

    rp_tflite_refuse_option(call, ACTIVATION, "a fused activation");
    int rank = rp_tflite_weights(call, 0).shape.rank;
    join(call, rp_axis(call->b, rp_tflite_int_option(call, AXIS, 0), rank), rp_build_concat);
}

// The options of PACK and UNPACK.
enum {
    PACK_COUNT,
    PACK_AXIS
};

static void pack(const rp_tflite_call *call)
{
    join(call, (int)rp_tflite_int_option(call, PACK_AXIS, 0), rp_stack);
}

static void unpack(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    int axis = rp_axis(call->b, rp_tflite_int_option(call, PACK_AXIS, 0), x.shape.rank);
    size_t count = call->node->outputs.count;
    rp_require(call->b, rp_dim(x, axis) == (int64_t)count,
               "axis %d of the shape %s does not have %zu elements", axis,
               rp_shape_text(&x.shape).text, count);
    for (size_t i = 0; i < count; i++)
        rp_tflite_set_stored(call, i, rp_pick(call->b, x, axis, (int64_t)i));
}

static void split_evenly(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 1);
    int axis = rp_axis(b, rp_tflite_integer_input(call, 0), x.shape.rank);
    size_t count = call->node->outputs.count;
    x = rp_split_axis(b, x, axis, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        rp_tflite_set_stored(call, i, rp_pick(b, x, axis, (int64_t)i));
}

static void split_by_sizes(const rp_tflite_call *call)
{
    enum {
        MOST_PARTS = 512
    };

    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, 0);
    int64_t sizes[MOST_PARTS];
    int count = rp_tflite_integers(call, 1, sizes, MOST_PARTS);
    int axis = rp_axis(b, rp_tflite_integer_input(call, 2), x.shape.rank);

    // One size may be -1, for the rest.
    int64_t rest = rp_dim(x, axis);
    for (int i = 0; i < count; i++)
        rest -= RP_MAX(sizes[i], 0);
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        int64_t size = sizes[i] == -1 ? rest : sizes[i];
        rp_tflite_set_stored(call, (size_t)i, rp_slice(b, x, axis, start, size, 1));
        start += size;
    }
    rp_require(b, start == rp_dim(x, axis), "the sizes do not add up to axis %d of the shape %s",
               axis, rp_shape_text(&x.shape).text);
}

typedef struct margins {
    int64_t before[RP_MAX_RANK], after[RP_MAX_RANK];
} margins;

// Reads a pair of amounts for each of `count` axes, from axis `first` on.
static margins read_margins(const rp_tflite_call *call, size_t input, int first, int count,
                            int sign)
{
    int64_t pairs[2 * RP_MAX_RANK];
    int given = rp_tflite_integers(call, input, pairs, 2 * RP_MAX_RANK);
    margins result = {0};
    rp_require(call->b, given == 2 * count, "expected %d amounts of padding, got %d", 2 * count,
               given);
    rp_require(call->b, first + count <= RP_MAX_RANK, "it pads too many axes");
    for (int i = 0; i + 1 < given && rp_build_ok(call->b); i += 2) {
        result.before[first + i / 2] = sign * pairs[i];
        result.after[first + i / 2] = sign * pairs[i + 1];
    }
    return result;
}

static rp_view pad_with(const rp_tflite_call *call, rp_view x, const margins *m, rp_padding mode,
                        rp_view fill)
{
    const rp_tflite_tensor *input = rp_tflite_input_tensor(call, 0);
    if (!fill.value && x.value)
        fill = rp_build_integer(call->b, input->dtype, rp_tflite_zero_point(input));
    return rp_build_pad(call->b, x, m->before, m->after, mode, fill);
}

static void pad(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_stored(call, 0);
    margins m = read_margins(call, 1, 0, x.shape.rank, 1);
    rp_padding mode = call->variant;
    if (mode == RP_PAD_REFLECT && rp_tflite_byte_option(call, MIRROR_IS_SYMMETRIC))
        mode = RP_PAD_SYMMETRIC;
    set_output(call, pad_with(call, x, &m, mode, rp_tflite_stored(call, 2)));
}

static void space_to_batch(const rp_tflite_call *call)
{
    rp_shape block = rp_tflite_shape_input(call, 1);
    margins m = read_margins(call, 2, 1, block.rank, 1);
    rp_view x = pad_with(call, rp_tflite_stored(call, 0), &m, RP_PAD_CONSTANT, RP_NO_VIEW);
    set_output(call, rp_space_to_batch(call->b, x, block));
}

static void batch_to_space(const rp_tflite_call *call)
{
    rp_shape block = rp_tflite_shape_input(call, 1);
    margins m = read_margins(call, 2, 1, block.rank, -1);
    rp_view x = rp_batch_to_space(call->b, rp_tflite_stored(call, 0), block);
    set_output(call, pad_with(call, x, &m, RP_PAD_CONSTANT, RP_NO_VIEW));
}

static void depth_to_space(const rp_tflite_call *call)
{
    int64_t block = rp_tflite_int_option(call, BLOCK_SIZE, 0);
    set_output(call,
               rp_depth_to_space(call->b, rp_tflite_stored(call, 0), block, RP_BLOCK_OUTSIDE));
}

static void space_to_depth(const rp_tflite_call *call)
{
    int64_t block = rp_tflite_int_option(call, BLOCK_SIZE, 0);
    set_output(call,
               rp_space_to_depth(call->b, rp_tflite_stored(call, 0), block, RP_BLOCK_OUTSIDE));
}

static void shape_of(const rp_tflite_call *call)
{
    rp_shape shape = rp_tflite_weights(call, 0).shape;
    rp_tflite_set_integers(call, 0,
                           rp_build_constant(call->b, RP_INT64, RP_SHAPE(shape.rank), shape.dims));
}

static void rank_of(const rp_tflite_call *call)
{
    set_output(call, rp_build_integer(call->b, RP_INT32, rp_tflite_weights(call, 0).shape.rank));
}

static void fill(const rp_tflite_call *call)
{
    rp_shape shape = rp_tflite_shape_input(call, 0);
    set_output(call, rp_build_broadcast(call->b, rp_tflite_like_output(call, 1), shape));
}

static void zeros_like(const rp_tflite_call *call)
{
    rp_view x = rp_tflite_real(call, 0);
    rp_tflite_set_real(call, 0, rp_build_broadcast(call->b, rp_like(call->b, x, 0), x.shape));
}

static void range(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_view start = rp_tflite_stored(call, 0);
    rp_view step = rp_tflite_stored(call, 2);
    rp_view span = rp_sub(b, rp_tflite_stored(call, 1), start);
    rp_view known = rp_tflite_resolve(call, rp_stack(b, (rp_view[]){span, step}, 2, 0));
    double steps = rp_real_at(b, known, 0) / rp_real_at(b, known, 1);
    double count = ceil(rp_build_dtype(b, start) == RP_FLOAT32 ? (float)steps : steps);
    if (rp_require(b, count >= 0 && count <= INT32_MAX,
                   "the step does not lead from the start to the limit"))
        set_output(call, rp_mul_add(b, rp_build_iota(b, rp_build_dtype(b, start), (int64_t)count),
                                    step, start));
}

static void broadcast_shapes(const rp_tflite_call *call)
{
    rp_builder *b = call->b;
    rp_shape one = rp_tflite_shape_input(call, 0), other = rp_tflite_shape_input(call, 1);
    rp_shape both = one.rank > other.rank ? one : other,
             shorter = one.rank > other.rank ? other : one;
    for (int i = 0; i < shorter.rank; i++) {
        int64_t *size = &both.dims[both.rank - shorter.rank + i];
        rp_require(b, *size == 1 || shorter.dims[i] == 1 || *size == shorter.dims[i],
                   "the shapes %s and %s do not broadcast", rp_shape_text(&one).text,
                   rp_shape_text(&other).text);
        *size = *size == 1 ? shorter.dims[i] : *size;
    }
    rp_tflite_set_integers(call, 0, rp_build_constant(b, RP_INT64, RP_SHAPE(both.rank), both.dims));
}

static rp_status copy_bytes(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                            void *output)
{
    size_t size = rp_dtype_size(graph->values[node->output.value].dtype);
    memcpy(output, inputs[0], (size_t)rp_view_count(&node->output) * size);
    return RP_OK;
}

// An element of a wider type takes the place of a last axis of the narrower one.
static void reinterpret(const rp_tflite_call *call)
{
    static const rp_custom_ops ops = {copy_bytes, .is_host_work = true};

    rp_builder *b = call->b;
    rp_view x = rp_build_dense(b, rp_tflite_stored(call, 0));
    rp_dtype dtype = rp_tflite_output_tensor(call, 0)->dtype;
    int64_t from = (int64_t)rp_dtype_size(rp_build_dtype(b, x)), to = (int64_t)rp_dtype_size(dtype);
    rp_shape shape = x.shape;
    if (!rp_require(b, from && to && dtype != RP_BOOL && (to <= from || rp_dim(x, -1) * from == to),
                    "the shape %s does not fill elements of %s", rp_shape_text(&shape).text,
                    rp_dtype_name(dtype)))
        return;
    if (to > 0 && from > to)
        rp_append_dim(b, &shape, from / to);
    shape.rank -= from < to;
    set_output(call, rp_build_custom(b, (rp_custom_params){&ops}, &x, 1, dtype, shape));
}

const rp_tflite_operator rp_tflite_movement[] = {
    {"BATCH_TO_SPACE_ND", batch_to_space},
    {"BITCAST", reinterpret},
    {"BROADCAST_ARGS", broadcast_shapes},
    {"BROADCAST_TO", broadcast_to, .complex_use = RP_TFLITE_EACH_PART},
    {"CONCATENATION", concatenate, .complex_use = RP_TFLITE_EACH_PART},
    {"DENSIFY", densify},
    {"DEPTH_TO_SPACE", depth_to_space},
    {"EXPAND_DIMS", expand_dims, .complex_use = RP_TFLITE_EACH_PART},
    {"FILL", fill},
    {"MIRROR_PAD", pad, RP_PAD_REFLECT},
    {"PACK", pack, .complex_use = RP_TFLITE_EACH_PART},
    {"PAD", pad, RP_PAD_CONSTANT, .complex_use = RP_TFLITE_EACH_PART},
    {"PADV2", pad, RP_PAD_CONSTANT},
    {"RANGE", range},
    {"RANK", rank_of, .complex_use = RP_TFLITE_EACH_PART},
    {"RESHAPE", reshape, .complex_use = RP_TFLITE_EACH_PART},
    {"REVERSE_V2", reverse, .complex_use = RP_TFLITE_EACH_PART},
    {"SHAPE", shape_of, .complex_use = RP_TFLITE_EACH_PART},
    {"SPACE_TO_BATCH_ND", space_to_batch},
    {"SPACE_TO_DEPTH", space_to_depth},
    {"SPLIT", split_evenly, .complex_use = RP_TFLITE_EACH_PART},
    {"SPLIT_V", split_by_sizes, .complex_use = RP_TFLITE_EACH_PART},
    {"SQUEEZE", squeeze, .complex_use = RP_TFLITE_EACH_PART},
    {"TILE", tile, .complex_use = RP_TFLITE_EACH_PART},
    {"TRANSPOSE", transpose, .complex_use = RP_TFLITE_EACH_PART},
    {"UNPACK", unpack, .complex_use = RP_TFLITE_EACH_PART},
    {"ZEROS_LIKE", zeros_like},
    {0},
};
