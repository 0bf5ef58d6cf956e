// A network is written as ONNX as it grows, and building it loads that. So it runs, differentiates
// and saves as any model does.
#include "redpoll/network.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/tensor.h"
#include "model/onnx/document.h"
#include "model/onnx/write/writer.h"
#include "redpoll/buffer.h"

enum {
    IR_VERSION = 9,
    OPSET = 20
};

struct rp_network {
    rp_layout layout;
    rp_proto_writer graph;
    rp_memory_pool pool;
    const char **names; // Each term has one.
    size_t term_count, term_capacity;
    rp_status status;
    char message[RP_MESSAGE_CAPACITY];
};

// A list of attributes ends with one that has no name.
typedef struct attribute {
    const char *name;
    rp_onnx_attribute_kind kind;
    size_t count;
    const int64_t *integers;
    float real;
} attribute;

static attribute integer_attribute(const char *name, const int64_t *value)
{
    return (attribute){name, RP_ATTRIBUTE_INT, 1, value};
}

static attribute list_attribute(const char *name, size_t count, const int64_t *values)
{
    return (attribute){name, RP_ATTRIBUTE_INTS, count, values};
}

// Keeps the first failure. True if there has been none.
static bool check(rp_network *network, rp_status status)
{
    if (network && network->status == RP_OK && status != RP_OK) {
        network->status = status;
        snprintf(network->message, sizeof network->message, "%s", rp_last_error());
    }
    return network && network->status == RP_OK;
}

static bool require(rp_network *network, bool holds, const char *what)
{
    return check(network, holds ? RP_OK : rp_fail(RP_ERROR_ARGUMENT, "%s", what)) && holds;
}

rp_status rp_network_create(rp_layout layout, rp_network **out_network)
{
    if (!out_network)
        return rp_fail(RP_ERROR_ARGUMENT, "out_network is NULL");
    *out_network = NULL;
    if (layout != RP_LAYOUT_NCHW && layout != RP_LAYOUT_NHWC)
        return rp_fail(RP_ERROR_ARGUMENT, "%d is not a layout", (int)layout);
    *out_network = rp_alloc(1, sizeof **out_network);
    if (!*out_network)
        return RP_ERROR_MEMORY;
    (*out_network)->layout = layout;
    return RP_OK;
}

void rp_network_release(rp_network *network)
{
    if (!network)
        return;
    rp_free(network->graph.bytes);
    rp_free(network->names);
    rp_pool_free(&network->pool);
    rp_free(network);
}

rp_status rp_network_build(rp_network *network, rp_model **out_model)
{
    if (out_model)
        *out_model = NULL;
    if (!network)
        return rp_fail(RP_ERROR_ARGUMENT, "network is NULL");
    if (!check(network, rp_proto_writer_check(&network->graph)))
        return rp_fail(network->status, "%s", network->message);

    rp_proto_writer model = {0};
    rp_proto_write_integer(&model, MODEL_IR_VERSION, IR_VERSION);
    rp_proto_write_text(&model, MODEL_PRODUCER, "redpoll");
    size_t graph = rp_proto_open(&model, MODEL_GRAPH);
    rp_proto_write_text(&model, GRAPH_NAME, "network");
    rp_proto_write_raw(&model, network->graph.bytes, network->graph.size);
    rp_proto_close(&model, graph);
    size_t opset = rp_proto_open(&model, MODEL_OPSET);
    rp_proto_write_integer(&model, OPSET_VERSION, OPSET);
    rp_proto_close(&model, opset);

    rp_status status = rp_proto_writer_check(&model);
    if (status == RP_OK)
        status = rp_model_load_memory(model.bytes, model.size, NULL, out_model);
    rp_free(model.bytes);
    return status;
}

// A term with no name is called after its number.
static rp_term add_term(rp_network *network, const char *name)
{
    if (!check(network, RP_OK))
        return 0;
    size_t term = network->term_count + 1;
    name = name ? rp_pool_format(&network->pool, "%s", name)
                : rp_pool_format(&network->pool, "%%%zu", term);
    if (!name || !rp_reserve(&network->names, &network->term_capacity, term + 1, sizeof name)) {
        check(network, RP_ERROR_MEMORY);
        return 0;
    }
    network->names[0] = "";
    network->names[term] = name;
    network->term_count = term;
    return (rp_term)term;
}

static rp_term add_named_term(rp_network *network, const char *name)
{
    return require(network, name && *name && *name != '%', "a name is missing, or starts with '%'")
               ? add_term(network, name)
               : 0;
}

static void write_attribute(rp_proto_writer *graph, const attribute *a)
{
    size_t opened = rp_proto_open(graph, NODE_ATTRIBUTE);
    rp_proto_write_text(graph, ATTRIBUTE_NAME, a->name);
    if (a->kind == RP_ATTRIBUTE_FLOAT)
        rp_proto_write_float(graph, ATTRIBUTE_FLOAT, a->real);
    for (size_t i = 0; i < a->count; i++)
        rp_proto_write_integer(graph, a->kind == RP_ATTRIBUTE_INT ? ATTRIBUTE_INT : ATTRIBUTE_INTS,
                               a->integers[i]);
    rp_proto_write_integer(graph, ATTRIBUTE_KIND, a->kind);
    rp_proto_close(graph, opened);
}

