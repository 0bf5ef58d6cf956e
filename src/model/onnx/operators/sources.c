// Operators that make a tensor from attributes or shapes.
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/onnx/operators.h"

static rp_onnx_value attribute_value(rp_builder *b, const rp_onnx_attribute *attribute)
{
    rp_onnx_attribute_kind kind = attribute->kind;
    if (kind == RP_ATTRIBUTE_TENSOR || kind == RP_ATTRIBUTE_SPARSE_TENSOR)
        return rp_onnx_constant_value(b, attribute->tensor);
    bool is_float = kind == RP_ATTRIBUTE_FLOAT || kind == RP_ATTRIBUTE_FLOATS;
    rp_onnx_tensor tensor = {
        .type = rp_onnx_type_of(is_float ? RP_FLOAT32 : RP_INT64),
        .shape = {kind >= RP_ATTRIBUTE_FLOATS, {(int64_t)attribute->count}},
        .data = is_float ? (const void *)attribute->floats : attribute->integers,
    };
    return rp_onnx_constant_value(b, &tensor);
}

static rp_view lower_constant(rp_onnx_call *c)
{
    static const struct {
        const char *name;
        rp_onnx_attribute_kind kind;
    } forms[] = {
        {"value", RP_ATTRIBUTE_TENSOR},      {"sparse_value", RP_ATTRIBUTE_SPARSE_TENSOR},
        {"value_float", RP_ATTRIBUTE_FLOAT}, {"value_floats", RP_ATTRIBUTE_FLOATS},
        {"value_int", RP_ATTRIBUTE_INT},     {"value_ints", RP_ATTRIBUTE_INTS},
    };
    for (size_t i = 0; i < RP_COUNT_OF(forms); i++) {
        const rp_onnx_attribute *attribute = rp_onnx_attribute_of(c, forms[i].name, forms[i].kind);
        if (attribute)
            return rp_onnx_set_value(c, 0, attribute_value(c->b, attribute));
    }
    return rp_build_fail(c->b, RP_ERROR_UNSUPPORTED, "it has no value that is a number");
}

static rp_view lower_constant_of_shape(rp_onnx_call *c)
{
    rp_shape shape = rp_onnx_input_shape(c, 0);
    const rp_onnx_attribute *given = rp_onnx_attribute_of(c, "value", RP_ATTRIBUTE_TENSOR);
    if (!given)
        return rp_filled(c->b, RP_FLOAT32, shape, 0);
    rp_onnx_value value = attribute_value(c->b, given);
    rp_view element = rp_build_reshape(c->b, rp_onnx_working(c->b, &value), (rp_shape){0});
    return rp_onnx_set_typed(c, 0, rp_build_broadcast(c->b, element, shape), value.type);
}

static rp_view lower_eye_like(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_view x = rp_onnx_elements(c, 0);
    const rp_onnx_type *type = rp_onnx_type_attribute(c, "dtype", rp_onnx_operand(c, 0)->type);
    rp_require_rank(b, x, 2, 2, "the input");
    rp_view offsets = rp_sub(b, rp_build_iota(b, RP_INT64, rp_dim(x, 1)),
                             rp_unsqueeze(b, rp_build_iota(b, RP_INT64, rp_dim(x, 0)), 1));
    rp_view eye = rp_equal(b, offsets, rp_build_integer(b, RP_INT64, rp_onnx_int(c, "k", 0)));
    return rp_onnx_set_typed(c, 0, rp_build_cast(b, eye, type->working), type);
}

static int64_t count_integers(int64_t start, int64_t limit, int64_t delta)
{
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t span =
        delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    uint64_t step = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
    return (int64_t)RP_MIN((span - 1) / step + 1, (uint64_t)INT64_MAX);
}

// Whether the one element of `sum` is that of `x` plus a constant, as the graph computes it.
static bool is_offset_of(const rp_graph *graph, const rp_view *sum, const rp_view *x,
                         int64_t *out_offset)
{
    const rp_value *value = rp_graph_value(graph, sum);
    if (value->count != 1 || value->nodes_before >= graph->node_count)
        return false;
    const rp_node *node = &graph->nodes[value->nodes_before];
    const rp_program *program = &node->program;
    *out_offset = program->constants[0].integer;
    return node->primitive == RP_PRIMITIVE_MAP && node->output.value == sum->value &&
           program->step_count == 1 && program->steps[0].op == RP_OP_ADD &&
           program->constant_count == 1 && node->inputs[0].value == x->value &&
           node->inputs[0].offset == x->offset;
}

