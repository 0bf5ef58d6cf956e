// The parameters of the kernels for conv and matmul. product.kernel has the code that they share.
#ifndef RP_BACKEND_GPU_KERNELS_INCLUDE_PRODUCT_H
#define RP_BACKEND_GPU_KERNELS_INCLUDE_PRODUCT_H

#include "window.h"

#define BINDING_WEIGHTS 2

#define PARTS_BATCH 8 // The loads that an invocation of sum_parts has in flight at once.
#define DOT_DEPTH 4   // The pairs of bytes that one dot product multiplies.

// The layouts of the weights. Packed weights are floats, halves or unsigned bytes. Bytes suit dot
// products, so their panels are [depth / DOT_DEPTH][PANEL_COLUMNS][DOT_DEPTH].
enum {
    WEIGHTS_PACKED,  // For each group, a header and then panels of [depth][PANEL_COLUMNS].
    WEIGHTS_FILTERS, // A dense [columns][depth] for each group.
    WEIGHTS_STRIDED, // A matrix with any strides for each batch.
    WEIGHTS_CODED,   // Panels of codes, as backend/weights/narrow.h describes them.
};

// The rows of the header of packed weights. Each has 32 bits for each column. Only a quantised
// product has more than the first.
enum {
    HEADER_BIAS,
    HEADER_SCALE, // A float, or a fixed-point multiplier.
    HEADER_SHIFT,
    HEADER_ZERO, // The zero point of weights that are packed as bytes.
    QUANTISED_HEADER_ROWS,
};

// The bits of `shortcuts`: what a kernel may take for granted.
enum {
    FLAT_INPUT = 1 << 0,    // The pixels of the input are evenly spaced.
    FLAT_RESULTS = 1 << 1,  // The pixels of the output and of the addend are evenly spaced.
    ONE_PRODUCT = 1 << 2,   // There is one batch and one part.
    WHOLE_SLABS = 1 << 3,   // The depth is a multiple of a subgroup's share of a slab.
    FREE_HALVES = 1 << 4,   // The weights are halves, which cost nothing to widen.
    OWN_FRAGMENTS = 1 << 5, // The fragments are the driver's own, and are not relayed.
};

typedef struct rp_gpu_product_push {
    rp_gpu_window_push window;
    int channels; // The input's channels in one group.
    int parts;    // Above 1, each part sums some of the depth, and sum_parts adds up the parts.
    int weights_offset;
    rp_gpu_epilogue_push epilogue;
} rp_gpu_product_push;

// That struct is full. A product with WEIGHTS_STRIDED is a matmul, whose window is never padded, so
// the strides of its weights take the place of the four members that only padding needs.
#define WEIGHTS_OUTER_STRIDE(push) (push).window.input_height
#define WEIGHTS_INNER_STRIDE(push) (push).window.input_width
#define WEIGHTS_DEPTH_STRIDE(push) (push).window.pad_top
#define WEIGHTS_COLUMN_STRIDE(push) (push).window.pad_left

// So does the geometry of WEIGHTS_CODED. The sizes count vec4s.
#define CODED_PANEL_SIZE(push) (push).window.input_height
#define CODED_BLOCK_SIZE(push) (push).window.input_width
#define CODED_BLOCK_SHIFT(push) (push).window.pad_top // It takes a depth to its block's index.

typedef struct rp_gpu_product_constants {
    rp_gpu_window_constants window;
    rp_gpu_epilogue_constants epilogue;
    rp_gpu_tile_constants tile;
    uint32_t layout;               // One of WEIGHTS_*.
    uint32_t code_bits, zero_size; // These are for WEIGHTS_CODED.
    uint32_t bite;                 // This is for gemm_coded.
    uint32_t shortcuts;

    // The rest are for the kernels on cooperative matrices.
    rp_gpu_matrix_constants matrix;
    uint32_t band; // How many of a subgroup's rows of matrices are finished together.
    uint32_t run;  // As in rp_gpu_fragments.
} rp_gpu_product_constants;

enum {
    ROUNDING_FLOAT,
    ROUNDING_FIXED_POINT,
    ROUNDING_FIXED_POINT_ONCE,
};

// A kernel that is built with INTEGERS takes these instead. They start as a float product's do, and
// have the quantisation in place of the epilogue.
typedef struct rp_gpu_integer_product_push {
    rp_gpu_window_push window;
    int channels;
    int parts;
    int weights_offset;
    int input_zero, output_zero;
    int output_min, output_max;
    int rounding;
} rp_gpu_integer_product_push;

typedef struct rp_gpu_integer_product_constants {
    rp_gpu_product_constants product;
} rp_gpu_integer_product_constants;

#endif
