// Walks a TFLite graph, and gives each operator its operands.
#include "base/dtype.h"
#include "base/numbers.h"
#include "model/tflite/operators.h"

static const rp_tflite_tensor *describe(const rp_tflite_call *call, int32_t index)
{
    static const rp_tflite_tensor absent = {.name = ""};
    return index < 0 ? &absent : &call->document->tensors[index];
}

const rp_tflite_tensor *rp_tflite_input_tensor(const rp_tflite_call *call, size_t i)
{
    return describe(call, rp_tflite_index(call->node->inputs, i));
}

const rp_tflite_tensor *rp_tflite_output_tensor(const rp_tflite_call *call, size_t i)
{
    return describe(call, rp_tflite_index(call->node->outputs, i));
}

static rp_view view_of(const rp_tflite_call *call, int32_t index)
{
    if (index < 0)
        return RP_NO_VIEW;
    rp_builder *b = call->b;
    const rp_tflite_tensor *tensor = describe(call, index);
    rp_view *view = &call->views[index];
    if (view->value)
        return *view;
    if (tensor->unsupported)
        return rp_build_fail(b, RP_ERROR_UNSUPPORTED, "tensor '%s': %s", tensor->name,
                             tensor->unsupported);

    if (tensor->data || rp_shape_count(&tensor->shape) == 0)
        *view = rp_build_weights(b, tensor->dtype, tensor->shape, tensor->data);
    else if (tensor->is_state)
        *view = rp_build_broadcast(
            b, rp_build_integer(b, tensor->dtype, rp_tflite_zero_point(tensor)), tensor->shape);
    else
        rp_build_fail(b, RP_ERROR_FORMAT, "tensor '%s' is read before it is computed",
                      tensor->name);
    return *view;
}

static rp_view stored_view_of(const rp_tflite_call *call, int32_t index)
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
    return stored_view_of(call, rp_tflite_index(call->node->inputs, i));
}

rp_view rp_tflite_resolve(const rp_tflite_call *call, rp_view x)
{
    if (rp_build_is_constant(call->b, x))
        return x;
    size_t count = 0;
    for (size_t i = 0; i < call->document->tensor_count; i++) {
        if (call->views[i].value && call->last_reader[i] > call->position)
            call->live[count++] = call->views[i];
    }
    return call->lowering->resolve(call->lowering, x, call->live, count);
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
    else
        call->views[index] = x;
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

static bool is_read(const size_t *last_reader, rp_tflite_indices tensors)
{
    for (size_t i = 0; i < tensors.count; i++) {
        if (last_reader[rp_tflite_index(tensors, i)])
            return true;
    }
    return false;
}

// Finds, for each tensor, one more than the index of the last node that reads it on the way to an
// output; or 0.
static rp_status find_last_readers(const rp_model *model, const rp_lowering *lowering,
                                   size_t *last_reader)
{
    const rp_tflite_document *document = model->parsed;
    for (size_t i = 0; i < lowering->output_count; i++) {
        int32_t index = rp_tflite_find_tensor(document, lowering->output_names[i]);
        if (index < 0)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no tensor named '%s'",
                           lowering->output_names[i]);
        last_reader[index] = SIZE_MAX;
    }
    for (size_t n = model->info.node_count; n-- > 0;) {
        const rp_tflite_node *node = &document->nodes[n];
        if (!is_read(last_reader, node->outputs))
            continue;
        for (size_t i = 0; i < node->inputs.count; i++) {
            int32_t index = rp_tflite_index(node->inputs, i);
            if (index >= 0 && !last_reader[index])
                last_reader[index] = n + 1;
        }
    }
    return RP_OK;
}

static rp_status lower_graph(const rp_model *model, rp_tflite_call *call)
{
    const rp_tflite_document *document = call->document;
    rp_lowering *lowering = call->lowering;
    rp_builder *b = call->b;
    for (size_t i = 0; i < document->inputs.count; i++)
        call->views[rp_tflite_index(document->inputs, i)] = lowering->inputs[i];
    for (size_t i = 0; i < lowering->substitute_count; i++)
        call->views[rp_tflite_find_tensor(document, lowering->substitutes[i].name)] =
            lowering->substitutes[i].view;

    for (size_t n = 0; n < model->info.node_count; n++) {
        const rp_tflite_node *node = call->node = &document->nodes[n];
        if (!is_read(call->last_reader, node->outputs))
            continue;
        rp_flat_reader reader = {model->bytes, model->size};
        call->position = n;
        call->options = (rp_flat_table){&reader, node->options};
        call->variant = node->kind->variant;
        b->origin = &model->nodes[n];
        if (rp_build_take_steps(b, 1))
            node->kind->lower(call);
        call->options = (rp_flat_table){0};
        if (reader.is_damaged)
            rp_build_fail(b, RP_ERROR_FORMAT, "its options lie outside the file");
        if (!rp_build_ok(b))
            return rp_fail_at(b->status, b->origin);
    }

    for (size_t i = 0; i < lowering->output_count; i++)
        lowering->outputs[i] =
            stored_view_of(call, rp_tflite_find_tensor(document, lowering->output_names[i]));
    return b->status;
}

rp_status rp_tflite_lower(const rp_model *model, rp_lowering *lowering)
{
    const rp_tflite_document *document = model->parsed;
    rp_view *views = rp_alloc(document->tensor_count, 2 * sizeof *views);
    size_t *last_reader = rp_alloc(document->tensor_count, sizeof *last_reader);
    rp_status status =
        views && last_reader ? find_last_readers(model, lowering, last_reader) : RP_ERROR_MEMORY;
    if (status == RP_OK) {
        rp_tflite_call call = {
            lowering,   &lowering->builder, document, views, views + document->tensor_count,
            last_reader};
        status = lower_graph(model, &call);
    }
    rp_free(views);
    rp_free(last_reader);
    return status;
}
