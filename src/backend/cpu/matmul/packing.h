// Reading the weights of a float32 product into panels.
#ifndef RP_BACKEND_CPU_MATMUL_PACKING_H
#define RP_BACKEND_CPU_MATMUL_PACKING_H

#include "backend/cpu/support/step.h"

// Does what rp_weights_read() does, but faster, with vector transposes.
void rp_pack_constant(const rp_weights *weights, size_t first, size_t count, float *out,
                      ptrdiff_t channel_stride, ptrdiff_t depth_stride);

// Packs weights that are known only when the step runs. `batch` selects one of a matmul's batches.
void rp_pack_variable(const rp_host_step *step, size_t batch, size_t first, size_t count,
                      float *out, ptrdiff_t channel_stride, ptrdiff_t depth_stride);

// Packs `count` of a conv's filters as one panel of rp_gemm, whose spare columns are zero.
// `weights` is NULL if they are known only at run time.
void rp_pack_filters(const rp_host_step *step, const rp_weights *weights, size_t first,
                     size_t count, float *out);

#endif
