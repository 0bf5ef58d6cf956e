// Building a primitive graph from whole-tensor operations.
//
// The builder takes any views, and copies one only where a primitive cannot read it as it is. A
// result is laid out as its operands are, so a convolution's channels stay last through whatever
// follows, under views that show the model's own order. An operation on constants gives a
// constant. That is computed at once unless it comes from weights: see constants/source.h.
//
// Errors stick: after the first, every call does nothing and returns an absent view, of value 0 and
// rank 0. So calls nest, and a caller checks `status` only before it relies on a result's shape.
#ifndef RP_GRAPH_BUILD_BUILDER_H
#define RP_GRAPH_BUILD_BUILDER_H

#include "base/error.h"
#include "graph/constants/source.h"

typedef struct rp_builder {
    rp_graph *graph;
    rp_node_evaluator evaluate;
    void *evaluator_context;
    rp_constant_store *store;    // The model's. Without it, every constant is computed at once.
    const rp_model_node *origin; // Each new node is given this origin.
    rp_status status;
    bool has_named_node;        // The error's message already names the node where it arose.
    uint64_t steps, step_limit; // A limit of 0 means that there is none.
} rp_builder;

#define RP_NO_VIEW ((rp_view){0})

static inline bool rp_build_ok(const rp_builder *b)
{
    return b->status == RP_OK;
}

// Records an error, unless there is one already. Returns an absent view.
rp_view rp_build_fail(rp_builder *b, rp_status status, const char *format, ...) RP_PRINTF(3, 4);

// Records the result of a call that set its own message. True if there is no error so far.
static inline bool rp_build_check(rp_builder *b, rp_status status)
{
    if (b->status == RP_OK)
        b->status = status;
    return b->status == RP_OK;
}

// Counts nodes of the file, or trips of a loop that is unrolled, since a small file could ask for
// any number. True if there is no error so far.
bool rp_build_take_steps(rp_builder *b, uint64_t count);

// Zeroed memory for the caller to free, or NULL after an error.
void *rp_build_alloc(rp_builder *b, size_t count, size_t element_size);

static inline rp_dtype rp_build_dtype(const rp_builder *b, rp_view x)
{
    return x.value ? rp_graph_value(b->graph, &x)->dtype : RP_DTYPE_UNKNOWN;
}

static inline bool rp_build_is_constant(const rp_builder *b, rp_view x)
{
    return rp_view_is_constant(b->graph, &x);
}

// Sources

// A dense value that the caller gives at each run. It is added to the graph's inputs.
rp_view rp_build_input(rp_builder *b, rp_dtype dtype, rp_shape shape);

// A dense constant over the model's own bytes, which need not be aligned, or in memory yet.
rp_view rp_build_weights(rp_builder *b, rp_dtype dtype, rp_shape shape, const void *data);

// A dense constant of zeros, for the caller to fill through `out_data` (NULL after an error).
rp_view rp_build_table(rp_builder *b, rp_dtype dtype, rp_shape shape, void **out_data);

// A dense constant with a copy of `data`.
rp_view rp_build_constant(rp_builder *b, rp_dtype dtype, rp_shape shape, const void *data);

// Constants of rank 0.
rp_view rp_build_scalar(rp_builder *b, rp_dtype dtype, double value);
rp_view rp_build_integer(rp_builder *b, rp_dtype dtype, int64_t value);

// The constant 0, 1, ..., count - 1.
rp_view rp_build_iota(rp_builder *b, rp_dtype dtype, int64_t count);

// Movement. See graph/view.h for what needs no builder.

// x in row-major order, as the whole of a value.
rp_view rp_build_dense(rp_builder *b, rp_view x);

// Copies x to a new dense value and adds that to the graph's outputs.
rp_view rp_build_output(rp_builder *b, rp_view x);

rp_view rp_build_reshape(rp_builder *b, rp_view x, rp_shape shape);
rp_view rp_build_broadcast(rp_builder *b, rp_view x, rp_shape shape);
rp_view rp_build_concat(rp_builder *b, const rp_view *parts, size_t count, int axis);

