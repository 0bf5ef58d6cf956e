// The parameters of the kernels that work along *lines*: the middle axis of [outer, axis, inner].
#ifndef RP_BACKEND_GPU_KERNELS_LINES_LINES_H
#define RP_BACKEND_GPU_KERNELS_LINES_LINES_H

#include "../include/interface.h"

typedef struct rp_gpu_lines_push {
    int count;     // The number of lines, which is outer * inner.
    int size;      // The length of each line.
    int inner;     // The size of the inner axis.
    int lanes;     // How many of a group's invocations share a line,
    int lane_step; // and how far apart in the group they are.
    rp_gpu_view_push input_view, output_view;
} rp_gpu_lines_push;

// reduce.
#define REDUCE_BATCH 8 // The loads that an invocation has in flight at once.

typedef struct rp_gpu_reduce_push {
    rp_gpu_lines_push lines;
    int chunk;   // The number of elements that give one result.
    int divisor; // A mean divides its sum by this.
} rp_gpu_reduce_push;

typedef struct rp_gpu_reduce_constants {
    uint32_t combine; // A COMBINE_*.
} rp_gpu_reduce_constants;

// scan.

typedef struct rp_gpu_scan_push {
    rp_gpu_lines_push lines;
} rp_gpu_scan_push;

typedef struct rp_gpu_scan_constants {
    uint32_t combine; // A COMBINE_*.
} rp_gpu_scan_constants;

// sort.
#define BINDING_ORDER 2 // The indices that the pass before wrote, as a dense [lines][length].

typedef struct rp_gpu_sort_push {
    rp_gpu_lines_push lines;
    int run;  // The length of the runs that are in order already.
    int fan;  // How many of those runs are merged into one.
    int kept; // How many of a line's first indices are stored.
} rp_gpu_sort_push;

typedef struct rp_gpu_sort_constants {
    uint32_t descending;
} rp_gpu_sort_constants;

// normalise.
#define BINDING_SCALE 2
#define BINDING_BIAS 3
#define NORMALISE_HELD 3 // The vec4s of a line that an invocation keeps in registers.

enum {
    NORMALISE_SOFTMAX,
    NORMALISE_LOG_SOFTMAX,
    NORMALISE_STANDARD,
    NORMALISE_RMS,
};

typedef struct rp_gpu_normalise_push {
    rp_gpu_lines_push lines;
    float epsilon;
    int scale_offset, bias_offset;
} rp_gpu_normalise_push;

typedef struct rp_gpu_normalise_constants {
    uint32_t kind;        // A NORMALISE_*.
    uint32_t whole_vec4s; // Whether every operand's lines consist of aligned vec4s.
} rp_gpu_normalise_constants;

#endif
