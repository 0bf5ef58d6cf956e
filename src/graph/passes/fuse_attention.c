// Finds attention: a matmul, any map of its scores, a softmax along their rows, and a matmul.
//
// Exporters also scale the queries and keys, and copy heads about to suit a reshape. Those nodes go
// too, under whichever grouping of the matrices lets attention read the most from where it lies.
#include <math.h>

#include "base/numbers.h"
#include "graph/passes/rewrite.h"

enum {
    MOST_FEEDERS = 3,   // At most this many copies and scalings are absorbed before one operand.
    MOST_SHARERS = 128, // At most this many heads of queries may have their keys in common.
    MOST_BATCH_TRIES = 4096,
    // They are a matmul, a map, the softmax, a guard against NaN, and a matmul.
    MOST_CORE_PARTS = 5,
    MOST_PARTS = MOST_CORE_PARTS + 3 * MOST_FEEDERS,
};

// A factor moves from the queries or keys to the scores only if it is within this of 1, either way.
// One that is further may be what keeps their products in range.
static const double MODEST_FACTOR = 256;

typedef struct match {
    rp_node fused;
    rp_view scores, weights; // The softmax's result, as the two matmuls arrange it.
    // The first matmul's result, as the map and as that matmul arrange it.
    rp_view mask_frame, first_scores;
    double scale; // The factor that was applied to the queries and keys.
    rp_node *parts[MOST_PARTS];
    size_t part_count;
} match;

static bool is_product_of_activations(const rp_graph *graph, const rp_node *node)
{
    if (!node || node->primitive != RP_PRIMITIVE_MATMUL)
        return false;
    const rp_view *weights = &node->inputs[RP_PRODUCT_WEIGHTS];
    return rp_rewrite_is_float(graph, &node->output) && !rp_view_is_constant(graph, weights);
}

static bool is_float_map(const rp_graph *graph, const rp_node *node, int most_inputs)
{
    return node && node->primitive == RP_PRIMITIVE_MAP && !node->inputs[most_inputs].value &&
           node->program.domain == RP_DOMAIN_FLOAT32 && rp_rewrite_is_float(graph, &node->output);
}

// Returns what a copy or a map multiplies its input by, or NaN if it does something else.
static double factor_of(const rp_graph *graph, const rp_node *node)
{
    if (!node)
        return NAN;
    if (node->primitive == RP_PRIMITIVE_COPY)
        return 1;
    if (!is_float_map(graph, node, 1) || node->program.step_count != 1)
        return NAN;
    const rp_step *step = node->program.steps;
    double right = rp_rewrite_constant(&node->program, step->operands[1]);
    if (step->op == RP_OP_MUL)
        return isnan(right) ? rp_rewrite_constant(&node->program, step->operands[0]) : right;
    return step->op == RP_OP_DIV ? 1 / right : NAN;
}

// Whether the map is `!(x == x) ? 0 : x`.
static bool zeroes_nan(const rp_graph *graph, const rp_node *map)
{
    if (!is_float_map(graph, map, 1) || map->program.step_count != 3)
        return false;
    const rp_step *equal = map->program.steps, *negate = equal + 1, *select = equal + 2;
    return equal->op == RP_OP_EQUAL && equal->operands[0] == 0 && equal->operands[1] == 0 &&
           negate->op == RP_OP_NOT && negate->operands[0] == equal->target &&
           select->op == RP_OP_SELECT && select->operands[0] == negate->target &&
           rp_rewrite_constant(&map->program, select->operands[1]) == 0 &&
           select->operands[2] == 0 && equal->target != 0 && negate->target != 0;
}

// Adds to the match a node that reads the scores through `input`, and moves on to its output.
static bool pass_through(match *m, rp_node *node, int input)
{
    m->parts[m->part_count++] = node;
    return rp_view_follow(&node->output, &node->inputs[input], &m->scores, &m->scores);
}

// Finds the first matmul, and the map after it if there is one.
static bool match_scores(const rp_rewriter *rewriter, const rp_node *softmax, match *m)
{
    const rp_graph *graph = rewriter->graph;
    rp_node *product = rp_rewrite_private_writer(rewriter, &softmax->inputs[0]);
    rp_node *map = is_float_map(graph, product, 2) ? product : NULL;
    int input = 0;
    if (map) {
        input =
            is_product_of_activations(graph, rp_rewrite_private_writer(rewriter, &map->inputs[1]));
        product = rp_rewrite_private_writer(rewriter, &map->inputs[input]);
    }
    if (!is_product_of_activations(graph, product))
        return false;

    m->parts[m->part_count++] = product;
    m->scores = product->output;
    m->fused.inputs[RP_ATTENTION_QUERIES] = product->inputs[RP_PRODUCT_INPUT];
    m->fused.inputs[RP_ATTENTION_KEYS] =
        rp_view_move_axis(&product->inputs[RP_PRODUCT_WEIGHTS], 2, 3);
    if (!map)
        return true;

    m->fused.inputs[RP_ATTENTION_MASK] = map->inputs[1 - input];
    m->mask_frame = map->inputs[input];
    m->first_scores = product->output;
    return rp_rewrite_chain(&product->program, &map->program, input, &m->fused.program) &&
           pass_through(m, map, input);
}

