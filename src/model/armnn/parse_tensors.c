// The descriptions of tensors, and the data of constants.
#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/armnn/fields.h"
#include "model/armnn/parse.h"

// The schema's DataType.
static const rp_dtype dtypes[] = {
    [0] = RP_FLOAT16, [1] = RP_FLOAT32, [2] = RP_UINT8,  [3] = RP_INT32,
    [4] = RP_BOOL,    [5] = RP_INT16,   [6] = RP_UINT8,  [7] = RP_INT16,
    [8] = RP_INT8,    [9] = RP_INT8,    [10] = RP_INT64,
};

static rp_status parse_shape(rp_flat_table table, rp_armnn_info *info)
{
    int64_t dimensionality =
        rp_flat_integer(table, INFO_DIMENSIONALITY, RP_UINT32, DIMENSIONALITY_GIVEN);
    info->has_rank = dimensionality != DIMENSIONALITY_OPEN;
    if (dimensionality == DIMENSIONALITY_OPEN || dimensionality == DIMENSIONALITY_SCALAR)
        return RP_OK;

    rp_flat_vector dims = rp_flat_array(table, INFO_DIMENSIONS, RP_UINT32);
    rp_flat_vector known = rp_flat_array(table, INFO_KNOWN_DIMENSIONS, RP_UINT8);
    if (dims.count > RP_MAX_RANK)
        return rp_fail(RP_ERROR_LIMIT, "a tensor has %zu dimensions, and the limit is %d",
                       dims.count, RP_MAX_RANK);
    info->shape.rank = (int)dims.count;
    for (int axis = 0; axis < info->shape.rank; axis++)
        info->shape.dims[axis] = rp_load_integer(RP_UINT32, dims.data, axis);
    if (rp_shape_check(&info->shape) != RP_OK)
        return RP_ERROR_FORMAT;
    for (size_t axis = 0; axis < RP_MIN(dims.count, known.count); axis++) {
        if (!known.data[axis])
            info->shape.dims[axis] = -1;
    }
    return RP_OK;
}

static rp_status check_scale(double scale)
{
    return isfinite(scale) && scale >= 0
               ? RP_OK
               : rp_fail(RP_ERROR_FORMAT, "a tensor has the scale %g", scale);
}

static rp_status parse_quantisation(rp_flat_table table, rp_armnn_info *info)
{
    info->scale = rp_flat_offset(table, INFO_SCALE) ? rp_flat_float(table, INFO_SCALE) : 1;
    info->zero_point = (int32_t)rp_flat_integer(table, INFO_ZERO_POINT, RP_INT32, 0);
    info->channel_scales = rp_flat_claim(table, INFO_CHANNEL_SCALES, RP_FLOAT32);
    info->channel_axis = rp_flat_integer(table, INFO_CHANNEL_AXIS, RP_UINT32, 0);
    for (int64_t i = 0; i < (int64_t)info->channel_scales.count; i++)
        RP_TRY(check_scale(rp_load_real(RP_FLOAT32, info->channel_scales.data, i)));
    if (info->zero_point < INT16_MIN || info->zero_point > UINT16_MAX)
        return rp_fail(RP_ERROR_FORMAT, "a tensor has the zero point %" PRId32, info->zero_point);
    return check_scale(info->scale);
}

rp_status rp_armnn_parse_info(rp_flat_table table, rp_armnn_info *out_info)
{
    *out_info = (rp_armnn_info){.type = (int)rp_flat_integer(table, INFO_TYPE, RP_UINT8, 0)};
    if (!table.position)
        return rp_fail(RP_ERROR_FORMAT, "a tensor has no description");
    if ((size_t)out_info->type >= RP_COUNT_OF(dtypes))
        return rp_fail(RP_ERROR_UNSUPPORTED, "a tensor has the unknown type %d", out_info->type);
    rp_dtype dtype = out_info->dtype = dtypes[out_info->type];
    RP_TRY(parse_shape(table, out_info));
    return rp_dtype_is_float(dtype) || dtype == RP_BOOL ? RP_OK
                                                        : parse_quantisation(table, out_info);
}

rp_status rp_armnn_parse_constant(rp_model *model, rp_flat_table table, rp_armnn_tensor *tensor)
{
    static const rp_dtype elements[] = {RP_DTYPE_UNKNOWN, RP_INT8, RP_INT16, RP_INT32, RP_INT64};

    rp_armnn_info *info = &tensor->info;
    if (!rp_armnn_has_shape(info))
        RP_TRY(rp_armnn_parse_info(rp_flat_child(table, CONSTANT_INFO), info));
    size_t tag = (size_t)rp_flat_integer(table, CONSTANT_DATA_TAG, RP_UINT8, 0);
    if (tag == 0 && info->dtype == RP_INT8) // Arm NN 20.08 leaves out this tag, but not the data.
        tag = 1;
    if (!rp_armnn_has_shape(info) || tag == 0 || tag >= RP_COUNT_OF(elements))
        return rp_fail(RP_ERROR_FORMAT, "a constant lacks its shape or its data");

    rp_flat_vector data = rp_flat_array(rp_flat_child(table, CONSTANT_DATA), 0, elements[tag]);
    size_t size = data.count * rp_dtype_size(elements[tag]);
    uint64_t needed = (uint64_t)rp_shape_count(&info->shape) * rp_dtype_size(info->dtype);
    if (size != needed || !data.data)
        return rp_fail(RP_ERROR_FORMAT,
                       "expected %" PRIu64 " bytes for a constant of %s %s, got %zu", needed,
                       rp_dtype_name(info->dtype), rp_shape_text(&info->shape).text, size);
    tensor->data = data.data;
    model->info.weight_bytes += size;
    return RP_OK;
}
