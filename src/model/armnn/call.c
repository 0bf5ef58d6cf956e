#include "model/armnn/call.h"

#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/layers.h"
#include "model/common/windows.h"

static const rp_armnn_info no_info = {0};

rp_view rp_armnn_view_of(const rp_armnn_call *call, const rp_armnn_tensor *tensor)
{
    rp_view *view = &call->views[rp_armnn_index(call->document, tensor)];
    if (!view->value && tensor->data)
        *view = rp_build_weights(call->b, tensor->info.dtype, tensor->info.shape, tensor->data);
    return *view;
}

static const rp_armnn_operand *operand_of(const rp_armnn_call *call, size_t i)
{
    const rp_armnn_layer *layer = call->layer;
    return i < layer->operand_count && layer->operands[i].tensor ? &layer->operands[i] : NULL;
}

const rp_armnn_info *rp_armnn_input_info(const rp_armnn_call *call, size_t i)
{
    const rp_armnn_operand *operand = operand_of(call, i);
    return operand ? operand->info : &no_info;
}

const rp_armnn_info *rp_armnn_output_info(const rp_armnn_call *call, size_t i)
{
    return i < call->layer->output_count ? &call->layer->outputs[i].info : &no_info;
}

rp_view rp_armnn_stored(const rp_armnn_call *call, size_t i)
{
    const rp_armnn_operand *operand = operand_of(call, i);
    if (!operand)
        return RP_NO_VIEW;
    rp_view x = rp_armnn_view_of(call, operand->tensor);
    if (operand->info == &operand->tensor->info)
        return x;
    // Arm NN overrides an input's description in place of a reshape that it has removed.
    rp_require(call->b, operand->info->dtype == operand->tensor->info.dtype,
               "input %zu overrides its tensor's type", i);
    return rp_armnn_has_shape(operand->info) ? rp_build_reshape(call->b, x, operand->info->shape)
                                             : x;
}

// Returns the scales as a constant that broadcasts to x.
static rp_view scales_for(rp_builder *b, const rp_armnn_info *info, rp_view x)
{
    int64_t count = (int64_t)info->channel_scales.count;
    if (count == 0)
        return rp_build_scalar(b, RP_FLOAT32, info->scale);
    int axis = rp_axis(b, info->channel_axis, x.shape.rank);
    rp_require(b, count == 1 || count == rp_dim(x, axis),
               "%" PRId64 " scales do not fit axis %d of the shape %s", count, axis,
               rp_shape_text(&x.shape).text);
    return rp_along(b, rp_build_weights(b, RP_FLOAT32, RP_SHAPE(count), info->channel_scales.data),
                    axis, x.shape.rank);
}

rp_view rp_armnn_real(const rp_armnn_call *call, size_t i)
{
    rp_builder *b = call->b;
    const rp_armnn_info *info = rp_armnn_input_info(call, i);
    rp_view x = rp_armnn_stored(call, i);
    if (rp_armnn_is_quantised(info))
        return rp_mul(b, rp_plus(b, rp_as_float(b, x), -info->zero_point), scales_for(b, info, x));
    return info->dtype == RP_FLOAT16 ? rp_build_cast(b, x, RP_FLOAT32) : x;
}

static rp_view as_stored(rp_builder *b, rp_view real, const rp_armnn_info *info)
{
    if (!rp_armnn_is_quantised(info))
        return info->dtype ? rp_build_cast(b, real, info->dtype) : real;
    return rp_quantise(b, real, scales_for(b, info, real),
                       rp_build_integer(b, RP_INT32, info->zero_point), info->dtype);
}

bool rp_armnn_keeps_scale(const rp_armnn_call *call, size_t i)
{
    const rp_armnn_info *input = rp_armnn_input_info(call, i),
                        *output = rp_armnn_output_info(call, 0);
    return rp_armnn_is_quantised(input) && input->dtype == output->dtype &&
           input->scale == output->scale && input->zero_point == output->zero_point &&
           !input->channel_scales.count && !output->channel_scales.count;
}

rp_view rp_armnn_like_output(const rp_armnn_call *call, size_t i)
{
    const rp_armnn_info *output = rp_armnn_output_info(call, 0);
    if (rp_armnn_keeps_scale(call, i) || !rp_armnn_is_quantised(output))
        return rp_armnn_stored(call, i);
    return as_stored(call->b, rp_armnn_real(call, i), output);
}

double rp_armnn_nearest_stored(const rp_armnn_info *info, double real)
{
    if (!rp_armnn_is_quantised(info))
        return real;
    double stored = roundf((float)real / info->scale) + (double)info->zero_point;
    return fmin(fmax(stored, (double)rp_dtype_min(info->dtype)), (double)rp_dtype_max(info->dtype));
}

static rp_view resolve(const rp_armnn_call *call, rp_view x)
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

