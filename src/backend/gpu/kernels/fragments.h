// Finds out how a subgroup holds a cooperative matrix. One lane's elements of it are a *fragment*.
//
// Vulkan lets the driver decide which elements each lane has, so a kernel is run to find out. The
// answer allows three shortcuts. Weights can be packed so that a lane loads its fragment as one
// *octet* of eight halves, without going through shared memory. Inputs can be loaded in that way
// too, if a lane has the same run of depths in each of its rows, because the terms of a sum may
// come in any order that the weights follow. And if a lane has the same elements of the sums as of
// the inputs, one product can feed the next.
//
// Other drivers hold a matrix in some other way. On AMD's RDNA 3 a lane has 16 halves, and half of
// the lanes repeat the rest. The fragments are then *relayed*: each lane still loads one octet, and
// a subgroup passes those through shared memory of its own, from which the driver loads the matrix.
#ifndef RP_BACKEND_GPU_KERNELS_FRAGMENTS_H
#define RP_BACKEND_GPU_KERNELS_FRAGMENTS_H

#include "backend/gpu/kernels/library.h"
#include "redpoll/device.h"

enum {
    RP_GPU_FRAGMENT_SIZE = 8,
    RP_GPU_MAX_MATRIX_SIZE = 256,
    RP_GPU_MAX_CHUNK_SIZE = 128 * PANEL_COLUMNS,
};

// A zeroed struct stands for matrices whose shape does not give each lane one octet.
typedef struct rp_gpu_fragments {
    rp_matrix_shape shape;
    bool are_relayed;
    uint32_t run;   // How many elements a lane has of one row of the inputs.
    uint32_t chunk; // The depth that is covered when each lane of a row loads one octet.
    // If a lane has the same elements of the sums as of the inputs, this has three bits for each of
    // its inputs, which give that element's place among its sums. Otherwise it is 0.
    uint32_t sum_order;
    // The row-major index of each element of each lane.
    uint8_t inputs[RP_GPU_MAX_MATRIX_SIZE], weights[RP_GPU_MAX_MATRIX_SIZE];
} rp_gpu_fragments;

// An order for the elements of packed weights. A zeroed struct is the plain order.
typedef struct rp_gpu_fragment_order {
    const rp_gpu_fragments *fragments;
    bool is_streamed;                  // Whether the inputs also come straight from memory.
    int64_t channels, padded_channels; // The channels of each tap, without and with padding.
} rp_gpu_fragment_order;

// Gives the fragments that suit any driver, if a matrix has an octet for each lane.
rp_gpu_fragments rp_gpu_relayed_fragments(rp_matrix_shape shape);

// Runs a kernel to learn how a subgroup of `lanes` lanes holds matrices of that shape.
rp_status rp_gpu_probe_fragments(rp_device *device, rp_gpu_library *library, rp_matrix_shape shape,
                                 uint32_t lanes, rp_gpu_fragments *out_fragments);

// Gives the depth that weights of `depth` take up in that order, with their padding.
int64_t rp_gpu_ordered_depth(rp_gpu_fragment_order order, int64_t depth);

// Reorders a panel of [depth][PANEL_COLUMNS] halves in place. Zeros must follow the panel, up to
// the ordered depth.
void rp_gpu_order_fragments(rp_gpu_fragment_order order, uint16_t *panel, int64_t depth);

static inline rp_gpu_matrix_constants rp_gpu_matrix_constants_of(rp_matrix_shape shape)
{
    return (rp_gpu_matrix_constants){shape.m, shape.n, shape.k};
}

#endif
