// Doing the main graph's work on constants only once in each lowering.
//
// A *literal* is an initializer, or the tensor of a Constant node. It is built when a node first
// reads it, and equal ones share a value. A node that repeats an earlier one, on the same constants
// or on a tensor of the same shape, takes that node's result. In an exported transformer, that is
// more than half of the nodes.
#ifndef RP_MODEL_ONNX_LOWER_REPEATS_H
#define RP_MODEL_ONNX_LOWER_REPEATS_H

#include "model/onnx/lower/call.h"

enum {
    RP_ONNX_RECENT_NODES = 1024,
    RP_ONNX_SHARED_VIEWS = 8,
};

// Nodes that have given a constant. Each takes the place of any that has a like digest.
typedef struct rp_onnx_recent {
    const rp_onnx_node *nodes[RP_ONNX_RECENT_NODES];
    // See rp_onnx_shared(). The oldest entry makes way for a new one.
    rp_hash shared_keys[RP_ONNX_SHARED_VIEWS];
    rp_view shared_views[RP_ONNX_SHARED_VIEWS];
    size_t shared_count;
} rp_onnx_recent;

static inline bool rp_onnx_is_literal(const rp_onnx_slot *slot)
{
    return slot->initializer || slot->literal;
}

// Whether the value is a tensor that is all in its view.
static inline bool rp_onnx_is_plain(const rp_onnx_value *value)
{
    return value->kind == RP_VALUE_TENSOR && !value->scaled && value->view.value;
}

// Returns the value in a slot of the frame's own graph, after building it if it is a literal.
rp_onnx_value *rp_onnx_realise(const rp_onnx_frame *frame, uint32_t slot);

// Sets the node's output and returns true, if the node repeats a recent one. Otherwise it gives the
// place for rp_onnx_remember(), or NULL. The node's inputs must have been realised.
bool rp_onnx_recall(const rp_onnx_frame *frame, const rp_onnx_node *node,
                    const rp_onnx_node ***out_place);

// Notes a node that has just been lowered, if its result is a constant.
void rp_onnx_remember(const rp_onnx_frame *frame, const rp_onnx_node *node,
                      const rp_onnx_node **place);

// These let nodes share a step of their lowerings, as a decoder's layers do their positions. `key`
// covers all that decides the view. The first returns an absent view if none has been kept, and the
// second returns `view`.
rp_view rp_onnx_shared(const rp_onnx_frame *frame, rp_hash key);
rp_view rp_onnx_share(const rp_onnx_frame *frame, rp_hash key, rp_view view);

#endif
