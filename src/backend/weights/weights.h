// The constant weights of a conv or matmul, read for packing.
#ifndef RP_BACKEND_WEIGHTS_WEIGHTS_H
#define RP_BACKEND_WEIGHTS_WEIGHTS_H

#include "base/containers/hash.h"
#include "base/fixed_point.h"
#include "graph/constants/reading.h"

// Weights are a matrix of channels by depth. A channel is one of the output's last axis. Depth runs
// over a conv's [KH, KW, C / groups], or a matmul's K.
typedef struct rp_weights {
    const rp_graph *graph;
    const rp_node *node;
    int64_t channels;
    int64_t depth;
} rp_weights;

// Returns false unless the weights are constant and all batches share them.
bool rp_weights_of(const rp_graph *graph, const rp_node *node, rp_weights *out_weights);

// Views the weights that all batches share as [channels, KH, KW, C]. A matmul's weights have one
// tap.
rp_view rp_shared_filters(const rp_node *node);

// Gives a conv with the weights of a recurrent node, so that they are packed as a product's are.
// Its channels are the units, and its depth runs over the directions, the hidden state and the
// gates.
rp_node rp_recurrent_as_product(const rp_node *node);

// Lends the constants of a product, for the calls below that read them. Do this only once the
// weight cache has missed. Coded weights are left out: narrow.h packs those.
rp_status rp_weights_borrow(const rp_graph *graph, const rp_node *node, rp_loan *out_loan);

// Writes `count` channels from `first` on, times the node's scale, in the layout that the strides
// give: out[(channel - first) * channel_stride + k * depth_stride]. Thread-safe.
void rp_weights_read(const rp_weights *weights, int64_t first, int64_t count, float *out,
                     int64_t channel_stride, int64_t depth_stride);

// A channel's bias, scale and zero point. Where the node has none, they are 0, 1 and 0.
float rp_weights_bias(const rp_weights *weights, int64_t channel);
float rp_weights_scale(const rp_weights *weights, int64_t channel);
int32_t rp_weights_zero(const rp_weights *weights, int64_t channel);

// Reads a quantised product's weights as rp_weights_read() does, but as the stored integers, with
// no zero point subtracted.
void rp_weights_read_integers(const rp_weights *weights, int64_t first, int64_t count, int16_t *out,
                              int64_t channel_stride, int64_t depth_stride);

typedef struct rp_quantised_channel {
    int32_t bias;
    int32_t weight_zero;
    float scale;                // For RP_ROUNDING_FLOAT.
    rp_fixed_point fixed_scale; // For the other roundings.
} rp_quantised_channel;

rp_quantised_channel rp_weights_quantised_channel(const rp_weights *weights, int64_t channel);

// Returns the weight cache's key for these weights, with all that is packed beside them. `packing`
// names the layout, and must differ from the name of every other layout.
rp_hash rp_weights_key(const rp_weights *weights, const char *packing);

// Whether a plain copy of the constant is worth keeping while no plan uses it. One that is computed
// may be for a single shape.
static inline bool rp_constant_is_lasting(const rp_value *constant)
{
    return constant->source && constant->source->stored;
}

#endif
