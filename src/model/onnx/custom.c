// The nodes that users' operators run.
#include "model/common/custom.h"
#include "model/onnx/operators.h"

typedef struct binding {
    rp_onnx_operator op; // It comes first, so that a node's operator is also its binding.
    rp_user_node node;
} binding;

static rp_view lower_custom(rp_onnx_call *c)
{
    for (size_t i = 0; i < c->node->attribute_count; i++) {
        if (c->node->attributes[i].reference)
            return rp_build_fail(c->b, RP_ERROR_UNSUPPORTED,
                                 "a custom operator cannot take a function's attribute");
    }
    c->attributes_read = UINT64_MAX; // The callbacks read the attributes, so none is refused.
    const rp_user_node *node = &((const binding *)c->node->op)->node;
    rp_view inputs[RP_MAX_OPERATOR_INPUTS] = {0};
    for (size_t i = 0; i < c->input_count; i++)
        inputs[i] = rp_onnx_input(c, i);
    for (size_t i = 0; i < c->output_count; i++) {
        if (rp_onnx_wants(c, i))
            rp_onnx_set(c, i, rp_user_node_output(c->b, node, inputs, i, RP_DTYPE_UNKNOWN));
    }
    return RP_NO_VIEW;
}

static rp_operator_attribute get_attribute(const void *owner, const char *name)
{
    const rp_onnx_node *node = owner;
    const rp_onnx_attribute *found =
        rp_onnx_find_attribute(node->attributes, node->attribute_count, name);
    switch (found ? found->kind : RP_ATTRIBUTE_TYPE) {
    case RP_ATTRIBUTE_INT:
    case RP_ATTRIBUTE_INTS:
        return (rp_operator_attribute){found->count, .integers = found->integers};
    case RP_ATTRIBUTE_FLOAT:
    case RP_ATTRIBUTE_FLOATS: return (rp_operator_attribute){found->count, .floats = found->floats};
    case RP_ATTRIBUTE_STRING:
    case RP_ATTRIBUTE_STRINGS:
        return (rp_operator_attribute){found->count, .strings = found->strings};
    default: return (rp_operator_attribute){0};
    }
}

rp_status rp_onnx_bind_custom(rp_model *model, rp_onnx_node *node)
{
    const rp_user_operator *op = rp_user_operator_find(node->about.op);
    if (!op)
        return RP_OK;
    binding *bound = rp_pool_alloc(&model->pool, 1, sizeof *bound);
    if (!bound)
        return RP_ERROR_MEMORY;
    bound->op = (rp_onnx_operator){node->about.op, lower_custom, .since_opset = 1,
                                   .optional_inputs = RP_MAX_OPERATOR_INPUTS};
    bound->node = (rp_user_node){op, &node->about, get_attribute, node};
    node->op = &bound->op;
    return RP_OK;
}

static bool is_own_operator(const char *name)
{
    return rp_onnx_find_operator(name) != NULL;
}

// Only ONNX's names can be taken, since a TFLite file marks which of its operators are custom.
rp_status rp_operator_register(const rp_operator *custom)
{
    return rp_user_operator_add(custom, is_own_operator);
}
