// Folds x * scale + shift, with constants for each channel, into the product that computes x.
#include <math.h>

#include "base/dtype.h"
#include "graph/rewrite.h"

// A step's operand along the product's channels: a constant row, or else one number.
typedef struct row {
    rp_value value; // A copy, since adding a constant moves the graph's.
    int64_t offset, stride;
    double number;
} row;

typedef struct affine_map {
    rp_op op;
    int x_at; // Which operand is the product.
    row operands[3];
} affine_map;

typedef struct affine {
    double scale, shift;
} affine;

static double row_at(const row *r, int64_t channel)
{
    if (!r->value.data)
        return r->number;
    return rp_load_real(r->value.dtype, r->value.data, r->offset + channel * r->stride);
}

static row row_of(const rp_graph *graph, const rp_view *view, double if_absent)
{
    if (!view->value)
        return (row){.number = if_absent};
    return (row){*rp_graph_value(graph, view), view->offset, view->strides[view->shape.rank - 1],
                 0};
}

// The scale is NaN if the map is not affine in the product.
static affine affine_at(const affine_map *map, int64_t channel)
{
    double other = row_at(&map->operands[map->x_at == 0], channel);
    switch (map->op) {
    case RP_OP_ADD: return (affine){1, other};
    case RP_OP_SUB: return map->x_at == 0 ? (affine){1, -other} : (affine){-1, other};
    case RP_OP_MUL: return (affine){other, 0};
    case RP_OP_DIV: return (affine){map->x_at == 0 ? 1 / other : NAN, 0};
    case RP_OP_MUL_ADD:
        return (affine){map->x_at < 2 ? other : NAN, row_at(&map->operands[2], channel)};
    default: return (affine){NAN, NAN};
    }
}

static bool is_uniform_but_for_last_axis(rp_view view)
{
    view.shape.rank--;
    return rp_view_is_uniform(&view);
}

// Reads the map's one step, in which `input` must stand once, and all else be constant rows.
static bool read_map(const rp_graph *graph, const rp_node *map, int input, const rp_node *product,
                     affine_map *out_map)
{
    const rp_step *step = &map->program.steps[0];
    *out_map = (affine_map){.op = step->op, .x_at = -1};
    for (int i = 0; i < rp_op_arity(step->op); i++) {
        int operand = step->operands[i];
        rp_view view;
        if (operand >= RP_PROGRAM_REGISTERS)
            out_map->operands[i].number = rp_rewrite_constant(&map->program, operand);
        else if (operand == input && out_map->x_at < 0)
            out_map->x_at = i;
        else if (rp_graph_value(graph, &map->inputs[operand])->data &&
                 rp_view_follow(&map->inputs[operand], &map->inputs[input], &product->output,
                                &view) &&
                 is_uniform_but_for_last_axis(view))
            out_map->operands[i] = row_of(graph, &view, 0);
        else
            return false;
    }
    return out_map->x_at >= 0;
}

// Gives `product` the scale and bias of its own followed by the map's.
static bool compose_rows(rp_rewriter *rewriter, rp_node *product, const affine_map *map)
{
    rp_view *scale_view = &product->inputs[RP_PRODUCT_SCALE];
    rp_view *bias_view = &product->inputs[RP_PRODUCT_BIAS];
    row scale = row_of(rewriter->graph, scale_view, 1);
    row bias = row_of(rewriter->graph, bias_view, 0);
    int64_t channels = product->output.shape.dims[3];
    float *scales = rp_rewrite_add_constant(rewriter, RP_SHAPE(channels), scale_view);
    float *biases = rp_rewrite_add_constant(rewriter, RP_SHAPE(channels), bias_view);
    if (!scales || !biases)
        return false;

    bool scales_anything = false;
    for (int64_t c = 0; c < channels; c++) {
        affine next = affine_at(map, c);
        scales[c] = (float)(row_at(&scale, c) * next.scale);
        biases[c] = (float)(row_at(&bias, c) * next.scale + next.shift);
        // An infinite scale on each weight would give NaN where one on their sum does not.
        if (!isfinite(scales[c]))
            return false;
        scales_anything = scales_anything || scales[c] != 1;
    }
    if (!scales_anything)
        *scale_view = (rp_view){0};
    return true;
}

bool rp_fold_affine(rp_rewriter *rewriter, rp_node *node)
{
    const rp_graph *graph = rewriter->graph;
    if (node->primitive != RP_PRIMITIVE_MAP || node->program.step_count != 1 ||
        node->program.domain != RP_DOMAIN_FLOAT32 || !rp_rewrite_is_float(graph, &node->output))
        return false;

    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++) {
        rp_node *writer = rp_rewrite_private_writer(rewriter, &node->inputs[i]);
        if (!writer || !rp_node_has_shared_weights(graph, writer) ||
            !rp_rewrite_is_float(graph, &writer->output))
            continue;

        rp_node merged = *writer;
        affine_map map;
        if (!read_map(graph, node, i, writer, &map) || isnan(affine_at(&map, 0).scale) ||
            !rp_view_follow(&node->output, &node->inputs[i], &writer->output, &merged.output) ||
            !rp_view_is_unit_stride(&merged.output, 3) || !compose_rows(rewriter, &merged, &map))
            return false;
        rp_rewrite_merge(rewriter, writer, node, &merged);
        return true;
    }
    return false;
}
