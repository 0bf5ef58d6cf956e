// A file's constants, from the forms in which it stores them.
#include "model/tflite/operators.h"

// The first element of a byte is in its lowest bits.
static rp_view unpack(rp_builder *b, const rp_tflite_tensor *tensor, int64_t count)
{
    int bits = tensor->packed_bits, per_byte = 8 / bits;
    rp_shape column = RP_SHAPE((count + per_byte - 1) / per_byte, 1);
    rp_view shifts = rp_times(b, rp_build_iota(b, RP_UINT8, per_byte), bits);
    rp_view x = rp_build_weights(b, RP_UINT8, column, tensor->data);
    x = rp_build_binary(b, RP_OP_SHIFT_RIGHT, x, shifts);
    x = rp_build_cast(b, rp_build_with_scalar(b, RP_OP_BIT_AND, x, (1 << bits) - 1), tensor->dtype);
    if (tensor->dtype == RP_INT8) {
        int sign = 1 << (bits - 1);
        x = rp_plus(b, rp_build_with_scalar(b, RP_OP_BIT_XOR, x, sign), -sign);
    }
    return rp_slice(b, rp_merge_axes(b, x, 0, 2), 0, 0, count, 1);
}

static rp_view read_elements(rp_builder *b, const rp_tflite_tensor *tensor, rp_shape shape)
{
    if (tensor->packed_bits)
        return rp_build_reshape(b, unpack(b, tensor, rp_shape_count(&shape)), shape);
    return rp_build_weights(b, tensor->dtype, shape, tensor->data);
}

static rp_view densify(rp_builder *b, const rp_tflite_tensor *tensor)
{
    rp_shape stored = RP_SHAPE((int64_t)tensor->positions.count);
    rp_view x = rp_filled(b, tensor->dtype, RP_SHAPE(rp_shape_count(&tensor->shape)), 0);
    rp_view positions = rp_build_weights(b, RP_INT32, stored, tensor->positions.data);
    x = rp_build_scatter(b, RP_REDUCE_LAST, x, 0, positions, read_elements(b, tensor, stored));
    return rp_build_reshape(b, x, tensor->shape);
}

rp_view rp_tflite_constant(rp_builder *b, const rp_tflite_tensor *tensor, rp_tflite_part part)
{
    if (tensor->positions.data)
        return densify(b, tensor);
    if (!tensor->is_complex)
        return read_elements(b, tensor, tensor->shape);
    rp_view pairs = read_elements(b, tensor, RP_SHAPE(rp_shape_count(&tensor->shape), 2));
    return rp_build_reshape(b, rp_pick(b, pairs, 1, part), tensor->shape);
}

rp_view rp_tflite_scale_blocks(rp_builder *b, const rp_tflite_tensor *tensor, rp_view x,
                               rp_view rows)
{
    rp_view scales = rp_tflite_constant(b, tensor->block_scales, RP_TFLITE_REAL_PART);
    int64_t row_count = tensor->shape.dims[0], blocks = rp_view_count(&scales) / row_count;
    scales = rp_build_reshape(b, scales, RP_SHAPE(row_count, blocks, 1));
    if (rows.value)
        scales = rp_build_take(b, scales, 0, rows);
    rp_view real = rp_mul(b, rp_build_cast(b, scales, RP_FLOAT32), rp_split_axis(b, x, -1, blocks));
    return rp_build_reshape(b, real, x.shape);
}
