// Chooses a TFLite file's main graph, and describes it through the public model API.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "model/tflite/document.h"
#include "model/tflite/fields.h"

enum {
    SCHEMA_VERSION = 3
};

static bool recognises(const uint8_t *bytes, size_t size)
{
    return size >= 8 && memcmp(bytes + 4, "TFL3", 4) == 0;
}

static void skip_weights(rp_weight_file *file)
{
    rp_flat_reader reader = {file->contents.data, file->contents.size, .unread = file};
    if (!recognises(reader.bytes, reader.size))
        return;
    rp_flat_table root = rp_flat_root(&reader);
    size_t count = rp_flat_child_count(root, MODEL_BUFFERS);
    // Buffers that overlap could ask for any amount of work, so this stops at the file's size.
    uint64_t total = 0;
    for (size_t i = 0; i < count && !reader.is_damaged && total < reader.size; i++) {
        rp_flat_table buffer = rp_flat_child_at(root, MODEL_BUFFERS, i);
        rp_flat_vector bytes;
        if (rp_tflite_find_buffer(buffer, &bytes) && bytes.count) {
            rp_weight_file_skip(file, bytes.data, bytes.count);
            total += bytes.count;
        }
    }
}

static bool is_open(const rp_tflite_tensor *tensor, size_t axis)
{
    return axis < tensor->signature.count && rp_tflite_index(tensor->signature, axis) < 0;
}

static rp_port *describe_ports(rp_model *model, rp_tflite_indices indices)
{
    const rp_tflite_graph *graph = model->parsed;
    rp_port *ports = rp_pool_alloc(&model->pool, indices.count, sizeof *ports);
    for (size_t i = 0; ports && i < indices.count; i++) {
        const rp_tflite_tensor *tensor = &graph->tensors[rp_tflite_index(indices, i)];
        ports[i] = (rp_port){
            .name = tensor->name,
            .dtype = tensor->dtype,
            .has_shape = true,
            .rank = (size_t)tensor->shape.rank,
            .scale = (float)rp_tflite_scale(tensor),
            .zero_point = rp_tflite_zero_point(tensor),
        };
        for (size_t axis = 0; axis < ports[i].rank; axis++)
            ports[i].shape[axis] = is_open(tensor, axis) ? -1 : tensor->shape.dims[axis];
        if (tensor->unsupported)
            model->unsupported = tensor->unsupported;
        if (tensor->is_complex || tensor->is_resource)
            model->unsupported = "an input or output cannot be complex, or a resource";
    }
    return ports;
}

// Gives `ports` the names that one of a signature's lists has for them. An output's is no
// alias if it would hide one of the graph's other tensors, which a session can be asked for too.
static rp_status add_aliases(rp_model *model, rp_flat_table signature, int field, rp_port *ports,
                             rp_tflite_indices indices)
{
    for (size_t i = 0; i < RP_MIN(rp_flat_child_count(signature, field), indices.count); i++) {
        rp_flat_table entry = rp_flat_child_at(signature, field, i);
        int64_t tensor = rp_flat_integer(entry, PORT_TENSOR, RP_UINT32, 0);
        const char *alias = rp_tflite_copy_text(model, entry, PORT_NAME);
        if (!alias)
            return RP_ERROR_MEMORY;
        size_t at = 0;
        while (at < indices.count &&
               (rp_tflite_index(indices, at) != tensor || ports[at].signature_name))
            at++;
        if (at == indices.count)
            continue;
        ports[at].signature_name = alias;
        int32_t namesake = rp_tflite_find_tensor(model->parsed, alias);
        if (field == SIGNATURE_INPUTS || namesake < 0 || namesake == tensor)
            ports[at].alias = alias;
    }
    return RP_OK;
}

static rp_status list_signatures(rp_model *model, rp_flat_table root)
{
    size_t count = rp_flat_child_count(root, MODEL_SIGNATURES);
    model->signatures = rp_pool_alloc(&model->pool, count, sizeof(const char *));
    if (!model->signatures)
        return RP_ERROR_MEMORY;
    for (; model->signature_count < count; model->signature_count++) {
        rp_flat_table signature = rp_flat_child_at(root, MODEL_SIGNATURES, model->signature_count);
        const char *key = rp_tflite_copy_text(model, signature, SIGNATURE_KEY);
        if (!key)
            return RP_ERROR_MEMORY;
        model->signatures[model->signature_count] = key;
    }
    return RP_OK;
}

// Returns the signature that is named, or else the default: "serving_default", or failing that the
// first subgraph's, which an empty name asks for. The table is absent if there is none.
static rp_flat_table choose_signature(rp_model *model, rp_flat_table root, const char *name)
{
    rp_flat_table chosen = {root.reader};
    for (size_t i = 0; i < model->signature_count; i++) {
        rp_flat_table signature = rp_flat_child_at(root, MODEL_SIGNATURES, i);
        bool is_named = strcmp(model->signatures[i], name ? name : "serving_default") == 0;
        if (is_named || ((!name || !*name) && !chosen.position &&
                         rp_flat_integer(signature, SIGNATURE_SUBGRAPH, RP_UINT32, 0) == 0)) {
            chosen = signature;
            model->info.signature = model->signatures[i];
        }
    }
    return chosen;
}

