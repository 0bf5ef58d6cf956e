// Convolution by way of a transform: Winograd's or Fourier's.
//
// The transform turns each tile of the input into *points*. At each point the convolution is a
// matrix product, and the inverse transform turns the results into a tile of the output. Together
// the products are one grouped conv on an image of tiles, which any GEMM algorithm may run.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_TRANSFORM_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_TRANSFORM_H

#include "graph/graph.h"

// In each array, index 0 is for the height and 1 for the width. A zeroed struct is no transform.
typedef struct rp_gpu_transform {
    int64_t parts;     // The floats in a number: 1 for Winograd's transform, and 2 for Fourier's.
    int64_t length[2]; // The input pixels of a tile.
    int64_t hop[2];    // The output pixels of a tile.
    int64_t points[2];
    // A window that is too long for one tile is cut into blocks, each as long as the hop.
    // Successive blocks apply to successive tiles, so the blocks are the window of the products'
    // conv.
    int64_t blocks[2];
    // Groups whose channels do not fill whole vec4s are multiplied together, as one bundle.
    int64_t bundles;
    int64_t channels, columns; // A bundle's input and output channels, rounded up to whole vec4s.
} rp_gpu_transform;

// Plans Winograd's F(hop, 3), where `hop` is 2 or 4. Returns false if that does not suit the conv.
bool rp_gpu_plan_winograd(const rp_node *conv, int64_t hop, rp_gpu_transform *out_transform);

// Plans an FFT on tiles of `length` pixels, which is a power of two from 16 to 64. Returns false if
// that does not suit the conv.
bool rp_gpu_plan_fft(const rp_node *conv, int64_t length, rp_gpu_transform *out_transform);

// Counts the floats in all the points of a tile. `channels` is the transform's `channels` or
// `columns`.
int64_t rp_gpu_tile_floats(const rp_gpu_transform *transform, int64_t channels);

// Gives the shape of the weights of the products.
rp_shape rp_gpu_point_filters(const rp_gpu_transform *transform);

enum {
    RP_GPU_INPUT_POINTS = 1,
    RP_GPU_WEIGHT_POINTS,
    RP_GPU_OUTPUT_POINTS,
    RP_GPU_POINT_VALUES,
};

// The products at the points, as a graph of one node. The struct points into itself, so it cannot
// be copied.
typedef struct rp_gpu_point_products {
    rp_value values[RP_GPU_POINT_VALUES];
    rp_node node;
    rp_graph graph;
} rp_gpu_point_products;

// Describes the products for `tiles` tiles of output, which are [pictures, down, across]. The data
// of the weights is only a placeholder.
void rp_gpu_describe_products(const rp_gpu_transform *transform, const int64_t *tiles,
                              rp_gpu_point_products *out_products);

// Transforms a conv's weights into those of the products. The caller frees the result.
rp_status rp_gpu_transform_weights(const rp_graph *graph, const rp_node *conv,
                                   const rp_gpu_transform *transform, float **out_weights);

#endif
