// Operators of the domain com.microsoft that converters and quantisers write because ONNX lacks
// them. Those that ONNX has since adopted are listed beside their standard forms.
#include "base/numbers.h"
#include "model/onnx/operators.h"

static rp_view lower_distances(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0), y = rp_onnx_input(c, 1);
    rp_require_rank(b, x, 2, 2, "A");
    rp_require_shape(b, y, RP_SHAPE(rp_dim(y, 0), rp_dim(x, 1)), "B");
    // Expanding the square would make this a matmul, but lose the distance between close points.
    rp_view squares = rp_square(b, rp_sub(b, rp_unsqueeze(b, x, 1), y));
    rp_view sums = rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, squares, 2), 2, 0);
    return rp_onnx_choice(c, "metric", "sqeuclidean euclidean") ? rp_sqrt(b, sums) : sums;
}

static rp_view lower_expand_dims(rp_onnx_call *c)
{
    int64_t axis = rp_onnx_input_int(c, 1, 0);
    rp_view x = rp_onnx_elements(c, 0);
    return rp_unsqueeze(c->b, x, rp_axis(c->b, axis, x.shape.rank + 1));
}

static rp_view lower_unfold(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    int axis = rp_axis(c->b, rp_onnx_int(c, "dim", -1), x.shape.rank);
    int64_t size = rp_onnx_required_int(c, "size"), step = rp_onnx_int(c, "step", 1);
    if (!rp_require(c->b, size > 0 && size <= rp_dim(x, axis) && step > 0,
                    "its size or its step is out of range"))
        return RP_NO_VIEW;
    return rp_unfold(c->b, x, axis, size, RP_MIN(step, rp_dim(x, axis)), 1);
}

static rp_view lower_wide_matmul(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0), y = rp_onnx_input(c, 1);
    bool is_unsigned = rp_build_dtype(b, x) == RP_UINT16 && rp_build_dtype(b, y) == RP_UINT16;
    rp_dtype dtype = is_unsigned ? RP_UINT32 : RP_INT32;
    return rp_build_matmul(b, rp_build_cast(b, x, dtype), rp_build_cast(b, y, dtype));
}

// What the 16 codes stand for in bitsandbytes' FP4 and NF4, as shares of a block's largest value.
static const float levels[2][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

// The weights are [N, K], with two codes to a byte and the first in the high bits. Blocks run on
// from one row to the next.
static rp_view lower_bitsandbytes_matmul(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_shape shape = RP_SHAPE(rp_onnx_required_int(c, "N"), rp_onnx_required_int(c, "K"));
    int64_t block_size = rp_onnx_required_int(c, "block_size");
    int64_t kind = rp_onnx_required_int(c, "quant_type");
    rp_onnx_int(c, "training_mode", 0); // It makes no difference to the result.
    if (!rp_require(b, kind == 0 || kind == 1, "'quant_type' must be 0 or 1") ||
        !rp_require(b, block_size > 0, "'block_size' must be positive") ||
        !rp_build_check(b, rp_shape_check(&shape)))
        return RP_NO_VIEW;
    int64_t count = rp_shape_count(&shape);
    block_size = RP_CLAMP(count, 1, block_size);
    rp_view bytes = rp_onnx_input(c, 1), scales = rp_onnx_input(c, 2);
    rp_require_shape(b, bytes, RP_SHAPE(RP_DIV_UP(count, 2)), "B");
    rp_require_shape(b, scales, RP_SHAPE(RP_DIV_UP(count, block_size)), "absmax");

    rp_view halves[] = {rp_build_with_scalar(b, RP_OP_SHIFT_RIGHT, bytes, 4),
                        rp_build_with_scalar(b, RP_OP_BIT_AND, bytes, 15)};
    rp_view codes = rp_slice(b, rp_merge_axes(b, rp_stack(b, halves, 2, 1), 0, 2), 0, 0, count, 1);
    rp_view table = rp_build_constant(b, RP_FLOAT32, RP_SHAPE(16), levels[kind]);
    rp_view weights = rp_mul(b, rp_build_take(b, table, 0, rp_build_cast(b, codes, RP_INT32)),
                             rp_slice(b, rp_repeat(b, scales, 0, block_size), 0, 0, count, 1));
    weights = rp_build_reshape(b, weights, shape);
    return rp_build_matmul(b, rp_onnx_input(c, 0),
                           rp_onnx_int(c, "transB", 1) ? rp_move_axis(b, weights, 0, 1) : weights);
}

const rp_onnx_operator rp_onnx_extensions[] = {
    {"com.microsoft.CDist", lower_distances, .since_opset = 1, .inputs = 2},
    {"com.microsoft.ExpandDims", lower_expand_dims, .since_opset = 1, .inputs = 2},
    {"com.microsoft.MatMulBnb4", lower_bitsandbytes_matmul, .since_opset = 1, .inputs = 3,
     .note = "Its weights become float32"},
    {"com.microsoft.MatMulInteger16", lower_wide_matmul, .since_opset = 1, .inputs = 2},
    {"com.microsoft.UnfoldTensor", lower_unfold, .since_opset = 1, .inputs = 1},
    {0},
};
