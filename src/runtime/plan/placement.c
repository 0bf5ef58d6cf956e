#include "runtime/plan/placement.h"

static rp_status place_node(const rp_backend_list *list, const rp_graph *graph, const rp_node *node,
                            rp_placement *out_placement)
{
    *out_placement = (rp_placement){0};
    if (node->primitive == RP_PRIMITIVE_LOOP) {
        out_placement->backend = list->loops;
        return RP_OK;
    }
    if (list->regions && !list->regions->ops->refusal(list->regions, graph, node)) {
        out_placement->backend = list->regions;
        return RP_OK;
    }
    if (node->primitive == RP_PRIMITIVE_CUSTOM && node->custom.ops->is_host_work) {
        out_placement->backend =
            list->backends[0]->kind == RP_BACKEND_GPU ? list->host : list->backends[0];
        return RP_OK;
    }
    for (size_t i = 0; i < list->count; i++) {
        rp_backend *backend = list->backends[i];
        const char *refusal = backend->ops->refusal(backend, graph, node);
        if (!refusal) {
            out_placement->backend = backend;
            return RP_OK;
        }
        if (i == 0)
            out_placement->fallback = refusal;
    }
    const char *device = list->backends[0]->device;
    rp_error_set("%s cannot run it: %s", device, out_placement->fallback);
    if (!list->host->ops->refusal(list->host, graph, node))
        rp_error_set("%s. The device list '%s,cpu' would run it on the CPU", rp_last_error(),
                     device);
    rp_fail_at(RP_ERROR_UNSUPPORTED, node->origin);
    return RP_ERROR_UNSUPPORTED;
}

// Moves a short run of light nodes to the device of the nodes on both sides of it, since the copies
// would cost more than the run saves.
static void merge_short_runs(const rp_graph *graph, rp_placement *placements)
{
    // A CPU does about this much work in the time of one round trip to a GPU.
    const uint64_t worthwhile_flops = 2000000;

    for (size_t first = 1, end = 1; first < graph->node_count; first = end) {
        rp_backend *around = placements[first - 1].backend;
        uint64_t flops = 0;
        bool can_move = true;
        for (end = first; end < graph->node_count; end++) {
            if (placements[end].backend != placements[first].backend)
                break;
            flops += rp_node_flops(&graph->nodes[end]);
            can_move = can_move && !placements[end].fallback &&
                       graph->nodes[end].primitive != RP_PRIMITIVE_LOOP &&
                       !around->ops->refusal(around, graph, &graph->nodes[end]);
        }
        if (!can_move || flops >= worthwhile_flops || around == placements[first].backend ||
            end == graph->node_count || placements[end].backend != around)
            continue;
        for (size_t n = first; n < end; n++)
            placements[n] = (rp_placement){around, "it is too small to be worth the copies"};
    }
}

rp_status rp_place_nodes(const rp_backend_list *list, const rp_graph *graph,
                         rp_placement *out_placements)
{
    for (size_t n = 0; n < graph->node_count; n++)
        RP_TRY(place_node(list, graph, &graph->nodes[n], &out_placements[n]));
    merge_short_runs(graph, out_placements);
    return RP_OK;
}

bool rp_is_host_work(const rp_graph *graph)
{
    enum {
        MOST_ELEMENTS = 64
    };

    for (size_t id = 1; id < graph->value_count; id++) {
        if (graph->values[id].count > MOST_ELEMENTS)
            return false;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        if (rp_node_is_product(&graph->nodes[n]) ||
            graph->nodes[n].primitive == RP_PRIMITIVE_CUSTOM)
            return false;
    }
    return true;
}
