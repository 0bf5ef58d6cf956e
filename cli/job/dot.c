#include "job/dot.h"

#include "job/dataflow.h"
#include "support/scratch.h"
#include "support/tensors.h"
#include "support/text.h"

// Names go only into quoted labels. Identifiers are numbers.
static void write_box(FILE *stream, const char *id, const char *attributes,
                      const char *const *lines)
{
    fprintf(stream, "  %s [%s, label=%s", id, attributes, dot_string(*lines));
    while (*++lines)
        fprintf(stream, " + \"\\n\" + %s", dot_string(*lines));
    fputs("];\n", stream);
}

static void write_port(FILE *stream, const char *id, const rp_port *port)
{
    const char *type = format("%s %s", rp_dtype_name(port->dtype), port_shape_text(port));
    write_box(stream, id, "shape=ellipse, fillcolor=lightblue",
              (const char *[]){port->name, type, NULL});
}

static void write_edge(FILE *stream, const dataflow *flow, const flow_tensor *tensor,
                       const char *to)
{
    if (tensor && tensor->varies)
        fprintf(stream, "  %s%td -> %s;\n", tensor->producer ? "node" : "input",
                tensor->producer ? tensor->producer - flow->nodes : tensor - flow->inputs, to);
}

// Finds a layer for each node that is not fused into another. A layer that fell back to another
// device is preferred.
static const rp_layer **find_layers(const dataflow *flow, const rp_session *session)
{
    const rp_layer **layers = scratch_alloc(flow->node_count, sizeof(const rp_layer *)), *layer;
    for (size_t i = 0; session && (layer = rp_session_get_layer(session, i)); i++) {
        bool named = layer->node && layer->node->output_count;
        const flow_tensor *tensor = named ? find_tensor(flow, layer->node->outputs[0]) : NULL;
        if (!tensor || !tensor->producer)
            continue;
        const rp_layer **kept = &layers[tensor->producer - flow->nodes];
        if (!*kept || layer->fallback)
            *kept = layer;
    }
    return layers;
}

static void write_node(FILE *stream, const dataflow *flow, size_t index, const rp_layer *layer)
{
    const flow_node *node = &flow->nodes[index];
    const rp_model_node *source = node->source;
    if (!source->unsupported && !(node->output_count && node->outputs[0].varies))
        return;
    const char *colour = source->unsupported        ? "salmon"
                         : layer && layer->fallback ? "gold"
                                                    : "white";
    const char *id = format("node%zu", index);
    write_box(stream, id, format("fillcolor=%s", colour),
              (const char *[]){source->op, source->name, layer ? layer->device : NULL, NULL});
    for (size_t i = 0; i < node->input_count; i++)
        write_edge(stream, flow, node->inputs[i], id);
}

void write_dot(FILE *stream, const rp_model *model, const rp_session *session)
{
    dataflow flow = trace_dataflow(model);
    const rp_layer **layers = find_layers(&flow, session);
    const rp_port *port;
    fputs("digraph model {\n  node [shape=box, style=filled, fontname=\"sans-serif\"];\n", stream);
    for (size_t i = 0; (port = rp_model_get_input(model, i)); i++)
        write_port(stream, format("input%zu", i), port);
    for (size_t i = 0; i < flow.node_count; i++)
        write_node(stream, &flow, i, layers[i]);
    for (size_t i = 0; (port = rp_model_get_output(model, i)); i++) {
        const char *id = format("output%zu", i);
        write_port(stream, id, port);
        write_edge(stream, &flow, find_tensor(&flow, port->name), id);
    }
    fputs("}\n", stream);
}
