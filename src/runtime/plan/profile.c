#include "runtime/plan/profile.h"

#include <string.h>

#include "backend/weights/narrow.h"

rp_status rp_stage_profile_init(rp_stage_profile *profile, size_t capacity, rp_memory_pool *pool)
{
    *profile = (rp_stage_profile){
        .layers = rp_pool_alloc(pool, capacity, sizeof *profile->layers),
        .seconds = rp_pool_alloc(pool, capacity, sizeof *profile->seconds),
    };
    return profile->layers && profile->seconds ? RP_OK : RP_ERROR_MEMORY;
}

// Coded weights count as the codes that are read, and not as the floats that they stand for.
static uint64_t bytes_of(const rp_graph *graph, const rp_node *node)
{
    rp_narrow_layout channel;
    if (!rp_narrow_layout_of(graph, node, 1, &channel))
        return rp_node_bytes(graph, node);
    rp_node rest = *node;
    rest.inputs[RP_PRODUCT_WEIGHTS] = (rp_view){0};
    return rp_node_bytes(graph, &rest) +
           (uint64_t)channel.panels * channel.blocks * channel.block_size;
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
        .bytes = bytes_of(graph, node),
    };
    memcpy(layer.shape, stored.dims, layer.rank * sizeof *layer.shape);
    profile->layers[profile->count++] = layer;
}

void rp_stage_profile_set_times(rp_stage_profile *profile, bool was_timed)
{
    for (size_t n = 0; n < profile->count; n++)
        profile->layers[n].seconds = was_timed ? profile->seconds[n] : 0;
}
