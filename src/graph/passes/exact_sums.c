// Finds the products whose sums must be exact wherever their terms allow: see `needs_exact_sums`.
//
// A sum of products can be exact only if the factors have few significant bits. Trained weights use
// all of theirs, so a product by them is never marked, and hides what happened before it.
#include "base/dtype.h"
#include "graph/constants/coded.h"
#include "graph/constants/numbers.h"
#include "graph/constants/reading.h"
#include "graph/passes/rewrite.h"

// The bits that one channel's weights may have after the binary point, and still count as coarse.
// They are fewer than for a whole tensor, since a few trained halves have that many by chance.
enum {
    CHANNEL_FRACTION_BITS = 6
};

static void find_coarse_channel(const rp_graph *graph, const rp_formula *formula, void *out)
{
    const rp_view *channels = formula->operands;
    bool *is_found = out;
    for (int64_t c = 0; c < channels->shape.dims[0] && !*is_found; c++) {
        rp_view channel = rp_view_select(channels, 0, c);
        *is_found = rp_constant_is_coarse(graph, &channel, CHANNEL_FRACTION_BITS);
    }
    *is_found = *is_found || rp_constant_is_coarse(graph, channels, RP_COARSE_FRACTION_BITS);
}

// Whether an operand may have coarse numbers at some index of `axis`, as any that is computed may.
static bool may_have_coarse_channel(const rp_graph *graph, const rp_view *operand, int axis)
{
    if (!rp_view_is_constant(graph, operand))
        return true;
    rp_view distinct = rp_view_distinct(operand);
    rp_formula formula = {find_coarse_channel, {rp_view_move_axis(&distinct, axis, 0)}};
    bool is_found;
    rp_constant_fact(graph, &formula, &is_found, sizeof is_found);
    return is_found;
}

// Codes are whole numbers, so their scales decide. Those of trained weights are often bfloat16, and
// so have few bits by chance.
static bool has_coarse_scales(rp_coded_recipe *coded)
{
    rp_graph recipe = rp_coded_graph(coded);
    return rp_constant_is_coarse(&recipe, &coded->matrix.scales, CHANNEL_FRACTION_BITS);
}

static bool needs_exact_sums(const rp_graph *graph, const rp_node *product, bool is_watched)
{
    const rp_view *weights = &product->inputs[RP_PRODUCT_WEIGHTS];
    if (!rp_rewrite_is_float(graph, &product->inputs[RP_PRODUCT_INPUT]))
        return false;
    rp_coded_recipe coded;
    if (rp_node_has_coded_weights(graph, product, &coded))
        return has_coarse_scales(&coded);
    if (!is_watched)
        return rp_view_is_constant(graph, weights) &&
               rp_constant_is_coarse(graph, weights, RP_COARSE_FRACTION_BITS);
    // A matmul may have its constant on the left.
    if (product->primitive == RP_PRIMITIVE_MATMUL)
        return may_have_coarse_channel(graph, weights, 3) &&
               may_have_coarse_channel(graph, &product->inputs[RP_PRODUCT_INPUT], 2);
    return may_have_coarse_channel(graph, weights, 0);
}

// A number is *watched* if an error in its last bit could turn an exact result into a wrong one.
static bool watches_operand(rp_op op, int operand, bool is_result_watched)
{
    switch (op) {
    case RP_OP_SIGN:
    case RP_OP_NOT:
    case RP_OP_FLOOR:
    case RP_OP_CEIL:
    case RP_OP_TRUNC:
    case RP_OP_ROUND:
    case RP_OP_REM:
    case RP_OP_EQUAL:
    case RP_OP_LESS:
    case RP_OP_LESS_EQUAL: return true;
    case RP_OP_SELECT: return operand == 0 || is_result_watched;
    case RP_OP_EXP:
    case RP_OP_EXPM1:
    case RP_OP_LOG:
    case RP_OP_SIGMOID:
    case RP_OP_TANH:
    case RP_OP_ERF:
    case RP_OP_SIN:
    case RP_OP_COS:
    case RP_OP_ATAN: return false;
    default: return is_result_watched;
    }
}

unsigned rp_watched_inputs(const rp_program *program, bool is_result_watched)
{
    unsigned registers = (unsigned)is_result_watched << rp_program_result(program);
    for (int s = program->step_count; s-- > 0;) {
        const rp_step *step = &program->steps[s];
        bool is_target_watched = registers >> step->target & 1;
        registers &= ~(1U << step->target);
        for (int i = 0; i < rp_op_arity(step->op); i++) {
            if (step->operands[i] < RP_PROGRAM_REGISTERS &&
                watches_operand(step->op, i, is_target_watched))
                registers |= 1U << step->operands[i];
        }
    }
    return registers;
}

// Marks the node if it is a product. Returns its inputs that are watched, with bit i for input i.
static unsigned visit(const rp_graph *graph, rp_node *node, bool is_result_watched)
{
    // A result that is not a float comes from a cast, a comparison, an arg-max or a sort.
    is_result_watched =
        is_result_watched || !rp_dtype_is_float(rp_graph_value(graph, &node->output)->dtype);
    switch (node->primitive) {
    case RP_PRIMITIVE_MAP: return rp_watched_inputs(&node->program, is_result_watched);
    case RP_PRIMITIVE_CONV:
    case RP_PRIMITIVE_MATMUL: {
        unsigned epilogue = rp_watched_inputs(&node->program, is_result_watched);
        node->needs_exact_sums = needs_exact_sums(graph, node, epilogue & 1);
        unsigned factors = 1U << RP_PRODUCT_INPUT | 1U << RP_PRODUCT_WEIGHTS;
        return (node->needs_exact_sums && epilogue & 1 ? factors : 0) |
               (epilogue & 2 ? 1U << RP_PRODUCT_ADDEND : 0);
    }
    case RP_PRIMITIVE_NORMALISE:
    case RP_PRIMITIVE_RECURRENT: return 0;
    case RP_PRIMITIVE_ATTENTION: return is_result_watched ? 1U << RP_ATTENTION_VALUES : 0;
    case RP_PRIMITIVE_DYNAMIC_MATMUL:
    case RP_PRIMITIVE_LOOP:
    case RP_PRIMITIVE_CUSTOM: return ~0U;
    default: return is_result_watched ? ~0U : 0;
    }
}

rp_status rp_mark_exact_sums(rp_graph *graph)
{
    bool *is_watched = rp_alloc(graph->value_count, sizeof *is_watched);
    if (!is_watched)
        return RP_ERROR_MEMORY;
    // A later stage, or the caller, may do anything with an output.
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_watched[graph->outputs.ids[i]] = true;
    for (size_t n = graph->node_count; n-- > 0;) {
        rp_node *node = &graph->nodes[n];
        unsigned inputs = visit(graph, node, is_watched[node->output.value]);
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            is_watched[node->inputs[i].value] |= inputs >> i & 1;
    }
    rp_free(is_watched);
    return RP_OK;
}
