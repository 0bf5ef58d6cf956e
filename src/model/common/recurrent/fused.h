// Recurrent layers with the usual cells, which run as RP_PRIMITIVE_RECURRENT and not as a loop.
#ifndef RP_MODEL_COMMON_RECURRENT_FUSED_H
#define RP_MODEL_COMMON_RECURRENT_FUSED_H

#include "model/model.h"

// There are D directions and B sequences, and a cell has G gates of H units, in the order of its
// rp_cell_kind. The caller has checked the shapes.
typedef struct rp_fused_layer {
    rp_recurrent_params params;
    rp_view weights;        // [D, G x H, features]
    rp_view recurrence;     // [D, G x H, H]
    rp_view bias;           // [D, G x H]
    rp_view peepholes;      // [D, 3 x H], or absent. Only an LSTM has them.
    rp_view lengths;        // [B] integers, or absent if every sequence is whole.
    rp_view hidden, memory; // [B, D, H]. A run leaves the last state here.
} rp_fused_layer;

// Whether a layer is best run in this way on x, which is [time, B, features]. It needs only the
// layer's parameters and recurrence.
bool rp_fused_layer_suits(const rp_lowering *lowering, const rp_fused_layer *layer, rp_view x);

// Returns the hidden state at each time, [time, B, D, H].
rp_view rp_fused_layer_run(rp_builder *b, rp_fused_layer *layer, rp_view x);

#endif
