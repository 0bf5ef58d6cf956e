// Sampling a frame, as one node.
#include "graph/build/emit.h"

rp_view rp_build_sample(rp_builder *b, rp_sample_params params, rp_view pixels, rp_view chroma,
                        rp_view crop, rp_view channels, int64_t height, int64_t width)
{
    rp_node node = {.primitive = RP_PRIMITIVE_SAMPLE, .sample = params};
    node.inputs[RP_SAMPLE_PIXELS] = pixels;
    node.inputs[RP_SAMPLE_CHROMA] = chroma;
    node.inputs[RP_SAMPLE_CROP] = rp_build_dense(b, crop);
    node.inputs[RP_SAMPLE_CHANNELS] = channels;
    rp_shape shape = RP_SHAPE(height, width, channels.shape.dims[0]);
    return rp_emit_with_result(b, &node, RP_FLOAT32, shape, NULL);
}
