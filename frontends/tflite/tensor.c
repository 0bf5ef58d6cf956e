// Tensors. An input or output has storage of its own, and a variable is one of the session's
// states. The others only describe themselves, since a plan may never compute them.
#include <string.h>

#include "objects.h"

enum {
    READ_ONLY_ALLOCATION = 1,
    ARENA_ALLOCATION,
    PERSISTENT_ALLOCATION,
};

enum {
    AFFINE_QUANTISATION = 1,
    NO_BUFFER_HANDLE = -1,
};

// A type's index is its TfLiteType.
static const struct {
    const char *name;
    rp_dtype dtype;
} types[] = {
    {"NOTYPE"},
    {"FLOAT32", RP_FLOAT32},
    {"INT32", RP_INT32},
    {"UINT8", RP_UINT8},
    {"INT64", RP_INT64},
    {"STRING"},
    {"BOOL", RP_BOOL},
    {"INT16", RP_INT16},
    {"COMPLEX64"},
    {"INT8", RP_INT8},
    {"FLOAT16", RP_FLOAT16},
    {"FLOAT64", RP_FLOAT64},
    {"COMPLEX128"},
    {"UINT64", RP_UINT64},
    {"RESOURCE"},
    {"VARIANT"},
    {"UINT32", RP_UINT32},
    {"UINT16", RP_UINT16},
    {"INT4"},
    {"BFLOAT16", RP_BFLOAT16},
};

enum {
    TYPE_COUNT = sizeof types / sizeof *types
};

const char *TfLiteTypeGetName(TfLiteType type)
{
    return type >= 0 && type < TYPE_COUNT ? types[type].name : "Unknown type";
}

static TfLiteType type_of(rp_dtype dtype)
{
    for (TfLiteType type = 0; type < TYPE_COUNT; type++) {
        if (types[type].dtype == dtype)
            return type;
    }
    return 0;
}

// Returns false if the shape does not fit TFLite's integers.
static bool set_dims(tensor *t, size_t rank, const int64_t *shape)
{
    size_t bytes = rp_dtype_size(t->declared->dtype);
    for (size_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || shape[axis] > INT32_MAX ||
            __builtin_mul_overflow(bytes, shape[axis], &bytes))
            return false;
    }
    t->shown.bytes = bytes;
    t->dims[0] = (int)rank;
    for (size_t axis = 0; axis < rank; axis++)
        t->dims[1 + axis] = (int)shape[axis];
    return true;
}

// Only weights have a scale for each channel, and they are not shown.
static void describe_quantisation(tensor *t)
{
    if (t->declared->scale_count != 1)
        return;
    int64_t zero_point;
    memcpy(&t->scales.first, t->declared->scales, sizeof(float));
    memcpy(&zero_point, t->declared->zero_points, sizeof zero_point);
    t->scales.count = t->zero_points[0] = 1;
    t->zero_points[1] = (int)zero_point;
    t->affine.scales = &t->scales;
    t->affine.zero_points = t->zero_points;
    t->shown.params = (TfLiteQuantizationParams){t->scales.first, (int32_t)zero_point};
    t->shown.quantization.type = AFFINE_QUANTISATION;
    t->shown.quantization.params = &t->affine;
}

void tensor_describe(tensor *t, graph *owner, const rp_model_tensor *declared)
{
    *t = (tensor){.owner = owner, .declared = declared};
    t->shown = (TfLiteTensor){
        .type = type_of(declared->dtype),
        .dims = t->dims,
        .allocation_type = declared->is_constant ? READ_ONLY_ALLOCATION
                           : declared->state     ? PERSISTENT_ALLOCATION
                                                 : ARENA_ALLOCATION,
        .name = declared->name,
        .buffer_handle = NO_BUFFER_HANDLE,
        .is_variable = declared->state != NULL,
        .dims_signature = t->dims_signature,
    };
    set_dims(t, declared->rank, declared->shape);
    t->dims_signature[0] = declared->open_axes ? t->dims[0] : 0;
    for (size_t axis = 0; axis < declared->rank; axis++)
        t->dims_signature[1 + axis] = declared->open_axes >> axis & 1 ? -1 : t->dims[1 + axis];
    describe_quantisation(t);
}

