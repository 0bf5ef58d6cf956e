// Finding, once for a model, the nodes that are alike and the constants that are equal. Exporters
// write the same arithmetic on shapes, with its own Constant nodes, in each layer of a network.
#include <string.h>

#include "base/containers/table.h"
#include "model/onnx/operators.h"

static bool hash_small_tensor(const rp_onnx_tensor *tensor, rp_hash *hash)
{
    int64_t count = rp_shape_count(&tensor->shape);
    if (!tensor->data || count > RP_SMALL_CONSTANT)
        return false;
    rp_hash_number(hash, (intptr_t)tensor->type);
    rp_hash_bytes(hash, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    rp_hash_bytes(hash, tensor->data, (size_t)count * rp_dtype_size(tensor->type->stored));
    return true;
}

// Returns false for an attribute of a kind that is not compared.
static bool hash_attribute(const rp_onnx_attribute *attribute, rp_hash *hash)
{
    if (attribute->reference)
        return false;
    rp_hash_text(hash, attribute->name);
    rp_hash_number(hash, attribute->kind);
    switch (attribute->kind) {
    case RP_ATTRIBUTE_INT:
    case RP_ATTRIBUTE_INTS:
        rp_hash_bytes(hash, attribute->integers, attribute->count * sizeof(int64_t));
        return true;
    case RP_ATTRIBUTE_TENSOR: return hash_small_tensor(attribute->tensor, hash);
    default: return false;
    }
}

static rp_hash kind_of(const rp_onnx_node *node)
{
    rp_hash kind = {0};
    rp_hash_number(&kind, (intptr_t)node->op);
    rp_hash_number(&kind, (int64_t)node->about.input_count << 8 | node->opset);
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (!hash_attribute(&node->attributes[i], &kind))
            return (rp_hash){0};
    }
    return kind;
}

static bool is_literal(const rp_onnx_node *node)
{
    const rp_onnx_attribute *value = node->attributes;
    return strcmp(node->op->name, "Constant") == 0 && node->about.input_count == 0 &&
           node->attribute_count == 1 && strcmp(value->name, "value") == 0 &&
           value->kind == RP_ATTRIBUTE_TENSOR && !value->reference;
}

// `firsts` has the first slot with each small tensor.
static rp_status add_literal(rp_onnx_graph *graph, const rp_onnx_node *node, rp_table *firsts)
{
    rp_onnx_slot *slot = &graph->slots[node->outputs[0]];
    slot->literal = node->attributes->tensor;
    rp_hash key = {0};
    if (!hash_small_tensor(slot->literal, &key))
        return RP_OK;
    const rp_onnx_slot *first = rp_table_find(firsts, key);
    slot->first_equal = first ? (uint32_t)(first - graph->slots) : 0;
    return first ? RP_OK : rp_table_add(firsts, key, slot);
}

rp_status rp_onnx_find_equals(rp_onnx_graph *graph)
{
    rp_table firsts = {0};
    rp_status status = RP_OK;
    for (size_t n = 0; n < graph->node_count && status == RP_OK; n++) {
        rp_onnx_node *node = &graph->nodes[n];
        if (!node->op || node->about.output_count != 1 || !node->outputs[0])
            continue;
        node->reads_only_shapes = strcmp(node->op->name, "Shape") == 0;
        if (is_literal(node))
            status = add_literal(graph, node, &firsts);
        else
            node->kind = kind_of(node);
    }
    rp_table_free(&firsts);
    return status;
}
