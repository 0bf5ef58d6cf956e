// The CPU's algorithms. Each is defined in a folder for its kind, and is an entry of the table in
// cpu.c. An algorithm plans, blocks and shares out the work; its inner loops are in simd/.
#ifndef RP_BACKEND_CPU_ALGORITHMS_H
#define RP_BACKEND_CPU_ALGORITHMS_H

#include "backend/host/host.h"

// Float32 products.
extern const rp_host_algorithm rp_cpu_conv_gemm, rp_cpu_conv_dot, rp_cpu_winograd_2,
    rp_cpu_winograd_4, rp_cpu_winograd_6, rp_cpu_winograd_line, rp_cpu_depthwise, rp_cpu_grouped,
    rp_cpu_matmul_gemm, rp_cpu_matmul_dot, rp_cpu_matmul_narrow, rp_cpu_recurrent;
// Float32 products that multiply halves.
extern const rp_host_algorithm rp_cpu_conv_half, rp_cpu_matmul_half, rp_cpu_winograd_half,
    rp_cpu_depthwise_half;
// Integer products.
extern const rp_host_algorithm rp_cpu_conv_int8, rp_cpu_conv_int16, rp_cpu_winograd_int16,
    rp_cpu_depthwise_int8, rp_cpu_grouped_int8, rp_cpu_matmul_int8, rp_cpu_matmul_int16,
    rp_cpu_matmul_int32, rp_cpu_conv_small_int8, rp_cpu_matmul_small_int8, rp_cpu_dynamic_int8,
    rp_cpu_dynamic_small_int8, rp_cpu_dynamic_int16;
// Attention.
extern const rp_host_algorithm rp_cpu_attention, rp_cpu_attention_chunks, rp_cpu_rotate;
// Element by element.
extern const rp_host_algorithm rp_cpu_add_int8, rp_cpu_map_float, rp_cpu_map_integer, rp_cpu_copy,
    rp_cpu_gather, rp_cpu_scatter;
// Over windows and along lines.
extern const rp_host_algorithm rp_cpu_pool, rp_cpu_resample, rp_cpu_normalise, rp_cpu_reduce,
    rp_cpu_arg_reduce, rp_cpu_sum_integer, rp_cpu_scan, rp_cpu_sort, rp_cpu_sample;

// Ways to run neighbouring nodes as one.
extern const rp_host_grouping rp_cpu_bands, rp_cpu_lookup;

#endif
