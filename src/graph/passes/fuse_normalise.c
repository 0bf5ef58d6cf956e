// Finds a layer norm or an RMS norm that a model spells out, and folds in its scale and its bias.
#include <math.h>

#include "base/dtype.h"
#include "graph/constants/numbers.h"
#include "graph/passes/rewrite.h"

enum {
    MOST_ROOT_STEPS = 3 // The steps add epsilon, take the root, and perhaps take its reciprocal.
};

// Returns the node that writes a float32 value, whatever else reads the value; or else NULL.
static rp_node *writer_of(const rp_rewriter *rewriter, const rp_view *view)
{
    return rp_rewrite_is_float(rewriter->graph, view) ? rp_rewrite_writer(rewriter, view) : NULL;
}

static bool is_step(const rp_graph *graph, const rp_node *node, rp_op op)
{
    return node && node->primitive == RP_PRIMITIVE_MAP && node->program.step_count == 1 &&
           node->program.steps[0].op == op && node->program.domain == RP_DOMAIN_FLOAT32 &&
           node->inputs[0].value && rp_rewrite_is_float(graph, &node->inputs[0]) &&
           rp_rewrite_is_float(graph, &node->output);
}

// Returns an operand of a map's one step, or NaN if it is not a constant.
static double number_at(const rp_node *map, int operand)
{
    return rp_rewrite_constant(&map->program, map->program.steps[0].operands[operand]);
}

// Returns an operand of a map's one step, or an absent view if it is a constant.
static rp_view view_at(const rp_node *map, int operand)
{
    int place = map->program.steps[0].operands[operand];
    return place < RP_PROGRAM_MAX_INPUTS ? map->inputs[place] : (rp_view){0};
}

static bool is_mean(const rp_node *node)
{
    return node && node->primitive == RP_PRIMITIVE_REDUCE && node->reduction == RP_REDUCE_MEAN;
}

static bool is_square(const rp_graph *graph, const rp_node *node)
{
    return (is_step(graph, node, RP_OP_POW) && number_at(node, 1) == 2) ||
           (is_step(graph, node, RP_OP_MUL) && node->program.steps[0].operands[0] == 0 &&
            node->program.steps[0].operands[1] == 0);
}

// Cuts [outer, axis, inner] down to one element a line. False unless the line repeats that one.
static bool take_repeated(rp_view *lines)
{
    bool repeats = lines->strides[1] == 0;
    lines->shape.dims[1] = 1;
    return repeats;
}

// The steps that turn a mean of squares into the factor for its line, from the last step back.
typedef struct root {
    const rp_node *steps[MOST_ROOT_STEPS];
    int count;
    double epsilon;
} root;

static const rp_node *step_back(const rp_rewriter *rewriter, root *r, const rp_node *map)
{
    r->steps[r->count++] = map;
    return writer_of(rewriter, &map->inputs[0]);
}

// Matches those steps, and returns the node that takes the mean, or NULL.
static const rp_node *match_root(const rp_rewriter *rewriter, const rp_view *factor,
                                 bool is_reciprocal, root *out_root)
{
    const rp_graph *graph = rewriter->graph;
    const rp_node *node = writer_of(rewriter, factor);
    *out_root = (root){0};
    if (is_reciprocal) {
        if (!is_step(graph, node, RP_OP_DIV) || number_at(node, 0) != 1)
            return NULL;
        node = step_back(rewriter, out_root, node);
    }
    if (!is_step(graph, node, RP_OP_SQRT))
        return NULL;
    node = step_back(rewriter, out_root, node);
    if (is_step(graph, node, RP_OP_ADD)) {
        out_root->epsilon = fmax(number_at(node, 0), number_at(node, 1));
        node = step_back(rewriter, out_root, node);
    }
    // With no epsilon the quotients may be exact, which a norm's reciprocal would spoil.
    return is_mean(node) && out_root->epsilon > 0 ? node : NULL;
}

// If the lines that `norm` reads are other lines minus their means, makes it read those others.
static void take_in_centring(const rp_rewriter *rewriter, rp_node *norm)
{
    const rp_node *map = writer_of(rewriter, &norm->inputs[0]);
    if (!is_step(rewriter->graph, map, RP_OP_SUB))
        return;
    rp_view x = view_at(map, 0), centre = view_at(map, 1);
    const rp_node *mean = writer_of(rewriter, &centre);
    if (x.value && is_mean(mean) && rp_view_follow(&x, &map->output, &norm->inputs[0], &x) &&
        rp_view_follow(&centre, &map->output, &norm->inputs[0], &centre) &&
        take_repeated(&centre) && rp_view_equal(&centre, &mean->output) &&
        rp_view_equal(&x, &mean->inputs[0])) {
        norm->normalise.kind = RP_NORMALISE_STANDARD;
        norm->inputs[0] = x;
    }
}

