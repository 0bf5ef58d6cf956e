// Convolution by way of a transform: Winograd's or Fourier's.
//
// Tiles of the input become *points*. At each point the convolution is a matrix product, whose
// results the inverse transform turns into a tile of the output. Together those products are one
// grouped conv on an image of tiles, which any row of the table may run.
#ifndef RP_BACKEND_GPU_ALGORITHMS_TRANSFORM_H
#define RP_BACKEND_GPU_ALGORITHMS_TRANSFORM_H

#include "graph/graph.h"

// Index 0 is the height and 1 the width. A zeroed struct is no transform.
typedef struct rp_gpu_transform {
    int64_t parts;     // Of a number: 1 for Winograd's transform and 2 for Fourier's.
    int64_t length[2]; // The input pixels of a tile.
    int64_t hop[2];    // Its output pixels.
    int64_t points[2];
    // A window too long for one tile is cut into blocks of a hop. Each block meets the next tile
    // along, so the blocks are the window of the products.
    int64_t blocks[2];
    // Groups that do not fill whole quads are multiplied together, as one bundle.
    int64_t bundles;
    int64_t channels, columns; // Of a bundle's input and output, in whole quads.
} rp_gpu_transform;

// F(hop, 3), where `hop` is 2 or 4. False if it does not suit the conv.
bool rp_gpu_plan_winograd(const rp_node *conv, int64_t hop, rp_gpu_transform *out_transform);

// With tiles of `length` pixels, a power of two from 16 to 64. False if it does not suit the conv.
bool rp_gpu_plan_fft(const rp_node *conv, int64_t length, rp_gpu_transform *out_transform);

// The floats in all the points of a tile, for a transform's `channels` or `columns`.
int64_t rp_gpu_tile_floats(const rp_gpu_transform *transform, int64_t channels);

// The shape of the weights of the products.
rp_shape rp_gpu_point_filters(const rp_gpu_transform *transform);

enum {
    RP_GPU_INPUT_POINTS = 1,
    RP_GPU_WEIGHT_POINTS,
    RP_GPU_OUTPUT_POINTS,
    RP_GPU_POINT_VALUES,
};

// The products, as a graph of one node. It points into itself, so it cannot be copied.
typedef struct rp_gpu_point_products {
    rp_value values[RP_GPU_POINT_VALUES];
    rp_node node;
    rp_graph graph;
} rp_gpu_point_products;

// For `tiles` of output, as [pictures, down, across]. The weights are only a stand-in.
void rp_gpu_describe_products(const rp_gpu_transform *transform, const int64_t *tiles,
                              rp_gpu_point_products *out_products);

// The transform of a conv's weights, as the products take them. The caller frees it.
rp_status rp_gpu_transform_weights(const rp_graph *graph, const rp_node *conv,
                                   const rp_gpu_transform *transform, float **out_weights);

#endif
