#include "runtime/plan/profile.h"

#include <string.h>

rp_status rp_stage_profile_init(rp_stage_profile *profile, size_t capacity, rp_memory_pool *pool)
{
    *profile = (rp_stage_profile){
        .layers = rp_pool_alloc(pool, capacity, sizeof *profile->layers),
        .seconds = rp_pool_alloc(pool, capacity, sizeof *profile->seconds),
    };
    return profile->layers && profile->seconds ? RP_OK : RP_ERROR_MEMORY;
}

void rp_stage_profile_add(rp_stage_profile *profile, const rp_graph *graph, const rp_node *node,
                          const char *device, const char *kernel, const char *fallback)
{
    int order[RP_MAX_RANK];
    rp_view_memory_order(&node->output, order);
    rp_shape stored = rp_view_permute(&node->output, order).shape;

    rp_layer layer = {
        .node = node->origin,
        .primitive = rp_primitive_name(node->primitive),
        .kernel = kernel,
        .device = device,
        .fallback = fallback,
        .rank = (size_t)stored.rank,
        .flops = rp_node_flops(node),
        .bytes = rp_node_bytes(graph, node),
    };
    memcpy(layer.shape, stored.dims, layer.rank * sizeof *layer.shape);
    profile->layers[profile->count++] = layer;
}

void rp_stage_profile_set_times(rp_stage_profile *profile, bool was_timed)
{
    for (size_t n = 0; n < profile->count; n++)
        profile->layers[n].seconds = was_timed ? profile->seconds[n] : 0;
}
