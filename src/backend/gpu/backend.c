#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "base/budget.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "device/driver.h"

rp_status rp_gpu_allocate(rp_gpu_backend *gpu, rp_memory memory, uint64_t size,
                          rp_tensor **out_tensor)
{
    *out_tensor = NULL;
    uint64_t used = gpu->base.arena_bytes + gpu->base.weights->bytes;
    if (!rp_limit_admits(gpu->memory_limit, used, size))
        return rp_fail_within(RP_ERROR_LIMIT, "on %s", gpu->base.device);
    int64_t bytes = (int64_t)RP_ROUND_UP(RP_MAX(size, 1), RP_GPU_QUAD_BYTES);
    return rp_device_create_tensor(gpu->device, memory, RP_UINT8, 1, &bytes, NULL, out_tensor);
}

static void destroy(rp_backend *backend)
{
    rp_gpu_backend *gpu = (rp_gpu_backend *)backend;
    for (size_t i = 0; i < gpu->arena_count; i++)
        rp_tensor_release(gpu->arenas[i]);
    rp_free(gpu->arenas);
    rp_table_free(&gpu->planned);
    rp_table_free(&gpu->unbalanced);
    rp_tuning_results_free(&gpu->tuning_results);
    rp_tensor_release(gpu->nothing);
    rp_weight_cache_close(backend->weights);
    rp_gpu_library_free(&gpu->library);
    rp_device_release(gpu->device);
    rp_free(gpu);
}

static rp_status read_preference(rp_gpu_backend *gpu)
{
    const char *name = rp_environment("REDPOLL_GPU_ALGORITHM");
    if (!name || !*name)
        return RP_OK;
    gpu->preferred = gpu->forced;
    rp_status status = rp_gpu_parse_preference(name, gpu->forced);
    return status == RP_OK ? RP_OK : rp_fail_within(status, "REDPOLL_GPU_ALGORITHM");
}

static rp_status set_up(rp_gpu_backend *gpu, const char *device, const rp_backend_options *options)
{
    RP_TRY(read_preference(gpu));
    RP_TRY(rp_device_open_on_terms(device, &options->terms, &gpu->device));
    RP_TRY(rp_device_use_user_cache(gpu->device));
    const rp_device_info *info = rp_device_get_info(gpu->device);
    snprintf(gpu->base.device, sizeof gpu->base.device, "%s", info->spec);
    snprintf(gpu->base.device_name, sizeof gpu->base.device_name, "%s", info->name);
    gpu->base.driver = info->driver;
    gpu->traits = rp_gpu_traits_of(info, gpu->device->quirks, options->precision);
    gpu->tuning = options->tuning;
    // A driver may go on in the host's memory when its own heap is full.
    uint64_t all = RP_MAX(info->memory_bytes, options->host_memory);
    gpu->memory_limit = options->memory_limit ? options->memory_limit : all;
    RP_TRY(rp_weight_cache_open(options->model, rp_table_key_of(gpu->device), &gpu->base.weights));
    RP_TRY(rp_gpu_open_tuning_results(&gpu->tuning_results, info, options->precision,
                                      options->tuning.file));
    RP_TRY(rp_gpu_probe_fragments(gpu->device, &gpu->library, gpu->traits.matrix,
                                  gpu->traits.subgroup_size, &gpu->traits.fragments));
    return rp_gpu_allocate(gpu, RP_MEMORY_DEVICE, RP_GPU_QUAD_BYTES, &gpu->nothing);
}

rp_status rp_gpu_backend_create(const char *device, const rp_backend_options *options,
                                rp_backend **out_backend)
{
    static const rp_backend_ops ops = {
        .refusal = rp_gpu_refusal,
        .accepts_fusion = rp_gpu_accepts_fusion,
        .compile = rp_gpu_compile,
        .run = rp_gpu_run,
        .discard = rp_gpu_discard,
        .destroy = destroy,
    };

    *out_backend = NULL;
    rp_gpu_backend *gpu = rp_alloc(1, sizeof *gpu);
    if (!gpu)
        return RP_ERROR_MEMORY;
    gpu->base.ops = &ops;
    gpu->base.kind = RP_BACKEND_GPU;
    gpu->base.copies_tensors = true;
    rp_status status = set_up(gpu, device, options);
    if (status == RP_OK)
        *out_backend = &gpu->base;
    else
        destroy(&gpu->base);
    return status;
}
