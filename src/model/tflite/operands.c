// Gives each operator its operands, and keeps what it computes.
#include "base/dtype.h"
#include "base/numbers.h"
#include "model/tflite/operators.h"

static const rp_tflite_tensor *describe(const rp_tflite_call *call, int32_t index)
{
    static const rp_tflite_tensor absent = {.name = ""};
    return index < 0 ? &absent : &call->graph->tensors[index];
}

const rp_tflite_tensor *rp_tflite_input_tensor(const rp_tflite_call *call, size_t i)
{
    return describe(call, rp_tflite_index(call->node->inputs, i));
}

const rp_tflite_tensor *rp_tflite_output_tensor(const rp_tflite_call *call, size_t i)
{
    return describe(call, rp_tflite_index(call->node->outputs, i));
}

const rp_tflite_tensor *rp_tflite_intermediate_tensor(const rp_tflite_call *call, size_t i)
{
    return describe(call, rp_tflite_index(call->node->intermediates, i));
}

// A tensor's imaginary part has a view after those of all the graph's tensors.
static rp_view *place_of(const rp_tflite_call *call, int32_t index)
{
    bool is_imaginary = call->part == RP_TFLITE_IMAGINARY_PART && describe(call, index)->is_complex;
    return &call->views[(is_imaginary ? call->graph->tensor_count : 0) + (size_t)index];
}

rp_view rp_tflite_variable(const rp_tflite_call *call, const rp_variable *variable)
{
    rp_view value = call->variables[variable - call->model->variables];
    const rp_port *port = &variable->port;
    if (value.value || !port->has_shape)
        return value;
    return rp_filled(call->b, port->dtype, rp_port_shape(port),
                     variable->initialise ? port->zero_point : 0);
}

void rp_tflite_assign(const rp_tflite_call *call, const rp_variable *variable, rp_view x)
{
    rp_builder *b = call->b;
    if (rp_build_ok(b) && rp_build_check(b, rp_port_check(&variable->port, "variable",
                                                          rp_build_dtype(b, x), &x.shape)))
        call->variables[variable - call->model->variables] = x;
}

static rp_view view_of(const rp_tflite_call *call, int32_t index)
{
    if (index < 0)
        return RP_NO_VIEW;
    rp_builder *b = call->b;
    const rp_tflite_tensor *tensor = describe(call, index);
    rp_view *view = place_of(call, index);
    if (view->value)
        return *view;
    if (tensor->unsupported)
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "tensor '%s': %s", tensor->name,
                             tensor->unsupported);
    if (tensor->is_state && tensor->variable)
        return rp_tflite_variable(call, tensor->variable);

    if (tensor->data || tensor->positions.data || rp_shape_count(&tensor->shape) == 0)
        *view = rp_tflite_constant(b, tensor, call->part);
    else
        rp_build_fail(b, RP_ERROR_FORMAT, "tensor '%s' is read before it is computed",
                      tensor->name);
    return *view;
}

rp_view rp_tflite_tensor_view(const rp_tflite_call *call, int32_t index)
{
    rp_view view = view_of(call, index);
    return view.value ? rp_build_cast(call->b, view, describe(call, index)->dtype) : view;
}

rp_view rp_tflite_weights(const rp_tflite_call *call, size_t i)
{
    return view_of(call, rp_tflite_index(call->node->inputs, i));
}

rp_view rp_tflite_stored(const rp_tflite_call *call, size_t i)
{
    return rp_tflite_tensor_view(call, rp_tflite_index(call->node->inputs, i));
}

rp_tflite_complex rp_tflite_complex_input(const rp_tflite_call *call, size_t i)
{
    rp_tflite_call imaginary = *call;
    imaginary.part = RP_TFLITE_IMAGINARY_PART;
    rp_view real = rp_tflite_stored(call, i);
    return (rp_tflite_complex){
        {real, rp_tflite_input_tensor(call, i)->is_complex
                   ? rp_tflite_stored(&imaginary, i)
                   : rp_build_broadcast(call->b, rp_like(call->b, real, 0), real.shape)}};
}

// Adds to `live` the views that a call or those around it may still use. Returns how many there
// are. If `live` is NULL, it returns the most that there could be.
static size_t list_live(const rp_tflite_call *call, rp_view *live)
{
    size_t count = call->model->variable_count;
    for (size_t i = 0; live && i < count; i++)
        live[i] = call->variables[i];
    for (; call; call = call->caller) {
        size_t tensors = call->graph->tensor_count;
        for (size_t i = 0; i < 2 * tensors + call->held_count; i++) {
            if (!live)
                count++;
            else if (i >= 2 * tensors)
                live[count++] = call->held[i - 2 * tensors];
            else if (call->last_reader[i % tensors] > call->position)
                live[count++] = call->views[i];
        }
    }
    return count;
}

