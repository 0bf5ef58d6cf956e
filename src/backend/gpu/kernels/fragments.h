// How a subgroup holds a cooperative matrix.
//
// Vulkan leaves it to the driver which elements each lane has, so a kernel is run to find out.
// Knowing that, weights can be packed so that a lane loads its fragment of a matrix as one octet,
// with no shared memory between. So can inputs be loaded, if a lane has the same run of depths in
// each of its rows: a sum's terms may come in any order, so long as the weights follow it.
// And where a lane has the same elements of sums as of inputs, one product can feed the next.
#ifndef RP_BACKEND_GPU_KERNELS_FRAGMENTS_H
#define RP_BACKEND_GPU_KERNELS_FRAGMENTS_H

#include "backend/gpu/kernels/kernels.h"
#include "redpoll/device.h"

enum {
    RP_GPU_FRAGMENT_SIZE = 8,
    RP_GPU_MAX_MATRIX_SIZE = 256,
    RP_GPU_MAX_CHUNK_SIZE = 128 * PANEL_COLUMNS,
};

// A zeroed struct stands for matrices that are held in a way that the kernels cannot use.
typedef struct rp_gpu_fragments {
    rp_matrix_shape shape;
    uint32_t run;   // The elements that a lane has of one row of the inputs.
    uint32_t chunk; // The depth of which that row's lanes have an octet each.
    // If a lane has the same elements of sums as of inputs: the place among its sums of each of its
    // inputs, in three bits each. Otherwise 0.
    uint32_t sum_order;
    // The row-major index of each element of each lane.
    uint8_t inputs[RP_GPU_MAX_MATRIX_SIZE], weights[RP_GPU_MAX_MATRIX_SIZE];
} rp_gpu_fragments;

// An order for packed weights. A zeroed struct is the plain one.
typedef struct rp_gpu_fragment_order {
    const rp_gpu_fragments *fragments;
    bool is_streamed;                  // The inputs come straight from memory too.
    int64_t channels, padded_channels; // Of each tap.
} rp_gpu_fragment_order;

// `lanes` is the size of a subgroup.
rp_status rp_gpu_probe_fragments(rp_device *device, rp_gpu_library *library, rp_matrix_shape shape,
                                 uint32_t lanes, rp_gpu_fragments *out_fragments);

// What weights of `depth` take up in that order.
int64_t rp_gpu_ordered_depth(rp_gpu_fragment_order order, int64_t depth);

// Reorders [depth][PANEL_COLUMNS] halves, after which there are zeros up to the ordered depth.
void rp_gpu_order_fragments(rp_gpu_fragment_order order, uint16_t *panel, int64_t depth);

void rp_gpu_set_matrix_shape(rp_gpu_variant *variant, rp_matrix_shape shape, uint32_t lanes);

#endif