static bool match_core(const rp_rewriter *rewriter, rp_node *product, match *m)
{
    const rp_graph *graph = rewriter->graph;
    if (!is_product_of_activations(graph, product))
        return false;
    *m = (match){
        .fused = {RP_PRIMITIVE_ATTENTION, product->origin, .output = product->output},
        .weights = product->inputs[RP_PRODUCT_INPUT],
        .scale = 1,
    };
    m->fused.inputs[RP_ATTENTION_VALUES] = product->inputs[RP_PRODUCT_WEIGHTS];

    rp_node *softmax = rp_rewrite_private_writer(rewriter, &m->weights);
    rp_node *guard = zeroes_nan(graph, softmax) ? softmax : NULL;
    if (guard)
        softmax = rp_rewrite_private_writer(rewriter, &guard->inputs[0]);
    if (!softmax || softmax->primitive != RP_PRIMITIVE_NORMALISE || softmax->inputs[1].value ||
        softmax->normalise.kind != RP_NORMALISE_SOFTMAX || !match_scores(rewriter, softmax, m))
        return false;

    const rp_view *lines = &softmax->inputs[0];
    int64_t keys = m->scores.shape.dims[3];
    m->fused.zeroes_nan = guard != NULL;
    return keys > 1 && lines->shape.dims[1] == keys && lines->strides[1] == m->scores.strides[3] &&
           m->weights.shape.dims[3] == keys && pass_through(m, softmax, 0) &&
           (!guard || pass_through(m, guard, 0));
}

// Gives the first three axes of a view the sizes in `rows`.
static bool regroup(rp_view *view, const rp_shape *rows)
{
    rp_shape shape = view->shape;
    for (int axis = 0; axis < 3; axis++)
        shape.dims[axis] = rows->dims[axis];
    return rp_view_reshape(view, &shape, view);
}

// Regroups keys or values in the same way. `queries` rows have them in common.
static bool regroup_shared(rp_view *view, int64_t queries, const rp_shape *rows)
{
    rp_view repeated = rp_view_insert_axis(view, 2, queries);
    if (!regroup(&repeated, rows) || (rows->dims[2] > 1 && repeated.strides[2] != 0))
        return false;
    *view = rp_view_select(&repeated, 2, 0);
    return true;
}

static bool can_move_factor(const match *m, rp_attention_operand operand, double factor)
{
    if (factor == 1)
        return true;
    // Moving a factor changes the scores' last bits, which a comparison of them would see.
    return operand != RP_ATTENTION_VALUES && !(rp_watched_inputs(&m->fused.program, false) & 1) &&
           fabs(factor) <= MODEST_FACTOR && fabs(factor) >= 1 / MODEST_FACTOR;
}

// Reads an operand from before the copies and scalings that feed it. False if its rows are not
// contiguous at any of those steps.
static bool absorb_feeders(const rp_rewriter *rewriter, match *m, rp_attention_operand operand)
{
    const rp_graph *graph = rewriter->graph;
    rp_view source = m->fused.inputs[operand], *view = &source;
    double scale = m->scale;
    size_t part_count = m->part_count;
    bool has_rows = rp_view_is_unit_stride(view, 3);
    for (int i = 0; i < MOST_FEEDERS; i++) {
        rp_node *feeder = rp_rewrite_private_writer(rewriter, view);
        double factor = factor_of(graph, feeder);
        if (!can_move_factor(m, operand, factor) ||
            !rp_rewrite_is_float(graph, &feeder->inputs[0]) ||
            !rp_view_follow(&feeder->inputs[0], &feeder->output, view, view))
            break;
        scale *= factor;
        m->parts[part_count++] = feeder;
        if (rp_view_is_unit_stride(view, 3)) {
            m->fused.inputs[operand] = source;
            m->scale = scale;
            m->part_count = part_count;
            has_rows = true;
        }
    }
    return has_rows;
}

