// Einstein summation, as NumPy's einsum, lowered to matmuls.
#ifndef RP_MODEL_COMMON_EINSUM_H
#define RP_MODEL_COMMON_EINSUM_H

#include "graph/build/builder.h"

rp_view rp_einsum(rp_builder *b, const char *equation, const rp_view *operands, size_t count);

#endif
