// Sequences and optionals. They exist only while a model is lowered, and cost nothing in a run.
#include <inttypes.h>

#include "base/numbers.h"
#include "model/onnx/operators.h"

static rp_onnx_value empty_sequence(const rp_onnx_type *type)
{
    return (rp_onnx_value){RP_VALUE_SEQUENCE, type};
}

static rp_onnx_value sequence_input(rp_onnx_call *c)
{
    const rp_onnx_value *value = rp_onnx_operand(c, 0);
    return rp_require(c->b, value->kind == RP_VALUE_SEQUENCE, "expected input 0 to be a sequence")
               ? *value
               : empty_sequence(value->type);
}

static rp_onnx_value item(const rp_onnx_value *sequence, size_t index)
{
    return rp_onnx_tensor_value(sequence->items->views[index], sequence->type);
}

// Reads a position, counted from the front. One that is left out is the last of the `count` that
// are allowed.
static size_t read_position(rp_onnx_call *c, size_t input, size_t length, size_t count)
{
    int64_t given = rp_onnx_input_int(c, input, (int64_t)count - 1);
    int64_t position = given < 0 ? given + (int64_t)length : given;
    bool is_valid = rp_require(c->b, position >= 0 && position < (int64_t)count,
                               "position %" PRId64 " is out of range for a sequence of length %zu",
                               given, length);
    return is_valid ? (size_t)position : 0;
}

static rp_view lower_sequence_empty(rp_onnx_call *c)
{
    const rp_onnx_type *type = rp_onnx_type_attribute(c, "dtype", rp_onnx_type_of(RP_FLOAT32));
    return rp_onnx_set_value(c, 0, empty_sequence(type));
}

static rp_view lower_sequence_construct(rp_onnx_call *c)
{
    rp_onnx_value sequence = {0};
    for (size_t i = 0; i < c->input_count; i++)
        sequence = rp_onnx_append(c, sequence, *rp_onnx_operand(c, i));
    return rp_onnx_set_value(c, 0, sequence);
}

static rp_view lower_sequence_length(rp_onnx_call *c)
{
    return rp_build_integer(c->b, RP_INT64, (int64_t)sequence_input(c).length);
}

static rp_view lower_sequence_at(rp_onnx_call *c)
{
    rp_onnx_value sequence = sequence_input(c);
    size_t position = read_position(c, 1, sequence.length, sequence.length);
    return rp_build_ok(c->b) && sequence.items ? rp_onnx_set_value(c, 0, item(&sequence, position))
                                               : RP_NO_VIEW;
}

// Returns `head` followed by the items of `sequence` from `first` on.
static rp_onnx_value extend(rp_onnx_call *c, rp_onnx_value head, const rp_onnx_value *sequence,
                            size_t first)
{
    for (size_t i = first; i < sequence->length; i++)
        head = rp_onnx_append(c, head, item(sequence, i));
    return head;
}

static rp_view lower_sequence_insert(rp_onnx_call *c)
{
    rp_onnx_value sequence = sequence_input(c);
    rp_onnx_value head = sequence;
    head.length = read_position(c, 2, sequence.length, sequence.length + 1);
    rp_onnx_value grown = rp_onnx_append(c, head, *rp_onnx_operand(c, 1));
    return rp_onnx_set_value(c, 0, extend(c, grown, &sequence, head.length));
}

static rp_view lower_sequence_erase(rp_onnx_call *c)
{
    rp_onnx_value sequence = sequence_input(c);
    rp_onnx_value head = sequence;
    head.length = read_position(c, 1, sequence.length, sequence.length);
    return rp_onnx_set_value(c, 0, extend(c, head, &sequence, head.length + 1));
}

static rp_view lower_concat_from_sequence(rp_onnx_call *c)
{
    rp_onnx_value sequence = sequence_input(c);
    bool stacks = rp_onnx_int(c, "new_axis", 0);
    int64_t given = rp_onnx_required_int(c, "axis");
    if (!rp_require(c->b, sequence.length > 0, "its sequence is empty") || !sequence.items)
        return RP_NO_VIEW;
    const rp_view *parts = sequence.items->views;
    int axis = rp_axis(c->b, given, parts[0].shape.rank + stacks);
    return (stacks ? rp_stack : rp_build_concat)(c->b, parts, sequence.length, axis);
}

static rp_view lower_split_to_sequence(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_onnx_list sizes = rp_onnx_input_list(c, 1);
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_onnx_axis(c, x, 0);
    int64_t size = rp_dim(x, axis);
    bool drops_axis = !rp_onnx_int(c, "keepdims", 1) && !sizes.at;
    bool is_listed = sizes.at && rp_onnx_input(c, 1).shape.rank > 0;
    int64_t even = sizes.at && sizes.count ? sizes.at[0] : 1;
    rp_require(b, is_listed || even > 0, "its parts must not be empty");

    rp_onnx_value sequence = empty_sequence(rp_onnx_operand(c, 0)->type);
    int64_t start = 0;
    while ((is_listed ? sequence.length < sizes.count : start < size) &&
           rp_build_take_steps(c->b, 1)) {
        rp_view part =
            rp_slice(b, x, axis, start,
                     is_listed ? sizes.at[sequence.length] : RP_MIN(even, size - start), 1);
        start += rp_dim(part, axis);
        part = drops_axis ? rp_pick(b, part, axis, 0) : part;
        sequence = rp_onnx_append(c, sequence, rp_onnx_tensor_value(part, sequence.type));
    }
    rp_require(b, start == size, "its parts do not add up to the axis, of size %" PRId64, size);
    return rp_onnx_set_value(c, 0, sequence);
}

static rp_view lower_optional(rp_onnx_call *c)
{
    // The type of an empty optional affects nothing.
    rp_onnx_attribute_of(c, "type", RP_ATTRIBUTE_TYPE);
    rp_onnx_value none = {RP_VALUE_NONE, rp_onnx_type_of(RP_DTYPE_UNKNOWN)};
    return rp_onnx_set_value(c, 0, rp_onnx_has(c, 0) ? *rp_onnx_operand(c, 0) : none);
}

static rp_view lower_optional_has_element(rp_onnx_call *c)
{
    return rp_build_integer(c->b, RP_BOOL, rp_onnx_has(c, 0));
}

const rp_onnx_operator rp_onnx_sequences[] = {
    {"ConcatFromSequence", lower_concat_from_sequence, .since_opset = 11, .inputs = 1},
    {"Optional", lower_optional, .since_opset = 15, .optional_inputs = 1},
    {"OptionalGetElement", lower_optional, .since_opset = 15, .inputs = 1},
    {"OptionalHasElement", lower_optional_has_element, .since_opset = 15, .optional_inputs = 1},
    {"SequenceAt", lower_sequence_at, .since_opset = 11, .inputs = 2},
    {"SequenceConstruct", lower_sequence_construct, .since_opset = 11, .inputs = 1,
     .optional_inputs = RP_ANY_NUMBER},
    {"SequenceEmpty", lower_sequence_empty, .since_opset = 11},
    {"SequenceErase", lower_sequence_erase, .since_opset = 11, .inputs = 1, .optional_inputs = 1},
    {"SequenceInsert", lower_sequence_insert, .since_opset = 11, .inputs = 2, .optional_inputs = 1},
    {"SequenceLength", lower_sequence_length, .since_opset = 11, .inputs = 1},
    {"SplitToSequence", lower_split_to_sequence, .since_opset = 11, .inputs = 1,
     .optional_inputs = 1},
    {0},
};
