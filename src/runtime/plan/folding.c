#include "runtime/plan/folding.h"

#include "backend/reference/reference.h"

// The reference finishes a node with less work than this before the CPU could choose and prepare an
// algorithm.
static const uint64_t worthwhile_bytes = 1 << 11;
static const uint64_t worthwhile_flops = 1 << 12;

static _Thread_local rp_folder *current;

static rp_status run_on(rp_backend *backend, const rp_graph *graph, rp_tensor *output)
{
    rp_executable *executable;
    RP_TRY(backend->ops->compile(backend, graph, &executable));
    rp_status status = backend->ops->run(backend, executable, NULL, &output, NULL);
    backend->ops->discard(backend, executable);
    return status;
}

rp_status rp_fold_node(void *context, const rp_graph *graph, const rp_node *node,
                       const void *const *inputs, void *output)
{
    if (rp_node_bytes(graph, node) < worthwhile_bytes && rp_node_flops(node) < worthwhile_flops)
        return rp_reference_evaluate(graph, node, inputs, output);

    rp_folder *folder = context ? context : current;
    if (!folder) {
        rp_folder own;
        rp_folder_begin(&own);
        rp_status status = rp_fold_node(&own, graph, node, inputs, output);
        rp_folder_end(&own);
        return status;
    }
    if (!folder->cpu)
        RP_TRY(rp_cpu_backend_create(&(rp_backend_options){.threads = 1}, &folder->cpu));

    // A graph of this node alone. Value 1 is its output, and its inputs follow.
    const rp_value *result = rp_graph_value(graph, &node->output);
    rp_value values[2 + RP_NODE_MAX_INPUTS] = {[1] = {result->dtype, result->count}};
    rp_node lone = *node;
    rp_graph part = {values, 2, .nodes = &lone, 1, .outputs = {&lone.output.value, 1}};
    lone.output.value = 1;
    lone.origin = NULL; // The importer names the node.
    for (rp_view *input = lone.inputs; input < lone.inputs + RP_NODE_MAX_INPUTS; input++) {
        if (input->value) {
            values[part.value_count] = *rp_graph_value(graph, input);
            input->value = (rp_value_id)part.value_count++;
        }
    }

    rp_tensor *tensor;
    RP_TRY(rp_tensor_wrap(values[1].dtype, 1, &values[1].count, output,
                          rp_value_byte_size(&values[1]), &tensor));
    rp_status status = run_on(folder->cpu, &part, tensor);
    rp_tensor_release(tensor);
    return status;
}

void rp_folder_begin(rp_folder *folder)
{
    *folder = (rp_folder){.outer = current};
    current = folder;
}

rp_backend *rp_folder_take_cpu(rp_folder *folder)
{
    const uint64_t most_bytes = 1 << 16;
    rp_backend *cpu = folder->cpu;
    if (!cpu || cpu->arena_bytes > most_bytes)
        return NULL;
    folder->cpu = NULL;
    return cpu;
}

void rp_folder_end(rp_folder *folder)
{
    if (folder->cpu)
        folder->cpu->ops->destroy(folder->cpu);
    current = folder->outer;
}
