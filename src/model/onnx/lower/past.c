#include "model/onnx/lower/past.h"

#include "base/numbers.h"
#include "model/common/attention/cache.h"
#include "model/onnx/lower/repeats.h"

rp_view rp_onnx_after_past(rp_onnx_call *c, size_t past, rp_view more, int axis)
{
    if (!rp_onnx_has(c, past))
        return more;
    rp_lowering *lowering = c->frame->run->lowering;
    const rp_onnx_value *value = rp_onnx_operand(c, past);
    if (!rp_onnx_is_plain(value) || !rp_cache_find(lowering, value->view))
        return rp_join(c->b, rp_onnx_input(c, past), more, axis);
    bool has_its_type = rp_build_dtype(c->b, more) == value->type->working;
    return rp_cache_append(lowering, value->view,
                           has_its_type ? rp_onnx_to_stored(c->b, more, value->type) : more, axis);
}

rp_hash rp_onnx_key_of(const char *name, const rp_view *views, size_t count)
{
    rp_hash key = {0};
    rp_hash_text(&key, name);
    for (size_t i = 0; i < count; i++) {
        rp_hash_number(&key, views[i].value);
        rp_view_hash(&views[i], &key);
    }
    return key;
}

rp_view rp_onnx_angles(rp_onnx_call *c, size_t cosines, rp_view positions)
{
    rp_builder *b = c->b;
    rp_view parts[] = {rp_onnx_weights(c, cosines), rp_onnx_weights(c, cosines + 1), positions};
    rp_hash key = rp_onnx_key_of("angles", parts, RP_COUNT_OF(parts));
    rp_view angles = rp_onnx_shared(c->frame, key);
    if (angles.value)
        return angles;
    rp_require_shape(b, parts[1], parts[0].shape, "the sines");
    for (size_t i = 0; i < 2; i++) {
        rp_view rows = positions.value ? rp_build_take(b, parts[i], 0, positions) : parts[i];
        rp_require(b, rows.shape.rank == 3, "its cosines and sines do not fit its positions");
        parts[i] = rp_onnx_to_working(b, rows, rp_onnx_operand(c, cosines + i)->type);
    }
    return rp_onnx_share(c->frame, key, rp_unsqueeze(b, rp_join(b, parts[0], parts[1], 2), 1));
}
