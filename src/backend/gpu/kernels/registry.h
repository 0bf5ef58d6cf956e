// The list of the library's kernels, and of their families. Nothing else registers a kernel: the
// build reads this file to learn which to compile.
#ifndef RP_BACKEND_GPU_KERNELS_REGISTRY_H
#define RP_BACKEND_GPU_KERNELS_REGISTRY_H

#include <stdint.h>

#include "backend/gpu/kernels/attention/attention.h"
#include "backend/gpu/kernels/code.h"
#include "backend/gpu/kernels/conv/pool.h"
#include "backend/gpu/kernels/conv/transform.h"
#include "backend/gpu/kernels/elementwise/elementwise.h"
#include "backend/gpu/kernels/include/product.h"
#include "backend/gpu/kernels/indexing/indexing.h"
#include "backend/gpu/kernels/indexing/sample.h"
#include "backend/gpu/kernels/lines/lines.h"
#include "backend/gpu/kernels/matmul/recurrent.h"
#include "backend/gpu/kernels/matmul/squeeze_excite.h"

// Each of these families has an rp_gpu_FAMILY_push and an rp_gpu_FAMILY_constants: see interface.h.
// clang-format off
#define RP_GPU_FAMILIES(X)  \
    X(attention)            \
    X(check_balance)        \
    X(check_overflow)       \
    X(indices)              \
    X(integer_product)      \
    X(map)                  \
    X(normalise)            \
    X(pool)                 \
    X(product)              \
    X(recurrent)            \
    X(reduce)               \
    X(resample)             \
    X(rotate)               \
    X(sample)               \
    X(scan)                 \
    X(sort)                 \
    X(squeeze_excite)       \
    X(transform)            \
    X(transpose)
// clang-format on

// The arguments are the kernel's symbol, its source, and any macros to define for that source.
#define RP_GPU_KERNEL(symbol, ...) extern const rp_gpu_code symbol

RP_GPU_KERNEL(rp_gpu_attention_join_code, "attention/attention_join.kernel", UNMASKED);
RP_GPU_KERNEL(rp_gpu_attention_single_code, "attention/attention_single.kernel");
RP_GPU_KERNEL(rp_gpu_unmasked_single_code, "attention/attention_single.kernel", UNMASKED);
RP_GPU_KERNEL(rp_gpu_attention_tiled_code, "attention/attention_tiled.kernel");
RP_GPU_KERNEL(rp_gpu_unmasked_tiled_code, "attention/attention_tiled.kernel", UNMASKED);
RP_GPU_KERNEL(rp_gpu_rotate_code, "attention/rotate.kernel");
RP_GPU_KERNEL(rp_gpu_check_balance_code, "conv/check_balance.kernel");
RP_GPU_KERNEL(rp_gpu_depthwise_code, "conv/depthwise.kernel");
RP_GPU_KERNEL(rp_gpu_quantised_depthwise_code, "conv/depthwise.kernel", INTEGERS);
RP_GPU_KERNEL(rp_gpu_fft_code, "conv/fft.kernel");
RP_GPU_KERNEL(rp_gpu_pool_code, "conv/pool.kernel");
RP_GPU_KERNEL(rp_gpu_sliding_code, "conv/sliding.kernel");
RP_GPU_KERNEL(rp_gpu_winograd_code, "conv/winograd.kernel");
RP_GPU_KERNEL(rp_gpu_check_overflow_code, "elementwise/check_overflow.kernel");
RP_GPU_KERNEL(rp_gpu_map_code, "elementwise/map.kernel");
RP_GPU_KERNEL(rp_gpu_map_integer_code, "elementwise/map_integer.kernel");
RP_GPU_KERNEL(rp_gpu_transpose_code, "elementwise/transpose.kernel");
RP_GPU_KERNEL(rp_gpu_check_indices_code, "indexing/check_indices.kernel");
RP_GPU_KERNEL(rp_gpu_gather_code, "indexing/gather.kernel");
RP_GPU_KERNEL(rp_gpu_resample_code, "indexing/resample.kernel");
RP_GPU_KERNEL(rp_gpu_sample_code, "indexing/sample.kernel");
RP_GPU_KERNEL(rp_gpu_scatter_code, "indexing/scatter.kernel");
RP_GPU_KERNEL(rp_gpu_normalise_code, "lines/normalise.kernel");
RP_GPU_KERNEL(rp_gpu_reduce_code, "lines/reduce.kernel");
RP_GPU_KERNEL(rp_gpu_scan_code, "lines/scan.kernel");
RP_GPU_KERNEL(rp_gpu_sort_code, "lines/sort.kernel");
RP_GPU_KERNEL(rp_gpu_gemm_coded_code, "matmul/gemm_coded.kernel");
RP_GPU_KERNEL(rp_gpu_gemm_compact_code, "matmul/gemm_compact.kernel");
RP_GPU_KERNEL(rp_gpu_half_gemm_compact_code, "matmul/gemm_compact.kernel", HALVES);
RP_GPU_KERNEL(rp_gpu_quantised_gemm_compact_code, "matmul/gemm_compact.kernel", INTEGERS);
RP_GPU_KERNEL(rp_gpu_dot_gemm_compact_code, "matmul/gemm_compact.kernel", INTEGERS, DOTS);
RP_GPU_KERNEL(rp_gpu_gemm_direct_code, "matmul/gemm_direct.kernel");
RP_GPU_KERNEL(rp_gpu_quantised_gemm_direct_code, "matmul/gemm_direct.kernel", INTEGERS);
RP_GPU_KERNEL(rp_gpu_gemm_integer_code, "matmul/gemm_integer.kernel", INTEGERS);
RP_GPU_KERNEL(rp_gpu_gemm_tiled_code, "matmul/gemm_tiled.kernel");
RP_GPU_KERNEL(rp_gpu_recurrent_code, "matmul/recurrent.kernel");
RP_GPU_KERNEL(rp_gpu_squeeze_excite_code, "matmul/squeeze_excite.kernel");
RP_GPU_KERNEL(rp_gpu_sum_parts_code, "matmul/sum_parts.kernel");

// These kernels serve cooperative matrices, and have no OpenCL form. If the build's glslang is too
// old for them, each symbol is a zeroed struct.
#define RP_GPU_MATRIX_KERNEL RP_GPU_KERNEL

RP_GPU_MATRIX_KERNEL(rp_gpu_attention_fragments_code, "attention/attention_fragments.kernel");
RP_GPU_MATRIX_KERNEL(rp_gpu_attention_matrix_code, "attention/attention_matrix.kernel");
RP_GPU_MATRIX_KERNEL(rp_gpu_gemm_staged_code, "matmul/gemm_fragments.kernel");
RP_GPU_MATRIX_KERNEL(rp_gpu_gemm_streamed_code, "matmul/gemm_fragments.kernel", STREAMED);
RP_GPU_MATRIX_KERNEL(rp_gpu_gemm_matrix_code, "matmul/gemm_matrix.kernel");
RP_GPU_MATRIX_KERNEL(rp_gpu_probe_fragments_code, "matmul/probe_fragments.kernel");
RP_GPU_MATRIX_KERNEL(rp_gpu_widen_code, "matmul/widen.kernel");

#endif
