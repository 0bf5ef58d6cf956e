#include "backend/gpu/gpu.h"

#include "base/budget.h"
#include "base/numbers.h"

rp_status rp_gpu_allocate(rp_gpu_backend *gpu, rp_memory memory, uint64_t size,
                          rp_tensor **out_tensor)
{
    *out_tensor = NULL;
    uint64_t own = gpu->base.arena_bytes + gpu->base.tensor_bytes;
    if (own + gpu->base.weights->bytes + size > gpu->memory_limit)
        rp_weight_cache_drop_idle(gpu->base.weights);
    if (!rp_limit_admits(gpu->memory_limit, own + gpu->base.weights->bytes, size)) {
        rp_budget_note_refusal();
        return rp_fail_within(RP_ERROR_LIMIT, "on %s", gpu->base.device);
    }
    int64_t bytes = (int64_t)RP_ROUND_UP(RP_MAX(size, 1), RP_GPU_VEC4_BYTES);
    return rp_device_create_tensor(gpu->device, memory, RP_UINT8, 1, &bytes, NULL, out_tensor);
}

rp_status rp_gpu_make_room(rp_gpu_backend *gpu, rp_memory memory, uint64_t size, rp_tensor **tensor)
{
    const uint64_t most_spare = 8 << 20;
    if (*tensor && rp_tensor_byte_size(*tensor) >= size)
        return RP_OK;
    uint64_t used = gpu->base.arena_bytes + gpu->base.tensor_bytes + gpu->base.weights->bytes;
    uint64_t roomy = size + RP_MIN(size, most_spare);
    bool can_spare =
        *tensor && roomy <= gpu->traits.tensor_bytes / 2 && used + roomy <= gpu->memory_limit / 2;
    rp_tensor *larger;
    RP_TRY(rp_gpu_allocate(gpu, memory, can_spare ? roomy : size, &larger));
    rp_tensor_release(*tensor);
    *tensor = larger;
    return RP_OK;
}

rp_tensor **rp_gpu_tensors_place(rp_gpu_tensors *tensors, size_t index)
{
    bool is_reserved = rp_reserve(&tensors->at, &tensors->count, index + 1, sizeof(rp_tensor *));
    return is_reserved ? &tensors->at[index] : NULL;
}

void rp_gpu_tensors_free(rp_gpu_tensors *tensors)
{
    for (size_t i = 0; i < tensors->count; i++)
        rp_tensor_release(tensors->at[i]);
    rp_free(tensors->at);
}

bool rp_gpu_has_met_unbalanced_input(const rp_gpu_backend *gpu, const rp_node *node)
{
    return rp_table_find(&gpu->unbalanced, rp_table_key_of(node->origin));
}
