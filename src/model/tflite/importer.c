// Reads a TFLite file's main graph, and describes it through the public model API.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "model/tflite/document.h"
#include "model/tflite/fields.h"
#include "model/tflite/operators.h"

enum {
    SCHEMA_VERSION = 3,
    CUSTOM_CODE = 32,
    MOST_OPERANDS = 4096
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

static rp_status read_indices(const rp_tflite_document *document, rp_flat_table table, int field,
                              bool may_omit, rp_tflite_indices *out_indices)
{
    *out_indices = rp_flat_claim(table, field, RP_INT32);
    if (out_indices->count > MOST_OPERANDS)
        return rp_fail(RP_ERROR_LIMIT, "a list has %zu tensors, and the limit is %d",
                       out_indices->count, MOST_OPERANDS);
    for (size_t i = 0; i < out_indices->count; i++) {
        int32_t index = rp_tflite_index(*out_indices, i);
        if (index < (may_omit ? -1 : 0) || index >= (int64_t)document->tensor_count)
            return rp_fail(RP_ERROR_FORMAT, "it refers to tensor %" PRId32 ", but has %zu", index,
                           document->tensor_count);
    }
    return RP_OK;
}

static const char *const *name_operands(rp_model *model, rp_tflite_indices indices,
                                        rp_model_node *node)
{
    const rp_tflite_document *document = model->parsed;
    const char **names = rp_pool_alloc(&model->pool, indices.count, sizeof *names);
    for (size_t i = 0; names && i < indices.count; i++) {
        int32_t index = rp_tflite_index(indices, i);
        names[i] = index < 0 ? "" : document->tensors[index].name;
        if (index >= 0 && !node->unsupported)
            node->unsupported = document->tensors[index].unsupported;
    }
    return names;
}

static const char *name_operator(rp_model *model, rp_flat_table code)
{
    // Codes once fitted a byte, and the small ones are still written there.
    int64_t narrow = rp_flat_integer(code, CODE_NARROW_BUILTIN, RP_INT8, 0);
    int64_t wide = rp_flat_integer(code, CODE_BUILTIN, RP_INT32, 0);
    int64_t builtin = RP_MAX(narrow, wide);
    if (builtin == CUSTOM_CODE)
        return rp_tflite_copy_text(model, code, CODE_CUSTOM_NAME);
    const char *name = rp_tflite_builtin_name(builtin);
    return name ? name : rp_pool_format(&model->pool, "BUILTIN_%" PRId64, builtin);
}

// Old converters declared the signed weights of a layer of floats as uint8, and LiteRT still reads
// them as int8.
static void correct_hybrid_weights(rp_tflite_document *document, const rp_tflite_node *node)
{
    int32_t output = rp_tflite_index(node->outputs, 0);
    if (output < 0 || document->tensors[output].dtype != RP_FLOAT32)
        return;
    for (size_t i = 0; i < node->inputs.count; i++) {
        int32_t index = rp_tflite_index(node->inputs, i);
        rp_tflite_tensor *weights = index < 0 ? NULL : &document->tensors[index];
        if (!weights || !weights->data || weights->dtype != RP_UINT8)
            continue;
        if (rp_tflite_has_zero_point(weights))
            weights->unsupported = "uint8 weights with a zero point need quantised activations";
        else
            weights->dtype = RP_INT8;
    }
}

static rp_status parse_node(rp_model *model, rp_flat_table root, rp_flat_table table, size_t n)
{
    rp_tflite_document *document = model->parsed;
    rp_tflite_node *node = &document->nodes[n];
    RP_TRY(read_indices(document, table, OPERATOR_INPUTS, true, &node->inputs));
    RP_TRY(read_indices(document, table, OPERATOR_OUTPUTS, false, &node->outputs));
    node->options = rp_flat_child(table, OPERATOR_OPTIONS).position;
    node->custom_options = rp_flat_array(table, OPERATOR_CUSTOM_OPTIONS, RP_UINT8);

    size_t code = (size_t)rp_flat_integer(table, OPERATOR_CODE, RP_UINT32, 0);
    rp_model_node *described = &model->nodes[n];
    described->op = name_operator(model, rp_flat_child_at(root, MODEL_OPERATOR_CODES, code));
    if (!described->op)
        return RP_ERROR_MEMORY;
    node->kind = rp_tflite_find_operator(described->op);
    if (node->kind && node->kind->is_hybrid)
        correct_hybrid_weights(document, node);
    described->unsupported = node->kind ? NULL : "Redpoll has no such TFLite operator";
    described->inputs = name_operands(model, node->inputs, described);
    described->outputs = name_operands(model, node->outputs, described);
    if (!described->inputs || !described->outputs)
        return RP_ERROR_MEMORY;
    described->input_count = node->inputs.count;
    described->output_count = node->outputs.count;
    described->name = node->outputs.count ? described->outputs[0] : described->op;
    return RP_OK;
}

static rp_port *describe_ports(rp_model *model, rp_tflite_indices indices)
{
    const rp_tflite_document *document = model->parsed;
    rp_port *ports = rp_pool_alloc(&model->pool, indices.count, sizeof *ports);
    for (size_t i = 0; ports && i < indices.count; i++) {
        const rp_tflite_tensor *tensor = &document->tensors[rp_tflite_index(indices, i)];
        ports[i] = (rp_port){
            .name = tensor->name,
            .dtype = tensor->dtype,
            .has_shape = true,
            .rank = (size_t)tensor->shape.rank,
            .scale = (float)rp_tflite_scale(tensor),
            .zero_point = rp_tflite_zero_point(tensor),
        };
        for (size_t axis = 0; axis < ports[i].rank; axis++) {
            bool is_open =
                axis < tensor->signature.count && rp_tflite_index(tensor->signature, axis) < 0;
            ports[i].shape[axis] = is_open ? -1 : tensor->shape.dims[axis];
        }
        if (tensor->unsupported)
            model->unsupported = tensor->unsupported;
    }
    return ports;
}

static rp_status parse_graph(rp_model *model, rp_flat_table root)
{
    rp_flat_table graph = rp_flat_child_at(root, MODEL_SUBGRAPHS, 0);
    size_t node_count = rp_flat_child_count(graph, SUBGRAPH_OPERATORS);
    RP_TRY(rp_model_check_node_count(&model->limits, node_count));
    rp_tflite_document *document = model->parsed = rp_pool_alloc(&model->pool, 1, sizeof *document);
    if (!document)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_tflite_parse_tensors(model, root, graph, document));
    RP_TRY(read_indices(document, graph, SUBGRAPH_INPUTS, false, &document->inputs));
    RP_TRY(read_indices(document, graph, SUBGRAPH_OUTPUTS, false, &document->outputs));

