#include "base/tensor.h"

#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"

rp_status rp_tensor_create_bare(rp_dtype dtype, size_t rank, const int64_t *shape,
                                rp_tensor **out_tensor)
{
    if (!out_tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "out_tensor is NULL");
    *out_tensor = NULL;
    if (!rp_dtype_size(dtype))
        return rp_fail(RP_ERROR_ARGUMENT, "%d is not an element type", (int)dtype);
    if (rank > RP_MAX_RANK)
        return rp_fail(RP_ERROR_LIMIT, "a tensor may have %d dimensions, but this one has %zu",
                       RP_MAX_RANK, rank);
    if (rank && !shape)
        return rp_fail(RP_ERROR_ARGUMENT, "the shape of a tensor of rank %zu is NULL", rank);

    rp_shape checked = {.rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++)
        checked.dims[axis] = shape[axis];
    RP_TRY(rp_shape_check(&checked));

    rp_tensor *tensor = rp_alloc(1, sizeof *tensor);
    if (!tensor)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&tensor->refs);
    tensor->dtype = dtype;
    tensor->shape = checked;
    tensor->byte_size = (size_t)rp_shape_count(&checked) * rp_dtype_size(dtype);
    *out_tensor = tensor;
    return RP_OK;
}

static rp_status discard(rp_tensor **tensor, rp_status status)
{
    rp_tensor_release(*tensor);
    *tensor = NULL;
    return status;
}

static void free_host_storage(rp_tensor *tensor)
{
    rp_free(tensor->data);
}

rp_status rp_tensor_create(rp_dtype dtype, size_t rank, const int64_t *shape,
                           rp_tensor **out_tensor)
{
    RP_TRY(rp_tensor_create_bare(dtype, rank, shape, out_tensor));
    rp_tensor *tensor = *out_tensor;
    tensor->data = rp_alloc_aligned(tensor->byte_size);
    if (!tensor->data)
        return discard(out_tensor, RP_ERROR_MEMORY);
    memset(tensor->data, 0, tensor->byte_size);
    tensor->free_storage = free_host_storage;
    return RP_OK;
}

rp_status rp_tensor_wrap(rp_dtype dtype, size_t rank, const int64_t *shape, void *data, size_t size,
                         rp_tensor **out_tensor)
{
    RP_TRY(rp_tensor_create_bare(dtype, rank, shape, out_tensor));
    rp_tensor *tensor = *out_tensor;
    if (size != tensor->byte_size)
        return discard(out_tensor, rp_fail(RP_ERROR_ARGUMENT,
                                           "a %s tensor of shape %s takes %zu bytes, not %zu",
                                           rp_dtype_name(dtype), rp_shape_text(&tensor->shape).text,
                                           tensor->byte_size, size));
    if ((size && !data) || (uintptr_t)data % rp_dtype_size(dtype))
        return discard(out_tensor, rp_fail(RP_ERROR_ARGUMENT, "the data of a %s tensor is %s",
                                           rp_dtype_name(dtype), data ? "misaligned" : "NULL"));
    // NULL data would mean device memory. No element of an empty tensor is ever read.
    tensor->data = data ? data : tensor;
    return RP_OK;
}

rp_status rp_tensor_convert(const rp_tensor *source, rp_dtype dtype, rp_tensor **out_tensor)
{
    if (out_tensor)
        *out_tensor = NULL;
    if (!source || !source->data)
        return rp_fail(RP_ERROR_ARGUMENT, "only a tensor in host memory can be converted");
    RP_TRY(rp_tensor_create(dtype, (size_t)source->shape.rank, source->shape.dims, out_tensor));

    void *data = (*out_tensor)->data;
    bool integral = !rp_dtype_is_float(source->dtype) && !rp_dtype_is_float(dtype);
    int64_t count = rp_shape_count(&source->shape);
    for (int64_t i = 0; i < count; i++) {
        if (integral)
            rp_store_integer(dtype, data, i, rp_load_integer(source->dtype, source->data, i));
        else
            rp_store_real(dtype, data, i, rp_load_real(source->dtype, source->data, i));
    }
    return RP_OK;
}

bool rp_tensors_share_memory(const rp_tensor *a, const rp_tensor *b)
{
    uintptr_t a_start = (uintptr_t)a->data;
    uintptr_t b_start = (uintptr_t)b->data;
    return a == b || (a_start && b_start && a_start < b_start + b->byte_size &&
                      b_start < a_start + a->byte_size);
}

rp_tensor *rp_tensor_retain(rp_tensor *tensor)
{
    if (tensor)
        rp_refcount_add(&tensor->refs);
    return tensor;
}

void rp_tensor_release(rp_tensor *tensor)
{
    if (!tensor || !rp_refcount_drop(&tensor->refs))
        return;
    if (tensor->free_storage)
        tensor->free_storage(tensor);
    rp_free(tensor);
}

rp_dtype rp_tensor_dtype(const rp_tensor *tensor)
{
    return tensor->dtype;
}

size_t rp_tensor_rank(const rp_tensor *tensor)
{
    return (size_t)tensor->shape.rank;
}

const int64_t *rp_tensor_shape(const rp_tensor *tensor)
{
    return tensor->shape.dims;
}

size_t rp_tensor_element_count(const rp_tensor *tensor)
{
    return (size_t)rp_shape_count(&tensor->shape);
}

size_t rp_tensor_byte_size(const rp_tensor *tensor)
{
    return tensor->byte_size;
}

void *rp_tensor_data(const rp_tensor *tensor)
{
    return tensor->data;
}
