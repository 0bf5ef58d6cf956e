// The gradients of the primitives that work along the middle axis of [outer, axis, inner].
#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/reading.h"
#include "graph/gradient/backward.h"

enum {
    AXIS = 1,
    ALONG_AXIS = 1U << AXIS
};

static rp_view reversed(rp_view x)
{
    return rp_view_slice(&x, AXIS, x.shape.dims[AXIS] - 1, x.shape.dims[AXIS], -1);
}

static rp_view minus(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_SUB, x, y);
}

static rp_view products_before(rp_builder *b, rp_view x)
{
    return rp_build_pad(b, rp_build_scan(b, RP_REDUCE_PRODUCT, x, AXIS), (const int64_t[]){0, 1, 0},
                        (const int64_t[]){0, -1, 0}, RP_PAD_CONSTANT,
                        rp_build_scalar(b, RP_FLOAT32, 1));
}

void rp_backward_reduce(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    rp_view x = node->inputs[0];
    if (node->reduction == RP_REDUCE_MEAN) {
        gradient = rp_build_with_scalar(b, RP_OP_DIV, gradient, (double)x.shape.dims[AXIS]);
    } else if (node->reduction == RP_REDUCE_PRODUCT) {
        // Dividing the result by each element would fail at a zero.
        rp_view before = products_before(b, x);
        rp_view others = rp_backward_product(b, before, reversed(products_before(b, reversed(x))));
        gradient = rp_backward_product(b, gradient, others);
    } else if (node->reduction != RP_REDUCE_SUM) {
        rp_view wins = rp_build_cast(b, rp_build_binary(b, RP_OP_EQUAL, x, node->output),
                                     rp_build_dtype(b, x));
        gradient = rp_build_binary(b, RP_OP_DIV, gradient,
                                   rp_build_reduce(b, RP_REDUCE_SUM, wins, ALONG_AXIS));
        gradient = rp_backward_product(b, wins, gradient);
    }
    rp_backward_add(pass, x, gradient);
}

void rp_backward_scan(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_backward_add(pass, node->inputs[0],
                    reversed(rp_build_scan(pass->b, RP_REDUCE_SUM, reversed(gradient), AXIS)));
}

static double table_entry(const rp_builder *b, const rp_view *table, int64_t i)
{
    return rp_constant_real(b->graph, table, table->offset + i);
}

// The gradient is another resampling, whose table lists for each input the outputs that read it.
void rp_backward_resample(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    const rp_view *sources = &node->inputs[1];
    int64_t size = node->inputs[0].shape.dims[AXIS];
    void *memory;
    rp_build_table(b, RP_INT64, RP_SHAPE(2, size), &memory);
    if (!memory)
        return;
    int64_t *readers = memory;
    int64_t *listed = readers + size;

    int64_t taps = 1;
    for (int64_t i = 0; i < rp_view_count(sources); i++) {
        int64_t count = ++readers[(int64_t)table_entry(b, sources, i)];
        taps = RP_MAX(taps, count);
    }
    void *index_data;
    void *weight_data;
    rp_view indices = rp_build_table(b, RP_INT32, RP_SHAPE(size, taps), &index_data);
    rp_view weights = rp_build_table(b, RP_FLOAT32, RP_SHAPE(size, taps), &weight_data);
    for (int64_t i = 0; index_data && weight_data && i < rp_view_count(sources); i++) {
        int64_t source = (int64_t)table_entry(b, sources, i);
        int64_t place = source * taps + listed[source]++;
        ((int32_t *)index_data)[place] = (int32_t)(i / sources->shape.dims[1]);
        ((float *)weight_data)[place] = (float)table_entry(b, &node->inputs[2], i);
    }
    rp_backward_add(pass, node->inputs[0], rp_build_resample(b, gradient, AXIS, indices, weights));
}

static rp_view mean(rp_builder *b, rp_view x)
{
    return rp_build_reduce(b, RP_REDUCE_MEAN, x, ALONG_AXIS);
}

// The gradient of the input, from that of `plain`, the result before its scale and bias.
static rp_view through_statistics(rp_builder *b, const rp_node *node, rp_view plain,
                                  rp_view gradient)
{
    rp_normalisation kind = node->normalise.kind;
    if (kind == RP_NORMALISE_LOG_SOFTMAX) {
        rp_view total = rp_build_reduce(b, RP_REDUCE_SUM, gradient, ALONG_AXIS);
        return minus(b, gradient,
                     rp_backward_product(b, rp_build_unary(b, RP_OP_EXP, plain), total));
    }
    rp_view weighted = rp_backward_product(b, gradient, plain);
    if (kind == RP_NORMALISE_SOFTMAX)
        return rp_backward_product(
            b, plain, minus(b, gradient, rp_build_reduce(b, RP_REDUCE_SUM, weighted, ALONG_AXIS)));

    rp_view x = node->inputs[0];
    if (kind == RP_NORMALISE_STANDARD) {
        x = minus(b, x, mean(b, x));
        gradient = minus(b, gradient, mean(b, gradient));
    }
    rp_view spread = rp_build_with_scalar(b, RP_OP_ADD, mean(b, rp_backward_product(b, x, x)),
                                          node->normalise.epsilon);
    gradient = minus(b, gradient, rp_backward_product(b, plain, mean(b, weighted)));
    return rp_build_binary(b, RP_OP_DIV, gradient, rp_build_unary(b, RP_OP_SQRT, spread));
}

static rp_view along_axis(rp_view vector, const rp_shape *shape)
{
    vector = rp_view_insert_axis(&vector, 0, shape->dims[0]);
    return rp_view_insert_axis(&vector, 2, shape->dims[2]);
}

void rp_backward_normalise(rp_backward *pass, const rp_node *node, rp_view gradient)
{
    rp_builder *b = pass->b;
    rp_view x = node->inputs[0];
    rp_view plain = node->output;
    if (node->inputs[1].value) {
        rp_view scale = along_axis(node->inputs[1], &x.shape);
        plain = rp_build_normalise(b, node->normalise, x, AXIS, AXIS + 1, RP_NO_VIEW, RP_NO_VIEW);
        rp_backward_add(pass, scale, rp_backward_product(b, gradient, plain));
        rp_backward_add(pass, along_axis(node->inputs[2], &x.shape), gradient);
        gradient = rp_backward_product(b, gradient, scale);
    }
    rp_backward_add(pass, x, through_statistics(b, node, plain, gradient));
}
