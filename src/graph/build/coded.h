// Building with quantised weights. Constants keep their codes, as constants/coded.h describes, and
// anything else becomes element-wise work.
#ifndef RP_GRAPH_BUILD_CODED_H
#define RP_GRAPH_BUILD_CODED_H

#include "graph/build/builder.h"
#include "graph/constants/coded.h"

// Splits each uint8 of x into codes of 2, 4 or 8 bits, from the lowest bits up, and keeps the first
// `count` along the last axis. `dtype` is int8 or uint8.
rp_view rp_build_unpack(rp_builder *b, rp_view x, int bits, rp_dtype dtype, int64_t count);

// Does what rp_build_weights() does, for codes that the model has several to a byte.
rp_view rp_build_packed_weights(rp_builder *b, int bits, rp_dtype dtype, rp_shape shape,
                                const void *data);

// Gives the float32 matrix that the codes stand for. The scales and the zeros need only broadcast
// to the grid of blocks, and a block may be larger than the matrix.
rp_view rp_build_dequantise(rp_builder *b, rp_coded_matrix matrix);

// Does the same for a matrix whose scales and zeros broadcast to its codes, and so are for all of
// it, for each row or for each column.
rp_view rp_build_dequantise_lines(rp_builder *b, rp_view codes, int bits, rp_view scales,
                                  rp_view zeros);

// Adds one of a recipe's operands to the graph, and returns `view` as a view of that.
rp_view rp_build_adopt(rp_builder *b, const rp_value *operand, rp_view view);

#endif
