#include "model/onnx/document.h"

#include <string.h>

#include "base/containers/table.h"

uint32_t *rp_onnx_probe_index(const rp_onnx_graph *graph, const char *name)
{
    // A file cannot know the table's address, and so cannot choose names that crowd it.
    rp_hash hash = rp_table_key_of(graph->index);
    rp_hash_text(&hash, name);
    size_t at = (size_t)(hash.low % graph->index_size);
    while (graph->index[at] && strcmp(graph->slots[graph->index[at]].name, name) != 0)
        at = (at + 1) % graph->index_size;
    return &graph->index[at];
}

uint32_t rp_onnx_find_slot(const rp_onnx_graph *graph, const char *name)
{
    return *rp_onnx_probe_index(graph, name);
}

const rp_onnx_attribute *rp_onnx_find_attribute(const rp_onnx_attribute *attributes, size_t count,
                                                const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(attributes[i].name, name) == 0)
            return &attributes[i];
    }
    return NULL;
}
