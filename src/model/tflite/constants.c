// A file's constants, from the forms in which it stores them.
#include "graph/build/coded.h"
#include "model/tflite/operators.h"

static rp_view read_elements(rp_builder *b, const rp_tflite_tensor *tensor, rp_shape shape)
{
    if (tensor->packed_bits)
        return rp_build_packed_weights(b, tensor->packed_bits, tensor->dtype, shape, tensor->data);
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
