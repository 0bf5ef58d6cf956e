#include "graph/passes/rewrite.h"

#include "base/numbers.h"
#include "graph/constants/recipe.h"

// Adds the node's uses of values, or with a `change` of -1 takes them back.
static void count_uses(rp_rewriter *rewriter, rp_node *node, int change)
{
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (node->inputs[i].value && node->inputs[i].value < rewriter->use_count)
            rewriter->uses[node->inputs[i].value].readers += (uint32_t)change;
    }
    rp_value_use *written = &rewriter->uses[node->output.value];
    written->writers += (uint32_t)change;
    if (change > 0 && (!written->last_writer || written->last_writer < node))
        written->last_writer = node;
}

void rp_rewrite_measure_depths(rp_rewriter *rewriter)
{
    const rp_graph *graph = rewriter->graph;
    rp_value_use *uses = rewriter->uses;
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        size_t *depth = &uses[node->output.value].depth;
        for (int i = 0; node->output.value && i < RP_NODE_MAX_INPUTS; i++) {
            rp_value_id id = node->inputs[i].value;
            *depth = RP_MAX(*depth, (id < rewriter->use_count ? uses[id].depth : 0) + 1);
        }
    }
}

bool rp_rewrite_chain(const rp_program *first, const rp_program *second, int input,
                      rp_program *out_program)
{
    const int unchanged[RP_PROGRAM_MAX_INPUTS] = {0};
    int places[RP_PROGRAM_MAX_INPUTS] = {1, 1};
    places[input] = -1;
    return rp_program_compose(first, unchanged, second, places, out_program);
}

bool rp_rewrite_derive(rp_rewriter *rewriter, const rp_formula *formula, rp_shape shape,
                       rp_view *out_view)
{
    if (rewriter->status == RP_OK)
        rewriter->status =
            rp_constant_derive(rewriter->graph, formula, RP_FLOAT32, shape, out_view);
    return rewriter->status == RP_OK;
}

rp_node *rp_rewrite_writer(const rp_rewriter *rewriter, const rp_view *input)
{
    if (!input->value || input->value >= rewriter->use_count)
        return NULL;
    const rp_value_use *use = &rewriter->uses[input->value];
    bool has_one = use->writers == 1 && use->last_writer &&
                   rp_rewrite_is_whole(rewriter->graph, &use->last_writer->output);
    return has_one ? use->last_writer : NULL;
}

rp_node *rp_rewrite_sole_writer(const rp_rewriter *rewriter, const rp_view *input)
{
    rp_node *writer = rp_rewrite_writer(rewriter, input);
    return writer && rewriter->uses[input->value].readers == 1 ? writer : NULL;
}

rp_node *rp_rewrite_private_writer(const rp_rewriter *rewriter, const rp_view *input)
{
    rp_node *writer = rp_rewrite_sole_writer(rewriter, input);
    return writer && rp_rewrite_is_whole(rewriter->graph, input) ? writer : NULL;
}

static void remove_node(rp_rewriter *rewriter, rp_node *node)
{
    count_uses(rewriter, node, -1);
    node->output.value = 0;
}

void rp_rewrite_replace(rp_rewriter *rewriter, rp_node *node, const rp_node *replacement)
{
    count_uses(rewriter, node, -1);
    *node = *replacement;
    count_uses(rewriter, node, 1);
}

void rp_rewrite_merge(rp_rewriter *rewriter, rp_node *writer, rp_node *reader,
                      const rp_node *merged)
{
    remove_node(rewriter, writer);
    rp_rewrite_replace(rewriter, reader, merged);
}

bool rp_rewrite_offer(rp_rewriter *rewriter, rp_node *const *parts, size_t count,
                      const rp_node *fused)
{
    const rp_fusion_judge *judge = rewriter->judge;
    rp_fusion fusion = {fused, (const rp_node *const *)parts, count};
    if (!judge || !judge->accepts || !judge->accepts(judge->context, rewriter->graph, &fusion))
        return false;
    for (size_t i = 0; i + 1 < count; i++)
        remove_node(rewriter, parts[i]);
    rp_rewrite_replace(rewriter, parts[count - 1], fused);
    return true;
}

static void remove_unread_nodes(rp_rewriter *rewriter)
{
    for (size_t i = rewriter->graph->node_count; i-- > 0;) {
        rp_node *node = &rewriter->graph->nodes[i];
        rp_value_id id = node->output.value;
        if (id && node->primitive != RP_PRIMITIVE_LOOP && rewriter->uses[id].had_readers &&
            rewriter->uses[id].readers == 0)
            remove_node(rewriter, node);
    }
}

static void drop_removed_nodes(rp_graph *graph)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].output.value && kept++ < i)
            graph->nodes[kept - 1] = graph->nodes[i];
    }
    graph->node_count = kept;
}

rp_status rp_rewrite_begin(rp_graph *graph, const rp_fusion_judge *judge, rp_rewriter *out_rewriter)
{
    rp_value_use *uses = rp_alloc(graph->value_count, sizeof *uses);
    *out_rewriter = (rp_rewriter){graph, judge, uses, graph->value_count};
    if (!uses)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->inputs.count; i++)
        uses[graph->inputs.ids[i]].writers++;
    for (size_t i = 0; i < graph->outputs.count; i++)
        uses[graph->outputs.ids[i]].readers++;
    for (size_t i = 0; i < graph->node_count; i++)
        count_uses(out_rewriter, &graph->nodes[i], 1);
    for (size_t id = 0; id < graph->value_count; id++)
        uses[id].had_readers = uses[id].readers > 0;
    return RP_OK;
}

rp_status rp_rewrite_recount(rp_rewriter *rewriter)
{
    rp_rewriter fresh;
    RP_TRY(rp_rewrite_begin(rewriter->graph, rewriter->judge, &fresh));
    for (size_t id = 0; id < rewriter->use_count; id++)
        fresh.uses[id].had_readers = rewriter->uses[id].had_readers;
    rp_free(rewriter->uses);
    *rewriter = fresh;
    remove_unread_nodes(rewriter);
    return RP_OK;
}

void rp_rewrite_apply(rp_rewriter *rewriter, rp_rewrite_rule rule)
{
    const rp_graph *graph = rewriter->graph;
    bool has_changed = false;
    for (rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        while (node->output.value && rewriter->status == RP_OK && rule(rewriter, node))
            has_changed = true;
    }
    if (has_changed)
        remove_unread_nodes(rewriter);
}

rp_status rp_rewrite_end(rp_rewriter *rewriter)
{
    drop_removed_nodes(rewriter->graph);
    rp_free(rewriter->uses);
    return rewriter->status;
}