static rp_term write_node(rp_network *network, rp_term result, const char *op, size_t count,
                          const rp_term *operands, const attribute *attributes)
{
    while (count > 1 && operands[count - 1] == 0)
        count--;
    for (size_t i = 0; result && i < count; i++)
        require(network, operands[i] < result && (operands[i] || i > 0),
                "an operand is not a term of this network");
    if (!result || network->status != RP_OK)
        return 0;

    rp_proto_writer *graph = &network->graph;
    size_t node = rp_proto_open(graph, GRAPH_NODE);
    for (size_t i = 0; i < count; i++)
        rp_proto_write_text(graph, NODE_INPUT, network->names[operands[i]]);
    rp_proto_write_text(graph, NODE_OUTPUT, network->names[result]);
    rp_proto_write_text(graph, NODE_OP, op);
    for (; attributes && attributes->name; attributes++)
        write_attribute(graph, attributes);
    rp_proto_close(graph, node);
    return result;
}

static rp_term add_node(rp_network *network, const char *op, size_t count, const rp_term *operands,
                        const attribute *attributes)
{
    return write_node(network, add_term(network, NULL), op, count, operands, attributes);
}

static bool require_list(rp_network *network, size_t count, const int64_t *list)
{
    return require(network, count <= RP_MAX_RANK && (list || !count),
                   "a shape or a list of axes is NULL or too long");
}

static rp_term add_integers(rp_network *network, rp_shape shape, const int64_t *values)
{
    rp_term term = add_term(network, NULL);
    if (term)
        rp_onnx_write_tensor(&network->graph, GRAPH_INITIALIZER, network->names[term], RP_INT64,
                             &shape, values, (size_t)rp_shape_count(&shape) * sizeof *values);
    return term;
}

rp_term rp_network_input(rp_network *network, const char *name, rp_dtype dtype, size_t rank,
                         const int64_t *shape)
{
    rp_term term = require_list(network, rank, shape) ? add_named_term(network, name) : 0;
    if (term)
        rp_onnx_write_port(&network->graph, GRAPH_INPUT, name, dtype, rank, shape);
    return term;
}

rp_term rp_network_weight(rp_network *network, const char *name, rp_tensor *values)
{
    rp_term term =
        require(network, values, "a weight's values are NULL") ? add_named_term(network, name) : 0;
    if (!term)
        return 0;
    void *data = rp_alloc(values->byte_size, 1);
    if (check(network, data ? rp_tensor_read(values, 0, data, values->byte_size) : RP_ERROR_MEMORY))
        rp_onnx_write_tensor(&network->graph, GRAPH_INITIALIZER, name, values->dtype,
                             &values->shape, data, values->byte_size);
    rp_free(data);
    return network->status == RP_OK ? term : 0;
}

void rp_network_output(rp_network *network, const char *name, rp_term term)
{
    if (!write_node(network, add_named_term(network, name), "Identity", 1, &term, NULL))
        return;
    size_t output = rp_proto_open(&network->graph, GRAPH_OUTPUT);
    rp_proto_write_text(&network->graph, VALUE_NAME, name);
    rp_proto_close(&network->graph, output);
}

// ONNX's images have the channels first. Lowering turns these transposes into strides.
static rp_term move_channels(rp_network *network, rp_term image, bool to_front)
{
    static const int64_t orders[][4] = {{0, 2, 3, 1}, {0, 3, 1, 2}};
    bool is_last = network && network->layout == RP_LAYOUT_NHWC;
    return is_last ? rp_network_transpose(network, image, 4, orders[to_front]) : image;
}

// `size` is NULL for a conv, whose weights give the window's size.
static rp_term add_window(rp_network *network, const char *op, const rp_term *terms,
                          const int64_t *size, const rp_window_options *given)
{
    rp_window_options o;
    bool is_transposed = strcmp(op, "ConvTranspose") == 0;
    if (!check(network, rp_options_read(given, &o, sizeof o, "rp_window_options")) ||
        !require(network,
                 (!size || !o.groups) &&
                     (is_transposed || !(o.output_padding[0] | o.output_padding[1])),
                 "groups are for a conv, and output padding for a transposed one"))
        return 0;

    const int64_t strides[] = {RP_MAX(o.stride[0], 1), RP_MAX(o.stride[1], 1)};
    const int64_t dilations[] = {RP_MAX(o.dilation[0], 1), RP_MAX(o.dilation[1], 1)};
    const int64_t pads[] = {o.pad_before[0], o.pad_before[1], o.pad_after[0], o.pad_after[1]};
    const int64_t added[] = {o.output_padding[0], o.output_padding[1]};
    const int64_t groups = RP_MAX(o.groups, 1);
    const attribute attributes[] = {
        list_attribute("strides", 2, strides),
        list_attribute("dilations", 2, dilations),
        list_attribute("pads", 4, pads),
        size ? list_attribute("kernel_shape", 2, size) : integer_attribute("group", &groups),
        list_attribute(is_transposed ? "output_padding" : NULL, 2, added),
        {0},
    };
    rp_term operands[] = {move_channels(network, terms[0], true), 0, terms[2]};
    operands[1] = size ? 0 : move_channels(network, terms[1], true);
    return move_channels(network, add_node(network, op, 3, operands, attributes), false);
}