    model->info.format = "tflite";
    model->info.producer = rp_tflite_copy_text(model, root, MODEL_DESCRIPTION);
    model->inputs = describe_ports(model, document->inputs);
    model->outputs = describe_ports(model, document->outputs);
    model->nodes = rp_pool_alloc(&model->pool, node_count, sizeof *model->nodes);
    document->nodes = rp_pool_alloc(&model->pool, node_count, sizeof *document->nodes);
    if (!model->info.producer || !model->inputs || !model->outputs || !model->nodes ||
        !document->nodes)
        return RP_ERROR_MEMORY;
    model->info.input_count = document->inputs.count;
    model->info.output_count = document->outputs.count;
    model->info.node_count = node_count;

    for (size_t n = 0; n < node_count && !root.reader->is_damaged; n++)
        RP_TRY(parse_node(model, root, rp_flat_child_at(graph, SUBGRAPH_OPERATORS, n), n));
    return RP_OK;
}

static rp_status parse(rp_model *model, const rp_model_options *options)
{
    (void)options;
    rp_flat_reader reader = {model->bytes, model->size};
    rp_flat_table root = rp_flat_root(&reader);
    model->info.version = rp_flat_integer(root, MODEL_VERSION, RP_UINT32, 0);
    rp_status status =
        model->info.version == SCHEMA_VERSION
            ? parse_graph(model, root)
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