// Operand `side` of the map is the lines, and the other their factors.
static bool fuse_division(rp_rewriter *rewriter, rp_node *map, int side, bool is_reciprocal)
{
    const rp_graph *graph = rewriter->graph;
    rp_view read = view_at(map, side), factor = view_at(map, 1 - side), lines;
    root r;
    const rp_node *mean = match_root(rewriter, &factor, is_reciprocal, &r);
    const rp_node *square = mean ? writer_of(rewriter, &mean->inputs[0]) : NULL;
    if (!square || !is_square(graph, square) || !rp_rewrite_is_whole(graph, &mean->inputs[0]) ||
        !rp_view_follow(&square->inputs[0], &square->output, &mean->inputs[0], &lines) ||
        lines.value != read.value || !rp_rewrite_is_whole(graph, &lines) ||
        !rp_rewrite_is_whole(graph, &read))
        return false;

    rp_node norm = {RP_PRIMITIVE_NORMALISE,
                    map->origin,
                    {lines},
                    .normalise = {RP_NORMALISE_RMS, (float)r.epsilon}};
    if (!rp_view_follow(&map->output, &read, &lines, &norm.output) ||
        !rp_view_follow(&factor, &read, &lines, &factor) || !take_repeated(&factor))
        return false;
    for (int i = 0; i < r.count; i++) {
        if (!rp_rewrite_is_whole(graph, &factor) ||
            !rp_view_follow(&r.steps[i]->inputs[0], &r.steps[i]->output, &factor, &factor))
            return false;
    }
    if (!rp_view_equal(&factor, &mean->output))
        return false;
    take_in_centring(rewriter, &norm);
    rp_rewrite_replace(rewriter, map, &norm);
    return true;
}

static bool is_zeros(const rp_graph *graph, const rp_view *vector)
{
    return rp_view_is_constant(graph, vector) &&
           rp_constant_count_zeros(graph, vector) == rp_view_count(vector);
}

static void leave_zeros(const rp_graph *graph, const rp_formula *formula, void *out)
{
    (void)graph, (void)formula, (void)out;
}

// Input `side` of the map is a norm's result, and the other a constant along its axis.
static bool fold_factors(rp_rewriter *rewriter, rp_node *map, int side, bool is_scale)
{
    const rp_graph *graph = rewriter->graph;
    rp_node *norm = rp_rewrite_private_writer(rewriter, &map->inputs[side]);
    rp_view given = map->inputs[1 - side];
    if (!norm || norm->primitive != RP_PRIMITIVE_NORMALISE ||
        norm->normalise.kind < RP_NORMALISE_STANDARD ||
        !rp_rewrite_is_float(graph, &norm->output) || !given.value ||
        !rp_rewrite_is_float(graph, &given) || !rp_view_is_constant(graph, &given) ||
        (is_scale ? norm->inputs[1].value : !is_zeros(graph, &norm->inputs[2])))
        return false;

    rp_node merged = *norm;
    rp_view vector = rp_view_dense(given.value, &RP_SHAPE(norm->output.shape.dims[1]));
    rp_view repeated = rp_view_insert_axis(&vector, 0, norm->output.shape.dims[0]);
    repeated = rp_view_insert_axis(&repeated, 2, norm->output.shape.dims[2]);
    if (!rp_view_follow(&given, &map->inputs[side], &norm->output, &given) ||
        !rp_view_equal(&given, &repeated) ||
        !rp_view_follow(&map->output, &map->inputs[side], &norm->output, &merged.output))
        return false;
    merged.inputs[is_scale ? 1 : 2] = vector;
    // The scale is an operand only so that the zeros are computed no sooner than it is.
    if (is_scale && !rp_rewrite_derive(rewriter, &(rp_formula){leave_zeros, {vector}}, vector.shape,
                                       &merged.inputs[2]))
        return false;
    rp_rewrite_merge(rewriter, norm, map, &merged);
    return true;
}

bool rp_fuse_normalise(rp_rewriter *rewriter, rp_node *node)
{
    if (is_step(rewriter->graph, node, RP_OP_DIV))
        return fuse_division(rewriter, node, 0, false);
    bool multiplies = is_step(rewriter->graph, node, RP_OP_MUL);
    if (!multiplies && !is_step(rewriter->graph, node, RP_OP_ADD))
        return false;
    for (int side = 0; side < 2 && rewriter->status == RP_OK; side++) {
        if ((multiplies && fuse_division(rewriter, node, side, true)) ||
            fold_factors(rewriter, node, side, multiplies))
            return true;
    }
    return false;
}
