// The GPU back end's entry points. gpu.h lists the steps that they go through.
#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/compile/schedule.h"
#include "backend/gpu/compile/storage.h"
#include "backend/gpu/compile/tuned.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/run/faults.h"
#include "backend/gpu/run/replay.h"
#include "backend/gpu/tune/tuner.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "device/device.h"
#include "device/driver.h"

static rp_status check_estimate(const rp_gpu_backend *gpu, const rp_gpu_schedule *schedule)
{
    double seconds = 0;
    for (size_t i = 0; i < schedule->launch_count; i++)
        seconds += schedule->launches[i].seconds / gpu->traits.headroom;
    if (gpu->base.seconds_to_beat > 0 && seconds > gpu->base.seconds_to_beat)
        return rp_fail(RP_ERROR_CANCELLED, "by estimate at least %.3g ms on %s", seconds * 1e3,
                       gpu->base.device);
    return RP_OK;
}

static rp_status build(rp_gpu_backend *gpu, rp_gpu_executable *executable, rp_dtype *storage)
{
    const rp_graph *graph = executable->graph;
    executable->base.kernel_names = rp_alloc(graph->node_count, sizeof(char *));
    if (!executable->base.kernel_names || !storage)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_gpu_choose_storage(&gpu->traits, graph, storage));
    RP_TRY(rp_gpu_tune(gpu, graph, storage));
    RP_TRY(rp_gpu_schedule_graph(gpu, graph, storage, executable->base.kernel_names,
                                 &executable->schedule));
    RP_TRY(check_estimate(gpu, &executable->schedule));
    return rp_gpu_prepare(gpu, executable, storage);
}

static rp_status try_to_compile(rp_backend *backend, const rp_graph *graph,
                                rp_executable **out_executable)
{
    *out_executable = NULL;
    rp_gpu_executable *executable = rp_alloc(1, sizeof *executable);
    if (!executable)
        return RP_ERROR_MEMORY;
    rp_gpu_backend *gpu = (rp_gpu_backend *)backend;
    executable->graph = graph;
    executable->library = &gpu->library;
    executable->revision = gpu->revision;
    rp_dtype *storage = rp_alloc(graph->value_count, sizeof *storage);
    rp_status status = build(gpu, executable, storage);
    rp_free(storage);
    if (status == RP_OK)
        *out_executable = &executable->base;
    else
        rp_gpu_discard(backend, &executable->base);
    return status;
}

// OpenCL may allow a kernel a smaller workgroup than the device's limit, and says so only once it
// is compiled. From then on, each algorithm keeps to that size or does not apply.
static bool narrow_groups(rp_gpu_backend *gpu)
{
    uint32_t before = gpu->traits.group_size, limit = gpu->library.group_limit;
    while (limit && gpu->traits.group_size > limit)
        gpu->traits.group_size /= 2;
    return gpu->traits.group_size < before;
}

static rp_status compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    rp_status status = try_to_compile(backend, graph, out_executable);
    while (status == RP_ERROR_LIMIT && narrow_groups((rp_gpu_backend *)backend)) {
        status = try_to_compile(backend, graph, out_executable);
        backend->has_new_limits = status == RP_ERROR_UNSUPPORTED;
    }
    return status;
}

// Compiles an executable's graph again, in place. A failure leaves the executable as it was.
static rp_status rebuild(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    rp_executable *base;
    RP_TRY(compile(&gpu->base, executable->graph, &base));
    // The two executables swap contents, and each keeps its place in the back end's list.
    rp_gpu_executable *fresh = (rp_gpu_executable *)base, old = *executable;
    *executable = *fresh;
    executable->next = old.next;
    old.next = fresh->next;
    *fresh = old;
    rp_gpu_discard(&gpu->base, base);
    rp_weight_cache_drop_idle(gpu->base.weights); // They are for a method that was given up.
    return RP_OK;
}

static rp_status run(rp_backend *backend, rp_executable *base, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds)
{
    rp_gpu_backend *gpu = (rp_gpu_backend *)backend;
    rp_gpu_executable *executable = (rp_gpu_executable *)base;
    RP_TRY(rp_device_check_alive(gpu->device)); // A lost device's staging memory may be gone.
    // Each repeat follows a fault that gave up a method for good, so the loop ends.
    do {
        if (rp_gpu_is_outdated(gpu, executable))
            RP_TRY(rebuild(gpu, executable));
        RP_TRY(rp_gpu_clear_faults(gpu, executable));
        RP_TRY(rp_gpu_replay(gpu, executable, inputs, outputs, seconds));
        RP_TRY(rp_gpu_handle_faults(gpu, executable));
    } while (rp_gpu_is_outdated(gpu, executable));
    return rp_gpu_deliver(executable, outputs);
}

static rp_status allocate(rp_backend *backend, uint64_t size, rp_tensor **out_tensor)
{
    RP_TRY(rp_gpu_allocate((rp_gpu_backend *)backend, RP_MEMORY_DEVICE, size, out_tensor));
    backend->tensor_bytes += size;
    return RP_OK;
}

static void destroy(rp_backend *backend)
{
    rp_gpu_backend *gpu = (rp_gpu_backend *)backend;
    rp_gpu_tensors_free(&gpu->arenas);
    rp_gpu_tensors_free(&gpu->uploads);
    rp_gpu_tensors_free(&gpu->readbacks);
    rp_tensor_release(gpu->faults);
    rp_tensor_release(gpu->dirty_faults);
    rp_free(gpu->settled);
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

static void release_tensor(void *tensor)
{
    rp_tensor_release(tensor);
}

static rp_status set_up(rp_gpu_backend *gpu, const char *device, const rp_backend_options *options)
{
    RP_TRY(read_preference(gpu));
    if (!(gpu->settled = rp_alloc(RP_GPU_SETTLED_COUNT, sizeof *gpu->settled)))
        return RP_ERROR_MEMORY;
    RP_TRY(rp_device_open_on_terms(device, &options->terms, &gpu->device));
    gpu->base.gpu = gpu->device;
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
    RP_TRY(rp_weight_cache_open(options->model, rp_table_key_of(gpu->device), release_tensor,
                                &gpu->base.weights));
    RP_TRY(rp_gpu_open_tuning_results(&gpu->tuning_results, info, options->precision,
                                      options->tuning.file));
    RP_TRY(rp_gpu_probe_fragments(gpu->device, &gpu->library, gpu->traits.matrix,
                                  gpu->traits.subgroup_size, &gpu->traits.fragments));
    return rp_gpu_allocate(gpu, RP_MEMORY_DEVICE, RP_GPU_VEC4_BYTES, &gpu->nothing);
}

rp_status rp_gpu_backend_create(const char *device, const rp_backend_options *options,
                                rp_backend **out_backend)
{
    static const rp_backend_ops ops = {
        .refusal = rp_gpu_refusal,
        .accepts_fusion = rp_gpu_accepts_fusion,
        .compile = compile,
        .run = run,
        .allocate = allocate,
        .discard = rp_gpu_discard,
        .destroy = destroy,
    };

    *out_backend = NULL;
    rp_gpu_backend *gpu = rp_alloc(1, sizeof *gpu);
    if (!gpu)
        return RP_ERROR_MEMORY;
    gpu->base.ops = &ops;
    gpu->base.kind = RP_BACKEND_GPU;
    rp_status status = set_up(gpu, device, options);
    if (status == RP_OK)
        *out_backend = &gpu->base;
    else
        destroy(&gpu->base);
    return status;
}
