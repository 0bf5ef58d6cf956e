// Between stored integers and the real numbers that they stand for.
#include <math.h>

#include "base/dtype.h"
#include "base/fixed_point.h"
#include "graph/build/coded.h"
#include "model/common/layers.h"
#include "model/tflite/operators.h"

static const struct {
    double low, high;
} activation_ranges[] = {
    [RP_TFLITE_LINEAR] = {-INFINITY, INFINITY},
    [RP_TFLITE_RELU] = {0, INFINITY},
    [RP_TFLITE_RELU_N1_TO_1] = {-1, 1},
    [RP_TFLITE_RELU6] = {0, 6},
};

bool rp_tflite_is_quantised_byte(const rp_tflite_tensor *tensor)
{
    return tensor->scales.count && rp_dtype_size(tensor->dtype) == 1;
}

static rp_view along_channels(rp_builder *b, const rp_tflite_tensor *tensor, rp_dtype dtype,
                              rp_flat_vector numbers)
{
    rp_shape shape = {.rank = numbers.count > 1 ? tensor->shape.rank - tensor->channel_axis : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis ? 1 : (int64_t)numbers.count;
    return numbers.count ? rp_build_weights(b, dtype, shape, numbers.data)
                         : rp_build_scalar(b, dtype, 0);
}

rp_view rp_tflite_scales(rp_builder *b, const rp_tflite_tensor *tensor)
{
    return along_channels(b, tensor, RP_FLOAT32, tensor->scales);
}

rp_view rp_tflite_zero_points(rp_builder *b, const rp_tflite_tensor *tensor)
{
    return along_channels(b, tensor, RP_INT64, tensor->zero_points);
}

rp_view rp_tflite_centred(const rp_tflite_call *call, size_t i, rp_dtype dtype)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *tensor = rp_tflite_input_tensor(call, i);
    rp_view x = rp_build_cast(b, rp_tflite_stored(call, i), dtype);
    if (!rp_tflite_has_zero_point(tensor))
        return x;
    return rp_sub(b, x, rp_build_cast(b, rp_tflite_zero_points(b, tensor), dtype));
}

bool rp_tflite_is_coded_matrix(const rp_tflite_tensor *tensor)
{
    return tensor->block_scales ||
           (tensor->data && tensor->shape.rank == 2 && rp_tflite_is_quantised_byte(tensor));
}

static rp_view dequantise_matrix(rp_builder *b, const rp_tflite_tensor *tensor, rp_view codes)
{
    int bits = tensor->packed_bits ? tensor->packed_bits : 8;
    if (!tensor->block_scales) {
        rp_view zeros =
            rp_tflite_has_zero_point(tensor) ? rp_tflite_zero_points(b, tensor) : RP_NO_VIEW;
        return rp_build_dequantise_lines(b, codes, bits, rp_tflite_scales(b, tensor), zeros);
    }
    rp_view scales = rp_tflite_constant(b, tensor->block_scales, RP_TFLITE_REAL_PART);
    int64_t rows = tensor->shape.dims[0],
            blocks = rp_shape_count(&tensor->block_scales->shape) / rows;
    rp_coded_matrix matrix = {codes, rp_build_reshape(b, scales, RP_SHAPE(rows, blocks)),
                              .block = {1, tensor->shape.dims[1] / blocks}, bits};
    return rp_build_dequantise(b, matrix);
}

rp_view rp_tflite_real(const rp_tflite_call *call, size_t i)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *tensor = rp_tflite_input_tensor(call, i);
    if (rp_tflite_is_coded_matrix(tensor))
        return dequantise_matrix(b, tensor, rp_tflite_stored(call, i));
    if (tensor->scales.count)
        return rp_mul(b, rp_tflite_centred(call, i, RP_FLOAT32), rp_tflite_scales(b, tensor));
    rp_view x = rp_tflite_stored(call, i);
    return tensor->dtype == RP_FLOAT16 || tensor->dtype == RP_BFLOAT16
               ? rp_build_cast(b, x, RP_FLOAT32)
               : x;
}

static bool is_clamp(rp_builder *b, int activation)
{
    if (activation > RP_TFLITE_RELU6)
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "the fused activation %d is not supported",
                      activation);
    return rp_build_ok(b);
}