static rp_status list_tensors(rp_model *model, const rp_tflite_graph *graph)
{
    model->tensors = rp_pool_alloc(&model->pool, graph->tensor_count, sizeof *model->tensors);
    if (!model->tensors)
        return RP_ERROR_MEMORY;
    for (; model->tensor_count < graph->tensor_count; model->tensor_count++) {
        const rp_tflite_tensor *tensor = &graph->tensors[model->tensor_count];
        rp_model_tensor *listed = &model->tensors[model->tensor_count];
        *listed = (rp_model_tensor){
            .name = tensor->name,
            .dtype = tensor->is_complex || tensor->is_resource ? RP_DTYPE_UNKNOWN : tensor->dtype,
            .rank = (size_t)tensor->shape.rank,
            .scales = tensor->scales.data,
            .scale_count = tensor->scales.count,
            .zero_points = tensor->zero_points.data,
            .zero_point_count = tensor->zero_points.count,
            .channel_axis = (size_t)tensor->channel_axis,
            .state = tensor->is_state && tensor->variable ? tensor->variable->port.name : NULL,
            .is_constant = tensor->data != NULL,
        };
        for (size_t axis = 0; axis < listed->rank; axis++) {
            listed->shape[axis] = tensor->shape.dims[axis];
            listed->open_axes |= (uint32_t)is_open(tensor, axis) << axis;
        }
    }
    return RP_OK;
}

static rp_status list_weights(rp_model *model, const rp_tflite_graph *graph)
{
    RP_TRY(rp_model_reserve_weights(model, graph->tensor_count));
    for (size_t i = 0; i < graph->tensor_count; i++) {
        const rp_tflite_tensor *tensor = &graph->tensors[i];
        if (!tensor->positions.data && !tensor->is_complex)
            rp_model_list_weight(model, tensor->name, tensor->dtype, &tensor->shape, tensor->data);
    }
    return RP_OK;
}

static rp_status parse_model(rp_model *model, rp_flat_table root, const rp_model_options *options)
{
    RP_TRY(list_signatures(model, root));
    rp_flat_table signature = choose_signature(model, root, options->signature);
    rp_tflite_graph *graph;
    RP_TRY(rp_tflite_parse_graphs(
        model, root, (size_t)rp_flat_integer(signature, SIGNATURE_SUBGRAPH, RP_UINT32, 0), &graph));
    model->parsed = graph;

    model->info.format = "tflite";
    model->info.producer = rp_tflite_copy_text(model, root, MODEL_DESCRIPTION);
    model->inputs = describe_ports(model, graph->inputs);
    model->outputs = describe_ports(model, graph->outputs);
    if (!model->info.producer || !model->inputs || !model->outputs)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        rp_port *port = &model->inputs[i];
        // With no shape signature, the file does not say which dimensions may change.
        port->is_resizable = !graph->tensors[rp_tflite_index(graph->inputs, i)].signature.count;
        port->has_shape = !options->open_inputs;
        port->rank = port->has_shape ? port->rank : 0;
    }
    model->info.input_count = graph->inputs.count;
    model->info.output_count = graph->outputs.count;
    RP_TRY(add_aliases(model, signature, SIGNATURE_INPUTS, model->inputs, graph->inputs));
    RP_TRY(add_aliases(model, signature, SIGNATURE_OUTPUTS, model->outputs, graph->outputs));
    RP_TRY(rp_tflite_parse_metadata(model));
    RP_TRY(list_tensors(model, graph));
    return list_weights(model, graph);
}

static rp_status parse(rp_model *model, const rp_model_options *options)
{
    rp_flat_reader reader = {model->bytes, model->size};
    rp_flat_table root = rp_flat_root(&reader);
    model->info.version = rp_flat_integer(root, MODEL_VERSION, RP_UINT32, 0);
    rp_status status =
        model->info.version == SCHEMA_VERSION
            ? parse_model(model, root, options)
            : rp_fail(RP_ERROR_UNSUPPORTED, "expected version %d of TFLite's format, got %" PRId64,
                      SCHEMA_VERSION, model->info.version);
    if (reader.is_damaged)
        return rp_fail(RP_ERROR_FORMAT,
                       "it starts as a TFLite model, but refers to what its %zu bytes do not hold: "
                       "it is truncated or damaged",
                       model->size);
    return status;
}

const rp_importer rp_tflite_importer = {.recognises = recognises,
                                        .skip_weights = skip_weights,
                                        .parse = parse,
                                        .lower = rp_tflite_lower,
                                        .extract = rp_tflite_extract};
