// The parameters of the kernel for squeeze-excite. A view has the axes [picture, pixel, channel].
#ifndef RP_BACKEND_GPU_KERNELS_MATMUL_SQUEEZE_EXCITE_H
#define RP_BACKEND_GPU_KERNELS_MATMUL_SQUEEZE_EXCITE_H

#include "../include/interface.h"

#define BINDING_HIDDEN_WEIGHTS 2
#define BINDING_SUMMARY 3
#define BINDING_GATE_WEIGHTS 4

// An invocation has this many loads of weights, and of pixels, in flight at once.
#define SQUEEZE_EXCITE_LOADS 16
#define HELD_PIXELS 4

typedef struct rp_gpu_squeeze_excite_push {
    int summary_size, hidden_size, channels; // The widths of the layers, from first to last.
    int pixels;                              // The pixels of one picture.
    int strips, strip_pixels;                // They are cut into strips, and a group takes one.
    int summary_offset, summary_stride;
    rp_gpu_view_push image_view, gated_view;
    int scalars[PROGRAM_SCALARS];
} rp_gpu_squeeze_excite_push;

typedef struct rp_gpu_squeeze_excite_constants {
    rp_gpu_program_constants program; // The hidden layer's four steps, and then the result's.
    rp_gpu_tile_constants tile;
    uint32_t panels;      // The panels of the hidden layer's packed weights.
    uint32_t whole_vec4s; // Whether both images consist of aligned vec4s.
} rp_gpu_squeeze_excite_constants;

#endif
