// The parameters of a window that slides over an image, as in a conv or a pool. window.kernel has
// the code. A view of an image has the axes [picture, y, x, channel].
#ifndef RP_BACKEND_GPU_KERNELS_INCLUDE_WINDOW_H
#define RP_BACKEND_GPU_KERNELS_INCLUDE_WINDOW_H

#include "interface.h"

typedef struct rp_gpu_window_push {
    int rows;    // The output as a matrix has a row for each pixel of each picture,
    int columns; // and a column for each channel of one group.
    int output_height, output_width;
    int input_height, input_width;
    int pad_top, pad_left;
    rp_gpu_view_push input_view, output_view;
} rp_gpu_window_push;

typedef struct rp_gpu_window_constants {
    uint32_t window_y, window_x;
    uint32_t stride_y, stride_x;
    uint32_t dilation_y, dilation_x;
    uint32_t padded;    // Whether a window may reach outside the input.
    uint32_t alignment; // 8, 4 or 1. It divides the channels, and the input's offset and strides.
} rp_gpu_window_constants;

// The epilogue of a conv or a matmul is a program of each sum and, if there is one, of an element
// of the addend. epilogue.kernel has the code.
#define BINDING_ADDEND 3

typedef struct rp_gpu_epilogue_push {
    rp_gpu_view_push addend_view;
    int scalars[PROGRAM_SCALARS];
} rp_gpu_epilogue_push;

typedef struct rp_gpu_epilogue_constants {
    rp_gpu_program_constants program;
    uint32_t whole_vec4s; // Whether the output and the addend consist of aligned vec4s.
} rp_gpu_epilogue_constants;

#endif
