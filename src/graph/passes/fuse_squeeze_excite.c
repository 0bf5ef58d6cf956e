// Finds the second half of squeeze-excite: two small layers that make a gate for each channel,
// and the map that applies it to each pixel.
#include "base/dtype.h"
#include "graph/constants/coded.h"
#include "graph/passes/rewrite.h"

// A product with one row for each image, as matrices.
typedef struct layer {
    rp_view input, weights, scale, output;
} layer;

static bool read_layer(const rp_graph *graph, const rp_node *node, layer *out_layer)
{
    if (!node || !rp_node_has_shared_weights(graph, node) ||
        !rp_rewrite_is_float(graph, &node->inputs[RP_PRODUCT_INPUT]) ||
        node->inputs[RP_PRODUCT_ADDEND].value)
        return false;

    const rp_view *input = &node->inputs[RP_PRODUCT_INPUT];
    rp_view weights = node->inputs[RP_PRODUCT_WEIGHTS];
    if (node->primitive == RP_PRIMITIVE_CONV) {
        const rp_window *window = &node->conv.window;
        if (node->conv.groups > 1 || window->size[0] * window->size[1] > 1 ||
            window->pad_before[0] + window->pad_before[1] > 0 ||
            rp_shape_product(&input->shape, 1, 3) * rp_shape_product(&node->output.shape, 1, 3) > 1)
            return false;
        weights = rp_view_move_axis(&weights, 0, 3);
    }
    weights = rp_view_select(&weights, 0, 0);
    out_layer->weights = rp_view_select(&weights, 0, 0);
    if (rp_coded_recipe_of(graph, &out_layer->weights, &(rp_coded_recipe){0}))
        return false; // The fused kernels take no codes.
    out_layer->scale = node->inputs[RP_PRODUCT_SCALE];

    int64_t rows = rp_shape_product(&input->shape, 0, 3);
    const int64_t *sizes = out_layer->weights.shape.dims;
    return rp_view_reshape(input, &RP_SHAPE(rows, sizes[0]), &out_layer->input) &&
           rp_view_reshape(&node->output, &RP_SHAPE(rows, sizes[1]), &out_layer->output);
}

static double constant_at(const rp_graph *graph, const rp_view *view, const int64_t *at)
{
    const rp_value *value = rp_graph_value(graph, view);
    return rp_load_real(value->dtype, value->data, rp_view_locate(view, at));
}

static void scale_columns(const rp_graph *graph, const rp_formula *formula, void *out)
{
    const rp_view *weights = &formula->operands[0], *scale = &formula->operands[1];
    float *scaled = out;
    int64_t at[2] = {0};
    do
        *scaled++ = (float)(constant_at(graph, weights, at) * constant_at(graph, scale, &at[1]));
    while (rp_index_next(&weights->shape, at));
}

// Squeeze-excite has no operand for a layer's scale, so it gets a copy of the weights with the
// scale applied.
static void apply_scale(rp_rewriter *rewriter, const rp_view *scale, rp_view *weights)
{
    if (scale->value)
        rp_rewrite_derive(rewriter, &(rp_formula){scale_columns, {*weights, *scale}},
                          weights->shape, weights);
}

// One of a map's views as [images, pixels, channels], with the map's axes in `order`.
static bool as_pixels(const rp_graph *graph, const rp_view *view, const int *order,
                      const rp_shape *shape, rp_view *out_view)
{
    rp_view sorted = rp_view_permute(view, order);
    return rp_rewrite_is_float(graph, view) && rp_view_reshape(&sorted, shape, out_view) &&
           rp_view_is_unit_stride(out_view, 2);
}

static bool fuse_gate(rp_rewriter *rewriter, rp_node *map, int input)
{
    const rp_graph *graph = rewriter->graph;
    rp_node *second = rp_rewrite_sole_writer(rewriter, &map->inputs[input]);
    layer narrow, wide;
    if (!read_layer(graph, second, &wide))
        return false;
    rp_node *first = rp_rewrite_private_writer(rewriter, &wide.input);
    if (!read_layer(graph, first, &narrow) || !rp_view_equal(&narrow.output, &wide.input))
        return false;

    rp_node fused = {RP_PRIMITIVE_SQUEEZE_EXCITE, map->origin, .hidden_program = first->program};
    fused.inputs[RP_SQUEEZE_EXCITE_SUMMARY] = narrow.input;
    fused.inputs[RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS] = narrow.weights;
    fused.inputs[RP_SQUEEZE_EXCITE_HIDDEN_BIAS] = first->inputs[RP_PRODUCT_BIAS];
    fused.inputs[RP_SQUEEZE_EXCITE_GATE_WEIGHTS] = wide.weights;
    fused.inputs[RP_SQUEEZE_EXCITE_GATE_BIAS] = second->inputs[RP_PRODUCT_BIAS];

    int64_t pixels = rp_view_count(&map->output) / rp_view_count(&wide.output);
    rp_view gates = rp_view_insert_axis(&wide.output, 1, pixels), read;
    int order[RP_MAX_RANK];
    rp_view_memory_order(&map->output, order);
    if (!as_pixels(graph, &map->inputs[input], order, &gates.shape, &read) ||
        !rp_view_equal(&read, &gates) ||
        !as_pixels(graph, &map->inputs[1 - input], order, &gates.shape,
                   &fused.inputs[RP_SQUEEZE_EXCITE_IMAGE]) ||
        !as_pixels(graph, &map->output, order, &gates.shape, &fused.output) ||
        !rp_rewrite_chain(&second->program, &map->program, input, &fused.program) ||
        !rp_rewrite_offer(rewriter, (rp_node *[]){first, second, map}, 3, &fused))
        return false;

    apply_scale(rewriter, &narrow.scale, &map->inputs[RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS]);
    apply_scale(rewriter, &wide.scale, &map->inputs[RP_SQUEEZE_EXCITE_GATE_WEIGHTS]);
    return true;
}

bool rp_fuse_squeeze_excite(rp_rewriter *rewriter, rp_node *node)
{
    return node->primitive == RP_PRIMITIVE_MAP && node->program.domain == RP_DOMAIN_FLOAT32 &&
           node->inputs[1].value && !node->inputs[2].value &&
           (fuse_gate(rewriter, node, 0) || fuse_gate(rewriter, node, 1));
}
