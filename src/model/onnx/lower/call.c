// A node's inputs and outputs.
#include "model/onnx/lower/call.h"

#include <string.h>

#include "base/dtype.h"
#include "graph/build/coded.h"
#include "model/onnx/lower/scaled.h"

void *rp_onnx_allocate(rp_onnx_call *c, rp_memory_pool *pool, size_t count, size_t element_size)
{
    void *memory = rp_build_ok(c->b) ? rp_pool_alloc(pool, count, element_size) : NULL;
    rp_build_check(c->b, memory ? RP_OK : RP_ERROR_MEMORY);
    return memory;
}

void *rp_onnx_scratch(rp_onnx_call *c, size_t count, size_t element_size)
{
    return rp_onnx_allocate(c, &c->scratch, count, element_size);
}

rp_onnx_value rp_onnx_tensor_value(rp_view x, const rp_onnx_type *type)
{
    return (rp_onnx_value){RP_VALUE_TENSOR, type, x};
}

rp_onnx_value rp_onnx_constant_value(rp_builder *b, const rp_onnx_tensor *tensor)
{
    const rp_onnx_type *type = tensor->type;
    if (tensor->is_packed)
        return rp_onnx_tensor_value(
            rp_build_packed_weights(b, type->bits, type->stored, tensor->shape, tensor->data),
            type);
    return rp_onnx_tensor_value(
        tensor->data ? rp_build_weights(b, type->stored, tensor->shape, tensor->data) : RP_NO_VIEW,
        type);
}

static rp_view view_of(rp_builder *b, const rp_onnx_value *value)
{
    if (!rp_require(b, value->kind == RP_VALUE_TENSOR, "expected a tensor, but got %s",
                    value->kind == RP_VALUE_SEQUENCE ? "a sequence" : "nothing"))
        return RP_NO_VIEW;
    if (!value->view.value)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "the type %s is not supported", value->type->name);
    return value->scaled ? rp_onnx_evaluate_scaled(b, value) : value->view;
}

rp_view rp_onnx_working(rp_builder *b, const rp_onnx_value *value)
{
    return rp_onnx_to_working(b, view_of(b, value), value->type);
}

rp_view rp_onnx_stored(rp_builder *b, const rp_onnx_value *value)
{
    return rp_onnx_to_stored(b, view_of(b, value), value->type);
}

rp_onnx_value rp_onnx_append(rp_onnx_call *c, rp_onnx_value sequence, rp_onnx_value tensor)
{
    rp_view view = rp_onnx_working(c->b, &tensor);
    rp_onnx_items *items = sequence.items;
    if (!items || items->used != sequence.length || items->used == items->capacity) {
        size_t capacity = 2 * sequence.length + 4;
        items =
            rp_onnx_allocate(c, &c->frame->run->pool, 1, sizeof *items + capacity * sizeof view);
        if (!items)
            return sequence;
        *items = (rp_onnx_items){sequence.length, capacity};
        if (sequence.items)
            memcpy(items->views, sequence.items->views, sequence.length * sizeof view);
    }
    items->views[items->used++] = view;
    return (rp_onnx_value){RP_VALUE_SEQUENCE, tensor.type, .items = items, .length = items->used};
}

rp_onnx_value *rp_onnx_value_at(const rp_onnx_frame *frame, rp_onnx_ref ref)
{
    for (; ref.up; ref.up--)
        frame = frame->outer;
    return &frame->values[ref.slot];
}

rp_onnx_value *rp_onnx_operand(const rp_onnx_call *c, size_t input)
{
    if (c->substitutes && input < c->input_count)
        return &c->substitutes[input];
    return rp_onnx_value_at(c->frame,
                            input < c->input_count ? c->node->inputs[input] : (rp_onnx_ref){0});
}

bool rp_onnx_has(const rp_onnx_call *c, size_t input)
{
    return rp_onnx_operand(c, input)->kind != RP_VALUE_NONE;
}

