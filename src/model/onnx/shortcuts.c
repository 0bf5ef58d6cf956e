// Finding, once for a model, the nodes that together are one dynamically quantised matmul.
//
// A quantiser spells that as
//
//     codes, step, zero = DynamicQuantizeLinear(x)
//     y = Cast(MatMulInteger(codes, weights, zero, weight_zero)) * (step * scale) + bias
//
// or with MatMulIntegerToFloat for the second line. The node that gives y gets a *shortcut*: a
// DynamicQuantizeMatMul of x. The other nodes stay, since a session may ask for their outputs, and
// since a GPU is faster if several products share one set of codes.
#include <string.h>

#include "base/numbers.h"
#include "model/onnx/operators.h"

// The inputs of DynamicQuantizeMatMul.
enum {
    INPUT,
    WEIGHTS,
    SCALE,
    WEIGHT_ZERO,
    BIAS,
    OPERANDS,
};

// The outputs of DynamicQuantizeLinear.
enum {
    CODES,
    STEP,
    ZERO,
    QUANTISER_OUTPUTS,
};

typedef struct scope {
    const rp_onnx_graph *graph;
    const struct scope *outer;
    uint32_t *readers; // For each slot, how many reads there are, as shortcuts are taken.
} scope;

typedef struct match {
    const rp_onnx_node *product;
    rp_onnx_ref operands[OPERANDS];
} match;

// A node with other attributes or inputs than these is left to give its own error.
static bool is_op(const rp_onnx_node *node, const char *name, size_t attribute_count)
{
    return node && node->op && strcmp(node->op->name, name) == 0 &&
           node->attribute_count == attribute_count &&
           node->about.input_count >= node->op->inputs &&
           node->about.input_count <= node->op->inputs + node->op->optional_inputs;
}

static rp_onnx_ref input_of(const rp_onnx_node *node, size_t i)
{
    return i < node->about.input_count ? node->inputs[i] : (rp_onnx_ref){0};
}

static rp_onnx_node *producer_of(const scope *s, rp_onnx_ref ref)
{
    size_t position = ref.up ? 0 : s->graph->slots[ref.slot].producer;
    return position ? &s->graph->nodes[position - 1] : NULL;
}

// Returns the node that writes a tensor, if that has one reader and is the node's only output.
static const rp_onnx_node *private_producer_of(const scope *s, rp_onnx_ref ref)
{
    const rp_onnx_node *node = producer_of(s, ref);
    return node && node->about.output_count == 1 && s->readers[ref.slot] == 1 ? node : NULL;
}

static const rp_onnx_tensor *constant_of(const scope *s, rp_onnx_ref ref)
{
    for (; ref.up && s->outer; ref.up--)
        s = s->outer;
    const rp_onnx_slot *slot = &s->graph->slots[ref.slot];
    return slot->initializer ? slot->initializer : slot->literal;
}

static bool is_float_row(const scope *s, rp_onnx_ref ref)
{
    const rp_onnx_tensor *tensor = constant_of(s, ref);
    return tensor && tensor->type == rp_onnx_type_of(RP_FLOAT32) && tensor->shape.rank <= 1;
}

// Sets the match's input, if these are the three outputs of one DynamicQuantizeLinear.
static bool match_quantiser(const scope *s, const rp_onnx_ref *outputs, match *m)
{
    const rp_onnx_node *node = producer_of(s, outputs[CODES]);
    if (!is_op(node, "DynamicQuantizeLinear", 0) || node->about.output_count != QUANTISER_OUTPUTS ||
        !node->inputs[0].slot)
        return false;
    for (size_t i = 0; i < QUANTISER_OUTPUTS; i++) {
        if (outputs[i].up || !outputs[i].slot || outputs[i].slot != node->outputs[i])
            return false;
    }
    m->operands[INPUT] = node->inputs[0];
    const rp_onnx_tensor *weights = constant_of(s, m->operands[WEIGHTS]);
    return weights && weights->shape.rank == 2 && is_float_row(s, m->operands[SCALE]);
}

static bool is_cast_to_float(const rp_onnx_node *node)
{
    const rp_onnx_attribute *to = is_op(node, "Cast", 1) ? node->attributes : NULL;
    return to && strcmp(to->name, "to") == 0 && to->kind == RP_ATTRIBUTE_INT && !to->reference &&
           to->integers[0] == RP_FLOAT32;
}

// Matches Cast(MatMulInteger(...)) * (step * scale).
static bool match_scaled_sums(const scope *s, rp_onnx_ref sums, rp_onnx_ref factor, match *m)
{
    const rp_onnx_node *cast = private_producer_of(s, sums), *scales = producer_of(s, factor);
    if (!is_cast_to_float(cast) || !is_op(scales, "Mul", 0))
        return false;
    const rp_onnx_node *product = private_producer_of(s, cast->inputs[0]);
    if (!is_op(product, "MatMulInteger", 0))
        return false;
    int scale_at = is_float_row(s, scales->inputs[1]);
    *m = (match){product,
                 {[WEIGHTS] = product->inputs[1], scales->inputs[scale_at], input_of(product, 3)}};
    return match_quantiser(
        s, (rp_onnx_ref[]){product->inputs[0], scales->inputs[!scale_at], input_of(product, 2)}, m);
}

