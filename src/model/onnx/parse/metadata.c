// What a ModelProto says about itself.
#include "base/numbers.h"
#include "model/onnx/parse/parser.h"

static rp_status parse_properties(rp_onnx_parser *parser, rp_proto message, rp_model *model)
{
    model->properties = rp_pool_alloc(parser->pool, rp_proto_count(message, MODEL_PROPERTY),
                                      sizeof *model->properties);
    if (!model->properties)
        return RP_ERROR_MEMORY;
    for (rp_proto field; rp_proto_take_numbered(&message, MODEL_PROPERTY, &field);) {
        rp_model_entry property = {rp_onnx_parse_text(parser, field, ENTRY_KEY),
                                   rp_onnx_parse_text(parser, field, ENTRY_VALUE),
                                   rp_proto_field(field, ENTRY_VALUE).size};
        if (!property.name || !property.data)
            return RP_ERROR_MEMORY;
        model->properties[model->property_count++] = property;
    }
    return RP_OK;
}

rp_status rp_onnx_parse_metadata(rp_onnx_parser *parser, rp_proto message)
{
    rp_model *model = parser->model;
    rp_model_metadata *about = &model->metadata;
    rp_proto graph = rp_proto_field(message, MODEL_GRAPH);
    const struct {
        const char **text;
        rp_proto message;
        uint32_t number;
    } fields[] = {
        {&about->producer_name, message, MODEL_PRODUCER},
        {&about->producer_version, message, MODEL_PRODUCER_VERSION},
        {&about->graph_name, graph, GRAPH_NAME},
        {&about->graph_description, graph, GRAPH_DESCRIPTION},
        {&about->domain, message, MODEL_DOMAIN},
        {&about->description, message, MODEL_DESCRIPTION},
    };
    for (size_t i = 0; i < RP_COUNT_OF(fields); i++) {
        *fields[i].text = rp_onnx_parse_text(parser, fields[i].message, fields[i].number);
        if (!*fields[i].text)
            return RP_ERROR_MEMORY;
    }
    about->has_version = rp_proto_field(message, MODEL_VERSION).data != NULL;
    about->version = rp_proto_integer(message, MODEL_VERSION);

    const char *name = about->producer_name, *version = about->producer_version;
    model->info.producer =
        rp_pool_format(parser->pool, "%s%s%s", name, *name && *version ? " " : "", version);
    return model->info.producer ? parse_properties(parser, message, model) : RP_ERROR_MEMORY;
}
