// Strings, which are copied to the model's pool because protobuf's have no terminator.
#include <string.h>

#include "model/onnx/parse/parser.h"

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