rp_view rp_onnx_input(rp_onnx_call *c, size_t input)
{
    if (!rp_onnx_has(c, input))
        return RP_NO_VIEW;
    rp_onnx_value *value = rp_onnx_operand(c, input);
    rp_view x = rp_onnx_working(c->b, value);
    // Later readers share the conversion. A constant keeps its stored form, which they may prefer.
    if (rp_build_ok(c->b) && !rp_build_is_constant(c->b, x) && !value->scaled)
        *value = rp_onnx_tensor_value(x, value->type);
    return x;
}

rp_view rp_onnx_elements(rp_onnx_call *c, size_t input)
{
    const rp_onnx_value *value = rp_onnx_operand(c, input);
    bool is_ready = !rp_onnx_has(c, input) || rp_build_is_constant(c->b, value->view);
    return is_ready ? view_of(c->b, value) : rp_onnx_input(c, input);
}

rp_view rp_onnx_weights(rp_onnx_call *c, size_t input)
{
    rp_view x = rp_onnx_elements(c, input);
    return rp_dtype_is_float(rp_build_dtype(c->b, x)) ? x : rp_onnx_input(c, input);
}

rp_view *rp_onnx_inputs(rp_onnx_call *c)
{
    rp_view *inputs = rp_onnx_scratch(c, c->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < c->input_count; i++)
        inputs[i] = rp_onnx_working(c->b, rp_onnx_operand(c, i));
    return rp_build_ok(c->b) ? inputs : NULL;
}

rp_onnx_value *rp_onnx_copy_operands(rp_onnx_call *c)
{
    rp_onnx_value *copies = rp_onnx_scratch(c, c->input_count, sizeof *copies);
    for (size_t i = 0; copies && i < c->input_count; i++)
        copies[i] = *rp_onnx_operand(c, i);
    return copies;
}

typedef struct view_list {
    rp_view *views;
    size_t count, capacity;
} view_list;

static void add_live(rp_builder *b, view_list *live, const rp_onnx_value *value)
{
    const rp_view *views = value->items ? value->items->views : &value->view;
    for (size_t i = 0; i < (value->items ? value->length : 1) && rp_build_ok(b); i++) {
        if (!views[i].value || rp_build_is_constant(b, views[i]))
            continue;
        if (rp_reserve(&live->views, &live->capacity, live->count + 1, sizeof *views))
            live->views[live->count++] = views[i];
        else
            rp_build_check(b, RP_ERROR_MEMORY);
    }
}

// The session may ask for any tensor of the main graph, and not only for the graph's outputs.
static void add_wanted(const rp_onnx_frame *main_frame, view_list *live)
{
    rp_lowering *lowering = main_frame->run->lowering;
    for (size_t i = 0; i < lowering->output_count; i++) {
        uint32_t slot = rp_onnx_find_slot(main_frame->graph, lowering->output_names[i]);
        add_live(&lowering->builder, live, &main_frame->values[slot]);
    }
}

static void collect_live(const rp_onnx_call *c, view_list *live)
{
    for (; c; c = c->frame->caller) {
        const rp_onnx_frame *frame = c->frame;
        for (size_t i = 0; i < c->held_count; i++)
            add_live(c->b, live, &c->held[i]);
        for (size_t slot = 1; slot < frame->graph->slot_count; slot++) {
            if (frame->graph->slots[slot].last_use >= frame->position)
                add_live(c->b, live, &frame->values[slot]);
        }
        if (!frame->caller)
            add_wanted(frame, live);
    }
}

rp_view rp_onnx_known(rp_onnx_call *c, rp_view x)
{
    if (!x.value || !rp_build_ok(c->b) || rp_build_is_constant(c->b, x))
        return x;
    if (rp_view_count(&x) == 0)
        return rp_filled(c->b, rp_build_dtype(c->b, x), x.shape, 0);

    view_list live = {0};
    collect_live(c, &live);
    rp_lowering *lowering = c->frame->run->lowering;
    x = rp_build_ok(c->b) ? lowering->resolve(lowering, x, live.views, live.count) : RP_NO_VIEW;
    rp_free(live.views);
    return x;
}

