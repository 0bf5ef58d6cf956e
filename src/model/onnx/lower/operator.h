// An entry in the table of operators.
#ifndef RP_MODEL_ONNX_LOWER_OPERATOR_H
#define RP_MODEL_ONNX_LOWER_OPERATOR_H

#include <limits.h>

#include "model/onnx/lower/call.h"

enum {
    RP_ANY_NUMBER = INT_MAX
};

typedef struct rp_onnx_operator {
    const char *name; // It follows the domain and a dot, unless the domain is the default one.
    rp_view (*lower)(rp_onnx_call *c);
    int variant;            // Tells apart the operators that share a lowering.
    int since_opset;        // The first opset that has the operator.
    size_t inputs;          // How many inputs a node must have.
    size_t optional_inputs; // How many more it may have, or RP_ANY_NUMBER.
    const char *note;       // A limit or a cost, for the manual's list of operators.
} rp_onnx_operator;

// Searches a table that ends with an entry of no name. Returns NULL if the operator is not there.
const rp_onnx_operator *rp_onnx_find_in_table(const rp_onnx_operator *table, const char *name);

// Lowers the node, with its own attributes, as another operator with other inputs.
rp_view rp_onnx_lower_as(rp_onnx_call *c, const rp_onnx_operator *op, int opset,
                         rp_onnx_value *inputs, size_t input_count);

#endif
