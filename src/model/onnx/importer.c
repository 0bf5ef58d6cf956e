// ModelProto, and the importer's entry points.
#include <stdlib.h>
#include <string.h>

#include "model/foreign.h"
#include "model/onnx/parse/parser.h"

enum {
    MOST_OPSETS = 1024
};

// Protobuf has no signature. Writers put the small IR version first; a file that starts otherwise
// must at least be whole and have a graph.
static bool recognises(const uint8_t *bytes, size_t size)
{
    bool damaged = false;
    rp_proto message = {bytes, size, &damaged};
    if (rp_proto_field(message, MODEL_GRAPH).data && rp_proto_count(message, MODEL_OPSET) &&
        !damaged)
        return true;
    return size >= 2 && bytes[0] == MODEL_IR_VERSION << 3 && bytes[1] < 64 &&
           !rp_foreign_kind(bytes, size);
}

static rp_status import_opsets(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                               rp_onnx_opsets *out_opsets)
{
    size_t count = rp_proto_count(message, number);
    if (count > MOST_OPSETS)
        return rp_fail(RP_ERROR_LIMIT, "it imports %zu opsets, and the limit is %d", count,
                       MOST_OPSETS);
    rp_onnx_opset *opsets = rp_pool_alloc(parser->pool, count, sizeof *opsets);
    if (!opsets)
        return RP_ERROR_MEMORY;
    *out_opsets = (rp_onnx_opsets){opsets, count};

    for (rp_proto field; rp_proto_take_numbered(&message, number, &field); opsets++) {
        const char *domain = rp_onnx_parse_text(parser, field, OPSET_DOMAIN);
        if (!domain)
            return RP_ERROR_MEMORY;
        opsets->domain = strcmp(domain, "ai.onnx") == 0 ? "" : domain;
        opsets->version = rp_proto_integer(field, OPSET_VERSION);
    }
    return RP_OK;
}

typedef struct named_message {
    const char *name;
    rp_proto message;
} named_message;

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const named_message *)a)->name, ((const named_message *)b)->name);
}

// All functions get their names first, since they may call each other.
static rp_status parse_functions(rp_onnx_parser *parser, rp_proto model)
{
    rp_onnx_document *document = parser->document;
    size_t count = document->function_count = rp_proto_count(model, MODEL_FUNCTION);
    RP_TRY(rp_model_check_node_count(&parser->model->limits, count)); // Each counts as a node.
    named_message *sources = rp_pool_alloc(parser->pool, count, sizeof *sources);
    document->functions = rp_pool_alloc(parser->pool, count, sizeof *document->functions);
    if (!sources || !document->functions)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        rp_proto_take_numbered(&model, MODEL_FUNCTION, &sources[i].message);
        sources[i].name = rp_onnx_parse_function_name(parser, sources[i].message, FUNCTION_DOMAIN,
                                                      FUNCTION_NAME, FUNCTION_OVERLOAD);
        if (!sources[i].name)
            return RP_ERROR_MEMORY;
    }
    qsort(sources, count, sizeof *sources, compare_names);
    for (size_t i = 0; i < count; i++)
        document->functions[i].name = sources[i].name;

    for (size_t i = 0; i < count; i++) {
        rp_status status =
            import_opsets(parser, sources[i].message, FUNCTION_OPSET, &parser->function_opsets);
        if (status == RP_OK)
            status = rp_onnx_parse_function(parser, sources[i].message, &document->functions[i]);
        if (status != RP_OK)
            return rp_fail_within(status, "function '%s'", sources[i].name);
    }
    parser->function_opsets = (rp_onnx_opsets){0};
    return RP_OK;
}

static rp_status parse_header(rp_onnx_parser *parser, rp_proto message, rp_model_info *info)
{
    const rp_onnx_opsets *opsets = &parser->model_opsets;
    RP_TRY(import_opsets(parser, message, MODEL_OPSET, &parser->model_opsets));
    if (opsets->count == 0)
        return rp_fail(RP_ERROR_FORMAT, "the ONNX model names no opset: it may be truncated");
    for (size_t i = 0; i < opsets->count; i++) {
        if (!*opsets->at[i].domain && opsets->at[i].version > info->version)
            info->version = opsets->at[i].version;
    }
    parser->ir_version = rp_proto_integer(message, MODEL_IR_VERSION);
    info->format = "onnx";
    return rp_onnx_parse_metadata(parser, message);
}

static rp_status parse_model(rp_onnx_parser *parser, rp_proto message, rp_model *model)
{
    rp_proto graph = rp_proto_field(message, MODEL_GRAPH);
    if (!graph.data)
        return rp_fail(RP_ERROR_FORMAT, "expected an ONNX model, but it has no graph: it is "
                                        "truncated, or a tensor or another kind of protobuf file");
    RP_TRY(parse_header(parser, message, &model->info));
    RP_TRY(parse_functions(parser, message));
    RP_TRY(rp_onnx_parse_graph(parser, graph, NULL, &parser->document->graph));
    RP_TRY(rp_onnx_bind(model));
    RP_TRY(rp_onnx_find_equals(&parser->document->graph));
    RP_TRY(rp_onnx_describe(parser, graph, model));
    return rp_onnx_find_shortcuts(model);
}

static rp_status parse(rp_model *model, const rp_model_options *options)
{
    model->parsed = rp_pool_alloc(&model->pool, 1, sizeof(rp_onnx_document));
    if (!model->parsed)
        return RP_ERROR_MEMORY;
    bool damaged = false;
    rp_onnx_parser parser = {&model->pool, model->parsed, model, options};
    rp_status status = parse_model(&parser, (rp_proto){model->bytes, model->size, &damaged}, model);
    if (damaged)
        return rp_fail(RP_ERROR_FORMAT,
                       "it starts as an ONNX model does, but is truncated or damaged (it has %zu "
                       "bytes): copy or download it again",
                       model->size);
    return status;
}

const rp_importer rp_onnx_importer = {.recognises = recognises,
                                      .skip_weights = rp_onnx_skip_weights,
                                      .parse = parse,
                                      .lower = rp_onnx_lower,
                                      .finds_regions = true,
                                      .can_resume = true,
                                      .find_padding = rp_onnx_find_padding,
                                      .extract = rp_onnx_extract,
                                      .save = rp_onnx_save};
