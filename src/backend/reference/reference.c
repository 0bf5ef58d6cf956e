#include "backend/reference/reference.h"

#include "backend/reference/primitives.h"
#include "base/budget.h"

rp_status rp_reference_evaluate(const rp_graph *graph, const rp_node *node,
                                const void *const *inputs, void *output)
{
    static rp_status (*const kernels[RP_PRIMITIVE_COUNT])(const rp_reference_call *) = {
        [RP_PRIMITIVE_MAP] = rp_reference_map,
        [RP_PRIMITIVE_COPY] = rp_reference_copy,
        [RP_PRIMITIVE_REDUCE] = rp_reference_reduce,
        [RP_PRIMITIVE_SCAN] = rp_reference_scan,
        [RP_PRIMITIVE_GATHER] = rp_reference_gather,
        [RP_PRIMITIVE_SCATTER] = rp_reference_scatter,
        [RP_PRIMITIVE_SORT] = rp_reference_sort,
        [RP_PRIMITIVE_MATMUL] = rp_reference_matmul,
        [RP_PRIMITIVE_CONV] = rp_reference_conv,
        [RP_PRIMITIVE_POOL] = rp_reference_pool,
        [RP_PRIMITIVE_RESAMPLE] = rp_reference_resample,
        [RP_PRIMITIVE_NORMALISE] = rp_reference_normalise,
        [RP_PRIMITIVE_ATTENTION] = rp_reference_attention,
        [RP_PRIMITIVE_ROTATE] = rp_reference_rotate,
        [RP_PRIMITIVE_SQUEEZE_EXCITE] = rp_reference_squeeze_excite,
        [RP_PRIMITIVE_RECURRENT] = rp_reference_recurrent,
        [RP_PRIMITIVE_DYNAMIC_MATMUL] = rp_reference_dynamic_matmul,
        [RP_PRIMITIVE_SAMPLE] = rp_reference_sample,
    };

    if (node->primitive == RP_PRIMITIVE_CUSTOM)
        return node->custom.ops->run(graph, node, inputs, output);

    rp_reference_call call = {.node = node};
    call.output = (rp_operand){&node->output, rp_graph_value(graph, &node->output)->dtype, output};
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        const rp_view *view = &node->inputs[i];
        if (view->value)
            call.inputs[i] =
                (rp_operand){view, rp_graph_value(graph, view)->dtype, (void *)inputs[i]};
    }
    RP_TRY(kernels[node->primitive](&call));
    return rp_budget_check();
}

rp_status rp_reference_fold(void *context, const rp_graph *graph, const rp_node *node,
                            const void *const *inputs, void *output)
{
    (void)context;
    return rp_reference_evaluate(graph, node, inputs, output);
}