rp_term rp_network_conv(rp_network *network, rp_term image, rp_term weights, rp_term bias,
                        const rp_window_options *options)
{
    return add_window(network, "Conv", (rp_term[]){image, weights, bias}, NULL, options);
}

rp_term rp_network_conv_transposed(rp_network *network, rp_term image, rp_term weights,
                                   rp_term bias, const rp_window_options *options)
{
    return add_window(network, "ConvTranspose", (rp_term[]){image, weights, bias}, NULL, options);
}

rp_term rp_network_max_pool(rp_network *network, rp_term image, uint32_t height, uint32_t width,
                            const rp_window_options *options)
{
    return add_window(network, "MaxPool", (rp_term[3]){image}, (int64_t[]){height, width}, options);
}

rp_term rp_network_average_pool(rp_network *network, rp_term image, uint32_t height, uint32_t width,
                                const rp_window_options *options)
{
    return add_window(network, "AveragePool", (rp_term[3]){image}, (int64_t[]){height, width},
                      options);
}

rp_term rp_network_batch_norm(rp_network *network, rp_term image, rp_term scale, rp_term bias,
                              rp_term mean, rp_term variance, float epsilon)
{
    const rp_term operands[] = {move_channels(network, image, true), scale, bias, mean, variance};
    const attribute attributes[] = {{"epsilon", RP_ATTRIBUTE_FLOAT, .real = epsilon}, {0}};
    return move_channels(network, add_node(network, "BatchNormalization", 5, operands, attributes),
                         false);
}

rp_term rp_network_layer_norm(rp_network *network, rp_term x, rp_term scale, rp_term bias, int axis,
                              float epsilon)
{
    const attribute attributes[] = {integer_attribute("axis", &(int64_t){axis}),
                                    {"epsilon", RP_ATTRIBUTE_FLOAT, .real = epsilon},
                                    {0}};
    return add_node(network, "LayerNormalization", 3, (rp_term[]){x, scale, bias}, attributes);
}

rp_term rp_network_softmax(rp_network *network, rp_term x, int axis)
{
    return add_node(network, "Softmax", 1, &x,
                    (attribute[]){integer_attribute("axis", &(int64_t){axis}), {0}});
}

rp_term rp_network_matmul(rp_network *network, rp_term x, rp_term y)
{
    return rp_network_apply(network, "MatMul", x, y);
}

rp_term rp_network_fft(rp_network *network, rp_term x, int axis, bool is_inverse)
{
    const rp_term operands[] = {x, 0, add_integers(network, (rp_shape){0}, &(int64_t){axis})};
    return add_node(network, "DFT", 3, operands,
                    (attribute[]){integer_attribute("inverse", &(int64_t){is_inverse}), {0}});
}

rp_term rp_network_apply(rp_network *network, const char *op, rp_term x, rp_term y)
{
    return require(network, op, "an operator's name is NULL")
               ? add_node(network, op, 2, (rp_term[]){x, y}, NULL)
               : 0;
}

rp_term rp_network_reduce(rp_network *network, const char *reduction, rp_term x,
                          const int64_t *axes, size_t axis_count)
{
    if (!require(network, reduction, "a reduction's name is NULL") ||
        !require_list(network, axis_count, axes))
        return 0;
    char op[64];
    snprintf(op, sizeof op, "Reduce%s", reduction);
    const rp_term operands[] = {x, add_integers(network, RP_SHAPE((int64_t)axis_count), axes)};
    const attribute attributes[] = {integer_attribute("keepdims", &(int64_t){0}),
                                    integer_attribute("noop_with_empty_axes", &(int64_t){1}),
                                    {0}};
    return add_node(network, op, 2, operands, attributes);
}

rp_term rp_network_reshape(rp_network *network, rp_term x, size_t rank, const int64_t *shape)
{
    if (!require_list(network, rank, shape))
        return 0;
    return rp_network_apply(network, "Reshape", x,
                            add_integers(network, RP_SHAPE((int64_t)rank), shape));
}

rp_term rp_network_transpose(rp_network *network, rp_term x, size_t rank, const int64_t *order)
{
    if (!require_list(network, rank, order))
        return 0;
    return add_node(network, "Transpose", 1, &x,
                    (attribute[]){list_attribute("perm", rank, order), {0}});
}

rp_term rp_network_concat(rp_network *network, const rp_term *parts, size_t count, int axis)
{
    if (!require(network, count && parts, "there is nothing to join"))
        return 0;
    return add_node(network, "Concat", count, parts,
                    (attribute[]){integer_attribute("axis", &(int64_t){axis}), {0}});
}
