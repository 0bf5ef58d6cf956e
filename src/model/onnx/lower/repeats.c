#include "model/onnx/lower/repeats.h"

rp_onnx_value *rp_onnx_realise(const rp_onnx_frame *frame, uint32_t slot)
{
    const rp_onnx_slot *about = &frame->graph->slots[slot];
    rp_onnx_value *value = &frame->values[slot];
    if (value->type || !rp_onnx_is_literal(about))
        return value;
    // Weights that start equal must not share a value when one may be replaced, as in training.
    if (about->first_equal && !frame->run->has_substitutes)
        *value = *rp_onnx_realise(frame, about->first_equal);
    else
        *value = rp_onnx_constant_value(&frame->run->lowering->builder,
                                        about->literal ? about->literal : about->initializer);
    return value;
}

static const rp_onnx_value *input_of(const rp_onnx_frame *frame, const rp_onnx_node *node, size_t i)
{
    return &frame->values[node->inputs[i].slot];
}

static bool is_constant(const rp_onnx_frame *frame, const rp_onnx_value *value)
{
    return rp_onnx_is_plain(value) &&
           rp_view_is_constant(frame->run->lowering->builder.graph, &value->view);
}

// Returns false if the node reads anything that is known only at run time.
static bool digest_inputs(const rp_onnx_frame *frame, const rp_onnx_node *node, uint64_t *digest)
{
    for (size_t i = 0; i < node->about.input_count; i++) {
        const rp_onnx_value *input = input_of(frame, node, i);
        const rp_view *view = &input->view;
        if (node->reads_only_shapes ? !rp_onnx_is_plain(input) : !is_constant(frame, input))
            return false;
        if (!node->reads_only_shapes)
            *digest = rp_digest(*digest, (uint64_t)view->offset << 32 | view->value);
        for (int axis = 0; axis < view->shape.rank; axis++)
            *digest = rp_digest(*digest, (uint64_t)view->shape.dims[axis]);
    }
    return true;
}

static bool repeats(const rp_onnx_frame *frame, const rp_onnx_node *node,
                    const rp_onnx_node *earlier)
{
    if (!earlier || !rp_hash_equal(node->kind, earlier->kind))
        return false;
    for (size_t i = 0; i < node->about.input_count; i++) {
        const rp_onnx_value *ours = input_of(frame, node, i), *theirs = input_of(frame, earlier, i);
        bool is_same =
            node->reads_only_shapes
                ? rp_shape_equal(&ours->view.shape, &theirs->view.shape)
                : ours->type == theirs->type && rp_view_equal(&ours->view, &theirs->view);
        if (!is_same)
            return false;
    }
    return true;
}

bool rp_onnx_recall(const rp_onnx_frame *frame, const rp_onnx_node *node,
                    const rp_onnx_node ***out_place)
{
    uint64_t digest = node->kind.low;
    *out_place = NULL;
    if (!frame->recent || !digest || !digest_inputs(frame, node, &digest))
        return false;
    const rp_onnx_node **place = &frame->recent->nodes[digest % RP_ONNX_RECENT_NODES];
    if (!repeats(frame, node, *place)) {
        *out_place = place;
        return false;
    }
    frame->values[node->outputs[0]] = frame->values[(*place)->outputs[0]];
    return true;
}

void rp_onnx_remember(const rp_onnx_frame *frame, const rp_onnx_node *node,
                      const rp_onnx_node **place)
{
    if (place && is_constant(frame, &frame->values[node->outputs[0]]))
        *place = node;
}

rp_view rp_onnx_shared(const rp_onnx_frame *frame, rp_hash key)
{
    for (size_t i = 0; frame->recent && i < RP_ONNX_SHARED_VIEWS; i++) {
        if (rp_hash_equal(frame->recent->shared_keys[i], key))
            return frame->recent->shared_views[i];
    }
    return RP_NO_VIEW;
}

rp_view rp_onnx_share(const rp_onnx_frame *frame, rp_hash key, rp_view view)
{
    if (frame->recent) {
        size_t place = frame->recent->shared_count++ % RP_ONNX_SHARED_VIEWS;
        frame->recent->shared_keys[place] = key;
        frame->recent->shared_views[place] = view;
    }
    return view;
}