// Counts a range of integers whose start the data gives, so that one plan serves all starts.
static int64_t count_from_any_start(rp_onnx_call *c, rp_view start, rp_view limit)
{
    rp_builder *b = c->b;
    int64_t delta = rp_onnx_input_int(c, 2, 1), span;
    if (!is_offset_of(b->graph, &limit, &start, &span)) {
        start = rp_build_cast(b, start, RP_INT64);
        limit = rp_build_cast(b, limit, RP_INT64);
        rp_view is_empty = delta > 0 ? rp_less(b, limit, start) : rp_less(b, start, limit);
        rp_view difference = rp_replace(b, rp_sub(b, limit, start), is_empty, 0);
        span = rp_integer_at(b, rp_onnx_known(c, difference), 0);
        rp_require(b, span == 0 || (span > 0) == (delta > 0), "its ends are too far apart");
    }
    return count_integers(0, span, delta);
}

static int64_t count_range(rp_onnx_call *c, rp_dtype dtype, double delta)
{
    rp_view first = rp_onnx_input(c, 0), bound = rp_onnx_input(c, 1);
    bool is_integer = !rp_dtype_is_float(dtype);
    if (is_integer && !rp_build_is_constant(c->b, first) && !rp_build_is_constant(c->b, bound) &&
        rp_view_count(&first) == 1 && rp_view_count(&bound) == 1 && rp_build_ok(c->b))
        return count_from_any_start(c, first, bound);
    double start = rp_onnx_input_real(c, 0, 0);
    double limit = rp_onnx_input_real(c, 1, 0);
    if (is_integer)
        return count_integers(rp_onnx_input_int(c, 0, 0), rp_onnx_input_int(c, 1, 0),
                              rp_onnx_input_int(c, 2, 1));
    double steps = dtype == RP_FLOAT32 ? (float)(limit - start) / delta : (limit - start) / delta;
    return (int64_t)fmin(fmax(ceil(steps), 0), 0x1p62);
}

static rp_view lower_range(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    double delta = rp_onnx_input_real(c, 2, 0);
    rp_onnx_int(c, "stash_type", 1); // Narrow floats always work as float32.
    const rp_onnx_type *type = rp_onnx_operand(c, 0)->type;
    rp_require(b, rp_onnx_operand(c, 1)->type == type && rp_onnx_operand(c, 2)->type == type,
               "its inputs differ in type");
    if (!rp_require(b, delta != 0, "its step is 0") || delta == 0)
        return RP_NO_VIEW;

    rp_dtype dtype = type->working;
    int64_t count = count_range(c, dtype, delta);
    rp_view offsets = rp_mul(b, rp_build_iota(b, dtype, count), rp_onnx_input(c, 2));
    return rp_build_reshape(b, rp_add(b, offsets, rp_onnx_input(c, 0)), RP_SHAPE(count));
}

static int clamp_axis(int64_t axis, int rank)
{
    return (int)RP_CLAMP(axis < 0 ? axis + rank : axis, 0, rank);
}

static rp_view lower_shape(rp_onnx_call *c)
{
    rp_shape shape = rp_onnx_elements(c, 0).shape;
    int start = clamp_axis(rp_onnx_int(c, "start", 0), shape.rank);
    int end = clamp_axis(rp_onnx_int(c, "end", shape.rank), shape.rank);
    return rp_build_constant(c->b, RP_INT64, RP_SHAPE(RP_MAX(end - start, 0)), shape.dims + start);
}

static rp_view lower_size(rp_onnx_call *c)
{
    rp_view x = rp_onnx_elements(c, 0);
    return rp_build_integer(c->b, RP_INT64, rp_view_count(&x));
}

const rp_onnx_operator rp_onnx_sources[] = {
    {"Constant", lower_constant, .since_opset = 1},
    {"ConstantOfShape", lower_constant_of_shape, .since_opset = 9, .inputs = 1},
    {"EyeLike", lower_eye_like, .since_opset = 9, .inputs = 1},
    {"Range", lower_range, .since_opset = 11, .inputs = 3},
    {"Shape", lower_shape, .since_opset = 1, .inputs = 1},
    {"Size", lower_size, .since_opset = 1, .inputs = 1},
    {"com.microsoft.Range", lower_range, .since_opset = 1, .inputs = 3},
    {0},
};
