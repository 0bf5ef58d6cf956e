// Values, all of which are dense tensors of numbers on the host.
#include <inttypes.h>
#include <stdlib.h>

#include "objects.h"

OrtStatus *ort_value_of(rp_tensor *tensor, OrtValue **out)
{
    if (!(*out = calloc(1, sizeof **out)))
        return ort_fail_memory();
    atomic_init(&(*out)->refs, 1);
    (*out)->tensor = rp_tensor_retain(tensor);
    return NULL;
}

OrtValue *ort_value_retain(OrtValue *value)
{
    if (value)
        value->refs++;
    return value;
}

void ort_ReleaseValue(OrtValue *value)
{
    if (!value || --value->refs)
        return;
    rp_tensor_release(value->tensor);
    if (value->owner && value->memory)
        value->owner->Free(value->owner, value->memory);
    free(value);
}

static OrtStatus *measure(const int64_t *shape, size_t rank, ONNXTensorElementDataType type,
                          size_t *out_size)
{
    *out_size = rp_dtype_size((rp_dtype)type);
    if (!*out_size)
        return ort_fail(ORT_NOT_IMPLEMENTED, "Redpoll has no tensors of ONNX's element type %d%s",
                        (int)type,
                        type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ? ", which is string" : "");
    for (size_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || __builtin_mul_overflow(*out_size, shape[axis], out_size))
            return ort_fail(ORT_INVALID_ARGUMENT, "a tensor cannot have a dimension of %" PRId64,
                            shape[axis]);
    }
    return NULL;
}

static OrtStatus *wrap(void *data, size_t capacity, const int64_t *shape, size_t rank,
                       ONNXTensorElementDataType type, OrtValue **out)
{
    size_t size;
    ORT_TRY(measure(shape, rank, type, &size));
    if (capacity < size)
        return ort_fail(ORT_INVALID_ARGUMENT, "the tensor takes %zu bytes, but its data has %zu",
                        size, capacity);
    rp_tensor *tensor;
    ORT_TRY(ort_check(rp_tensor_wrap((rp_dtype)type, rank, shape, data, size, &tensor)));
    OrtStatus *status = ort_value_of(tensor, out);
    rp_tensor_release(tensor);
    return status;
}

OrtStatus *ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *info, void *data, size_t size,
                                              const int64_t *shape, size_t rank,
                                              ONNXTensorElementDataType type, OrtValue **out)
{
    (void)info;
    return wrap(data, size, shape, rank, type, out);
}

OrtStatus *ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data,
                                                        size_t size, const int64_t *shape,
                                                        size_t rank, ONNXTensorElementDataType type,
                                                        OrtValue **out)
{
    *out = NULL;
    OrtStatus *status = wrap(data, size, shape, rank, type, out);
    if (*out) {
        (*out)->owner = deleter;
        (*out)->memory = data;
    }
    return status;
}

OrtStatus *ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out)
{
    size_t size;
    void *data = NULL;
    ORT_TRY(measure(shape, rank, type, &size));
    if (size)
        ORT_TRY(ort_AllocatorAlloc(allocator, size, &data));
    OrtStatus *status =
        ort_CreateTensorWithDataAndDeleterAsOrtValue(allocator, data, size, shape, rank, type, out);
    if (status && data)
        allocator->Free(allocator, data);
    return status;
}

OrtStatus *ort_IsTensor(const OrtValue *value, int *out)
{
    *out = value != NULL;
    return NULL;
}

OrtStatus *ort_HasValue(const OrtValue *value, int *out)
{
    return ort_IsTensor(value, out);
}

OrtStatus *ort_IsSparseTensor(const OrtValue *value, int *out)
{
    (void)value;
    *out = 0;
    return NULL;
}

OrtStatus *ort_GetValueType(const OrtValue *value, ONNXType *out)
{
    *out = value ? ONNX_TYPE_TENSOR : ONNX_TYPE_UNKNOWN;
    return NULL;
}

OrtStatus *ort_GetTensorMutableData(OrtValue *value, void **out)
{
    *out = rp_tensor_data(value->tensor);
    return NULL;
}

OrtStatus *ort_GetTensorData(const OrtValue *value, const void **out)
{
    *out = rp_tensor_data(value->tensor);
    return NULL;
}

OrtStatus *ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out)
{
    *out = rp_tensor_byte_size(value->tensor);
    return NULL;
}

OrtStatus *ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out)
{
    (void)value;
    *out = &ort_host_memory;
    return NULL;
}

OrtStatus *ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                         ONNXTensorElementDataType *out_type,
                                                         const int64_t **out_shape,
                                                         size_t *out_rank)
{
    *out_type = (ONNXTensorElementDataType)rp_tensor_dtype(value->tensor);
    *out_rank = rp_tensor_rank(value->tensor);
    *out_shape = *out_rank ? rp_tensor_shape(value->tensor) : NULL;
    return NULL;
}

OrtStatus *ort_TensorAt(OrtValue *value, const int64_t *indices, size_t count, void **out)
{
    const rp_tensor *tensor = value->tensor;
    if (count != rp_tensor_rank(tensor))
        return ort_fail(ORT_INVALID_ARGUMENT, "expected %zu indices, but got %zu",
                        rp_tensor_rank(tensor), count);
    size_t element = 0;
    for (size_t axis = 0; axis < count; axis++) {
        int64_t size = rp_tensor_shape(tensor)[axis];
        if (indices[axis] < 0 || indices[axis] >= size)
            return ort_fail(ORT_INVALID_ARGUMENT,
                            "index %" PRId64 " is outside an axis of %" PRId64, indices[axis],
                            size);
        element = element * (size_t)size + (size_t)indices[axis];
    }
    *out = (char *)rp_tensor_data(tensor) + element * rp_dtype_size(rp_tensor_dtype(tensor));
    return NULL;
}
