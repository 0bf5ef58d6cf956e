// Quantised products: one node where their parameters are constant, and int32 arithmetic elsewhere.
#include "base/dtype.h"
#include "graph/build/emit.h"
#include "graph/constants/numbers.h"
#include "graph/constants/reading.h"
#include "graph/constants/recipe.h"

static bool is_byte(const rp_builder *b, rp_view x)
{
    return rp_build_dtype(b, x) == RP_INT8 || rp_build_dtype(b, x) == RP_UINT8;
}

static bool accepts_bytes(rp_builder *b, rp_view x, rp_view weights)
{
    if (rp_emit_accepts(b, x) && rp_emit_accepts(b, weights) &&
        (!is_byte(b, x) || !is_byte(b, weights)))
        rp_build_fail(b, RP_ERROR_ARGUMENT, "expected int8 or uint8 operands, got %s and %s",
                      rp_dtype_name(rp_build_dtype(b, x)),
                      rp_dtype_name(rp_build_dtype(b, weights)));
    return rp_build_ok(b);
}

static rp_view as_int32(rp_builder *b, rp_view x)
{
    return x.value ? rp_build_cast(b, x, RP_INT32) : rp_build_integer(b, RP_INT32, 0);
}

static rp_view centred(rp_builder *b, rp_view x, rp_view zero)
{
    return rp_build_binary(b, RP_OP_SUB, as_int32(b, x), as_int32(b, zero));
}

static bool is_known_number(const rp_builder *b, rp_view x)
{
    return !x.value || (rp_build_is_constant(b, x) && rp_view_count(&x) == 1);
}

static bool is_known_row(const rp_builder *b, rp_view x)
{
    return !x.value || (rp_build_is_constant(b, x) && x.shape.rank <= 1) || is_known_number(b, x);
}

static int32_t known_number(const rp_builder *b, rp_view x)
{
    return x.value ? (int32_t)rp_constant_integer(b->graph, &x, x.offset) : 0;
}

static rp_view per_channel(rp_builder *b, rp_view x, int64_t channels)
{
    x = rp_build_reshape(b, x, RP_SHAPE(rp_view_count(&x)));
    if (rp_view_count(&x) == channels || channels <= RP_SMALL_CONSTANT ||
        !rp_build_is_constant(b, x))
        return rp_build_dense(b, rp_build_broadcast(b, x, RP_SHAPE(channels)));
    // A long row of one number is wanted only where weights are packed.
    rp_view row = rp_emit_result(b, rp_build_dtype(b, x), RP_SHAPE(channels), NULL, RP_ON_DEMAND);
    rp_emit_copy(b, x, row);
    return row;
}

static rp_view checked_scales(rp_builder *b, rp_view scale, int64_t channels)
{
    scale = per_channel(b, rp_build_cast(b, scale, RP_FLOAT64), channels);
    if (rp_build_ok(b) && channels > 0) {
        rp_number_range range = rp_constant_range(b->graph, &scale);
        rp_emit_accepts_factor(b, range.least);
        rp_emit_accepts_factor(b, range.greatest);
    }
    return scale;
}

// Completes a planned node, whose weights and zero points are known. Returns whether it rescales
// its own sums.
static bool add_quantisation(rp_builder *b, rp_node *node, int64_t channels,
                             const rp_quantisation *q)
{
    if (!rp_build_ok(b))
        return false;
    const rp_shape *weights = &node->inputs[RP_PRODUCT_WEIGHTS].shape;
    int64_t depth =
        node->primitive == RP_PRIMITIVE_CONV ? rp_shape_product(weights, 1, 4) : weights->dims[2];
    bool rescales = q->output_dtype != RP_INT32 && is_known_row(b, q->bias) &&
                    is_known_row(b, q->scale) && is_known_number(b, q->output_zero) &&
                    rp_view_count(&node->inputs[RP_PRODUCT_INPUT]) > 0 &&
                    rp_quantisation_fits_int32(b, q, depth);

    node->quantised = rp_emit_output_range(q);
    node->quantised.input_zero = known_number(b, q->input_zero);
    node->quantised.output_zero = rescales ? known_number(b, q->output_zero) : 0;
    rp_view scale = rescales ? q->scale : rp_build_scalar(b, RP_FLOAT64, 1);
    node->inputs[RP_PRODUCT_SCALE] = checked_scales(b, scale, channels);
    node->inputs[RP_PRODUCT_BIAS] =
        per_channel(b, as_int32(b, rescales ? q->bias : RP_NO_VIEW), channels);
    node->inputs[RP_PRODUCT_WEIGHT_ZERO] = per_channel(b, as_int32(b, q->weight_zero), channels);
    return rescales;
}