TfLiteStatus tensor_reshape(tensor *t, size_t rank, const int64_t *shape)
{
    bool is_same = rank == (size_t)t->dims[0];
    for (size_t axis = 0; is_same && axis < rank; axis++)
        is_same = shape[axis] == t->dims[1 + axis];
    if (is_same)
        return kTfLiteOk;
    if (!set_dims(t, rank, shape))
        return report(errors_of(t->owner), "tensor '%s': its shape is negative or too large",
                      t->shown.name);
    rp_tensor_release(t->storage);
    t->shown.data = t->storage = NULL;
    return kTfLiteOk;
}

TfLiteStatus tensor_allocate(tensor *t)
{
    if (t->storage)
        return kTfLiteOk;
    int64_t shape[RP_MAX_RANK];
    for (int axis = 0; axis < t->dims[0]; axis++)
        shape[axis] = t->dims[1 + axis];
    rp_status status = rp_tensor_create(t->declared->dtype, (size_t)t->dims[0], shape, &t->storage);
    if (status == RP_OK)
        t->shown.data = rp_tensor_data(t->storage);
    return report_status(errors_of(t->owner), status);
}

// Writes the bytes at `data`, or else the value that stands for 0.
static TfLiteStatus write_variable(const tensor *t, const void *data)
{
    const rp_model_tensor *declared = t->declared;
    rp_tensor *value;
    rp_status status = rp_tensor_create(declared->dtype, declared->rank, declared->shape, &value);
    if (status != RP_OK)
        return report_status(errors_of(t->owner), status);
    if (data)
        memcpy(rp_tensor_data(value), data, rp_tensor_byte_size(value));
    else if (declared->dtype == RP_INT8)
        memset(rp_tensor_data(value), t->shown.params.zero_point, rp_tensor_byte_size(value));
    TfLiteStatus result = report_status(
        errors_of(t->owner), rp_session_write_state(t->owner->session, declared->state, value));
    rp_tensor_release(value);
    return result;
}

static TfLiteStatus read_variable(const tensor *t, void *data)
{
    rp_tensor *value;
    rp_status status = rp_session_read_state(t->owner->session, t->declared->state, &value);
    if (status != RP_OK)
        return report_status(errors_of(t->owner), status);
    memcpy(data, rp_tensor_data(value), t->shown.bytes);
    rp_tensor_release(value);
    return kTfLiteOk;
}

TfLiteStatus tensor_reset(tensor *t)
{
    return write_variable(t, NULL);
}

static TfLiteStatus check_copy(const tensor *t, size_t size)
{
    if (size != t->shown.bytes)
        return report(errors_of(t->owner), "tensor '%s': expected %zu bytes, got %zu",
                      t->shown.name, t->shown.bytes, size);
    if (!t->storage && !t->declared->state)
        return report(
            errors_of(t->owner),
            "tensor '%s' has no data: only inputs and outputs have any, once they are allocated",
            t->shown.name);
    return kTfLiteOk;
}

TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor *shown, const void *data, size_t size)
{
    const tensor *t = (const tensor *)shown;
    TfLiteStatus status = check_copy(t, size);
    if (status != kTfLiteOk || size == 0)
        return status;
    if (t->declared->state)
        return write_variable(t, data);
    memcpy(shown->data, data, size);
    return kTfLiteOk;
}

TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor *shown, void *data, size_t size)
{
    const tensor *t = (const tensor *)shown;
    TfLiteStatus status = check_copy(t, size);
    if (status != kTfLiteOk || size == 0)
        return status;
    if (t->declared->state)
        return read_variable(t, data);
    memcpy(data, shown->data, size);
    return kTfLiteOk;
}

TfLiteType TfLiteTensorType(const TfLiteTensor *shown)
{
    return shown->type;
}

int32_t TfLiteTensorNumDims(const TfLiteTensor *shown)
{
    return shown->dims[0];
}

int32_t TfLiteTensorDim(const TfLiteTensor *shown, int32_t axis)
{
    return axis >= 0 && axis < shown->dims[0] ? shown->dims[1 + axis] : -1;
}

size_t TfLiteTensorByteSize(const TfLiteTensor *shown)
{
    return shown->bytes;
}

void *TfLiteTensorData(const TfLiteTensor *shown)
{
    return shown->data;
}

const char *TfLiteTensorName(const TfLiteTensor *shown)
{
    return shown->name;
}

TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor *shown)
{
    return shown->params;
}
