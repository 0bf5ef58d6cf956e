#include "job/layers.h"

uint64_t total_flops(const rp_session *session)
{
    uint64_t flops = 0;
    const rp_layer *layer;
    for (size_t i = 0; (layer = rp_session_get_layer(session, i)); i++)
        flops += layer->flops;
    return flops;
}

const char *layer_name(const rp_layer *layer)
{
    return layer->node ? layer->node->name : layer->primitive;
}

static cell rate_cell(uint64_t amount, const double *seconds, const char *unit)
{
    bool known = seconds && amount && *seconds > 0;
    return known ? amount_cell((double)amount / *seconds, unit) : null_cell();
}

static void add_layer(table *layers, const rp_layer *layer, const double *seconds)
{
    table_add(layers, (column[]){
                          {"node", "Node", text_cell(layer->node ? layer->node->name : NULL)},
                          {"op", "Operator", text_cell(layer->node ? layer->node->op : NULL)},
                          {"primitive", NULL, text_cell(layer->primitive)},
                          {"kernel", "Kernel", text_cell(layer->kernel)},
                          {"device", "Device", text_cell(layer->device)},
                          {"shape", "Shape", shape_cell(layer->rank, layer->shape)},
                          {"flops", "Work", amount_cell((double)layer->flops, "FLOP")},
                          {"bytes", NULL, bytes_cell(layer->bytes)},
                          {"seconds", "Time", seconds ? seconds_cell(*seconds) : null_cell()},
                          {"flops_per_second", "Speed", rate_cell(layer->flops, seconds, "FLOP/s")},
                          {"bytes_per_second", "Traffic", rate_cell(layer->bytes, seconds, "B/s")},
                          {"fallback", "Fallback", text_cell(layer->fallback)},
                          {0},
                      });
}

table tabulate_layers(const rp_session *session, const double *seconds)
{
    table layers = {0};
    const rp_layer *layer;
    for (size_t i = 0; (layer = rp_session_get_layer(session, i)); i++)
        add_layer(&layers, layer, seconds ? &seconds[i] : NULL);
    return layers;
}

layer_group *group_layers(const rp_session *session, const double *seconds,
                          bool (*alike)(const rp_layer *a, const rp_layer *b))
{
    layer_group *groups =
        scratch_alloc(rp_session_get_info(session)->layer_count + 1, sizeof *groups);
    const rp_layer *layer;
    for (size_t i = 0; (layer = rp_session_get_layer(session, i)); i++) {
        layer_group *group = groups;
        while (group->count && !alike(group->first, layer))
            group++;
        if (!group->count++)
            group->first = layer;
        group->flops += layer->flops;
        group->seconds += seconds ? seconds[i] : 0;
    }
    return groups;
}
