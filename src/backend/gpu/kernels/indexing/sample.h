// The parameters of the kernel that samples a frame: see RP_PRIMITIVE_SAMPLE.
#ifndef RP_BACKEND_GPU_KERNELS_INDEXING_SAMPLE_H
#define RP_BACKEND_GPU_KERNELS_INDEXING_SAMPLE_H

#include "../include/interface.h"

// The input's binding has both the pixels and the chroma.
#define BINDING_CROP 2
#define BINDING_CHANNELS 3

// These are the numbers of rp_fit.
enum {
    FIT_STRETCH,
    FIT_LETTERBOX,
    FIT_CROP,
};

typedef struct rp_gpu_sample_push {
    rp_gpu_view_push pixels, chroma, result;
    int frame_height, frame_width;
    int height, width;
    int chroma_shift_down, chroma_shift_across;
    // The rest are as in rp_sample_params.
    int fit, reversed_axes;
    float widest_down, widest_across;
    float black, gain;
    float red_by_v, green_by_u, green_by_v, blue_by_u;
} rp_gpu_sample_push;

typedef struct rp_gpu_sample_constants {
    uint32_t components, has_chroma, channels;
} rp_gpu_sample_constants;

#endif