static bool match_product(const scope *s, const rp_onnx_node *node, match *m)
{
    if (is_op(node, "Mul", 0))
        return match_scaled_sums(s, node->inputs[0], node->inputs[1], m) ||
               match_scaled_sums(s, node->inputs[1], node->inputs[0], m);
    if (!is_op(node, "com.microsoft.MatMulIntegerToFloat", 0))
        return false;
    *m = (match){
        node, {[WEIGHTS] = node->inputs[1], node->inputs[3], input_of(node, 5), input_of(node, 6)}};
    return match_quantiser(s, (rp_onnx_ref[]){node->inputs[0], node->inputs[2], input_of(node, 4)},
                           m);
}

static bool match_biased_product(const scope *s, const rp_onnx_node *node, match *m)
{
    if (!is_op(node, "Add", 0))
        return false;
    int bias_at = is_float_row(s, node->inputs[1]);
    if (!is_float_row(s, node->inputs[bias_at]) ||
        !match_product(s, private_producer_of(s, node->inputs[!bias_at]), m) ||
        m->operands[BIAS].slot)
        return false;
    m->operands[BIAS] = node->inputs[bias_at];
    return true;
}

// Takes back a node's reads. A producer that is left with no reader is bypassed, and so are its own
// reads. The shortcut's reads have been added, so that goes no further back than the match does.
static void drop_reads(const scope *s, const rp_onnx_node *node)
{
    for (size_t i = 0; i < node->read_count; i++) {
        s->readers[node->reads[i]]--;
        rp_onnx_node *producer = producer_of(s, (rp_onnx_ref){.slot = node->reads[i]});
        bool is_read = !producer || producer->is_bypassed;
        for (size_t j = 0; !is_read && j < producer->about.output_count; j++)
            is_read = s->readers[producer->outputs[j]] > 0;
        if (!is_read) {
            producer->is_bypassed = true;
            drop_reads(s, producer);
        }
    }
}

static rp_status add_shortcut(rp_model *model, const scope *s, size_t position, const match *m)
{
    struct {
        rp_onnx_node node;
        rp_onnx_ref inputs[OPERANDS];
        uint32_t reads[OPERANDS];
    } *room = rp_pool_alloc(&model->pool, 1, sizeof *room);
    if (!room)
        return RP_ERROR_MEMORY;
    rp_onnx_node *node = &s->graph->nodes[position - 1], *shortcut = &room->node;
    *shortcut = (rp_onnx_node){
        .about = {.outputs = node->about.outputs, .input_count = OPERANDS, .output_count = 1},
        .origin = m->product->origin,
        .opset = 1,
        .op = rp_onnx_find_operator("com.microsoft.DynamicQuantizeMatMul"),
        .inputs = memcpy(room->inputs, m->operands, sizeof m->operands),
        .outputs = node->outputs,
        .reads = room->reads,
    };
    for (const rp_onnx_ref *ref = m->operands; ref < m->operands + OPERANDS; ref++) {
        if (ref->up || !ref->slot)
            continue;
        shortcut->reads[shortcut->read_count++] = ref->slot;
        s->readers[ref->slot]++;
        rp_onnx_slot *slot = &s->graph->slots[ref->slot];
        slot->last_use = RP_MAX(slot->last_use, position);
    }
    node->shortcut = shortcut;
    drop_reads(s, node);
    return RP_OK;
}

static void count_readers(const scope *s)
{
    const rp_onnx_graph *graph = s->graph;
    for (const rp_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (size_t i = 0; i < node->read_count; i++)
            s->readers[node->reads[i]]++;
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        if (!graph->outputs[i].up)
            s->readers[graph->outputs[i].slot]++;
    }
}

// The parser has kept the graphs within the nesting limit, which bounds this recursion.
static rp_status search_graph(rp_model *model, const rp_onnx_graph *graph, const scope *outer)
{
    scope s = {graph, outer, rp_alloc(graph->slot_count, sizeof *s.readers)};
    if (!s.readers)
        return RP_ERROR_MEMORY;
    count_readers(&s);
    rp_status status = RP_OK;
    // Going backward finds a product's bias first.
    for (size_t position = graph->node_count; position > 0 && status == RP_OK; position--) {
        const rp_onnx_node *node = &graph->nodes[position - 1];
        match m;
        if (node->about.output_count == 1 && !node->is_bypassed &&
            (match_product(&s, node, &m) || match_biased_product(&s, node, &m)))
            status = add_shortcut(model, &s, position, &m);
        for (size_t i = 0; i < node->attribute_count && status == RP_OK; i++) {
            if (rp_onnx_holds_graph(&node->attributes[i]))
                status = search_graph(model, node->attributes[i].graph, &s);
        }
    }
    rp_free(s.readers);
    return status;
}

rp_status rp_onnx_find_shortcuts(rp_model *model)
{
    return search_graph(model, &((const rp_onnx_document *)model->parsed)->graph, NULL);
}
