// Folds x * scale + shift, with constants for each channel, into the product that computes x.
//
// That scales each weight instead of the sum, and lets a kernel start its sum from the bias. Where
// this could change more than rounding, the map stays, and a later pass makes it an epilogue.
#include <math.h>

#include "base/dtype.h"
#include "graph/passes/constants.h"
#include "graph/passes/rewrite.h"

// Weights are packed as halves under fp16, so scaled ones must keep to the range of normal halves.
static const double LEAST_HALF = 0x1p-14, LARGEST_HALF = 65504;

// A scale up to this is taken on trust, so that planning need not read a network's weights. It
// overflows only weights over 1,000 as halves, or 5e36 as floats.
static const double MODEST_SCALE = 64;

// A bias from this size on rounds away half of a float's digits, and may be there to do just that.
static const double HUGE_BIAS = 4096;

// A step's operand along the product's channels: a constant row, or else one number.
typedef struct row {
    rp_value value; // This is a copy, since adding a constant moves the graph's values.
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

static bool has_weight_over(const rp_graph *graph, const rp_node *product, int64_t channel,
                            double bound)
{
    int axis = product->primitive == RP_PRIMITIVE_CONV ? 0 : 3;
    rp_view weights = rp_view_select(&product->inputs[RP_PRODUCT_WEIGHTS], axis, channel);
    return rp_constant_exceeds(graph, &weights, bound);
}

// Whether the weights neither overflow nor vanish when they are scaled. Some channels may vanish,
// since training leaves dead ones with scales of 1e-38, but not all of them.
static bool weights_stay_in_range(const rp_graph *graph, const rp_node *product,
                                  const float *scales, int64_t channels)
{
    bool shrinks = false, has_live_channel = false;
    for (int64_t c = 0; c < channels; c++) {
        double scale = fabsf(scales[c]);
        if (scale == 0)
            continue;
        if (!isfinite(scale) ||
            (scale > MODEST_SCALE && has_weight_over(graph, product, c, LARGEST_HALF / scale)))
            return false;
        shrinks = shrinks || scale < 1;
        has_live_channel =
            has_live_channel || has_weight_over(graph, product, c, LEAST_HALF / scale);
    }
    return has_live_channel || !shrinks;
}

// Composes the product's own scale and bias with the map's. Returns false if that is not safe.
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

    bool scales_anything = false, changes_scale = false;
    bool had_bias = false, has_bias = false;
    for (int64_t c = 0; c < channels; c++) {
        affine next = affine_at(map, c);
        double scaled_bias = row_at(&bias, c) * next.scale;
        scales[c] = (float)(row_at(&scale, c) * next.scale);
        biases[c] = (float)(scaled_bias + next.shift);
        if (!(fabsf(biases[c]) < HUGE_BIAS))
            return false;
        had_bias = had_bias || scaled_bias != 0;
        has_bias = has_bias || biases[c] != 0;
        scales_anything = scales_anything || scales[c] != 1;
        changes_scale = changes_scale || next.scale != 1;
    }
    if (!scales_anything)
        *scale_view = (rp_view){0};
    // A model computes (x + c) - c only for its rounding, which folding would remove.
    bool cancels = had_bias && !has_bias;
    return !cancels &&
           (!changes_scale || weights_stay_in_range(rewriter->graph, product, scales, channels));
}

bool rp_fold_affine(rp_rewriter *rewriter, rp_node *node)
{
    const rp_graph *graph = rewriter->graph;
    if (node->primitive != RP_PRIMITIVE_MAP || node->program.step_count != 1 ||
        node->program.domain != RP_DOMAIN_FLOAT32 || !rp_rewrite_is_float(graph, &node->output))
        return false;

    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++) {
        rp_node *writer = rp_rewrite_private_writer(rewriter, &node->inputs[i]);
        // 49 / 49 is 1, but 49 times a rounded 1 / 49 is less, so nothing is folded into a product
        // that needs exact sums.
        if (!writer || !rp_node_has_shared_weights(graph, writer) || writer->needs_exact_sums ||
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