static rp_view emit_quantised(rp_builder *b, rp_node *node, rp_shape shape, int64_t channels,
                              const rp_quantisation *q)
{
    bool rescales = add_quantisation(b, node, channels, q);
    rp_view result = rp_emit_product(b, node, rescales ? q->output_dtype : RP_INT32, shape);
    return rescales ? result : rp_build_requantise(b, result, q);
}

static void add_up_channels(const rp_graph *graph, const rp_formula *formula, void *totals)
{
    // The weights and the totals are walked in the order in which the weights lie in memory.
    const rp_view *weights = formula->operands;
    rp_view views[] = {*weights, {.shape = weights->shape, .strides = {1}}};
    rp_views_simplify(views, 2);
    int last = views[0].shape.rank - 1;
    rp_shape rows = views[0].shape;
    rows.dims[last] = 1;
    const uint8_t *bytes = rp_graph_value(graph, weights)->data;
    uint32_t sign = rp_graph_value(graph, weights)->dtype == RP_INT8 ? 0x80 : 0;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        const uint8_t *row = bytes + rp_view_locate(&views[0], at);
        uint32_t *sums = (uint32_t *)totals + rp_view_locate(&views[1], at);
        for (int64_t i = 0; i < views[0].shape.dims[last]; i++)
            sums[i * views[1].strides[last]] += (row[i * views[0].strides[last]] ^ sign) - sign;
    } while (rp_index_next(&rows, at));
}

// The sum of each channel's weights, which are constant and have the channels first. A cast and a
// reduction would take four times the weights' memory.
static rp_view channel_totals(rp_builder *b, rp_view weights)
{
    rp_shape shape = RP_SHAPE(weights.shape.dims[0]);
    if (!rp_build_ok(b) || rp_view_count(&weights) == 0)
        return rp_build_broadcast(b, rp_build_integer(b, RP_INT32, 0), shape);
    rp_view totals;
    rp_formula formula = {add_up_channels, {weights}};
    rp_build_check(b, rp_constant_derive(b->graph, &formula, RP_INT32, shape, &totals));
    return totals;
}

// Corrects the sums for an input zero point that is not a constant: sum((x - zero) * w) = sum(x *
// w) - zero * sum(w).
static rp_view take_off_input_zero(rp_builder *b, rp_view sums, rp_view weights,
                                   const rp_quantisation *q)
{
    int64_t depth = rp_shape_product(&weights.shape, 1, weights.shape.rank);
    rp_view zeros = rp_build_with_scalar(b, RP_OP_MUL, as_int32(b, q->weight_zero), (double)depth);
    rp_view weight_sums = rp_build_binary(b, RP_OP_SUB, channel_totals(b, weights),
                                          per_channel(b, zeros, weights.shape.dims[0]));
    rp_view excess = rp_build_binary(b, RP_OP_MUL, as_int32(b, q->input_zero), weight_sums);
    return rp_build_requantise(b, rp_build_binary(b, RP_OP_SUB, sums, excess), q);
}

rp_view rp_build_quantised_matmul(rp_builder *b, rp_view x, rp_view weights,
                                  const rp_quantisation *quantisation)
{
    const rp_quantisation *q = quantisation;
    if (!accepts_bytes(b, x, weights))
        return RP_NO_VIEW;
    if (!rp_build_is_constant(b, weights) || weights.shape.rank != 2 ||
        !is_known_row(b, q->weight_zero)) {
        rp_view left = centred(b, x, q->input_zero);
        return rp_build_requantise(b, rp_build_matmul(b, left, centred(b, weights, q->weight_zero)),
                                   q);
    }

    int64_t channels = weights.shape.dims[1];
    rp_node node;
    rp_shape shape = rp_emit_plan_matmul(b, x, weights, &node);
    if (is_known_number(b, q->input_zero))
        return emit_quantised(b, &node, shape, channels, q);

    rp_quantisation bare = {.weight_zero = q->weight_zero, .output_dtype = RP_INT32};
    rp_view sums = emit_quantised(b, &node, shape, channels, &bare);
    return take_off_input_zero(b, sums, rp_view_move_axis(&weights, 1, 0), q);
}

// Whether x is absent, or is a constant with one number for all the channels or for each.
static bool is_known_for_channels(const rp_builder *b, rp_view x, int64_t channels)
{
    return !x.value || (rp_build_is_constant(b, x) && x.shape.rank <= 1 &&
                        (rp_view_count(&x) == 1 || rp_view_count(&x) == channels));
}

static bool is_float_row(const rp_builder *b, rp_view x, int64_t channels)
{
    return is_known_for_channels(b, x, channels) &&
           (!x.value || rp_build_dtype(b, x) == RP_FLOAT32);
}