rp_view rp_tflite_resolve(const rp_tflite_call *call, rp_view x)
{
    if (rp_build_is_constant(call->b, x))
        return x;
    rp_view *live = rp_build_alloc(call->b, list_live(call, NULL), sizeof *live);
    if (!live)
        return RP_NO_VIEW;
    size_t count = 0;
    for (size_t i = 0, listed = list_live(call, live); i < listed; i++) {
        if (live[i].value)
            live[count++] = live[i];
    }
    x = call->lowering->resolve(call->lowering, x, live, count);
    rp_free(live);
    return x;
}

int rp_tflite_integers(const rp_tflite_call *call, size_t i, int64_t *out_integers, int capacity)
{
    rp_builder *b = call->b;
    rp_view x = rp_tflite_stored(call, i);
    if (!x.value || rp_view_count(&x) > capacity || rp_dtype_is_float(rp_build_dtype(b, x)))
        rp_build_fail(b, RP_ERROR_ARGUMENT, "input %zu: expected up to %d integers, got %s %s", i,
                      capacity, rp_dtype_name(rp_build_dtype(b, x)), rp_shape_text(&x.shape).text);
    x = rp_tflite_resolve(call, x);
    if (!rp_build_ok(b))
        return 0;

    // TFLite's sizes are int32, which leaves room to do arithmetic on them unchecked.
    int count = (int)rp_view_count(&x);
    for (int at = 0; at < count; at++) {
        int64_t integer = rp_integer_at(b, x, at);
        out_integers[at] = RP_CLAMP(integer, INT32_MIN, INT32_MAX);
    }
    return count;
}

rp_shape rp_tflite_shape_input(const rp_tflite_call *call, size_t i)
{
    rp_shape shape = {0};
    shape.rank = rp_tflite_integers(call, i, shape.dims, RP_MAX_RANK);
    return shape;
}

int64_t rp_tflite_integer_input(const rp_tflite_call *call, size_t i)
{
    int64_t integer = 0;
    if (rp_tflite_integers(call, i, &integer, 1) != 1)
        rp_build_fail(call->b, RP_ERROR_ARGUMENT, "input %zu is empty", i);
    return integer;
}

void rp_tflite_set_stored(const rp_tflite_call *call, size_t i, rp_view x)
{
    int32_t index = rp_tflite_index(call->node->outputs, i);
    rp_dtype declared = describe(call, index)->dtype;
    rp_dtype dtype = rp_build_dtype(call->b, x);
    bool is_half_weights =
        declared == RP_FLOAT32 && dtype == RP_FLOAT16 && rp_build_is_constant(call->b, x);
    if (index < 0 || (dtype != declared && !is_half_weights))
        rp_build_fail(call->b, RP_ERROR_FORMAT,
                      "output %zu: the file declares %s, but the operator gives %s", i,
                      index < 0 ? "none" : rp_dtype_name(declared), rp_dtype_name(dtype));
    else if (describe(call, index)->is_state)
        rp_tflite_assign(call, describe(call, index)->variable,
                         rp_build_cast(call->b, x, declared));
    else
        *place_of(call, index) = x;
}

void rp_tflite_set_complex(const rp_tflite_call *call, size_t i, rp_tflite_complex z)
{
    rp_tflite_call each = *call;
    rp_require(call->b, rp_tflite_output_tensor(call, i)->is_complex, "output %zu is not complex",
               i);
    for (each.part = RP_TFLITE_REAL_PART; each.part <= RP_TFLITE_IMAGINARY_PART; each.part++)
        rp_tflite_set_stored(&each, i, z.parts[each.part]);
}

void rp_tflite_set_state(const rp_tflite_call *call, size_t i, rp_view x)
{
    const rp_tflite_tensor *tensor = rp_tflite_input_tensor(call, i);
    if (tensor->is_state && tensor->variable)
        rp_tflite_assign(call, tensor->variable, rp_build_reshape(call->b, x, tensor->shape));
}

void rp_tflite_set_integers(const rp_tflite_call *call, size_t i, rp_view x)
{
    rp_dtype declared = rp_tflite_output_tensor(call, i)->dtype;
    bool is_allowed = declared == RP_INT16 || declared == RP_INT64;
    rp_tflite_set_stored(call, i, rp_build_cast(call->b, x, is_allowed ? declared : RP_INT32));
}

void rp_tflite_refuse_option(const rp_tflite_call *call, int field, const char *what)
{
    if (rp_tflite_byte_option(call, field))
        rp_build_fail(call->b, RP_ERROR_UNSUPPORTED, "%s is not supported", what);
}
