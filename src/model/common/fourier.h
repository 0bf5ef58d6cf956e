// The discrete Fourier transform, lowered to matmuls.
#ifndef RP_MODEL_COMMON_FOURIER_H
#define RP_MODEL_COMMON_FOURIER_H

#include "graph/build/builder.h"

// x is [..., n, 2], or [..., n, 1] if it is real. The result is [..., count, 2]: the first `count`
// of the n frequencies. An inverse transform is not divided by n.
rp_view rp_fourier(rp_builder *b, rp_view x, int64_t count, bool is_inverse);

#endif
