// What the quantised operators of the default domain and of com.microsoft share.
#ifndef RP_MODEL_ONNX_OPERATORS_QUANTISED_H
#define RP_MODEL_ONNX_OPERATORS_QUANTISED_H

#include "model/onnx/lower/scaled.h"
#include "model/onnx/operators.h"

// Returns a scale or a zero point. One that is a single number becomes a scalar, whatever its rank.
rp_view rp_onnx_parameter(rp_onnx_call *c, size_t input);

// Reads the scale in input `first` and the zero point in the next.
rp_onnx_scaling rp_onnx_read_scaling(rp_onnx_call *c, size_t first);

// Makes a parameter broadcast to `codes`. It has a number for each block of `block_size` along
// `axis`, or, if that is 0, one for each index along it.
rp_view rp_onnx_spread_parameter(rp_builder *b, rp_view parameter, rp_view codes, int64_t axis,
                                 int64_t block_size);

// Gives a product its zero points and scale.
void rp_onnx_scale_product(rp_builder *b, rp_onnx_product *product, rp_onnx_scaling input,
                           rp_onnx_scaling weights);

// Sets output 0 to `x` quantised by inputs `first` and the next. Without a zero point, it has the
// type of input `like`.
rp_view rp_onnx_set_quantised(rp_onnx_call *c, rp_onnx_value x, size_t first, size_t like);

// Quantises as DynamicQuantizeLinear does, and returns the codes.
rp_view rp_onnx_quantise_dynamically(rp_onnx_call *c, rp_view x, rp_onnx_scaling *out_scaling);

#endif
