#include "job/dataflow.h"

#include <stdlib.h>
#include <string.h>

#include "support/scratch.h"

static int compare_names(const void *left, const void *right)
{
    return strcmp((*(flow_tensor *const *)left)->name, (*(flow_tensor *const *)right)->name);
}

flow_tensor *find_tensor(const dataflow *flow, const char *name)
{
    const flow_tensor *key = &(flow_tensor){name};
    flow_tensor **found =
        bsearch(&key, flow->by_name, flow->tensor_count, sizeof(flow_tensor *), compare_names);
    return found ? *found : NULL;
}

static void list_tensor(dataflow *flow, flow_tensor *tensor)
{
    flow->by_name = scratch_extend(flow->by_name, flow->tensor_count, sizeof(flow_tensor *));
    flow->by_name[flow->tensor_count++] = tensor;
}

static void add_node(dataflow *flow, const rp_model_node *source)
{
    flow_node *node = &flow->nodes[flow->node_count++];
    node->source = source;
    node->outputs = scratch_alloc(source->output_count, sizeof *node->outputs);
    for (size_t i = 0; i < source->output_count; i++) {
        if (*source->outputs[i]) {
            node->outputs[node->output_count] = (flow_tensor){source->outputs[i], node};
            list_tensor(flow, &node->outputs[node->output_count++]);
        }
    }
}

static void add_edge(flow_tensor *tensor, flow_node *reader)
{
    for (size_t i = 0; i < reader->input_count; i++) {
        if (reader->inputs[i] == tensor)
            return;
    }
    reader->inputs = scratch_extend(reader->inputs, reader->input_count, sizeof(flow_tensor *));
    reader->inputs[reader->input_count++] = tensor;
    tensor->used = true;
    for (size_t i = 0; i < reader->output_count; i++)
        reader->outputs[i].varies |= tensor->varies;
}

static void connect_all(const rp_model *model, dataflow *flow)
{
    const rp_model_node *source;
    for (size_t index = 0, seen = 0; (source = rp_model_get_node(model, index)); index++) {
        seen += source->depth == 0;
        flow_node *reader = &flow->nodes[seen - 1];
        for (size_t i = 0; i < source->input_count; i++) {
            flow_tensor *tensor = find_tensor(flow, source->inputs[i]);
            // A branch may have a tensor of its own with the name of a later one outside.
            if (tensor && (!tensor->producer || tensor->producer < reader))
                add_edge(tensor, reader);
        }
    }
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_output(model, i)); i++) {
        flow_tensor *tensor = find_tensor(flow, port->name);
        if (tensor)
            tensor->used = true;
    }
}

dataflow trace_dataflow(const rp_model *model)
{
    const rp_model_info *info = rp_model_get_info(model);
    dataflow flow = {.nodes = scratch_alloc(info->node_count, sizeof *flow.nodes),
                     .inputs = scratch_alloc(info->input_count, sizeof *flow.inputs),
                     .by_name = scratch_alloc(0, sizeof(flow_tensor *))};
    for (size_t i = 0; i < info->input_count; i++) {
        flow.inputs[i] = (flow_tensor){rp_model_get_input(model, i)->name, .varies = true};
        list_tensor(&flow, &flow.inputs[i]);
    }
    for (size_t i = 0; i < info->node_count; i++) {
        if (rp_model_get_node(model, i)->depth == 0)
            add_node(&flow, rp_model_get_node(model, i));
    }
    qsort(flow.by_name, flow.tensor_count, sizeof(flow_tensor *), compare_names);
    connect_all(model, &flow);
    return flow;
}

word_list list_results(const flow_node *nodes, size_t count)
{
    word_list names = {0};
    for (const flow_node *node = nodes; node < nodes + count; node++) {
        for (size_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i].varies && node->outputs[i].used)
                add_word(&names, node->outputs[i].name);
        }
    }
    return names;
}
