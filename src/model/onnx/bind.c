// Binding each node of a parsed model to the operator or function that will lower it.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "model/onnx/operators.h"

static int compare_with_function(const void *name, const void *function)
{
    return strcmp(name, ((const rp_onnx_function *)function)->name);
}

// Finds what runs the node, or else says why nothing does.
static rp_status bind_node(rp_model *model, rp_onnx_node *node)
{
    rp_model_node *about = &node->about;
    const rp_onnx_document *document = model->parsed;
    int64_t opset = node->imported_opset;
    bool is_default_domain = !strchr(about->op, '.');
    const rp_onnx_operator *op = rp_onnx_find_operator(about->op);
    if (!op || !is_default_domain)
        node->function = bsearch(about->op, document->functions, document->function_count,
                                 sizeof *document->functions, compare_with_function);
    if (!op)
        RP_TRY(rp_onnx_bind_custom(model, node));
    if (node->op)
        node->function = NULL;
    if (node->op || node->function)
        return RP_OK;

    if (!op)
        about->unsupported = rp_onnx_why_unsupported(about->op);
    else if (is_default_domain && (opset < RP_ONNX_OLDEST_OPSET || opset > RP_ONNX_NEWEST_OPSET))
        about->unsupported =
            rp_pool_format(&model->pool, "its opset is %" PRId64 ", and Redpoll reads %d to %d",
                           opset, RP_ONNX_OLDEST_OPSET, RP_ONNX_NEWEST_OPSET);
    else if (is_default_domain && opset < op->since_opset)
        about->unsupported =
            rp_pool_format(&model->pool, "it exists from opset %d on, and the model has %" PRId64,
                           op->since_opset, opset);
    else
        node->op = op;
    node->opset = (int)RP_CLAMP(opset, 0, RP_ONNX_NEWEST_OPSET);
    return node->op || about->unsupported ? RP_OK : RP_ERROR_MEMORY;
}

// The parser has kept the graphs within the nesting limit, which bounds this recursion.
static rp_status bind_graph(rp_model *model, const rp_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        rp_onnx_node *node = &graph->nodes[i];
        RP_TRY(bind_node(model, node));
        for (size_t j = 0; j < node->attribute_count; j++) {
            if (rp_onnx_holds_graph(&node->attributes[j]))
                RP_TRY(bind_graph(model, node->attributes[j].graph));
        }
    }
    return RP_OK;
}

rp_status rp_onnx_bind(rp_model *model)
{
    const rp_onnx_document *document = model->parsed;
    for (size_t i = 0; i < document->function_count; i++)
        RP_TRY(bind_graph(model, &document->functions[i].body));
    return bind_graph(model, &document->graph);
}
