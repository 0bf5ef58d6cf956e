#include "backend/gpu/compile/constants.h"

#include "backend/gpu/algorithms/support/packing.h"
#include "backend/weights/weights.h"
#include "base/dtype.h"

static rp_status upload(rp_gpu_backend *gpu, rp_hash key, const void *data, size_t size,
                        bool is_lasting, rp_tensor **out_tensor)
{
    rp_tensor *tensor;
    RP_TRY(rp_gpu_allocate(gpu, RP_MEMORY_DEVICE, size, &tensor));
    rp_status status = rp_tensor_write(tensor, 0, data, size);
    if (status == RP_OK)
        status = rp_weight_cache_publish(gpu->base.weights, key, tensor,
                                         rp_tensor_byte_size(tensor), is_lasting);
    if (status != RP_OK) {
        rp_tensor_release(tensor);
        return status;
    }
    *out_tensor = tensor;
    return RP_OK;
}

// If this gives no tensor, the caller must upload one, and pass the status through end_claim().
static rp_status find_or_claim(rp_gpu_backend *gpu, rp_hash key, rp_tensor **out_tensor)
{
    void *object;
    rp_status status = rp_weight_cache_acquire(gpu->base.weights, key, &object);
    *out_tensor = object;
    return status;
}

static rp_status end_claim(rp_gpu_backend *gpu, rp_hash key, rp_status status)
{
    if (status != RP_OK)
        rp_weight_cache_abandon(gpu->base.weights, key);
    return status;
}

static rp_status upload_constant(rp_gpu_backend *gpu, rp_hash key, const rp_value *constant,
                                 rp_tensor **out_tensor)
{
    size_t size = rp_value_byte_size(constant);
    bool is_lasting = rp_constant_is_lasting(constant);
    if (constant->data)
        return upload(gpu, key, constant->data, size, is_lasting, out_tensor);
    void *elements = rp_alloc_aligned(size);
    rp_status status = elements ? rp_constant_read(constant, elements) : RP_ERROR_MEMORY;
    if (status == RP_OK)
        status = upload(gpu, key, elements, size, is_lasting, out_tensor);
    rp_free(elements);
    return status;
}

rp_status rp_gpu_constant_acquire(rp_gpu_backend *gpu, const rp_value *constant,
                                  rp_tensor **out_tensor)
{
    rp_hash key = {0};
    rp_value_hash(constant, &key);
    RP_TRY(find_or_claim(gpu, key, out_tensor));
    if (*out_tensor)
        return RP_OK;
    return end_claim(gpu, key, upload_constant(gpu, key, constant, out_tensor));
}

static rp_status upload_packed(rp_gpu_backend *gpu, rp_hash key, const rp_graph *graph,
                               const rp_gpu_extra *packed, rp_tensor **out_tensor)
{
    void *bytes;
    size_t size;
    rp_loan loan;
    RP_TRY(rp_weights_borrow(graph, &packed->product, &loan));
    rp_status status = rp_gpu_pack_weights(graph, packed, &bytes, &size);
    rp_loan_end(&loan);
    RP_TRY(status);
    status = upload(gpu, key, bytes, size, true, out_tensor);
    rp_free(bytes);
    return status;
}

rp_status rp_gpu_packed_acquire(rp_gpu_backend *gpu, const rp_graph *graph,
                                const rp_gpu_extra *packed, rp_tensor **out_tensor)
{
    rp_weights weights;
    rp_weights_of(graph, &packed->product, &weights);
    rp_hash key = rp_weights_key(&weights, rp_dtype_name(packed->dtype));
    rp_hash_number(&key, packed->groups);
    rp_hash_number(&key, packed->order.padded_channels);
    rp_hash_number(&key, packed->order.fragments ? 1 + packed->order.is_streamed : 0);
    rp_hash_bytes(&key, &packed->transform, sizeof packed->transform);
    RP_TRY(find_or_claim(gpu, key, out_tensor));
    if (*out_tensor)
        return RP_OK;
    return end_claim(gpu, key, upload_packed(gpu, key, graph, packed, out_tensor));
}

void rp_gpu_constant_release(rp_gpu_backend *gpu, rp_tensor *tensor)
{
    rp_weight_cache_release(gpu->base.weights, tensor);
}
