#include "backend/cpu/cpu.h"

#include <stdio.h>

#include "base/budget.h"

enum {
    LEAST_SHARE_CYCLES = 2000,
    PIECES_PER_THREAD = 16,   // Enough to even out cores of unequal speed.
    SLICE_CYCLES = 200000000, // For each thread, between two looks at whether the run should stop.
};

// Of rows that cost the same, the earlier runs.
static const rp_host_kernel *const kernels[] = {
    &rp_cpu_conv_gemm,      &rp_cpu_conv_dot,     &rp_cpu_winograd_2,  &rp_cpu_winograd_4,
    &rp_cpu_winograd_6,     &rp_cpu_depthwise,    &rp_cpu_grouped,     &rp_cpu_matmul_gemm,
    &rp_cpu_matmul_dot,     &rp_cpu_conv_int8,    &rp_cpu_conv_int16,  &rp_cpu_winograd_int16,
    &rp_cpu_depthwise_int8, &rp_cpu_grouped_int8, &rp_cpu_matmul_int8, &rp_cpu_matmul_int16,
    &rp_cpu_matmul_int32,   &rp_cpu_attention,    &rp_cpu_add_int8,    &rp_cpu_map_float,
    &rp_cpu_map_integer,    &rp_cpu_copy,         &rp_cpu_gather,      &rp_cpu_scatter,
    &rp_cpu_pool,           &rp_cpu_resample,     &rp_cpu_normalise,   &rp_cpu_reduce,
    &rp_cpu_arg_reduce,     &rp_cpu_sum_integer,  &rp_cpu_scan,        &rp_cpu_sort,
};

static const rp_host_grouping *const groupings[] = {&rp_cpu_bands, &rp_cpu_lookup};

bool rp_step_always(const rp_host_step *step)
{
    (void)step;
    return true;
}

bool rp_step_is_float(const rp_host_step *step)
{
    return rp_step_dtype(step, &step->node->inputs[0]) == RP_FLOAT32 &&
           rp_step_dtype(step, &step->node->output) == RP_FLOAT32;
}

// Work that would not give two threads a worthwhile piece each stays on this one.
static void share_evenly(const rp_cpu_backend *cpu, rp_task task, void *context, size_t count,
                         double cycles)
{
    size_t worthwhile = (size_t)(cpu->least_share / RP_MAX(cycles, 1.0)) + 1;
    size_t even = count / ((size_t)cpu->host.base.threads * PIECES_PER_THREAD);
    size_t grain = count < 2 * worthwhile - 1 ? count : RP_MAX(worthwhile, even);
    rp_threads_run(cpu->threads, task, context, count, grain);
}

typedef struct slice {
    rp_task task;
    void *context;
    size_t start;
} slice;

static void do_in_slice(void *context, size_t first, size_t end, uint32_t thread)
{
    const slice *part = context;
    part->task(part->context, part->start + first, part->start + end, thread);
}

void rp_cpu_share(const rp_cpu_backend *cpu, rp_task task, void *context, size_t count,
                  double cycles)
{
    size_t threads = cpu->host.base.threads;
    if ((double)count * cycles <= (double)threads * SLICE_CYCLES) {
        share_evenly(cpu, task, context, count, cycles);
        return;
    }
    size_t length = threads * (size_t)RP_CLAMP(SLICE_CYCLES / cycles, 1, SLICE_CYCLES);
    for (slice part = {task, context}; part.start < count && rp_budget_check() == RP_OK;
         part.start += length)
        share_evenly(cpu, do_in_slice, &part, RP_MIN(length, count - part.start), cycles);
}

void rp_step_share(const rp_host_step *step, rp_task task, size_t count, double cycles)
{
    rp_cpu_share(rp_cpu_of(step), task, (void *)step, count, cycles);
}

rp_status rp_step_share_weights(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new)
{
    step->packed_inputs = 1U << RP_PRODUCT_WEIGHTS | 1U << RP_PRODUCT_SCALE |
                          1U << RP_PRODUCT_BIAS | 1U << RP_PRODUCT_WEIGHT_ZERO;
    return rp_host_share_packed(step, key, size, out_is_new);
}

// A total that overflows becomes one that no allocation can meet.
static size_t reserve(size_t *total, size_t size)
{
    const size_t too_much = PTRDIFF_MAX;
    size_t offset = *total;
    bool fits = size < too_much && RP_ROUND_UP(size, RP_ALIGNMENT) < too_much - offset;
    *total = fits ? offset + RP_ROUND_UP(size, RP_ALIGNMENT) : too_much;
    return offset;
}

rp_scratch rp_scratch_shared(rp_host_step *step, size_t size)
{
    return (rp_scratch){reserve(&step->scratch_size, size), false};
}

rp_scratch rp_scratch_private(rp_host_step *step, size_t size)
{
    return (rp_scratch){reserve(&step->private_size, size), true};
}

static bool accepts_fusion(const void *backend, const rp_graph *graph, const rp_fusion *fusion)
{
    (void)backend, (void)graph;
    return fusion->fused->primitive == RP_PRIMITIVE_ATTENTION;
}

static rp_status compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    *out_executable = NULL;
    rp_cpu_backend *cpu = (rp_cpu_backend *)backend;
    rp_status status = cpu->tuning.seconds > 0 ? rp_cpu_tune(cpu, graph) : RP_OK;
    if (status == RP_OK)
        status = rp_host_compile(backend, graph, out_executable);
    rp_threads_rest(cpu->threads);
    return status;
}

static rp_status run(rp_backend *backend, rp_executable *executable, rp_tensor *const *inputs,
                     rp_tensor *const *outputs, double *seconds)
{
    rp_status status = rp_host_run(backend, executable, inputs, outputs, seconds);
    rp_threads_rest(((rp_cpu_backend *)backend)->threads);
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
    rp_threads *threads;
    RP_TRY(rp_threads_create(options->threads, &threads));
    rp_cpu_backend *cpu = rp_alloc(1, sizeof *cpu);
    if (!cpu) {
        rp_threads_destroy(threads);
        return RP_ERROR_MEMORY;
    }

    *cpu = (rp_cpu_backend){
        .host.base = {.ops = &ops, .device = "cpu", .threads = rp_threads_count(threads)},
        .host.kernels = kernels,
        .host.kernel_count = RP_COUNT_OF(kernels),
        .host.groupings = groupings,
        .host.grouping_count = RP_COUNT_OF(groupings),
        .threads = threads,
        .simd = level->simd,
        .integer = level->integer,
        .cache_size = rp_cpu_cache_size(),
        .least_share = LEAST_SHARE_CYCLES,
        .tuning = options->tuning,
    };
    rp_backend *backend = &cpu->host.base;
    snprintf(backend->device_name, sizeof backend->device_name, "%s (%s)", rp_cpu_name().text,
             level->name);
    rp_hash identity = {0};
    rp_hash_text(&identity, backend->device_name);
    rp_hash_number(&identity, backend->threads);
    rp_hash_number(&identity, (int64_t)cpu->cache_size);
    rp_status status =
        rp_tuning_results_open(&cpu->host.tuning_results, identity, options->tuning.file);
    if (status == RP_OK)
        return rp_host_open(&cpu->host, options, out_backend);
    destroy(backend);
    return status;
}