rp_view rp_tflite_activate(rp_builder *b, rp_view real, int activation)
{
    if (activation == RP_TFLITE_LINEAR)
        return real;
    if (activation == RP_TFLITE_TANH)
        return rp_build_unary(b, RP_OP_TANH, real);
    if (!is_clamp(b, activation))
        return RP_NO_VIEW;
    real = rp_at_least(b, real, activation_ranges[activation].low);
    double high = activation_ranges[activation].high;
    return isinf(high) ? real : rp_at_most(b, real, high);
}

static rp_view quantise(rp_builder *b, rp_view real, const rp_tflite_tensor *tensor)
{
    return rp_quantise(b, real, rp_tflite_scales(b, tensor), rp_tflite_zero_points(b, tensor),
                       tensor->dtype);
}

void rp_tflite_set_real(const rp_tflite_call *call, size_t i, rp_view real)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *tensor = rp_tflite_output_tensor(call, i);
    if (tensor->scales.count)
        real = quantise(b, real, tensor);
    else if (rp_dtype_is_float(tensor->dtype) && rp_dtype_is_float(rp_build_dtype(b, real)))
        real = rp_build_cast(b, real, tensor->dtype);
    rp_tflite_set_stored(call, i, real);
}

rp_view rp_tflite_like_output(const rp_tflite_call *call, size_t i)
{
    const rp_tflite_tensor *input = rp_tflite_input_tensor(call, i);
    const rp_tflite_tensor *output = rp_tflite_output_tensor(call, 0);
    bool is_same = input->scales.count == 1 && rp_tflite_scale(input) == rp_tflite_scale(output) &&
                   rp_tflite_zero_point(input) == rp_tflite_zero_point(output);
    if (is_same || !input->scales.count || !output->scales.count)
        return rp_tflite_stored(call, i);
    return quantise(call->b, rp_tflite_real(call, i), output);
}

rp_view rp_tflite_rescale(rp_builder *b, rp_view x, rp_view factors)
{
    void *multipliers;
    void *shifts;
    rp_view multiplier = rp_build_table(b, RP_INT32, factors.shape, &multipliers);
    rp_view shift = rp_build_table(b, RP_INT32, factors.shape, &shifts);
    for (int64_t i = 0; rp_build_ok(b) && i < rp_view_count(&factors); i++) {
        double factor = rp_real_at(b, factors, i);
        if (!isfinite(factor))
            return rp_build_fail(b, RP_ERROR_FORMAT, "the scales give a factor of %g", factor);
        rp_fixed_point fixed = rp_fixed_point_of(factor);
        ((int32_t *)multipliers)[i] = fixed.multiplier;
        ((int32_t *)shifts)[i] = fixed.shift;
    }
    return rp_build_ternary(b, RP_OP_RESCALE, x, multiplier, shift);
}

static int32_t stored_limit(const rp_tflite_tensor *tensor, double real)
{
    double stored =
        roundf((float)real / (float)rp_tflite_scale(tensor)) + (double)rp_tflite_zero_point(tensor);
    return (int32_t)fmin(fmax(stored, (double)rp_dtype_min(tensor->dtype)),
                         (double)rp_dtype_max(tensor->dtype));
}

void rp_tflite_output_range(const rp_tflite_call *call, int activation, int32_t *out_min,
                            int32_t *out_max)
{
    const rp_tflite_tensor *output = rp_tflite_output_tensor(call, 0);
    *out_min = *out_max = 0;
    if (is_clamp(call->b, activation)) {
        *out_min = stored_limit(output, activation_ranges[activation].low);
        *out_max = stored_limit(output, activation_ranges[activation].high);
    }
}

void rp_tflite_set_centred(const rp_tflite_call *call, rp_view x, int activation)
{
    rp_builder *b = call->b;
    const rp_tflite_tensor *output = rp_tflite_output_tensor(call, 0);
    int32_t low;
    int32_t high;
    rp_tflite_output_range(call, activation, &low, &high);
    x = rp_plus(b, x, rp_tflite_zero_point(output));
    x = rp_build_ternary(b, RP_OP_CLAMP, x, rp_build_integer(b, RP_INT32, low),
                         rp_build_integer(b, RP_INT32, high));
    rp_tflite_set_stored(call, 0, rp_build_cast(b, x, output->dtype));
}