rp_shape rp_armnn_integers(const rp_armnn_call *call, size_t i)
{
    rp_builder *b = call->b;
    rp_view x = rp_armnn_stored(call, i);
    rp_shape integers = {0};
    if (!rp_require(b,
                    x.value && rp_view_count(&x) <= RP_MAX_RANK && rp_build_dtype(b, x) == RP_INT32,
                    "input %zu: expected up to %d of int32, got %s %s", i, RP_MAX_RANK,
                    rp_dtype_name(rp_build_dtype(b, x)), rp_shape_text(&x.shape).text))
        return integers;
    x = resolve(call, x);
    for (; rp_build_ok(b) && integers.rank < rp_view_count(&x); integers.rank++)
        integers.dims[integers.rank] = rp_integer_at(b, x, integers.rank);
    return integers;
}

static rp_shape without_ones(rp_shape shape)
{
    rp_shape rest = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != 1)
            rest.dims[rest.rank++] = shape.dims[axis];
    }
    return rest;
}

static rp_view in_declared_shape(rp_builder *b, rp_view x, const rp_armnn_info *info, size_t i)
{
    if (!rp_armnn_has_shape(info)) // Where Arm NN works out a shape, a scalar's is [1].
        return x.shape.rank ? x : rp_unsqueeze(b, x, 0);
    rp_shape given = without_ones(x.shape), declared = without_ones(info->shape);
    if (!rp_shape_equal(&given, &declared))
        rp_build_fail(b, RP_ERROR_FORMAT,
                      "output %zu: the file declares the shape %s, but the layer gives %s", i,
                      rp_shape_text(&info->shape).text, rp_shape_text(&x.shape).text);
    return rp_build_reshape(b, x, info->shape);
}

void rp_armnn_set_stored(const rp_armnn_call *call, size_t i, rp_view x)
{
    rp_builder *b = call->b;
    if (!rp_require(b, i < call->layer->output_count, "the file gives it no output %zu", i))
        return;
    const rp_armnn_tensor *tensor = &call->layer->outputs[i];
    size_t index = rp_armnn_index(call->document, tensor);
    if (!call->last_reader[index]) // Files describe an LSTM's unread outputs loosely.
        return;
    rp_dtype declared = tensor->info.dtype, dtype = rp_build_dtype(b, x);
    if (dtype != declared)
        rp_build_fail(b, RP_ERROR_FORMAT,
                      "output %zu: the file declares %s, but the layer gives %s", i,
                      rp_dtype_name(declared), rp_dtype_name(dtype));
    call->views[index] = in_declared_shape(b, x, &tensor->info, i);
}

void rp_armnn_set_real(const rp_armnn_call *call, size_t i, rp_view real)
{
    rp_armnn_set_stored(call, i, as_stored(call->b, real, rp_armnn_output_info(call, i)));
}

int64_t rp_armnn_size(const rp_armnn_call *call, int field, int64_t if_absent)
{
    int64_t size = rp_flat_integer(call->descriptor, field, RP_UINT32, if_absent);
    return rp_require(call->b, size <= INT32_MAX, "its descriptor has a size of %" PRId64, size)
               ? size
               : 1;
}

float rp_armnn_float(const rp_armnn_call *call, int field, float if_absent)
{
    return rp_flat_offset(call->descriptor, field) ? rp_flat_float(call->descriptor, field)
                                                   : if_absent;
}

int rp_armnn_choice(const rp_armnn_call *call, int field, size_t count, const char *what)
{
    int choice = (int)rp_flat_integer(call->descriptor, field, RP_UINT8, 0);
    if ((size_t)choice < count)
        return choice;
    rp_build_fail(call->b, RP_ERROR_UNSUPPORTED, "its %s is of the unknown kind %d", what, choice);
    return 0;
}

rp_shape rp_armnn_list(const rp_armnn_call *call, rp_flat_table table, int field)
{
    rp_flat_vector numbers = rp_flat_array(table, field, RP_INT32);
    rp_shape list = {0};
    for (int64_t i = 0; i < (int64_t)numbers.count && rp_build_ok(call->b); i++)
        rp_append_dim(call->b, &list, rp_load_integer(RP_INT32, numbers.data, i));
    return list;
}

rp_armnn_layout rp_armnn_read_layout(const rp_armnn_call *call, int field,
                                     rp_armnn_layout if_absent)
{
    static const rp_armnn_layout layouts[] = {
        RP_CHANNELS_LAST,  // NHWC
        RP_CHANNELS_FIRST, // NCHW
        RP_CHANNELS_LAST,  // NDHWC
        RP_CHANNELS_FIRST, // NCDHW
    };
    if (!rp_flat_offset(call->descriptor, field))
        return if_absent;
    return layouts[rp_armnn_choice(call, field, RP_COUNT_OF(layouts), "layout")];
}

rp_view rp_armnn_from_layout(rp_builder *b, rp_armnn_layout layout, rp_view x)
{
    return layout == RP_CHANNELS_FIRST ? rp_channels_last(b, x) : x;
}

rp_view rp_armnn_to_layout(rp_builder *b, rp_armnn_layout layout, rp_view x)
{
    return layout == RP_CHANNELS_FIRST ? rp_channels_first(b, x) : x;
}
