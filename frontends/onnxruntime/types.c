// Descriptions of a value's or a port's type and shape. Each is a copy, and may outlive its source.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType type;
    bool has_shape;
    size_t rank;
    int64_t shape[RP_MAX_RANK];
    char *names[RP_MAX_RANK]; // The symbol of each dimension, or NULL.
};

// Every type is a tensor's.
struct OrtTypeInfo {
    OrtTensorTypeAndShapeInfo tensor;
};

static void describe_value(const OrtValue *value, OrtTensorTypeAndShapeInfo *info)
{
    info->type = (ONNXTensorElementDataType)rp_tensor_dtype(value->tensor);
    info->has_shape = true;
    info->rank = rp_tensor_rank(value->tensor);
    memcpy(info->shape, rp_tensor_shape(value->tensor), info->rank * sizeof *info->shape);
}

static void free_names(OrtTensorTypeAndShapeInfo *info)
{
    for (size_t axis = 0; info && axis < RP_MAX_RANK; axis++)
        free(info->names[axis]);
}

OrtStatus *ort_CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? NULL : ort_fail_memory();
}

OrtStatus *ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out)
{
    if (!(*out = calloc(1, sizeof **out)))
        return ort_fail_memory();
    describe_value(value, *out);
    return NULL;
}

void ort_ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info)
{
    free_names(info);
    free(info);
}

OrtStatus *ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out)
{
    if (!(*out = calloc(1, sizeof **out)))
        return ort_fail_memory();
    describe_value(value, &(*out)->tensor);
    return NULL;
}

OrtStatus *ort_type_of_port(const rp_port *port, const ort_entry *sizes, OrtTypeInfo **out)
{
    OrtTypeInfo *type = calloc(1, sizeof *type);
    if (!type)
        return ort_fail_memory();
    OrtTensorTypeAndShapeInfo *info = &type->tensor;
    *info = (OrtTensorTypeAndShapeInfo){(ONNXTensorElementDataType)port->dtype, port->has_shape,
                                        port->rank};
    OrtStatus *status = NULL;
    for (size_t axis = 0; axis < port->rank && !status; axis++) {
        const ort_entry *fixed = ort_entry_find(sizes, port->dim_names[axis]);
        info->shape[axis] = fixed ? fixed->size : port->shape[axis];
        status = ort_set_text(&info->names[axis], fixed ? NULL : port->dim_names[axis]);
    }
    if (status)
        ort_ReleaseTypeInfo(type);
    else
        *out = type;
    return status;
}

void ort_ReleaseTypeInfo(OrtTypeInfo *type)
{
    free_names(type ? &type->tensor : NULL);
    free(type);
}

OrtStatus *ort_GetOnnxTypeFromTypeInfo(const OrtTypeInfo *type, ONNXType *out)
{
    (void)type;
    *out = ONNX_TYPE_TENSOR;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToTensorInfo(const OrtTypeInfo *type,
                                        const OrtTensorTypeAndShapeInfo **out)
{
    *out = &type->tensor;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToMapTypeInfo(const OrtTypeInfo *type, const OrtMapTypeInfo **out)
{
    (void)type;
    *out = NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *type,
                                              const OrtSequenceTypeInfo **out)
{
    (void)type;
    *out = NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *type,
                                              const OrtOptionalTypeInfo **out)
{
    (void)type;
    *out = NULL;
    return NULL;
}

OrtStatus *ort_SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type)
{
    info->type = type;
    return NULL;
}

static OrtStatus *check_rank(size_t rank)
{
    return rank <= RP_MAX_RANK
               ? NULL
               : ort_fail(ORT_NOT_IMPLEMENTED,
                          "Redpoll's tensors have up to %d dimensions, not %zu", RP_MAX_RANK, rank);
}

OrtStatus *ort_SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *shape, size_t rank)
{
    ORT_TRY(check_rank(rank));
    info->has_shape = true;
    info->rank = rank;
    for (size_t axis = 0; axis < rank; axis++)
        info->shape[axis] = shape[axis];
    return NULL;
}

OrtStatus *ort_SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char *names[],
                                     size_t count)
{
    ORT_TRY(check_rank(count));
    for (size_t axis = 0; axis < RP_MAX_RANK; axis++)
        ORT_TRY(ort_set_text(&info->names[axis], axis < count ? names[axis] : NULL));
    for (; info->rank < count; info->rank++)
        info->shape[info->rank] = -1;
    info->has_shape = true;
    return NULL;
}

OrtStatus *ort_GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType *out)
{
    *out = info->type;
    return NULL;
}

bool ort_TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info)
{
    return info->has_shape;
}

OrtStatus *ort_GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out)
{
    *out = info->rank;
    return NULL;
}

OrtStatus *ort_GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *out, size_t room)
{
    for (size_t axis = 0; axis < info->rank && axis < room; axis++)
        out[axis] = info->shape[axis];
    return NULL;
}

OrtStatus *ort_GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char *out[],
                                     size_t room)
{
    for (size_t axis = 0; axis < info->rank && axis < room; axis++)
        out[axis] = info->names[axis] ? info->names[axis] : "";
    return NULL;
}

// A shape with an open dimension has (size_t)-1 elements.
OrtStatus *ort_GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out)
{
    *out = 1;
    for (size_t axis = 0; axis < info->rank; axis++) {
        if (info->shape[axis] < 0) {
            *out = SIZE_MAX;
            break;
        }
        if (__builtin_mul_overflow(*out, info->shape[axis], out))
            return ort_fail(ORT_FAIL, "the shape has too many elements to count");
    }
    return NULL;
}
