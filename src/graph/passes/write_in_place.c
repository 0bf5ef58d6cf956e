// Removes a copy by having its source written straight to where it goes: into a slice of a
// concatenation, say, or into an output.
#include "graph/passes/rewrite.h"

// Whether a node that wrote `before` can write `after` as fast: what was contiguous still is.
static bool keeps_rows(const rp_view *before, const rp_view *after)
{
    for (int axis = 0; axis < before->shape.rank; axis++) {
        if (rp_view_is_unit_stride(before, axis) && !rp_view_is_unit_stride(after, axis))
            return false;
    }
    return true;
}

static bool redirect_writer(rp_rewriter *rewriter, rp_node *copy)
{
    rp_node *writer = rp_rewrite_private_writer(rewriter, &copy->inputs[0]);
    if (!writer || writer->primitive == RP_PRIMITIVE_CUSTOM ||
        writer->primitive == RP_PRIMITIVE_LOOP)
        return false;
    rp_node merged = *writer;
    if (!rp_view_follow(&copy->output, &copy->inputs[0], &writer->output, &merged.output) ||
        (writer->primitive != RP_PRIMITIVE_COPY && !keeps_rows(&writer->output, &merged.output)))
        return false;
    rp_rewrite_merge(rewriter, writer, copy, &merged);
    return true;
}

// A concatenation that is an output may have other readers, as a decoder's cache has. They then
// read the output.
static bool can_share_target(const rp_rewriter *rewriter, rp_value_id source, rp_value_id target)
{
    const rp_value_list *outputs = &rewriter->graph->outputs;
    return rewriter->uses[source].writers > 1 && rp_value_list_find(outputs, target) >= 0 &&
           rp_value_list_find(outputs, source) < 0;
}

// Makes the readers of a copy's source, which all follow its last writer, read the copy's target.
static void rename_readers(rp_rewriter *rewriter, const rp_node *copy)
{
    rp_value_id source = copy->inputs[0].value, target = copy->output.value;
    uint32_t left = rewriter->uses[source].readers - 1;
    rewriter->uses[target].readers += left;
    const rp_node *end = rewriter->graph->nodes + rewriter->graph->node_count;
    for (rp_node *node = rewriter->uses[source].last_writer; left > 0 && node < end; node++) {
        for (int i = 0; node != copy && node->output.value && i < RP_NODE_MAX_INPUTS; i++) {
            if (node->inputs[i].value == source) {
                node->inputs[i].value = target;
                left--;
            }
        }
    }
}

// A copy of one whole value to another of the same layout is a change of name, however many nodes
// wrote the first.
static bool rename_source(rp_rewriter *rewriter, rp_node *copy)
{
    const rp_graph *graph = rewriter->graph;
    rp_value_id source = copy->inputs[0].value;
    rp_value_id target = copy->output.value;
    rp_view renamed = copy->inputs[0];
    renamed.value = target;
    rp_value_use *uses = rewriter->uses;
    if (!uses[source].last_writer || uses[target].writers != 1 ||
        (uses[source].readers != 1 && !can_share_target(rewriter, source, target)) ||
        rp_value_list_find(&graph->inputs, source) >= 0 ||
        !rp_view_equal(&renamed, &copy->output) || !rp_rewrite_is_whole(graph, &copy->inputs[0]) ||
        !rp_rewrite_is_whole(graph, &copy->output))
        return false;

    rename_readers(rewriter, copy);
    uint32_t left = uses[source].writers;
    for (rp_node *node = copy; left > 0;) {
        if ((--node)->output.value == source) {
            node->output.value = target;
            left--;
        }
    }
    uses[target].writers = uses[source].writers;
    uses[target].last_writer = uses[source].last_writer;
    uses[source].readers = uses[source].writers = 0;
    copy->output.value = 0;
    return true;
}

bool rp_write_in_place(rp_rewriter *rewriter, rp_node *node)
{
    return node->primitive == RP_PRIMITIVE_COPY &&
           (rename_source(rewriter, node) || redirect_writer(rewriter, node));
}
