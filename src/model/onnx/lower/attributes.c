// A node's attributes.
#include <inttypes.h>
#include <string.h>

#include "model/onnx/lower/call.h"

// Follows a reference to the call of the function, and from there to the function's default.
static const rp_onnx_attribute *look_up(rp_onnx_call *c, const char *name)
{
    const rp_onnx_attribute *own =
        rp_onnx_find_attribute(c->node->attributes, c->node->attribute_count, name);
    if (!own)
        return NULL;
    c->attributes_read |= (uint64_t)1 << (own - c->node->attributes);
    if (!own->reference)
        return own;

    rp_onnx_call *call = c->frame->function;
    if (!call) {
        rp_build_fail(c->b, RP_ERROR_FORMAT, "the attribute '%s' refers to a function's", name);
        return NULL;
    }
    const rp_onnx_function *function = call->node->function;
    const rp_onnx_attribute *given = look_up(call, own->reference);
    if (!given)
        given = rp_onnx_find_attribute(function->defaults, function->default_count, own->reference);
    if (given && (given->kind == RP_ATTRIBUTE_GRAPH || given->reference))
        rp_build_fail(c->b, RP_ERROR_UNSUPPORTED,
                      "a function cannot take the attribute '%s' from its caller", name);
    return given;
}

const rp_onnx_attribute *rp_onnx_attribute_of(rp_onnx_call *c, const char *name,
                                              rp_onnx_attribute_kind kind)
{
    const rp_onnx_attribute *attribute = look_up(c, name);
    if (attribute && attribute->kind != kind)
        rp_build_fail(c->b, RP_ERROR_FORMAT, "the attribute '%s' has the wrong type", name);
    return rp_build_ok(c->b) ? attribute : NULL;
}

const rp_onnx_attribute *rp_onnx_required(rp_onnx_call *c, const char *name,
                                          rp_onnx_attribute_kind kind)
{
    const rp_onnx_attribute *attribute = rp_onnx_attribute_of(c, name, kind);
    if (!attribute)
        rp_build_fail(c->b, RP_ERROR_FORMAT, "the attribute '%s' is missing", name);
    return attribute;
}

int64_t rp_onnx_int(rp_onnx_call *c, const char *name, int64_t fallback)
{
    const rp_onnx_attribute *attribute = rp_onnx_attribute_of(c, name, RP_ATTRIBUTE_INT);
    return attribute ? attribute->integers[0] : fallback;
}

int64_t rp_onnx_required_int(rp_onnx_call *c, const char *name)
{
    const rp_onnx_attribute *attribute = rp_onnx_required(c, name, RP_ATTRIBUTE_INT);
    return attribute ? attribute->integers[0] : 1;
}

double rp_onnx_float(rp_onnx_call *c, const char *name, float fallback)
{
    const rp_onnx_attribute *attribute = rp_onnx_attribute_of(c, name, RP_ATTRIBUTE_FLOAT);
    return attribute ? attribute->floats[0] : fallback;
}

rp_onnx_list rp_onnx_ints(rp_onnx_call *c, const char *name)
{
    const rp_onnx_attribute *attribute = rp_onnx_attribute_of(c, name, RP_ATTRIBUTE_INTS);
    return attribute ? (rp_onnx_list){attribute->count, attribute->integers} : (rp_onnx_list){0};
}

int rp_onnx_choice(rp_onnx_call *c, const char *name, const char *choices)
{
    const rp_onnx_attribute *attribute = rp_onnx_attribute_of(c, name, RP_ATTRIBUTE_STRING);
    if (!attribute || !*attribute->strings[0])
        return 0;
    const char *text = attribute->strings[0];
    int position = 0;
    for (const char *choice = choices; *choice; choice += strspn(choice, " "), position++) {
        size_t length = strcspn(choice, " ");
        if (length == strlen(text) && strncmp(choice, text, length) == 0)
            return position;
        choice += length;
    }
    rp_build_fail(c->b, RP_ERROR_UNSUPPORTED, "the attribute '%s' is '%s', but must be one of: %s",
                  name, text, choices);
    return 0;
}

int rp_onnx_axis(rp_onnx_call *c, rp_view x, int fallback)
{
    return rp_axis(c->b, rp_onnx_int(c, "axis", fallback), x.shape.rank);
}

const rp_onnx_type *rp_onnx_type_attribute(rp_onnx_call *c, const char *name,
                                           const rp_onnx_type *fallback)
{
    int64_t number = fallback ? rp_onnx_int(c, name, 0) : rp_onnx_required_int(c, name);
    const rp_onnx_type *type = number || !fallback ? rp_onnx_type_of(number) : fallback;
    if (!type->stored)
        rp_build_fail(c->b, RP_ERROR_UNSUPPORTED, "the type %s is not supported", type->name);
    return type;
}

bool rp_onnx_takes_input(rp_onnx_call *c, size_t input, int since)
{
    for (size_t i = input; c->opset < since && i < c->input_count; i++) {
        if (rp_onnx_has(c, i))
            rp_build_fail(c->b, RP_ERROR_FORMAT,
                          "its input %zu needs opset %d or later, and the model has %d", i, since,
                          c->opset);
    }
    return c->opset >= since;
}

rp_onnx_list rp_onnx_moved_list(rp_onnx_call *c, const char *name, int since, size_t input)
{
    return rp_onnx_takes_input(c, input, since) ? rp_onnx_input_list(c, input)
                                                : rp_onnx_ints(c, name);
}

unsigned rp_onnx_axis_set(rp_onnx_call *c, rp_onnx_list axes, int rank)
{
    unsigned set = 0;
    for (size_t i = 0; i < axes.count; i++) {
        unsigned bit = 1U << rp_axis(c->b, axes.at[i], rank);
        rp_require(c->b, !(set & bit), "axis %" PRId64 " is named twice", axes.at[i]);
        set |= bit;
    }
    return set;
}
