#include "backend/reference/reference.h"

#include "backend/host/host.h"
#include "backend/reference/primitives.h"
#include "base/budget.h"

bool rp_reference_next(const rp_reference_call *call, int64_t *at)
{
    const rp_shape *shape = &call->output.view->shape;
    return rp_index_next(shape, at) && (at[shape->rank - 1] || rp_budget_check() == RP_OK);
}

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
        [RP_PRIMITIVE_SQUEEZE_EXCITE] = rp_reference_excite,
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

rp_status rp_reference_backend_create(const rp_backend_options *options, rp_backend **out_backend)
{
    static const rp_backend_ops ops = {
        .refusal = rp_host_refusal,
        .compile = rp_host_compile,
        .run = rp_host_run,
        .discard = rp_host_discard,
        .destroy = rp_host_destroy,
    };

    *out_backend = NULL;
    rp_host_backend *host = rp_alloc(1, sizeof *host);
    if (!host)
        return RP_ERROR_MEMORY;
    host->base = (rp_backend){&ops, .device = "reference", .device_name = "plain C", .threads = 1};
    return rp_host_open(host, options, out_backend);
}