typedef enum rp_padding {
    RP_PAD_CONSTANT,
    RP_PAD_EDGE,
    RP_PAD_REFLECT,   // Mirrors about the edge element.
    RP_PAD_SYMMETRIC, // Mirrors with the edge element repeated.
    RP_PAD_WRAP,
} rp_padding;

// `before` and `after` have an entry for each axis; a negative one crops. `fill` has one element.
rp_view rp_build_pad(rp_builder *b, rp_view x, const int64_t *before, const int64_t *after,
                     rp_padding mode, rp_view fill);

// Element-wise work. Operands broadcast by NumPy's rule.
//
// The arithmetic is float64 if an operand is, else float32 if one is a float, else integer.
// Comparisons and RP_OP_NOT give bool; RP_OP_SELECT gives the type of y, and the others that of x.

rp_view rp_build_unary(rp_builder *b, rp_op op, rp_view x);
rp_view rp_build_binary(rp_builder *b, rp_op op, rp_view x, rp_view y);
rp_view rp_build_ternary(rp_builder *b, rp_op op, rp_view x, rp_view y, rp_view z);

// op(x, y) for a number y, which takes the type of x.
rp_view rp_build_with_scalar(rp_builder *b, rp_op op, rp_view x, double y);

rp_view rp_build_cast(rp_builder *b, rp_view x, rp_dtype dtype);

// Along axes

// Reduces the axes whose bits are set in `axes`, and keeps them with size 1.
rp_view rp_build_reduce(rp_builder *b, rp_reduction reduction, rp_view x, unsigned axes);

rp_view rp_build_scan(rp_builder *b, rp_reduction reduction, rp_view x, int axis);

// The indices (int64) of the first `count` elements in sorted order.
rp_view rp_build_sort(rp_builder *b, rp_view x, int axis, int64_t count, bool descending);

// Normalises over the axes from `first` up to `end`, taken together. `scale` and `bias` may be
// absent, and broadcast to x.
rp_view rp_build_normalise(rp_builder *b, rp_normalise_params params, rp_view x, int first, int end,
                           rp_view scale, rp_view bias);

// `indices` (int32, in range) and `weights` (float32) are constants of shape [new size, taps].
rp_view rp_build_resample(rp_builder *b, rp_view x, int axis, rp_view indices, rp_view weights);

// Indexing. Indices may count from the end.

// As NumPy's take: the axes of `indices` stand in place of `axis`.
rp_view rp_build_take(rp_builder *b, rp_view x, int axis, rp_view indices);

// As ONNX's GatherElements: the result has the shape of `indices`.
rp_view rp_build_gather(rp_builder *b, rp_view x, int axis, rp_view indices);

// As ONNX's ScatterElements: a copy of x with `updates`, of the shape of `indices`, combined in.
rp_view rp_build_scatter(rp_builder *b, rp_reduction combine, rp_view x, int axis, rp_view indices,
                         rp_view updates);

// Products and windows. Images are [N, H, W, C] views, with any strides.

// As NumPy's matmul. Add a bias with rp_build_binary(): a pass folds it in.
rp_view rp_build_matmul(rp_builder *b, rp_view x, rp_view y);

// `weights` is [O, KH, KW, C / groups] and sets the window's size. `bias` is [O] or absent.
rp_view rp_build_conv(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                      rp_view bias);

// The transposed convolution: input pixel p and tap t add to output pixel
// p * stride + t * dilation - pad_before. Either padding may be negative, which adds pixels.
// `weights` is [C, KH, KW, O / groups], those of the convolution that this transposes.
rp_view rp_build_conv_transposed(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                                 rp_view bias);

// The rest of a quantised product: see rp_quantised_params. Each view has one element, or else one
// for each output channel; one that is absent counts as zero. Where they and the weights are
// constants, and the bias leaves the sums room in int32, the product is one node. A matmul's
// `input_zero` may also be a column. With fixed-point rounding, `scale` must be a constant.
typedef struct rp_quantisation {
    rp_view input_zero;
    rp_view weight_zero;
    // It is int8 or uint8; or int32 for the bare sums, which need no field below.
    rp_dtype output_dtype;
    rp_view bias;
    rp_view scale;
    rp_view output_zero;
    rp_rounding rounding;
    bool has_range; // Whether to clamp the output to less than its type allows.
    int32_t output_min, output_max;
} rp_quantisation;

