// Folds x * scale + shift, with constants for each channel, into the product that computes x.
//
// That scales each weight instead of the sum, and lets a kernel start its sum from the bias. Where
// this could change more than rounding, the map stays, and a later pass makes it an epilogue.
#include <math.h>

#include "base/dtype.h"
#include "graph/constants/coded.h"
#include "graph/constants/numbers.h"
#include "graph/constants/reading.h"
#include "graph/passes/rewrite.h"

// Weights are packed as halves under fp16, so scaled ones must keep to the range of normal halves.
static const double LEAST_HALF = 0x1p-14, LARGEST_HALF = 65504;

// A scale up to this is taken on trust, so that a first plan need not scan every weight. It
// overflows only weights over 1,000 as halves, or 5e36 as floats.
static const double MODEST_SCALE = 64;

// A bias from this size on rounds away half of a float's digits, and may be there to do just that.
static const double HUGE_BIAS = 4096;

// A *fold* is a formula that composes a product's own scale and bias with a map's one step. Operand
// i of the step is the fold's operand i, a row along the channels, or else its parameter i.
enum {
    OLD_SCALE = 3,
    OLD_BIAS,
    WEIGHTS, // With their channels first.
};

enum {
    OP = 3,
    PRODUCT_AT, // Which of the step's operands is the product.
    CHANNELS,
};

typedef struct affine {
    double scale, shift;
} affine;

typedef struct findings {
    bool is_safe;
    bool scales_anything;
    bool changes_scale;
} findings;

static double row_at(const rp_graph *graph, const rp_view *row, int64_t channel, double if_absent)
{
    if (!row->value)
        return if_absent;
    const rp_value *value = rp_graph_value(graph, row);
    return rp_load_real(value->dtype, value->data, row->offset + channel * row->strides[0]);
}

static double operand_at(const rp_graph *graph, const rp_formula *fold, int i, int64_t channel)
{
    return row_at(graph, &fold->operands[i], channel, fold->parameters[i]);
}

static bool is_affine(rp_op op, int product_at)
{
    return op == RP_OP_ADD || op == RP_OP_SUB || op == RP_OP_MUL ||
           (op == RP_OP_DIV && product_at == 0) || (op == RP_OP_MUL_ADD && product_at < 2);
}

static affine step_at(const rp_graph *graph, const rp_formula *fold, int64_t channel)
{
    bool is_first = fold->parameters[PRODUCT_AT] == 0;
    double other = operand_at(graph, fold, is_first, channel);
    switch ((rp_op)fold->parameters[OP]) {
    case RP_OP_ADD: return (affine){1, other};
    case RP_OP_SUB: return is_first ? (affine){1, -other} : (affine){-1, other};
    case RP_OP_MUL: return (affine){other, 0};
    case RP_OP_DIV: return (affine){1 / other, 0};
    default: return (affine){other, operand_at(graph, fold, 2, channel)};
    }
}

static float scale_at(const rp_graph *graph, const rp_formula *fold, int64_t channel)
{
    return (float)(row_at(graph, &fold->operands[OLD_SCALE], channel, 1) *
                   step_at(graph, fold, channel).scale);
}

static float bias_at(const rp_graph *graph, const rp_formula *fold, int64_t channel)
{
    affine step = step_at(graph, fold, channel);
    double scaled_bias = row_at(graph, &fold->operands[OLD_BIAS], channel, 0) * step.scale;
    return (float)(scaled_bias + step.shift);
}

static int64_t channel_count(const rp_formula *fold)
{
    return (int64_t)fold->parameters[CHANNELS];
}

static void compute_scales(const rp_graph *graph, const rp_formula *fold, void *out)
{
    for (int64_t c = 0; c < channel_count(fold); c++)
        ((float *)out)[c] = scale_at(graph, fold, c);
}

static void compute_biases(const rp_graph *graph, const rp_formula *fold, void *out)
{
    for (int64_t c = 0; c < channel_count(fold); c++)
        ((float *)out)[c] = bias_at(graph, fold, c);
}

static void judge_rows(const rp_graph *graph, const rp_formula *fold, void *out)
{
    findings *v = out;
    bool had_bias = false, has_bias = false;
    for (int64_t c = 0; c < channel_count(fold); c++) {
        double step_scale = step_at(graph, fold, c).scale;
        float bias = bias_at(graph, fold, c);
        if (!(fabsf(bias) < HUGE_BIAS))
            return;
        had_bias = had_bias || row_at(graph, &fold->operands[OLD_BIAS], c, 0) * step_scale != 0;
        has_bias = has_bias || bias != 0;
        v->scales_anything = v->scales_anything || scale_at(graph, fold, c) != 1;
        v->changes_scale = v->changes_scale || step_scale != 1;
    }
    // A model computes (x + c) - c only for its rounding, which folding would remove.
    v->is_safe = has_bias || !had_bias;
}

