// Matrix products.
#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/build/emit.h"

static rp_view batch_of(rp_view matrices)
{
    matrices.shape.rank -= 2;
    return matrices;
}

// Returns a view of the matrices that has exactly two batch axes, from a `batch` of at most two.
static rp_view under_batch(const rp_view *batch, const rp_view *matrices)
{
    rp_view result = *batch;
    if (result.shape.rank == 1)
        result = rp_view_insert_axis(&result, 0, 1);
    result.shape.rank = 4;
    for (int i = 0; i < 2; i++) {
        result.shape.dims[2 + i] = matrices->shape.dims[matrices->shape.rank - 2 + i];
        result.strides[2 + i] = matrices->strides[matrices->shape.rank - 2 + i];
    }
    return result;
}

static rp_view stretch_batch(rp_builder *b, rp_view matrices, rp_shape batch)
{
    for (int i = 2; i > 0 && matrices.value; i--)
        batch.dims[batch.rank++] = matrices.shape.dims[matrices.shape.rank - i];
    return rp_build_broadcast(b, matrices, batch);
}

// Sets the node's operands from stacks of matrices with one batch shape.
static bool try_operands(const rp_view *x, const rp_view *y, rp_node *node)
{
    // The result is row-major. Its view goes first, so that the batch axes keep their order.
    rp_shape shape = batch_of(*x).shape;
    rp_view batches[] = {rp_view_dense(0, &shape), batch_of(*x), batch_of(*y)};
    rp_views_simplify(batches, 3);
    if (batches[0].shape.rank > 2)
        return false;
    rp_view input = under_batch(&batches[1], x);
    rp_view weights = under_batch(&batches[2], y);

    // Batches that share their weights are one tall matrix.
    rp_shape tall = RP_SHAPE(1, 1, rp_shape_product(&input.shape, 0, 3), input.shape.dims[3]);
    if (rp_view_is_uniform(&batches[2]) && rp_view_reshape(&input, &tall, &input))
        weights.shape.dims[0] = weights.shape.dims[1] = 1;
    node->inputs[RP_PRODUCT_INPUT] = input;
    node->inputs[RP_PRODUCT_WEIGHTS] = weights;
    return true;
}

rp_shape rp_emit_plan_matmul(rp_builder *b, rp_view x, rp_view y, rp_node *out_node)
{
    *out_node = (rp_node){.primitive = RP_PRIMITIVE_MATMUL};
    rp_shape shape = {0};
    if (!rp_emit_accepts_axis(b, x, 0) || !rp_emit_accepts_axis(b, y, 0))
        return shape;
    rp_view left = x.shape.rank == 1 ? rp_view_insert_axis(&x, 0, 1) : x;
    rp_view right = y.shape.rank == 1 ? rp_view_insert_axis(&y, 1, 1) : y;
    if (left.shape.dims[left.shape.rank - 1] != right.shape.dims[right.shape.rank - 2])
        rp_build_fail(b, RP_ERROR_ARGUMENT, "matrices of shape %s and %s cannot be multiplied",
                      rp_shape_text(&x.shape).text, rp_shape_text(&y.shape).text);
    if (!rp_emit_common_shape(b, (const rp_view[]){batch_of(left), batch_of(right)}, 2, &shape))
        return shape;

    left = stretch_batch(b, rp_emit_unit_stride(b, left), shape);
    right = stretch_batch(b, right, shape);
    if (rp_build_ok(b) && !try_operands(&left, &right, out_node)) {
        left = rp_emit_arranged(b, left, NULL);
        right = rp_emit_arranged(b, right, NULL);
        if (rp_build_ok(b))
            try_operands(&left, &right, out_node);
    }

    if (x.shape.rank > 1)
        shape.dims[shape.rank++] = x.shape.dims[x.shape.rank - 2];
    if (y.shape.rank > 1)
        shape.dims[shape.rank++] = y.shape.dims[y.shape.rank - 1];
    return shape;
}

rp_view rp_emit_product(rp_builder *b, rp_node *node, rp_dtype dtype, rp_shape shape)
{
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    const rp_view *input = &node->inputs[RP_PRODUCT_INPUT];
    if (rp_view_count(input) == 0)
        return rp_build_broadcast(b, rp_build_scalar(b, dtype, 0), shape);

    rp_shape written = shape;
    if (node->primitive != RP_PRIMITIVE_CONV) {
        written = input->shape;
        written.dims[3] = node->inputs[RP_PRODUCT_WEIGHTS].shape.dims[3];
    }
    return rp_build_reshape(b, rp_emit_with_result(b, node, dtype, written, NULL), shape);
}

rp_view rp_emit_weights_for(rp_builder *b, rp_view x, rp_view weights)
{
    if (!rp_emit_accepts(b, x) || !rp_emit_accepts(b, weights))
        return RP_NO_VIEW;
    rp_dtype dtype = rp_build_dtype(b, x);
    rp_dtype given = rp_build_dtype(b, weights);
    if (rp_dtype_size(dtype) == 1 || rp_dtype_is_float(dtype) != rp_dtype_is_float(given))
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "%s cannot be multiplied by %s weights",
                             rp_dtype_name(dtype), rp_dtype_name(given));
    // Back ends convert constants as they pack them.
    if (dtype == RP_FLOAT32 && rp_build_is_constant(b, weights))
        return weights;
    return rp_build_cast(b, weights, dtype);
}

rp_view rp_build_matmul(rp_builder *b, rp_view x, rp_view y)
{
    // Only weights that all batches share are packed; others are read as they are.
    if (y.shape.rank > 2 && rp_shape_product(&y.shape, 0, y.shape.rank - 2) > 1 &&
        rp_dtype_is_float(rp_build_dtype(b, x)) && rp_dtype_is_float(rp_build_dtype(b, y)))
        y = rp_build_cast(b, y, rp_build_dtype(b, x));

    // A constant row that repeats, as a first state does over a batch, is multiplied once. The
    // result is then the same constant for every size of batch.
    int row_axis = RP_MAX(x.shape.rank - 2, 0);
    int64_t rows = x.shape.dims[row_axis];
    bool repeats = rp_build_is_constant(b, x) && x.shape.rank > 1 && y.shape.rank > 1 && rows > 1 &&
                   x.strides[row_axis] == 0;
    if (repeats)
        x.shape.dims[row_axis] = 1;

    rp_node node;
    rp_shape shape = rp_emit_plan_matmul(b, x, rp_emit_weights_for(b, x, y), &node);
    rp_view product = rp_emit_product(b, &node, rp_build_dtype(b, x), shape);
    if (!repeats || !product.value)
        return product;
    shape.dims[shape.rank - 2] = rows;
    return rp_build_broadcast(b, product, shape);
}