rp_view rp_build_dynamic_matmul(rp_builder *b, rp_view x, rp_view weights, const rp_quantisation *q)
{
    int64_t channels = weights.shape.dims[1];
    if (!rp_build_ok(b) || rp_build_dtype(b, x) != RP_FLOAT32 || rp_build_is_constant(b, x) ||
        !is_byte(b, weights) || !rp_build_is_constant(b, weights) || weights.shape.rank != 2 ||
        channels == 0 || !is_float_row(b, q->scale, channels) ||
        !is_float_row(b, q->bias, channels) ||
        !is_known_for_channels(b, q->weight_zero, channels) ||
        (q->weight_zero.value && !is_byte(b, q->weight_zero)))
        return RP_NO_VIEW;

    rp_node node;
    rp_shape shape = rp_emit_plan_matmul(b, x, weights, &node);
    node.primitive = RP_PRIMITIVE_DYNAMIC_MATMUL;
    node.needs_exact_sums = true; // No pass may change its scale or its bias.
    const rp_view rows[RP_NODE_MAX_INPUTS] = {
        [RP_PRODUCT_SCALE] = q->scale,
        [RP_PRODUCT_BIAS] = q->bias,
        [RP_PRODUCT_WEIGHT_ZERO] =
            q->weight_zero.value ? q->weight_zero : rp_build_integer(b, RP_INT32, 0),
    };
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (rows[i].value)
            node.inputs[i] = rp_build_broadcast(b, rows[i], RP_SHAPE(channels));
    }
    return rp_emit_product(b, &node, RP_FLOAT32, shape);
}

static rp_view centred_filters(rp_builder *b, rp_view weights, rp_view zero)
{
    if (zero.value)
        zero = rp_build_reshape(b, zero, RP_SHAPE(rp_view_count(&zero), 1, 1, 1));
    return centred(b, weights, zero);
}

// Moves the window's padding into x, where it holds the zero point.
static rp_view pad_with_zero_point(rp_builder *b, rp_view x, rp_window *window, rp_view zero)
{
    int64_t before[RP_MAX_RANK] = {0};
    int64_t after[RP_MAX_RANK] = {0};
    for (int i = 0; i < 2; i++) {
        before[1 + i] = window->pad_before[i];
        after[1 + i] = window->pad_after[i];
        window->pad_before[i] = window->pad_after[i] = 0;
    }
    return rp_build_pad(b, x, before, after, RP_PAD_CONSTANT, zero);
}

rp_view rp_build_quantised_conv(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                                const rp_quantisation *quantisation)
{
    const rp_quantisation *q = quantisation;
    if (!accepts_bytes(b, x, weights))
        return RP_NO_VIEW;
    if (!rp_build_is_constant(b, weights) || !is_known_row(b, q->weight_zero)) {
        rp_view image = centred(b, x, q->input_zero);
        rp_view filters = centred_filters(b, weights, q->weight_zero);
        return rp_build_requantise(b, rp_build_conv(b, params, image, filters, RP_NO_VIEW), q);
    }

    int64_t channels = weights.shape.dims[0];
    bool knows_zero = is_known_number(b, q->input_zero);
    if (!knows_zero)
        x = pad_with_zero_point(b, x, &params.window, q->input_zero);
    rp_node node;
    rp_shape shape = rp_emit_plan_conv(b, params, x, weights, &node);
    if (knows_zero)
        return emit_quantised(b, &node, shape, channels, q);

    rp_quantisation bare = {.weight_zero = q->weight_zero, .output_dtype = RP_INT32};
    rp_view sums = emit_quantised(b, &node, shape, channels, &bare);
    return take_off_input_zero(b, sums, weights, q);
}

rp_view rp_build_quantised_conv_transposed(rp_builder *b, rp_conv_params params, rp_view x,
                                           rp_view weights, const rp_quantisation *quantisation)
{
    const rp_quantisation *q = quantisation;
    if (!accepts_bytes(b, x, weights))
        return RP_NO_VIEW;
    if (!rp_build_is_constant(b, weights) || !is_known_row(b, q->weight_zero) ||
        !is_known_number(b, q->input_zero)) {
        rp_view image = centred(b, x, q->input_zero), filters = centred(b, weights, q->weight_zero);
        rp_view sums = rp_build_conv_transposed(b, params, image, filters, RP_NO_VIEW);
        return rp_build_requantise(b, sums, q);
    }

    rp_node node;
    rp_shape shape = rp_emit_plan_conv_transposed(b, params, x, weights, &node);
    bool rescales = add_quantisation(b, &node, shape.dims[3], q);
    node.output = rp_emit_result(b, rescales ? q->output_dtype : RP_INT32, shape, NULL,
                                 rp_emit_timing(b, node.inputs, RP_NODE_MAX_INPUTS));
    rp_view no_sum = rp_build_integer(b, RP_INT32, 0);
    rp_emit_phases(b, &node, rescales ? rp_build_requantise(b, no_sum, q) : no_sum);
    if (!rp_build_ok(b))
        return RP_NO_VIEW;
    return rescales ? node.output : rp_build_requantise(b, node.output, q);
}
