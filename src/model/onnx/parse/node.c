// NodeProto and AttributeProto.
#include "base/numbers.h"
#include "model/onnx/parse/parser.h"

// The field that holds each kind of attribute.
static const uint32_t value_fields[] = {
    [RP_ATTRIBUTE_FLOAT] = ATTRIBUTE_FLOAT,
    [RP_ATTRIBUTE_INT] = ATTRIBUTE_INT,
    [RP_ATTRIBUTE_STRING] = ATTRIBUTE_STRING,
    [RP_ATTRIBUTE_TENSOR] = ATTRIBUTE_TENSOR,
    [RP_ATTRIBUTE_GRAPH] = ATTRIBUTE_GRAPH,
    [RP_ATTRIBUTE_FLOATS] = ATTRIBUTE_FLOATS,
    [RP_ATTRIBUTE_INTS] = ATTRIBUTE_INTS,
    [RP_ATTRIBUTE_STRINGS] = ATTRIBUTE_STRINGS,
    [RP_ATTRIBUTE_SPARSE_TENSOR] = ATTRIBUTE_SPARSE_TENSOR,
    [RP_ATTRIBUTE_TYPE] = ATTRIBUTE_TYPE,
};

// The oldest files give no kind, so the field that is present tells it. Returns 0 for a kind that
// Redpoll does not read.
static rp_onnx_attribute_kind parse_kind(rp_proto message)
{
    uint64_t kind = (uint64_t)rp_proto_integer(message, ATTRIBUTE_KIND);
    for (size_t i = 1; !kind && i < RP_COUNT_OF(value_fields); i++) {
        if (rp_proto_field(message, value_fields[i]).data)
            kind = i;
    }
    return (rp_onnx_attribute_kind)(kind < RP_COUNT_OF(value_fields) ? kind : 0);
}

// A writer may leave out a single value that is zero or empty, so each list has room for one.
static rp_status parse_list(rp_onnx_parser *parser, rp_proto message, rp_onnx_attribute *attribute)
{
    rp_onnx_attribute_kind kind = attribute->kind;
    uint32_t number = value_fields[kind];
    void *values;
    if (kind == RP_ATTRIBUTE_FLOAT || kind == RP_ATTRIBUTE_FLOATS) {
        attribute->count = rp_proto_join(message, number, NULL) / sizeof(float);
        attribute->floats = values =
            rp_pool_alloc(parser->pool, attribute->count + 1, sizeof(float));
        rp_proto_join(message, number, values);
    } else if (kind == RP_ATTRIBUTE_INT || kind == RP_ATTRIBUTE_INTS) {
        attribute->count = rp_proto_integers(message, number, NULL, 0);
        attribute->integers = values =
            rp_pool_alloc(parser->pool, attribute->count + 1, sizeof(int64_t));
        rp_proto_integers(message, number, values, values ? attribute->count : 0);
    } else {
        const char **strings = rp_onnx_parse_texts(parser, message, number, &attribute->count);
        if (strings)
            strings[attribute->count] = "";
        attribute->strings = values = (void *)strings;
    }
    if (kind <= RP_ATTRIBUTE_STRING)
        attribute->count = 1;
    return values ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status parse_value(rp_onnx_parser *parser, rp_proto message, rp_onnx_attribute *attribute)
{
    rp_onnx_attribute_kind kind = attribute->kind;
    if (kind == RP_ATTRIBUTE_TYPE || kind == RP_ATTRIBUTE_GRAPH || !value_fields[kind])
        return RP_OK;
    rp_proto field = rp_proto_field(message, value_fields[kind]);
    if (kind == RP_ATTRIBUTE_TENSOR || kind == RP_ATTRIBUTE_SPARSE_TENSOR)
        return rp_onnx_parse_tensor(parser, field, kind != RP_ATTRIBUTE_TENSOR, &attribute->tensor);
    return parse_list(parser, message, attribute);
}

rp_status rp_onnx_parse_attribute(rp_onnx_parser *parser, rp_proto message,
                                  rp_onnx_attribute *attribute)
{
    const char *reference = rp_onnx_parse_text(parser, message, ATTRIBUTE_REFERENCE);
    attribute->name = rp_onnx_parse_text(parser, message, ATTRIBUTE_NAME);
    if (!attribute->name || !reference)
        return RP_ERROR_MEMORY;
    attribute->kind = parse_kind(message);
    attribute->reference = *reference ? reference : NULL;
    return attribute->reference ? RP_OK : parse_value(parser, message, attribute);
}

// Returns the highest version at which the domain is imported, or 0 if it is not.
static int64_t find_opset(const rp_onnx_parser *parser, rp_proto domain)
{
    if (rp_proto_is_text(domain, "ai.onnx"))
        domain.size = 0;
    const rp_onnx_opsets lists[] = {parser->function_opsets, parser->model_opsets};
    for (const rp_onnx_opsets *list = lists; list < lists + RP_COUNT_OF(lists); list++) {
        int64_t highest = 0;
        for (size_t i = 0; i < list->count; i++) {
            if (rp_proto_is_text(domain, list->at[i].domain))
                highest = RP_MAX(highest, list->at[i].version);
        }
        if (highest)
            return highest;
    }
    return 0;
}

rp_status rp_onnx_parse_node(rp_onnx_parser *parser, rp_proto message, rp_onnx_node *node)
{
    rp_model_node *about = &node->about;
    about->name = rp_onnx_parse_text(parser, message, NODE_NAME);
    about->op = rp_onnx_parse_function_name(parser, message, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD);
    about->inputs = rp_onnx_parse_texts(parser, message, NODE_INPUT, &about->input_count);
    about->outputs = rp_onnx_parse_texts(parser, message, NODE_OUTPUT, &about->output_count);
    if (!about->name || !about->op || !about->inputs || !about->outputs)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; !*about->name && i < about->output_count; i++)
        about->name = about->outputs[i];
    node->imported_opset = find_opset(parser, rp_proto_field(message, NODE_DOMAIN));
    return RP_OK;
}
