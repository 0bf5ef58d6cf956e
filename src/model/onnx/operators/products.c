// Matrix products.
#include <math.h>

#include "base/dtype.h"
#include "model/common/einsum.h"
#include "model/common/indexing.h"
#include "model/onnx/operators.h"

static rp_view lower_matmul(rp_onnx_call *c)
{
    return rp_build_matmul(c->b, rp_onnx_input(c, 0), rp_onnx_weights(c, 1));
}

static rp_view transpose_if(rp_onnx_call *c, const char *attribute, rp_view x)
{
    return rp_onnx_int(c, attribute, 0) && x.shape.rank > 1 ? rp_move_axis(c->b, x, -1, -2) : x;
}

static rp_view scaled(rp_builder *b, rp_view x, double factor)
{
    return rp_times(b, factor == floor(factor) ? x : rp_as_float(b, x), factor);
}

static rp_view lower_gemm(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = transpose_if(c, "transA", rp_onnx_input(c, 0));
    rp_view weights = transpose_if(c, "transB", rp_onnx_weights(c, 1));
    rp_require_rank(b, x, c->opset < 29 ? 2 : 1, c->opset < 29 ? 2 : RP_MAX_RANK, "A");
    rp_require_rank(b, weights, 2, 2, "B");
    rp_onnx_int(c, "broadcast", 0); // It only repeats what the shapes show.

    rp_view y = scaled(b, rp_build_matmul(b, x, weights), rp_onnx_float(c, "alpha", 1));
    double beta = rp_onnx_float(c, "beta", 1);
    if (rp_onnx_has(c, 2) && beta != 0)
        y = rp_add(b, y, rp_build_broadcast(b, scaled(b, rp_onnx_input(c, 2), beta), y.shape));
    return rp_build_cast(b, y, rp_build_dtype(b, x));
}

static rp_view lower_grouped_matmul(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    rp_view weights = transpose_if(c, "transB", rp_onnx_input(c, 1));
    rp_view groups = rp_onnx_input(c, 2);
    rp_require_rank(b, x, 2, 2, "the input");
    rp_require_rank(b, weights, 3, 3, "the weights");
    rp_require_shape(b, groups, RP_SHAPE(rp_dim(x, 0), rp_dim(groups, 1)), "the group indices");

    // With few tokens, each fetches its own matrix. With many, all go through every matrix, and
    // then pick their rows.
    rp_view y;
    if (rp_view_count(&groups) <= rp_dim(weights, 0)) {
        rp_view rows = rp_unsqueeze(b, rp_unsqueeze(b, x, 1), 1);
        y = rp_pick(b, rp_build_matmul(b, rows, rp_build_take(b, weights, 0, groups)), 2, 0);
    } else {
        rp_view all = rp_move_axis(b, rp_build_matmul(b, x, weights), 0, 1);
        y = rp_gather_nd(b, all, rp_unsqueeze(b, groups, -1), 1);
    }
    return rp_onnx_has(c, 3) ? rp_add(b, y, rp_build_take(b, rp_onnx_input(c, 3), 0, groups)) : y;
}

static rp_view lower_einsum(rp_onnx_call *c)
{
    const rp_onnx_attribute *equation = rp_onnx_required(c, "equation", RP_ATTRIBUTE_STRING);
    const rp_view *operands = rp_onnx_inputs(c);
    return equation && operands ? rp_einsum(c->b, equation->strings[0], operands, c->input_count)
                                : RP_NO_VIEW;
}

// One step of Gaussian elimination with partial pivoting, on [batch, n, n]. Leaves the smaller
// matrices in `x`, and returns the factor that the step gives the determinant.
static rp_view eliminate(rp_builder *b, rp_view *x)
{
    int64_t rest = rp_dim(*x, 1) - 1;
    rp_view chosen =
        rp_reduce_axis(b, RP_REDUCE_ARG_MAX, rp_abs(b, rp_slice(b, *x, 2, 0, 1, 1)), 1);
    rp_view top = rp_slice(b, *x, 1, 0, 1, 1);
    rp_view pivot_row = rp_build_gather(b, *x, 1, rp_build_broadcast(b, chosen, top.shape));
    rp_view pivot = rp_slice(b, pivot_row, 2, 0, 1, 1);

    rp_view is_chosen =
        rp_equal(b, chosen, rp_along(b, rp_build_iota(b, RP_INT64, rest + 1), 1, 3));
    rp_view others = rp_slice(b, rp_select(b, is_chosen, top, *x), 1, 1, rest, 1);
    rp_view divisor = rp_replace(b, pivot, rp_is(b, pivot, 0), 1);
    rp_view ratios = rp_div(b, rp_slice(b, others, 2, 0, 1, 1), divisor);
    *x = rp_slice(b, rp_sub(b, others, rp_mul(b, ratios, pivot_row)), 2, 1, rest, 1);
    return rp_select(b, rp_is(b, chosen, 0), pivot, rp_neg(b, pivot));
}

static rp_view lower_det(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_input(c, 0);
    if (!rp_require(b, x.shape.rank >= 2 && rp_dim(x, -1) == rp_dim(x, -2),
                    "expected square matrices, but the input is %s", rp_shape_text(&x.shape).text))
        return RP_NO_VIEW;
    rp_shape batch = x.shape;
    batch.rank -= 2;
    x = rp_merge_axes(b, x, 0, batch.rank);
    rp_view product = rp_filled(b, rp_build_dtype(b, x), RP_SHAPE(rp_dim(x, 0), 1, 1), 1);
    while (rp_dim(x, 1) > 0 && rp_build_take_steps(b, 8))
        product = rp_mul(b, product, eliminate(b, &x));
    return rp_build_reshape(b, product, batch);
}

const rp_onnx_operator rp_onnx_products[] = {
    {"Det", lower_det, .since_opset = 11, .inputs = 1},
    {"Einsum", lower_einsum, .since_opset = 12, .inputs = 1, .optional_inputs = RP_ANY_NUMBER},
    {"Gemm", lower_gemm, .since_opset = 1, .inputs = 2, .optional_inputs = 1},
    {"GroupedMatMul", lower_grouped_matmul, .since_opset = 29, .inputs = 3, .optional_inputs = 1},
    {"MatMul", lower_matmul, .since_opset = 1, .inputs = 2},
    {0},
};
