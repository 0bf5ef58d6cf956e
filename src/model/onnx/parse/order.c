// The specification asks for nodes in running order, but graph editors often leave them otherwise.
#include <string.h>

#include "model/onnx/parse/parser.h"

// The state of one node in a depth-first walk, which keeps a sorted graph as it is.
typedef struct visit {
    size_t waiter; // The node that needs this one, counted from 1.
    size_t next_read;
    bool is_open, is_done;
} visit;

static rp_status sort(const rp_onnx_graph *graph, visit *visits, rp_onnx_node *sorted)
{
    for (size_t root = 1; root <= graph->node_count; root++) {
        for (size_t at = root; at && !visits[at].is_done;) {
            const rp_onnx_node *node = &graph->nodes[at - 1];
            visits[at].is_open = true;
            if (visits[at].next_read == node->read_count) {
                *sorted++ = *node;
                visits[at].is_done = true;
                at = visits[at].waiter;
                continue;
            }
            const rp_onnx_slot *slot = &graph->slots[node->reads[visits[at].next_read++]];
            if (!slot->producer || visits[slot->producer].is_done)
                continue;
            if (visits[slot->producer].is_open)
                return rp_fail(RP_ERROR_FORMAT, "the tensor '%s' depends on itself", slot->name);
            visits[slot->producer].waiter = at;
            at = slot->producer;
        }
    }
    return RP_OK;
}

static void note_uses(rp_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const rp_onnx_node *node = &graph->nodes[i];
        for (size_t j = 0; j < node->read_count; j++)
            graph->slots[node->reads[j]].last_use = i + 1;
        for (size_t j = 0; j < node->about.output_count; j++)
            graph->slots[node->outputs[j]].producer = i + 1;
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        if (graph->outputs[i].up == 0)
            graph->slots[graph->outputs[i].slot].last_use = SIZE_MAX;
    }
    graph->slots[0] = (rp_onnx_slot){0};
}

rp_status rp_onnx_order_nodes(rp_onnx_graph *graph)
{
    visit *visits = rp_alloc(graph->node_count + 1, sizeof *visits);
    rp_onnx_node *sorted = rp_alloc(graph->node_count, sizeof *sorted);
    rp_status status = visits && sorted ? sort(graph, visits, sorted) : RP_ERROR_MEMORY;
    if (status == RP_OK) {
        memcpy(graph->nodes, sorted, graph->node_count * sizeof *sorted);
        note_uses(graph);
    }
    rp_free(sorted);
    rp_free(visits);
    return status;
}
