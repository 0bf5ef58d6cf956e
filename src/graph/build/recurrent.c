// Recurrent layers as one node.
#include "graph/build/emit.h"

rp_view rp_build_recurrent(rp_builder *b, rp_recurrent_params params, rp_view sums, rp_view weights,
                           rp_view start)
{
    rp_node node = {.primitive = RP_PRIMITIVE_RECURRENT, .recurrent = params};
    node.inputs[RP_RECURRENT_SUMS] = rp_emit_unit_stride(b, sums);
    node.inputs[RP_RECURRENT_WEIGHTS] = weights;
    node.inputs[RP_RECURRENT_START] = rp_build_dense(b, start);
    const int64_t *dims = sums.shape.dims;
    rp_shape shape = RP_SHAPE(dims[0] + 2, dims[1], dims[2], weights.shape.dims[1]);
    return rp_emit_with_result(b, &node, RP_FLOAT32, shape, NULL);
}