static rp_view known_input(rp_onnx_call *c, size_t input)
{
    rp_view x = rp_onnx_input(c, input);
    if (!x.value || rp_build_is_constant(c->b, x))
        return x;
    // All that follows from the tensor is then a constant too, and needs no further stage.
    rp_onnx_value *value = rp_onnx_operand(c, input);
    x = rp_onnx_known(c, x);
    if (x.value)
        *value = rp_onnx_tensor_value(x, value->type);
    return x;
}

rp_onnx_list rp_onnx_input_list(rp_onnx_call *c, size_t input)
{
    rp_view x = known_input(c, input);
    size_t count = (size_t)rp_view_count(&x);
    int64_t *values = x.value ? rp_onnx_scratch(c, count, sizeof *values) : NULL;
    for (size_t i = 0; values && i < count; i++)
        values[i] = rp_integer_at(c->b, x, (int64_t)i);
    return (rp_onnx_list){values ? count : 0, values};
}

rp_shape rp_onnx_list_shape(rp_onnx_call *c, rp_onnx_list list)
{
    rp_shape shape = {0};
    for (size_t i = 0; i < list.count; i++)
        rp_append_dim(c->b, &shape, list.at[i]);
    bool is_valid = rp_build_ok(c->b) && rp_build_check(c->b, rp_shape_check(&shape));
    return is_valid ? shape : (rp_shape){0};
}

rp_shape rp_onnx_input_shape(rp_onnx_call *c, size_t input)
{
    return rp_onnx_list_shape(c, rp_onnx_input_list(c, input));
}

// Returns an absent view if the input is absent or empty, which is how some exporters leave one
// out.
static rp_view known_number(rp_onnx_call *c, size_t input)
{
    rp_view x = known_input(c, input);
    int64_t count = rp_view_count(&x);
    bool is_number =
        rp_require(c->b, count <= 1, "expected input %zu to be one number, but it is %s", input,
                   rp_shape_text(&x.shape).text);
    return is_number && count ? x : RP_NO_VIEW;
}

int64_t rp_onnx_input_int(rp_onnx_call *c, size_t input, int64_t fallback)
{
    rp_view x = known_number(c, input);
    return x.value ? rp_integer_at(c->b, x, 0) : fallback;
}

double rp_onnx_input_real(rp_onnx_call *c, size_t input, double fallback)
{
    rp_view x = known_number(c, input);
    return x.value ? rp_real_at(c->b, x, 0) : fallback;
}

bool rp_onnx_wants(const rp_onnx_call *c, size_t output)
{
    return output < c->output_count && c->node->outputs[output];
}

rp_view rp_onnx_set_value(rp_onnx_call *c, size_t output, rp_onnx_value value)
{
    if (rp_onnx_wants(c, output))
        c->frame->values[c->node->outputs[output]] = value;
    return RP_NO_VIEW;
}

rp_view rp_onnx_set_typed(rp_onnx_call *c, size_t output, rp_view x, const rp_onnx_type *type)
{
    return rp_onnx_set_value(c, output, rp_onnx_tensor_value(x, type));
}

void rp_onnx_set(rp_onnx_call *c, size_t output, rp_view x)
{
    rp_dtype dtype = rp_build_dtype(c->b, x);
    const rp_onnx_type *type = rp_onnx_type_of(dtype);
    for (size_t i = c->input_count; i-- > 0;) {
        const rp_onnx_type *other = rp_onnx_operand(c, i)->type;
        if (other && (other->working == dtype || other->stored == dtype))
            type = other;
    }
    rp_onnx_set_typed(c, output, x, type);
}
