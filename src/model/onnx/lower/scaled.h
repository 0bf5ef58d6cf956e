// Real tensors that are still in integers.
//
// A quantised model in the QDQ form puts DequantizeLinear before each float operator and
// QuantizeLinear after it. So those operators only describe their result here, and a QuantizeLinear
// that finds such a description does the whole of it in integers. Any other reader gets floats.
#ifndef RP_MODEL_ONNX_LOWER_SCALED_H
#define RP_MODEL_ONNX_LOWER_SCALED_H

#include "model/common/windows.h"
#include "model/onnx/lower/operator.h"

// A real number is (code - zero) * scale. Both broadcast to the codes, and `zero` may be absent.
typedef struct rp_onnx_scaling {
    rp_view scale, zero;
} rp_onnx_scaling;

// A convolution or matmul of bytes, whose sums are scaled, offset and clamped.
typedef struct rp_onnx_product {
    rp_view input, weights; // Both have their channels last.
    rp_windows windows;     // Their rank is 0 for a matmul.
    int64_t groups;
    rp_quantisation sums; // The zero points, the integer bias and the scale.
    rp_view offset;       // A bias that is not on the scale of the sums.
    double low, high;
    // The node that described the product. A later node may be the one that has it computed.
    const rp_model_node *origin;
} rp_onnx_product;

// The value that points here has the codes as its view, or else the product's input.
typedef struct rp_onnx_scaled {
    rp_onnx_scaling scaling;
    const rp_onnx_type *code_type;
    bool is_product;
    rp_onnx_product product;
    rp_view result; // It is absent until the tensor is computed, or has a recipe.
} rp_onnx_scaled;

rp_onnx_value rp_onnx_dequantise(rp_onnx_call *c, rp_onnx_value codes, rp_onnx_scaling scaling,
                                 const rp_onnx_type *type);

// `x` is a value of any kind, and the result a tensor of `type`.
rp_onnx_value rp_onnx_quantise(rp_onnx_call *c, rp_onnx_value x, rp_onnx_scaling scaling,
                               const rp_onnx_type *type);

// Computes the working form of a value that has a description.
rp_view rp_onnx_evaluate_scaled(rp_builder *b, const rp_onnx_value *value);

// These make a product of codes, with no zero points, scale or bias yet.
rp_onnx_product rp_onnx_read_conv(rp_onnx_call *c, rp_view x, rp_view weights);
rp_onnx_product rp_onnx_matmul_product(rp_view x, rp_view weights);

// Computes the int32 sums of a product, in the model's own layout.
rp_view rp_onnx_product_sums(rp_builder *b, const rp_onnx_product *product);

// Computes the same sums, rescaled to bytes as `quantisation` says.
rp_view rp_onnx_product_codes(rp_builder *b, const rp_onnx_product *product,
                              const rp_quantisation *quantisation);

rp_onnx_value rp_onnx_product_value(rp_onnx_call *c, const rp_onnx_product *product,
                                    const rp_onnx_type *type);

// Lowers a float operator whose first input has a description, if it can do so in integers.
bool rp_onnx_lower_in_integers(rp_onnx_call *c);

#endif
