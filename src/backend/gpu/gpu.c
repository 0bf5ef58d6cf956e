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

bool rp_gpu_has_met_unbalanced_input(const rp_gpu_backend *gpu, const rp_node *node)
{
    return rp_table_find(&gpu->unbalanced, rp_table_key_of(node->origin));
}
