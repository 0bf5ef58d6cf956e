// Activations by name, for the operators that take one as an attribute.
#ifndef RP_MODEL_ONNX_OPERATORS_FUNCTIONS_H
#define RP_MODEL_ONNX_OPERATORS_FUNCTIONS_H

#include "model/common/functions.h"

// The attributes that give a function's alpha and beta, or NULL, and their defaults.
typedef struct rp_onnx_parameters {
    const char *alpha_name;
    double alpha;
    const char *beta_name;
    double beta;
} rp_onnx_parameters;

extern const rp_onnx_parameters rp_onnx_function_parameters[RP_FUNCTION_COUNT];

// Finds an activation by its operator's name, in any case. An unknown one is an error.
rp_function_kind rp_onnx_find_activation(rp_builder *b, const char *name);

#endif
