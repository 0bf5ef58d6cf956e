// NodeProto and AttributeProto.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "model/onnx/operators.h"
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

static const char *copy_text(rp_onnx_parser *parser, rp_proto field)
{
    if (field.size == 0)
        return "";
    char *text = rp_pool_alloc(parser->pool, field.size + 1, 1);
    return text ? memcpy(text, field.data, field.size) : NULL;
}

const char *rp_onnx_parse_text(rp_onnx_parser *parser, rp_proto message, uint32_t number)
{
    return copy_text(parser, rp_proto_field(message, number));
}

const char **rp_onnx_parse_texts(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                                 size_t *out_count)
{
    const char **texts =
        rp_pool_alloc(parser->pool, rp_proto_count(message, number) + 1, sizeof *texts);
    *out_count = 0;
    for (rp_proto field; texts && rp_proto_take_numbered(&message, number, &field);) {
        texts[*out_count] = copy_text(parser, field);
        if (!texts[(*out_count)++])
            return NULL;
    }
    return texts;
}

// The oldest files give no kind, so it is that of the field that is there. 0 if it is not ours.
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

static rp_status parse_value(rp_onnx_parser *parser, rp_proto message, rp_onnx_scope *scope,
                             rp_onnx_attribute *attribute)
{
    rp_onnx_attribute_kind kind = attribute->kind;
    if (kind == RP_ATTRIBUTE_TYPE || !value_fields[kind])
        return RP_OK;
    rp_proto field = rp_proto_field(message, value_fields[kind]);
    if (kind == RP_ATTRIBUTE_TENSOR || kind == RP_ATTRIBUTE_SPARSE_TENSOR)
        return rp_onnx_parse_tensor(parser, field, kind != RP_ATTRIBUTE_TENSOR, &attribute->tensor);
    if (kind != RP_ATTRIBUTE_GRAPH)
        return parse_list(parser, message, attribute);

    if (!scope)
        return rp_fail(RP_ERROR_UNSUPPORTED, "a graph cannot be an attribute's default");
    rp_onnx_graph *graph = rp_pool_alloc(parser->pool, 1, sizeof *graph);
    attribute->graph = graph;
    return graph ? rp_onnx_parse_graph(parser, field, scope, graph) : RP_ERROR_MEMORY;
}

rp_status rp_onnx_parse_attributes(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                                   rp_onnx_scope *scope, rp_onnx_attribute **out_attributes,
                                   size_t *out_count)
{
    *out_count = rp_proto_count(message, number);
    if (*out_count > RP_ONNX_MAX_ATTRIBUTES)
        return rp_fail(RP_ERROR_LIMIT, "it has %zu attributes, and the limit is %d", *out_count,
                       RP_ONNX_MAX_ATTRIBUTES);
    rp_onnx_attribute *attribute = rp_pool_alloc(parser->pool, *out_count, sizeof *attribute);
    if (!attribute)
        return RP_ERROR_MEMORY;
    *out_attributes = attribute;

    for (rp_proto field; rp_proto_take_numbered(&message, number, &field); attribute++) {
        const char *reference = rp_onnx_parse_text(parser, field, ATTRIBUTE_REFERENCE);
        attribute->name = rp_onnx_parse_text(parser, field, ATTRIBUTE_NAME);
        if (!attribute->name || !reference)
            return RP_ERROR_MEMORY;
        attribute->kind = parse_kind(field);
        if (*reference)
            attribute->reference = reference;
        else
            RP_TRY(parse_value(parser, field, scope, attribute));
    }
    return RP_OK;
}

const char *rp_onnx_parse_function_name(rp_onnx_parser *parser, rp_proto message, uint32_t domain,
                                        uint32_t name, uint32_t overload)
{
    const char *parts[] = {rp_onnx_parse_text(parser, message, domain),
                           rp_onnx_parse_text(parser, message, name),
                           rp_onnx_parse_text(parser, message, overload)};
    if (!parts[0] || !parts[1] || !parts[2])
        return NULL;
    bool is_default = !*parts[0] || strcmp(parts[0], "ai.onnx") == 0;
    return rp_pool_format(parser->pool, "%s%s%s%s%s", is_default ? "" : parts[0],
                          is_default ? "" : ".", parts[1], *parts[2] ? ":" : "", parts[2]);
}

// The highest version at which the domain is imported, or 0 if it is not.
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

static int compare_with_function(const void *name, const void *function)
{
    return strcmp(name, ((const rp_onnx_function *)function)->name);
}

// Finds what runs the node, or else says why nothing does.
static rp_status bind(rp_onnx_parser *parser, rp_onnx_node *node, int64_t opset)
{
    rp_model_node *about = &node->about;
    const rp_onnx_document *document = parser->document;
    bool is_default_domain = !strchr(about->op, '.');
    const rp_onnx_operator *op = rp_onnx_find_operator(about->op);
    if (!op || !is_default_domain)
        node->function = bsearch(about->op, document->functions, document->function_count,
                                 sizeof *document->functions, compare_with_function);
    if (!op)
        node->op = rp_onnx_find_custom(about->op);
    if (node->op)
        node->function = NULL;
    if (node->op || node->function)
        return RP_OK;

    if (!op)
        about->unsupported = rp_onnx_why_unsupported(about->op);
    else if (is_default_domain && (opset < RP_ONNX_OLDEST_OPSET || opset > RP_ONNX_NEWEST_OPSET))
        about->unsupported =
            rp_pool_format(parser->pool, "its opset is %" PRId64 ", and Redpoll reads %d to %d",
                           opset, RP_ONNX_OLDEST_OPSET, RP_ONNX_NEWEST_OPSET);
    else if (is_default_domain && opset < op->since)
        about->unsupported =
            rp_pool_format(parser->pool, "it exists from opset %d on, and the model has %" PRId64,
                           op->since, opset);
    else
        node->op = op;
    node->opset = (int)RP_CLAMP(opset, 0, RP_ONNX_NEWEST_OPSET);
    return node->op || about->unsupported ? RP_OK : RP_ERROR_MEMORY;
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
    return bind(parser, node, find_opset(parser, rp_proto_field(message, NODE_DOMAIN)));
}