// Finds whether the weights neither overflow nor vanish when they are scaled. Some channels may
// vanish, since training leaves dead ones with scales of 1e-38, but not all of them.
static void judge_weights(const rp_graph *graph, const rp_formula *fold, void *out)
{
    bool shrinks = false, has_live_channel = false;
    for (int64_t c = 0; c < channel_count(fold); c++) {
        double scale = fabsf(scale_at(graph, fold, c));
        if (scale == 0)
            continue;
        rp_view weights = rp_view_select(&fold->operands[WEIGHTS], 0, c);
        if (!isfinite(scale) ||
            (scale > MODEST_SCALE && rp_constant_exceeds(graph, &weights, LARGEST_HALF / scale)))
            return;
        shrinks = shrinks || scale < 1;
        has_live_channel =
            has_live_channel || rp_constant_exceeds(graph, &weights, LEAST_HALF / scale);
    }
    *(bool *)out = has_live_channel || !shrinks;
}

static bool weights_stay_in_range(const rp_graph *graph, const rp_node *product, rp_formula fold)
{
    rp_view weights = product->inputs[RP_PRODUCT_WEIGHTS];
    if (product->primitive == RP_PRIMITIVE_MATMUL) {
        weights.shape.dims[0] = weights.shape.dims[1] = 1;
        weights = rp_view_move_axis(&weights, 3, 0);
    }
    fold.compute = judge_weights;
    fold.operands[WEIGHTS] = weights;
    bool stay_in_range;
    rp_constant_fact(graph, &fold, &stay_in_range, sizeof stay_in_range);
    return stay_in_range;
}

// Gives the view's last axis alone. Returns false unless the others only repeat.
static bool as_row(rp_view view, rp_view *out_row)
{
    int last = --view.shape.rank;
    *out_row =
        (rp_view){view.value, view.offset, RP_SHAPE(view.shape.dims[last]), {view.strides[last]}};
    return rp_view_is_uniform(&view);
}

// Reads the map's one step, in which `input` must stand once, and all else be constant rows.
static bool read_fold(const rp_graph *graph, const rp_node *map, int input, const rp_node *product,
                      rp_formula *out_fold)
{
    const rp_step *step = &map->program.steps[0];
    *out_fold = (rp_formula){0};
    int product_at = -1;
    for (int i = 0; i < rp_op_arity(step->op); i++) {
        int operand = step->operands[i];
        rp_view view;
        if (operand >= RP_PROGRAM_REGISTERS)
            out_fold->parameters[i] = rp_rewrite_constant(&map->program, operand);
        else if (operand == input && product_at < 0)
            product_at = i;
        else if (!rp_view_is_constant(graph, &map->inputs[operand]) ||
                 !rp_view_follow(&map->inputs[operand], &map->inputs[input], &product->output,
                                 &view) ||
                 !as_row(view, &out_fold->operands[i]))
            return false;
    }
    out_fold->operands[OLD_SCALE] = product->inputs[RP_PRODUCT_SCALE];
    out_fold->operands[OLD_BIAS] = product->inputs[RP_PRODUCT_BIAS];
    out_fold->parameters[OP] = step->op;
    out_fold->parameters[PRODUCT_AT] = product_at;
    out_fold->parameters[CHANNELS] = (double)product->output.shape.dims[3];
    return product_at >= 0 && is_affine(step->op, product_at);
}

// Gives the product the fold's scale and bias. Returns false if that is not safe.
static bool apply_fold(rp_rewriter *rewriter, rp_node *product, rp_formula *fold)
{
    findings v;
    fold->compute = judge_rows;
    rp_constant_fact(rewriter->graph, fold, &v, sizeof v);
    // Coded weights keep their own scales, so that they can stay codes.
    if (v.changes_scale && rp_node_has_coded_weights(rewriter->graph, product, NULL))
        return false;
    if (!v.is_safe || (v.changes_scale && !weights_stay_in_range(rewriter->graph, product, *fold)))
        return false;

    rp_shape row = RP_SHAPE(channel_count(fold));
    product->inputs[RP_PRODUCT_SCALE] = (rp_view){0};
    fold->compute = compute_scales;
    if (v.scales_anything)
        rp_rewrite_derive(rewriter, fold, row, &product->inputs[RP_PRODUCT_SCALE]);
    fold->compute = compute_biases;
    return rp_rewrite_derive(rewriter, fold, row, &product->inputs[RP_PRODUCT_BIAS]);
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
        rp_formula fold;
        if (!read_fold(graph, node, i, writer, &fold) ||
            !rp_view_follow(&node->output, &node->inputs[i], &writer->output, &merged.output) ||
            !rp_view_is_unit_stride(&merged.output, 3) || !apply_fold(rewriter, &merged, &fold))
            return false;
        rp_rewrite_merge(rewriter, writer, node, &merged);
        return true;
    }
    return false;
}
