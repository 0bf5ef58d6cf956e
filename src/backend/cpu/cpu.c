// The CPU back end: the host executor, with a table of fast algorithms and a pool of threads.
#include <stdio.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/step.h"
#include "backend/cpu/tuner.h"
#include "base/os/machine.h"

enum {
    LEAST_SHARE_CYCLES = 2000
};

// Where two algorithms have the same cost for a node, the earlier entry runs it.
static const rp_host_algorithm *const algorithms[] = {
    &rp_cpu_conv_gemm,
    &rp_cpu_conv_dot,
    &rp_cpu_winograd_2,
    &rp_cpu_winograd_4,
    &rp_cpu_winograd_6,
    &rp_cpu_depthwise,
    &rp_cpu_grouped,
    &rp_cpu_matmul_gemm,
    &rp_cpu_matmul_dot,
    &rp_cpu_conv_int8,
    &rp_cpu_conv_int16,
    &rp_cpu_winograd_int16,
    &rp_cpu_depthwise_int8,
    &rp_cpu_grouped_int8,
    &rp_cpu_matmul_int8,
    &rp_cpu_matmul_int16,
    &rp_cpu_matmul_int32,
    &rp_cpu_attention,
    &rp_cpu_add_int8,
    &rp_cpu_map_float,
    &rp_cpu_map_integer,
    &rp_cpu_copy,
    &rp_cpu_gather,
    &rp_cpu_scatter,
    &rp_cpu_pool,
    &rp_cpu_resample,
    &rp_cpu_normalise,
    &rp_cpu_reduce,
    &rp_cpu_arg_reduce,
    &rp_cpu_sum_integer,
    &rp_cpu_scan,
    &rp_cpu_sort,
    &rp_cpu_conv_half,
    &rp_cpu_matmul_half,
    &rp_cpu_winograd_half,
    &rp_cpu_depthwise_half,
    &rp_cpu_recurrent,
    &rp_cpu_matmul_narrow,
    &rp_cpu_conv_small_int8,
    &rp_cpu_matmul_small_int8,
    &rp_cpu_dynamic_int8,
    &rp_cpu_dynamic_small_int8,
    &rp_cpu_dynamic_int16,
    &rp_cpu_winograd_line,
    &rp_cpu_attention_chunks,
    &rp_cpu_rotate,
    &rp_cpu_sample,
};

static const rp_host_grouping *const groupings[] = {&rp_cpu_bands, &rp_cpu_lookup};

static bool accepts_fusion(const void *backend, const rp_graph *graph, const rp_fusion *fusion)
{
    (void)backend, (void)graph;
    return fusion->fused->primitive == RP_PRIMITIVE_ATTENTION;
}

static rp_status compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    *out_executable = NULL;
    rp_cpu_backend *cpu = (rp_cpu_backend *)backend;
    rp_core_set before = rp_cpu_cores_enter(&cpu->cores);
    rp_status status = cpu->tuning.seconds > 0 ? rp_cpu_tune(cpu, graph) : RP_OK;
    if (status == RP_OK)
        status = rp_host_compile(backend, graph, out_executable);
    rp_threads_rest(cpu->threads);
    rp_cpu_cores_leave(&cpu->cores, &before);
    return status;
}

static rp_status run(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds)
{
    const rp_cpu_backend *cpu = (rp_cpu_backend *)backend;
    rp_core_set before = rp_cpu_cores_enter(&cpu->cores);
    rp_status status = rp_host_run(backend, executable, inputs, outputs, seconds);
    rp_threads_rest(cpu->threads);
    rp_cpu_cores_leave(&cpu->cores, &before);
    return status;
}

static void destroy(rp_backend *backend)
{
    rp_threads_destroy(((rp_cpu_backend *)backend)->threads);
    rp_host_destroy(backend);
}

static const rp_backend_ops ops = {
    .refusal = rp_host_refusal,
    .accepts_fusion = accepts_fusion,
    .compile = compile,
    .run = run,
    .discard = rp_host_discard,
    .destroy = destroy,
};

rp_status rp_cpu_backend_create(const rp_backend_options *options, rp_backend **out_backend)
{
    *out_backend = NULL;
    const rp_cpu_level *level;
    RP_TRY(rp_cpu_level_choose(&level));
    rp_processor processor;
    rp_processor_describe(&processor);
    rp_cpu_cores cores;
    RP_TRY(rp_cpu_cores_choose(&processor, options->cores, options->threads, &cores));
    uint32_t count = options->threads;
    if (count == 0 && cores.is_confined)
        count = RP_MIN(rp_core_set_count(&cores.set), rp_machine_processors());
    rp_threads *threads;
    RP_TRY(options->share_threads ? rp_threads_share(count, &cores.set, &threads)
                                  : rp_threads_create(count, &threads));
    rp_cpu_backend *cpu = rp_alloc(1, sizeof *cpu);
    if (!cpu) {
        rp_threads_destroy(threads);
        return RP_ERROR_MEMORY;
    }

    bool uses_halves =
        options->precision == RP_PRECISION_FP16 && rp_processor_has(RP_PROCESSOR_HALVES);
    *cpu = (rp_cpu_backend){
        .host.base = {&ops, RP_BACKEND_CPU, .device = "cpu", .threads = rp_threads_count(threads)},
        .host.algorithms = algorithms,
        .host.algorithm_count = RP_COUNT_OF(algorithms),
        .host.groupings = groupings,
        .host.grouping_count = RP_COUNT_OF(groupings),
        .threads = threads,
        .cores = cores,
        .simd = level->simd,
        .integer = level->integer,
        .narrow = level->narrow,
        .half = uses_halves ? level->half : NULL,
        .cache_size = cores.cache_size,
        .least_share = LEAST_SHARE_CYCLES,
        .tuning = options->tuning,
    };
    rp_backend *backend = &cpu->host.base;
    snprintf(backend->device_name, sizeof backend->device_name, "%s (%s)", cores.name, level->name);
    rp_hash identity = {0};
    rp_hash_text(&identity, backend->device_name);
    rp_hash_number(&identity, backend->threads);
    rp_hash_number(&identity, (int64_t)cpu->cache_size);
    if (cpu->half)
        rp_hash_text(&identity, "fp16");
    rp_status status =
        rp_tuning_results_open(&cpu->host.tuning_results, identity, options->tuning.file);
    if (status == RP_OK)
        return rp_host_open(&cpu->host, options, out_backend);
    destroy(backend);
    return status;
}
