#include "backend/gpu/compile/storage.h"

#include "backend/gpu/algorithms/support/job.h"

static bool is_operand_of_product(const rp_node *node, int input)
{
    if (node->primitive == RP_PRIMITIVE_ATTENTION)
        return input != RP_ATTENTION_MASK;
    return rp_node_is_product(node) && (input == RP_PRODUCT_INPUT || input == RP_PRODUCT_WEIGHTS);
}

// Whether an epilogue is free of squares and exponentials, which can make an activation much
// larger.
static bool is_tame(const rp_program *program)
{
    for (const rp_step *step = program->steps; step < program->steps + program->step_count;
         step++) {
        bool is_square = step->op == RP_OP_MUL && step->operands[0] == step->operands[1];
        if (is_square || step->op == RP_OP_POW || step->op == RP_OP_EXP || step->op == RP_OP_EXPM1)
            return false;
    }
    return true;
}

static bool makes_activations(const rp_graph *graph, const rp_node *node)
{
    return rp_node_has_shared_weights(graph, node) && is_tame(&node->program);
}

// Halves that do not fill whole vec4s would have to be stored one by one, with atomics.
static bool writes_vec4s(const rp_node *node)
{
    rp_view out = node->output;
    if (!rp_node_is_product(node) && node->primitive != RP_PRIMITIVE_POOL &&
        node->primitive != RP_PRIMITIVE_ATTENTION && node->primitive != RP_PRIMITIVE_SQUEEZE_EXCITE)
        rp_views_simplify(&out, 1);
    int last = out.shape.rank - 1;
    int64_t bits = out.offset | out.shape.dims[last];
    for (int axis = 0; axis < last; axis++)
        bits |= rp_gpu_stride(&out, axis);
    if (node->primitive == RP_PRIMITIVE_NORMALISE)
        bits |= node->output.shape.dims[1] | !rp_view_is_unit_stride(&node->output, 1);
    if (node->primitive == RP_PRIMITIVE_COPY || node->primitive == RP_PRIMITIVE_MAP) {
        rp_view views[1 + RP_PROGRAM_MAX_INPUTS] = {node->output};
        size_t count = 1;
        for (; count <= RP_PROGRAM_MAX_INPUTS && node->inputs[count - 1].value; count++)
            views[count] = node->inputs[count - 1];
        rp_views_simplify(views, count);
        bits |= views[0].shape.dims[views[0].shape.rank - 1];
    }
    return out.strides[last] == 1 && bits % 4 == 0;
}

static bool can_write_halves(const rp_node *node)
{
    switch (node->primitive) {
    case RP_PRIMITIVE_MAP:
    case RP_PRIMITIVE_COPY:
    case RP_PRIMITIVE_MATMUL:
    case RP_PRIMITIVE_CONV:
    case RP_PRIMITIVE_ATTENTION:
    case RP_PRIMITIVE_SQUEEZE_EXCITE:
    case RP_PRIMITIVE_POOL:
    case RP_PRIMITIVE_RESAMPLE:
    case RP_PRIMITIVE_NORMALISE: return writes_vec4s(node);
    default: return false;
    }
}

enum {
    MUST_STAY = 1,
    HAS_OTHER_WRITER = 2, // A node that makes no activations writes the value.
    HAS_OTHER_READER = 4, // A node reads the value other than as an operand of a product.
};

static void note_uses(const rp_graph *graph, const rp_node *node, uint8_t *flags)
{
    bool pools_activations = node->primitive == RP_PRIMITIVE_POOL &&
                             !(flags[node->inputs[0].value] & (MUST_STAY | HAS_OTHER_WRITER));
    if (!can_write_halves(node))
        flags[node->output.value] |= MUST_STAY;
    if (!makes_activations(graph, node) && !pools_activations)
        flags[node->output.value] |= HAS_OTHER_WRITER;
    // A half could not hold a length, a range of keys or a crop.
    if (node->primitive == RP_PRIMITIVE_RECURRENT)
        flags[node->inputs[RP_RECURRENT_START].value] |= MUST_STAY;
    if (node->primitive == RP_PRIMITIVE_ATTENTION && rp_attention_has_ranges(node))
        flags[node->inputs[RP_ATTENTION_QUERIES].value] |= MUST_STAY;
    if (node->primitive == RP_PRIMITIVE_SAMPLE)
        flags[node->inputs[RP_SAMPLE_CROP].value] |= MUST_STAY;
    // A layer's epilogue may have added a mask to its logits.
    if (node->primitive == RP_PRIMITIVE_NORMALISE &&
        (node->normalise.kind == RP_NORMALISE_SOFTMAX ||
         node->normalise.kind == RP_NORMALISE_LOG_SOFTMAX))
        flags[node->inputs[0].value] |= MUST_STAY;
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        // These primitives cannot convert what they read.
        if (node->primitive == RP_PRIMITIVE_GATHER || node->primitive == RP_PRIMITIVE_SCATTER ||
            node->primitive == RP_PRIMITIVE_CUSTOM)
            flags[node->inputs[i].value] |= MUST_STAY;
        if (!is_operand_of_product(node, i))
            flags[node->inputs[i].value] |= HAS_OTHER_READER;
    }
}

rp_status rp_gpu_choose_storage(const rp_gpu_traits *traits, const rp_graph *graph,
                                rp_dtype *out_storage)
{
    for (size_t id = 0; id < graph->value_count; id++)
        out_storage[id] = graph->values[id].dtype;
    if (!traits->uses_halves)
        return RP_OK;

    uint8_t *flags = rp_alloc(graph->value_count, sizeof *flags);
    if (!flags)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->inputs.count; i++)
        flags[graph->inputs.ids[i]] = MUST_STAY;
    for (size_t i = 0; i < graph->outputs.count; i++)
        flags[graph->outputs.ids[i]] = MUST_STAY;
    for (size_t i = 0; i < graph->node_count; i++)
        note_uses(graph, &graph->nodes[i], flags);

    for (size_t id = 0; id < graph->value_count; id++) {
        if (out_storage[id] == RP_FLOAT32 && !rp_value_is_constant(&graph->values[id]) &&
            !(flags[id] & MUST_STAY) && flags[id] != (HAS_OTHER_WRITER | HAS_OTHER_READER))
            out_storage[id] = RP_FLOAT16;
    }
    rp_free(flags);
    return RP_OK;
}
