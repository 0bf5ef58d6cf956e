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
    if (!uses[source].last_writer || uses[source].readers != 1 || uses[target].writers != 1 ||
        rp_value_list_find(&graph->inputs, source) >= 0 ||
        !rp_view_equal(&renamed, &copy->output) || !rp_rewrite_is_whole(graph, &copy->inputs[0]) ||
        !rp_rewrite_is_whole(graph, &copy->output))
        return false;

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