// Restates the match as [rows[0], rows[1]] matrices of rows[2] queries each.
static bool arrange(const rp_rewriter *rewriter, match *m, const rp_shape *rows)
{
    rp_view *inputs = m->fused.inputs, *mask = &inputs[RP_ATTENTION_MASK];
    return regroup_shared(&inputs[RP_ATTENTION_KEYS], m->scores.shape.dims[2], rows) &&
           regroup_shared(&inputs[RP_ATTENTION_VALUES], m->weights.shape.dims[2], rows) &&
           regroup(&inputs[RP_ATTENTION_QUERIES], rows) && regroup(&m->fused.output, rows) &&
           regroup(&m->scores, rows) && regroup(&m->weights, rows) &&
           rp_view_equal(&m->scores, &m->weights) &&
           (!mask->value || (regroup(&m->first_scores, rows) &&
                             rp_view_follow(mask, &m->mask_frame, &m->first_scores, mask))) &&
           absorb_feeders(rewriter, m, RP_ATTENTION_QUERIES) &&
           absorb_feeders(rewriter, m, RP_ATTENTION_KEYS) &&
           absorb_feeders(rewriter, m, RP_ATTENTION_VALUES);
}

// Counts the parts that the match would have if it absorbed every copy and scaling before it.
static size_t most_parts(const rp_rewriter *rewriter, const match *core)
{
    size_t count = core->part_count;
    for (int operand = RP_ATTENTION_QUERIES; operand <= RP_ATTENTION_VALUES; operand++) {
        const rp_view *view = &core->fused.inputs[operand];
        for (int i = 0; i < MOST_FEEDERS; i++, count++) {
            const rp_node *feeder = rp_rewrite_sole_writer(rewriter, view);
            if (isnan(factor_of(rewriter->graph, feeder)))
                break;
            view = &feeder->inputs[0];
        }
    }
    return count;
}

// Among equals, the matmul's own grouping comes first, since what reads the result was made for it.
static bool arrange_best(const rp_rewriter *rewriter, const match *core, match *out_best)
{
    const rp_shape *given = &core->fused.output.shape;
    *out_best = *core;
    if (!arrange(rewriter, out_best, given))
        out_best->part_count = 0;

    size_t bound = most_parts(rewriter, core);
    int64_t queries = given->dims[2];
    for (int64_t sharers = 1; sharers <= RP_MIN(queries, MOST_SHARERS); sharers++) {
        int64_t heads = given->dims[0] * given->dims[1] * sharers;
        int64_t most = queries % sharers == 0 ? RP_MIN(heads, MOST_BATCH_TRIES) : 0;
        for (int64_t outer = 1; outer <= most && out_best->part_count < bound; outer++) {
            if (heads % outer != 0)
                continue;
            match next = *core;
            if (arrange(rewriter, &next, &RP_SHAPE(outer, heads / outer, queries / sharers)) &&
                next.part_count > out_best->part_count)
                *out_best = next;
        }
    }
    return out_best->part_count > 0;
}

// Heads of one query each that share their keys become the rows of one matrix, so that the keys are
// read once.
static void join_sharers(rp_node *node)
{
    rp_view *keys = &node->inputs[RP_ATTENTION_KEYS], *values = &node->inputs[RP_ATTENTION_VALUES];
    if (node->output.shape.dims[2] > 1 || keys->strides[1] != 0 || values->strides[1] != 0)
        return;
    keys->shape.dims[1] = values->shape.dims[1] = 1;
    rp_view *rows[] = {&node->inputs[RP_ATTENTION_QUERIES], &node->inputs[RP_ATTENTION_MASK],
                       &node->output};
    for (size_t i = 0; i < RP_COUNT_OF(rows); i++) {
        if (rows[i]->value)
            *rows[i] = rp_view_move_axis(rows[i], 1, 2);
    }
}

static bool fold_scale(match *m)
{
    const rp_program scaling = {
        .step_count = 1,
        .constant_count = 1,
        .steps = {{RP_OP_MUL, 0, {0, RP_PROGRAM_REGISTERS}}},
        .constants = {{.real = (float)m->scale}},
    };
    return m->scale == 1 || rp_rewrite_chain(&scaling, &m->fused.program, 0, &m->fused.program);
}

bool rp_fuse_attention(rp_rewriter *rewriter, rp_node *node)
{
    match core, best;
    if (!match_core(rewriter, node, &core) || !arrange_best(rewriter, &core, &best) ||
        !fold_scale(&best))
        return false;
    join_sharers(&best.fused);
    best.parts[best.part_count++] = node;
    return rp_rewrite_offer(rewriter, best.parts, best.part_count, &best.fused);
}
