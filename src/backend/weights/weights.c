#include "backend/weights/weights.h"

#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/coded.h"

rp_view rp_shared_filters(const rp_node *node)
{
    rp_view filters = node->inputs[RP_PRODUCT_WEIGHTS];
    if (node->primitive != RP_PRIMITIVE_CONV) {
        filters = rp_view_move_axis(&filters, 3, 0);
        filters.shape.dims[1] = filters.shape.dims[2] = 1;
    }
    return filters;
}

bool rp_weights_of(const rp_graph *graph, const rp_node *node, rp_weights *out_weights)
{
    if (!rp_node_has_shared_weights(graph, node))
        return false;
    rp_shape shape = rp_shared_filters(node).shape;
    *out_weights = (rp_weights){graph, node, shape.dims[0], rp_shape_product(&shape, 1, 4)};
    return true;
}

rp_node rp_recurrent_as_product(const rp_node *node)
{
    rp_view weights = node->inputs[RP_RECURRENT_WEIGHTS];
    const int64_t *dims = node->inputs[RP_RECURRENT_WEIGHTS].shape.dims;
    rp_view_reshape(&node->inputs[RP_RECURRENT_WEIGHTS],
                    &RP_SHAPE(dims[0], dims[1], dims[2] / dims[1], dims[1]), &weights);
    rp_node product = {RP_PRIMITIVE_CONV, .conv.groups = 1};
    product.inputs[RP_PRODUCT_INPUT] = node->inputs[RP_RECURRENT_SUMS];
    product.inputs[RP_PRODUCT_WEIGHTS] = rp_view_move_axis(&weights, 3, 0);
    return product;
}

rp_status rp_weights_borrow(const rp_graph *graph, const rp_node *node, rp_loan *out_loan)
{
    const rp_view constants[] = {node->inputs[RP_PRODUCT_WEIGHTS], node->inputs[RP_PRODUCT_SCALE],
                                 node->inputs[RP_PRODUCT_BIAS],
                                 node->inputs[RP_PRODUCT_WEIGHT_ZERO]};
    size_t skipped = rp_node_has_coded_weights(graph, node, NULL);
    return rp_loan_begin(graph, constants + skipped, RP_COUNT_OF(constants) - skipped, out_loan);
}

static double channel_number(const rp_weights *weights, rp_product_operand operand, int64_t channel,
                             double if_absent)
{
    const rp_view *row = &weights->node->inputs[operand];
    if (!row->value)
        return if_absent;
    const rp_value *value = rp_graph_value(weights->graph, row);
    return rp_load_real(value->dtype, value->data, rp_view_locate(row, &channel));
}

static float load_weight(const rp_value *value, int64_t index)
{
    if (value->dtype != RP_FLOAT32)
        return (float)rp_load_real(value->dtype, value->data, index);
    float weight;
    memcpy(&weight, (const char *)value->data + index * (int64_t)sizeof weight, sizeof weight);
    return weight;
}

void rp_weights_read(const rp_weights *weights, int64_t first, int64_t count, float *out,
                     int64_t channel_stride, int64_t depth_stride)
{
    // The source and the target are often transposed, so the work goes in tiles that stay in cache.
    enum {
        TILE = 64
    };

    rp_view filters = rp_shared_filters(weights->node);
    const rp_value value = *rp_graph_value(weights->graph, &filters);
    rp_shape taps = RP_SHAPE(filters.shape.dims[1], filters.shape.dims[2]);
    int64_t width = filters.shape.dims[3];
    int64_t step = filters.strides[3];
    for (int64_t start = 0; start < width; start += TILE) {
        int64_t length = RP_MIN(TILE, width - start);
        for (int64_t c = 0; c < count; c++) {
            float scale = rp_weights_scale(weights, first + c);
            float *target = out + c * channel_stride + start * depth_stride;
            int64_t at[4] = {first + c, 0, 0, start};
            do {
                int64_t source = rp_view_locate(&filters, at);
                for (int64_t i = 0; i < length; i++)
                    target[i * depth_stride] = scale * load_weight(&value, source + i * step);
                target += width * depth_stride;
            } while (rp_index_next(&taps, &at[1]));
        }
    }
}

void rp_weights_read_integers(const rp_weights *weights, int64_t first, int64_t count, int16_t *out,
                              int64_t channel_stride, int64_t depth_stride)
{
    rp_view filters = rp_shared_filters(weights->node);
    const rp_value *value = rp_graph_value(weights->graph, &filters);
    const uint8_t *bytes = value->data;
    int sign_bit = value->dtype == RP_INT8 ? 0x80 : 0;
    rp_shape taps = RP_SHAPE(filters.shape.dims[1], filters.shape.dims[2]);
    for (int64_t c = 0; c < count; c++) {
        int16_t *target = out + c * channel_stride;
        int64_t at[4] = {first + c};
        do {
            const uint8_t *source = bytes + rp_view_locate(&filters, at);
            for (int64_t i = 0; i < filters.shape.dims[3]; i++, target += depth_stride)
                *target = (int16_t)((source[i * filters.strides[3]] ^ sign_bit) - sign_bit);
        } while (rp_index_next(&taps, &at[1]));
    }
}

float rp_weights_bias(const rp_weights *weights, int64_t channel)
{
    return (float)channel_number(weights, RP_PRODUCT_BIAS, channel, 0);
}

float rp_weights_scale(const rp_weights *weights, int64_t channel)
{
    return (float)channel_number(weights, RP_PRODUCT_SCALE, channel, 1);
}

int32_t rp_weights_zero(const rp_weights *weights, int64_t channel)
{
    return (int32_t)channel_number(weights, RP_PRODUCT_WEIGHT_ZERO, channel, 0);
}

rp_quantised_channel rp_weights_quantised_channel(const rp_weights *weights, int64_t channel)
{
    double scale = channel_number(weights, RP_PRODUCT_SCALE, channel, 1);
    return (rp_quantised_channel){
        .bias = (int32_t)channel_number(weights, RP_PRODUCT_BIAS, channel, 0),
        .weight_zero = rp_weights_zero(weights, channel),
        .scale = (float)scale,
        .fixed_scale = rp_fixed_point_of(scale),
    };
}

rp_hash rp_weights_key(const rp_weights *weights, const char *packing)
{
    const rp_node *node = weights->node;
    const rp_view constants[] = {rp_shared_filters(node), node->inputs[RP_PRODUCT_SCALE],
                                 node->inputs[RP_PRODUCT_BIAS],
                                 node->inputs[RP_PRODUCT_WEIGHT_ZERO]};
    rp_hash hash = {0};
    rp_hash_text(&hash, packing);
    rp_hash_number(&hash, node->primitive == RP_PRIMITIVE_CONV ? node->conv.groups : 1);
    rp_hash_number(&hash, rp_graph_value(weights->graph, &node->inputs[RP_PRODUCT_INPUT])->dtype);
    rp_hash_bytes(&hash, &node->quantised, sizeof node->quantised);
    rp_constant_views_hash(weights->graph, constants, RP_COUNT_OF(constants), &hash);
    return hash;
}