// x and the weights are int8 or uint8, and laid out as for the calls above.
rp_view rp_build_quantised_matmul(rp_builder *b, rp_view x, rp_view weights,
                                  const rp_quantisation *quantisation);
rp_view rp_build_quantised_conv(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                                const rp_quantisation *quantisation);
rp_view rp_build_quantised_conv_transposed(rp_builder *b, rp_conv_params params, rp_view x,
                                           rp_view weights, const rp_quantisation *quantisation);

// Builds one RP_PRIMITIVE_DYNAMIC_MATMUL from the weights' zero points, their float32 scales and a
// float32 bias, which are all that it reads of `q`. It builds nothing, and returns an absent view,
// unless x is float32 and is computed, and the rest are constants that the node can take.
rp_view rp_build_dynamic_matmul(rp_builder *b, rp_view x, rp_view weights,
                                const rp_quantisation *q);

// Whether the bias and the rescaling are sure not to overflow int32, after a sum of `depth`
// products of bytes. Quantisers give a nearly dead channel a bias close to that limit.
bool rp_quantisation_fits_int32(const rp_builder *b, const rp_quantisation *q, int64_t depth);

// Adds the bias to bare sums and rescales them to the output's type, in wider arithmetic.
rp_view rp_build_requantise(rp_builder *b, rp_view sums, const rp_quantisation *q);

// With `round_up`, a last window that only partly fits counts, unless it starts in the padding.
rp_view rp_build_pool(rp_builder *b, rp_pool_params params, rp_view x, bool round_up);

// Attention with ranges: see RP_PRIMITIVE_ATTENTION. The queries are [B, H, M, D], and each head of
// the keys and values serves a run of theirs. `mask`, which may be absent, broadcasts to
// [B, H, M, N], and `ranges` to [B, H, M, RP_RANGE_COLUMNS]. The caller has checked the operands'
// types and shapes, none of which is empty.
rp_view rp_build_attention(rp_builder *b, const rp_program *scoring, rp_view queries, rp_view keys,
                           rp_view values, rp_view mask, rp_view ranges);

// See RP_PRIMITIVE_ROTATE. `angles` and `rows` broadcast along the first three axes, and the caller
// has checked the types and the last axes. The second call writes into `target`, which must be a
// cache or have been filled by the latest nodes.
rp_view rp_build_rotate(rp_builder *b, rp_view x, rp_view angles, bool interleaves);
void rp_build_rotate_into(rp_builder *b, rp_view x, rp_view angles, bool interleaves, rp_view rows,
                          rp_view target);

// Copies x to `target`, which is a view of a cache.
void rp_build_copy_into(rp_builder *b, rp_view x, rp_view target);

// A copy of x, with zeros after it up to `length` along `axis`. It is computed at run time even if
// x is a constant, so that later nodes may write into it.
rp_view rp_build_longer_copy(rp_builder *b, rp_view x, int axis, int64_t length);

// A whole recurrent layer: see RP_PRIMITIVE_RECURRENT. The caller has checked the operands' shapes,
// none of which is empty. They may have any strides.
rp_view rp_build_recurrent(rp_builder *b, rp_recurrent_params params, rp_view sums, rp_view weights,
                           rp_view start);

// A crop of a frame as an image: see RP_PRIMITIVE_SAMPLE. The caller has checked the operands.
rp_view rp_build_sample(rp_builder *b, rp_sample_params params, rp_view pixels, rp_view chroma,
                        rp_view crop, rp_view channels, int64_t height, int64_t width);

// A node with its own code, and up to RP_NODE_MAX_INPUTS inputs, of which any may be absent. It
// runs at every run, even if all are constants.
rp_view rp_build_custom(rp_builder *b, rp_custom_params params, const rp_view *inputs, size_t count,
                        rp_dtype dtype, rp_shape shape);

#endif
