// Small operators that mean the same in several formats, once their attributes are read.
#ifndef RP_MODEL_COMMON_LAYERS_H
#define RP_MODEL_COMMON_LAYERS_H

#include "graph/build/builder.h"

// As rp_build_reshape(), but one size may be -1, for what the others leave.
rp_view rp_reshape_open(rp_builder *b, rp_view x, rp_shape shape);

// Removes the axes whose bits are set in `axes`. Each must have size 1.
rp_view rp_drop_axes(rp_builder *b, rp_view x, unsigned axes);

// Removes every axis of size 1.
rp_view rp_squeeze(rp_builder *b, rp_view x);

// Axis i of the result is axis `order.dims[i]` of x.
rp_view rp_transpose(rp_builder *b, rp_view x, rp_shape order);

// Where an image [N, H, W, C] keeps the pixels of each square block among its channels.
typedef enum rp_block_order {
    RP_BLOCK_OUTSIDE, // Row, column, channel.
    RP_BLOCK_INSIDE,  // Channel, row, column.
} rp_block_order;

rp_view rp_depth_to_space(rp_builder *b, rp_view x, int64_t block, rp_block_order order);
rp_view rp_space_to_depth(rp_builder *b, rp_view x, int64_t block, rp_block_order order);

// These move the pixels of each block to the batch, and back. `block` has a size for each of the
// axes that follow the batch, or for the first few. The caller pads and crops.
rp_view rp_space_to_batch(rp_builder *b, rp_view x, rp_shape block);
rp_view rp_batch_to_space(rp_builder *b, rp_view x, rp_shape block);

// The softmax is along one axis, which may count from the end.
rp_view rp_softmax(rp_builder *b, rp_view x, int axis);

// The softmax is along the axes from `first` up to `end`, which count from the front.
rp_view rp_log_softmax(rp_builder *b, rp_view x, int first, int end);

// The p-norm of floats over the axes whose bits are set in `axes`, which are kept with size 1.
rp_view rp_norm(rp_builder *b, rp_view x, double p, unsigned axes);

// Local response normalisation: x / (bias + alpha * the sum of the squares around x) ^ beta.
typedef struct rp_local_norm {
    int64_t before, after; // How far the sum reaches along the last axis.
    double bias, alpha, beta;
} rp_local_norm;

rp_view rp_normalise_locally(rp_builder *b, rp_view x, rp_local_norm norm);

// Rounds real numbers to the nearest steps of `scale`, with ties away from zero.
rp_view rp_quantise(rp_builder *b, rp_view real, rp_view scale, rp_view zero_point, rp_dtype dtype);

#endif
