// Proves that a decoder's mask and caches may be padded: see `find_padding` in model/model.h.
//
// GroupQueryAttention takes a cache that is longer than its contents, and learns how many tokens
// there are from the sum of the mask. Zeros at the mask's end do not change that sum. So padding is
// harmless if nothing else sees the length of the mask or of a cache. Each tensor that padding
// changes is given a role here, and every node that reads one must have a rule for that role.
#include <string.h>

#include "base/dtype.h"
#include "model/onnx/lower/operator.h"

typedef enum role {
    UNCHANGED,
    MASK,
    MASK_SHAPE,
    MASK_LENGTH,
    PAST,
    PRESENT,
    UNKNOWN, // Padding may change it in any way.
} role;

// These are inputs of GroupQueryAttention. Its outputs 1 and 2 are the present keys and values.
enum {
    PAST_KEYS = 3,
    PAST_VALUES,
    TOTAL_LENGTH = 6,
    ATTENTION_BIAS = 10,
    SCORES_OUTPUT = 3,
};

static bool is_operator(const rp_onnx_node *node, const char *name)
{
    return node && node->op && strcmp(node->op->name, name) == 0;
}

static bool is_attention(const rp_onnx_node *node)
{
    return is_operator(node, "com.microsoft.GroupQueryAttention");
}

static uint32_t input_of(const rp_onnx_node *node, size_t index)
{
    return index < node->about.input_count ? node->inputs[index].slot : 0;
}

static uint32_t output_of(const rp_onnx_node *node, size_t index)
{
    return index < node->about.output_count ? node->outputs[index] : 0;
}

static const rp_onnx_node *producer_of(const rp_onnx_graph *graph, uint32_t slot)
{
    size_t position = graph->slots[slot].producer;
    return position ? &graph->nodes[position - 1] : NULL;
}

// Whether a node's second input is a literal that names the last of two axes.
static bool names_token_axis(const rp_onnx_graph *graph, const rp_onnx_node *node)
{
    const rp_onnx_slot *slot = &graph->slots[input_of(node, 1)];
    const rp_onnx_tensor *tensor = slot->literal ? slot->literal : slot->initializer;
    if (!tensor || !tensor->data || rp_shape_count(&tensor->shape) != 1 ||
        (tensor->type->stored != RP_INT64 && tensor->type->stored != RP_INT32))
        return false;
    int64_t axis = rp_load_integer(tensor->type->stored, tensor->data, 0);
    return axis == 1 || axis == -1;
}

static bool casts_to_index(const rp_onnx_node *node)
{
    const rp_onnx_attribute *to =
        rp_onnx_find_attribute(node->attributes, node->attribute_count, "to");
    return is_operator(node, "Cast") && to && to->kind == RP_ATTRIBUTE_INT &&
           (to->integers[0] == RP_INT32 || to->integers[0] == RP_INT64);
}

// Returns the role of a node's output, where only its first input has a role.
static role role_after(const rp_onnx_graph *graph, const rp_onnx_node *node, role first)
{
    if ((first == MASK || first == MASK_LENGTH) && casts_to_index(node))
        return first;
    if (first == MASK && is_operator(node, "ReduceSum") && names_token_axis(graph, node))
        return UNCHANGED;
    if (first == MASK && is_operator(node, "Shape") && node->attribute_count == 0)
        return MASK_SHAPE;
    if (first == MASK_SHAPE && is_operator(node, "Gather") && names_token_axis(graph, node))
        return MASK_LENGTH;
    return UNKNOWN;
}

static bool attention_allows(const rp_onnx_node *node, const uint8_t *roles)
{
    for (size_t i = 0; i < node->about.input_count || i <= TOTAL_LENGTH; i++) {
        role expected = i == PAST_KEYS || i == PAST_VALUES ? PAST
                        : i == TOTAL_LENGTH                ? MASK_LENGTH
                                                           : UNCHANGED;
        if (roles[input_of(node, i)] != expected)
            return false;
    }
    return roles[output_of(node, 1)] == PRESENT && roles[output_of(node, 2)] == PRESENT &&
           !input_of(node, ATTENTION_BIAS) && !output_of(node, SCORES_OUTPUT);
}

static bool follow_node(const rp_onnx_graph *graph, const rp_onnx_node *node, uint8_t *roles)
{
    size_t changed = 0;
    for (size_t i = 0; i < node->read_count; i++)
        changed += roles[node->reads[i]] != UNCHANGED;
    if (changed == 0)
        return true;
    if (is_attention(node))
        return attention_allows(node, roles);
    role result = changed == 1 ? role_after(graph, node, (role)roles[input_of(node, 0)]) : UNKNOWN;
    if (result != UNKNOWN && output_of(node, 0))
        roles[output_of(node, 0)] = (uint8_t)result;
    return result != UNKNOWN;
}

// Gives their roles to the pairs that pass through an attention node, and returns one such node.
static const rp_onnx_node *find_caches(const rp_onnx_graph *graph, rp_padding_query *query,
                                       uint8_t *roles)
{
    const rp_onnx_node *found = NULL;
    for (size_t i = 0; i < query->pair_count; i++) {
        uint32_t past = graph->inputs[query->pair_inputs[i]];
        uint32_t present = rp_onnx_find_slot(graph, query->output_names[query->output_count + i]);
        const rp_onnx_node *node = producer_of(graph, present);
        query->is_padded[i] =
            is_attention(node) &&
            ((input_of(node, PAST_KEYS) == past && output_of(node, 1) == present) ||
             (input_of(node, PAST_VALUES) == past && output_of(node, 2) == present));
        if (query->is_padded[i]) {
            roles[past] = PAST;
            roles[present] = PRESENT;
            found = node;
        }
    }
    return found;
}

// The mask is the input from which a node's total length comes.
static bool find_mask(const rp_onnx_graph *graph, const rp_onnx_node *node, rp_padding_query *query)
{
    uint32_t slot = input_of(node, TOTAL_LENGTH);
    while (producer_of(graph, slot))
        slot = input_of(producer_of(graph, slot), 0);
    for (query->mask = 0; query->mask < graph->input_count; query->mask++) {
        if (graph->inputs[query->mask] == slot)
            return true;
    }
    return false;
}

static bool prove(const rp_onnx_graph *graph, rp_padding_query *query, uint8_t *roles)
{
    const rp_onnx_node *attention = find_caches(graph, query, roles);
    if (!attention || !find_mask(graph, attention, query))
        return false;
    for (size_t i = 0; i < query->pair_count; i++) {
        if (query->pair_inputs[i] == query->mask)
            return false;
    }
    roles[graph->inputs[query->mask]] = MASK;
    for (size_t n = 0; n < graph->node_count; n++) {
        if (!follow_node(graph, &graph->nodes[n], roles))
            return false;
    }
    for (size_t i = 0; i < query->output_count + query->pair_count; i++) {
        bool is_cache = i >= query->output_count && query->is_padded[i - query->output_count];
        if (!is_cache && roles[rp_onnx_find_slot(graph, query->output_names[i])] != UNCHANGED)
            return false;
    }
    return true;
}

rp_status rp_onnx_find_padding(const rp_model *model, rp_padding_query *query)
{
    const rp_onnx_graph *graph = &((const rp_onnx_document *)model->parsed)->graph;
    uint8_t *roles = rp_alloc(graph->slot_count, sizeof *roles);
    if (!roles)
        return RP_ERROR_MEMORY;
    query->can_pad = prove(graph, query, roles);
    rp_free(roles);
    return RP_OK;
}
