#include "graph/passes.h"

#include "base/numbers.h"
#include "graph/rewrite.h"

typedef bool (*rewrite_rule)(rp_rewriter *rewriter, rp_node *node);

// Adds the node's uses of values, or with a `change` of -1 takes them back.
static void count_uses(rp_rewriter *rewriter, rp_node *node, int change)
{
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (node->inputs[i].value < rewriter->use_count)
            rewriter->uses[node->inputs[i].value].readers += (uint32_t)change;
    }
    rp_value_use *written = &rewriter->uses[node->output.value];
    written->writers += (uint32_t)change;
    if (change > 0 && (!written->last_writer || written->last_writer < node))
        written->last_writer = node;
}

rp_node *rp_rewrite_private_writer(const rp_rewriter *rewriter, const rp_view *input)
{
    if (!input->value || input->value >= rewriter->use_count)
        return NULL;
    const rp_value_use *use = &rewriter->uses[input->value];
    int64_t count = rp_graph_value(rewriter->graph, input)->count;
    bool is_private = use->readers == 1 && use->writers == 1 && use->last_writer &&
                      rp_view_covers(input, count) &&
                      rp_view_covers(&use->last_writer->output, count);
    return is_private ? use->last_writer : NULL;
}

void rp_rewrite_merge(rp_rewriter *rewriter, rp_node *writer, rp_node *reader,
                      const rp_node *merged)
{
    count_uses(rewriter, writer, -1);
    count_uses(rewriter, reader, -1);
    *reader = *merged;
    *writer = (rp_node){0};
    count_uses(rewriter, reader, 1);
}

static void drop_removed_nodes(rp_graph *graph)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].output.value)
            graph->nodes[kept++] = graph->nodes[i];
    }
    graph->node_count = kept;
}

static rp_status run_pass(rp_graph *graph, rewrite_rule rule)
{
    rp_rewriter rewriter = {.graph = graph, .use_count = graph->value_count};
    rewriter.uses = rp_alloc(graph->value_count, sizeof *rewriter.uses);
    if (!rewriter.uses)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->inputs.count; i++)
        rewriter.uses[graph->inputs.ids[i]].writers++;
    for (size_t i = 0; i < graph->outputs.count; i++)
        rewriter.uses[graph->outputs.ids[i]].readers++;
    for (size_t i = 0; i < graph->node_count; i++)
        count_uses(&rewriter, &graph->nodes[i], 1);

    for (size_t i = 0; i < graph->node_count && rewriter.status == RP_OK;) {
        if (!graph->nodes[i].output.value || !rule(&rewriter, &graph->nodes[i]))
            i++;
    }
    drop_removed_nodes(graph);
    rp_free(rewriter.uses);
    return rewriter.status;
}

rp_status rp_graph_optimise(rp_graph *graph)
{
    // An affine map is told by its single step, so it must go before maps are fused.
    static const rewrite_rule rules[] = {rp_fold_affine, rp_fuse_maps, rp_fuse_epilogue,
                                         rp_write_in_place};
    for (size_t i = 0; i < RP_COUNT_OF(rules); i++)
        RP_TRY(run_pass(graph, rules[i]));
    return RP_OK;
}
