// Tells an Arm NN file from others, and describes it through the public model API.
#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "model/armnn/extract.h"
#include "model/armnn/fields.h"
#include "model/armnn/layers.h"
#include "model/armnn/lower.h"
#include "model/armnn/parse.h"

// Whether the file has the four capitals or digits by which a FlatBuffer may name its schema.
static bool has_identifier(const uint8_t *bytes)
{
    for (size_t i = 4; i < 8; i++) {
        if (bytes[i] < '0' || bytes[i] > 'Z')
            return false;
    }
    return true;
}

// The schema has an identifier, but Arm NN does not write it. So a file is known by its first
// table, which is at the very start and has three lists. That table's own list of fields may lie
// anywhere, and so be lost from a truncated file.
static bool recognises(const uint8_t *bytes, size_t size)
{
    enum {
        HEADER_SIZE = 8,
        FARTHEST_ROOT = 32
    };

    if (size < HEADER_SIZE)
        return false;
    if (has_identifier(bytes))
        return memcmp(bytes + 4, "ARMN", 4) == 0;
    rp_flat_reader reader = {bytes, size};
    rp_flat_table root = rp_flat_root(&reader);
    if (root.position == 0 || root.position > FARTHEST_ROOT || root.position % sizeof(uint32_t) ||
        root.position + sizeof(int32_t) > size)
        return false;
    // A table starts with the distance back to its list of fields.
    if (rp_load_integer(RP_INT32, bytes + root.position, 0) > (int64_t)root.position)
        return false;
    bool has_lists = rp_flat_offset(root, GRAPH_LAYERS) && rp_flat_offset(root, GRAPH_INPUT_IDS) &&
                     rp_flat_offset(root, GRAPH_OUTPUT_IDS);
    return has_lists || reader.is_damaged;
}

static rp_port describe_port(const rp_armnn_tensor *tensor)
{
    const rp_armnn_info *info = &tensor->info;
    rp_port port = {tensor->name, info->dtype, info->has_rank, (size_t)info->shape.rank};
    if (rp_armnn_is_quantised(info)) {
        port.scale = info->scale;
        port.zero_point = info->zero_point;
    }
    memcpy(port.shape, info->shape.dims, sizeof port.shape);
    return port;
}

// Arm NN lists the ports' ids in the order of their layers.
static rp_port *describe_ports(rp_model *model, int tag, size_t *out_count)
{
    const rp_armnn_document *document = model->parsed;
    size_t count = 0;
    for (size_t i = 0; i < document->layer_count; i++)
        count += document->layers[i].tag == tag;
    rp_port *ports = rp_pool_alloc(&model->pool, count, sizeof *ports);
    for (size_t i = 0; ports && i < document->layer_count; i++) {
        if (document->layers[i].tag == tag)
            ports[(*out_count)++] = describe_port(document->layers[i].outputs);
    }
    return ports;
}

static rp_status describe_node(rp_model *model, rp_armnn_layer *layer)
{
    size_t input_count = layer->operand_count;
    while (input_count && !layer->operands[input_count - 1].tensor)
        input_count--;
    const char **names =
        rp_pool_alloc(&model->pool, input_count + layer->output_count, sizeof *names);
    const char *op =
        layer->kind ? layer->kind->name : rp_pool_format(&model->pool, "Layer %d", layer->tag);
    if (!names || !op)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < input_count; i++)
        names[i] = layer->operands[i].tensor ? layer->operands[i].tensor->name : "";
    for (size_t i = 0; i < layer->output_count; i++)
        names[input_count + i] = layer->outputs[i].name;

    layer->node = &model->nodes[model->info.node_count];
    model->nodes[model->info.node_count++] = (rp_model_node){
        layer->name,
        op,
        input_count,
        names,
        layer->output_count,
        names + input_count,
        .unsupported = layer->kind ? layer->kind->refusal : "Redpoll knows no such Arm NN layer"};
    return RP_OK;
}

static rp_status describe(rp_model *model)
{
    const rp_armnn_document *document = model->parsed;
    model->info.format = "armnn";
    model->info.producer =
        rp_armnn_find_tensor(document, RP_ARMNN_PART_MARK) ? RP_ARMNN_PART_MARK : "";
    model->inputs = describe_ports(model, TAG_INPUT, &model->info.input_count);
    model->outputs = describe_ports(model, TAG_OUTPUT, &model->info.output_count);
    model->nodes = rp_pool_alloc(&model->pool, document->layer_count, sizeof *model->nodes);
    if (!model->inputs || !model->outputs || !model->nodes)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < document->layer_count; i++) {
        rp_armnn_layer *layer = document->order[i];
        if (layer->tag != TAG_INPUT)
            RP_TRY(describe_node(model, layer));
    }

    RP_TRY(rp_model_reserve_weights(model, document->tensor_count));
    for (size_t i = 0; i < document->tensor_count; i++) {
        const rp_armnn_tensor *tensor = &document->tensors[i];
        rp_model_list_weight(model, tensor->name, tensor->info.dtype, &tensor->info.shape,
                             tensor->data);
    }
    return RP_OK;
}

// The model's version is how many of the format's three changes it has.
static rp_status parse_versions(rp_model *model, rp_flat_table versions)
{
    rp_armnn_document *document = model->parsed;
    for (int field = VERSION_OF_IDS; field <= VERSION_OF_CONSTANTS; field++) {
        int64_t version = rp_flat_integer(versions, field, RP_UINT32, 0);
        if (version > 1)
            return rp_fail(RP_ERROR_UNSUPPORTED,
                           "it has version %" PRId64
                           " of a feature of Arm NN's format, and Redpoll knows 0 and 1",
                           version);
        model->info.version += version;
    }
    document->has_old_depthwise_weights =
        !rp_flat_integer(versions, VERSION_OF_DEPTHWISE_WEIGHTS, RP_UINT32, 0);
    return RP_OK;
}

static rp_status parse(rp_model *model, const rp_model_options *options)
{
    (void)options;
    model->parsed = rp_pool_alloc(&model->pool, 1, sizeof(rp_armnn_document));
    if (!model->parsed)
        return RP_ERROR_MEMORY;
    rp_flat_reader reader = {model->bytes, model->size};
    rp_flat_table root = rp_flat_root(&reader);
    rp_status status = parse_versions(model, rp_flat_child(root, GRAPH_VERSIONS));
    if (status == RP_OK)
        status = rp_armnn_parse_layers(model, root);
    if (reader.is_damaged)
        return rp_fail(
            RP_ERROR_FORMAT,
            "it starts as an Arm NN model, but refers to what its %zu bytes do not hold: "
            "it is truncated or damaged",
            model->size);
    return status == RP_OK ? describe(model) : status;
}

static void free_parsed(rp_model *model)
{
    rp_armnn_document *document = model->parsed;
    if (document)
        rp_table_free(&document->names);
}

const rp_importer rp_armnn_importer = {.recognises = recognises,
                                       .parse = parse,
                                       .lower = rp_armnn_lower,
                                       .free_parsed = free_parsed,
                                       .extract = rp_armnn_extract};
