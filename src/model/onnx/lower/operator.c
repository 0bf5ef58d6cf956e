#include "model/onnx/lower/operator.h"

#include <string.h>

const rp_onnx_operator *rp_onnx_find_in_table(const rp_onnx_operator *table, const char *name)
{
    for (const rp_onnx_operator *op = table; op->name; op++) {
        if (*op->name == *name && strcmp(op->name, name) == 0)
            return op;
    }
    return NULL;
}

rp_view rp_onnx_lower_as(rp_onnx_call *c, const rp_onnx_operator *op, int opset,
                         rp_onnx_value *inputs, size_t input_count)
{
    if (!rp_build_ok(c->b))
        return RP_NO_VIEW;
    rp_onnx_call inner = *c;
    inner.opset = opset;
    inner.variant = op->variant;
    inner.substitutes = inputs;
    inner.input_count = input_count;
    rp_view first = op->lower(&inner);
    c->attributes_read = inner.attributes_read;
    c->scratch = inner.scratch;
    return first;
}
