// The CPU back end: the host executor with a table of fast kernels, and what they have in common.
//
// The kernels in this folder plan, block and share out the work. Their inner loops are in simd/.
#ifndef RP_BACKEND_CPU_CPU_H
#define RP_BACKEND_CPU_CPU_H

#include "backend/cpu/support/processor.h"
#include "backend/host/host.h"
#include "base/numbers.h"
#include "base/threads.h"

typedef struct rp_cpu_backend {
    rp_host_backend host;
    rp_threads *threads;
    const rp_simd *simd;
    const rp_simd_integer *integer;
    size_t cache_size;  // The second-level cache that one core can count on.
    double least_share; // The fewest cycles of work that are worth handing to another thread.
    rp_tuning tuning;   // Its `seconds` are those that are left.
} rp_cpu_backend;

// Float32 products.
extern const rp_host_kernel rp_cpu_conv_gemm, rp_cpu_conv_dot, rp_cpu_winograd_2, rp_cpu_winograd_4,
    rp_cpu_winograd_6, rp_cpu_depthwise, rp_cpu_grouped, rp_cpu_matmul_gemm, rp_cpu_matmul_dot,
    rp_cpu_attention;
// Integer products.
extern const rp_host_kernel rp_cpu_conv_int8, rp_cpu_conv_int16, rp_cpu_winograd_int16,
    rp_cpu_depthwise_int8, rp_cpu_grouped_int8, rp_cpu_matmul_int8, rp_cpu_matmul_int16,
    rp_cpu_matmul_int32;
// Element by element.
extern const rp_host_kernel rp_cpu_add_int8, rp_cpu_map_float, rp_cpu_map_integer, rp_cpu_copy,
    rp_cpu_gather, rp_cpu_scatter;
// Over windows and along lines.
extern const rp_host_kernel rp_cpu_pool, rp_cpu_resample, rp_cpu_normalise, rp_cpu_reduce,
    rp_cpu_arg_reduce, rp_cpu_sum_integer, rp_cpu_scan, rp_cpu_sort;

extern const rp_host_grouping rp_cpu_bands, rp_cpu_lookup;

// Adds winners for the layers that have none, the slowest first, until the time is spent.
rp_status rp_cpu_tune(rp_cpu_backend *cpu, const rp_graph *graph);

static inline const rp_cpu_backend *rp_cpu_of(const rp_host_step *step)
{
    return (const rp_cpu_backend *)step->host;
}

static inline rp_dtype rp_step_dtype(const rp_host_step *step, const rp_view *view)
{
    return rp_graph_value(step->graph, view)->dtype;
}

// For a row that applies to every node of its primitive.
bool rp_step_always(const rp_host_step *step);

// Whether the first input and the output are float32.
bool rp_step_is_float(const rp_host_step *step);

// The first element of a float32 operand's view, or NULL if it is absent.
static inline const float *rp_step_floats(const rp_host_step *step, int input)
{
    const rp_view *view = &step->node->inputs[input];
    return view->value ? (const float *)step->inputs[input] + view->offset : NULL;
}

static inline float *rp_step_output_floats(const rp_host_step *step)
{
    return (float *)step->output + step->node->output.offset;
}

// Runs `task` on `count` items of about `cycles` each, with the step as its context. Long work
// is left unfinished if the run should stop.
void rp_step_share(const rp_host_step *step, rp_task task, size_t count, double cycles);

// The same with another context.
void rp_cpu_share(const rp_cpu_backend *cpu, rp_task task, void *context, size_t count,
                  double cycles);

// A tensor's bytes fit a 32-bit size, but not always when padded or repeated. A product that does
// not fit becomes one that no allocation can meet.
static inline size_t rp_size_times(size_t a, size_t b)
{
    size_t product;
    return rp_checked_mul(a, b, &product) ? product : SIZE_MAX;
}

// As rp_host_share_packed(), for all that a conv or matmul has of weights, scale and bias.
rp_status rp_step_share_weights(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new);

// What it costs to bring float weights from memory, beyond what prefetching hides.
static inline double rp_fetch_cycles(double count)
{
    return count / 2;
}

// A part of a step's scratch, of which each thread may have its own.
typedef struct rp_scratch {
    size_t offset;
    bool is_private;
} rp_scratch;

rp_scratch rp_scratch_shared(rp_host_step *step, size_t size);
rp_scratch rp_scratch_private(rp_host_step *step, size_t size);

static inline void *rp_scratch_at(const rp_host_step *step, rp_scratch part, uint32_t thread)
{
    if (part.is_private)
        return (char *)step->private_scratch + thread * step->private_stride + part.offset;
    return (char *)step->scratch + part.offset;
}

// Where part `index` starts, when `total` is cut at multiples of `unit` into nearly equal parts.
static inline size_t rp_part_start(size_t total, size_t unit, size_t parts, size_t index)
{
    size_t start = (size_t)((uint64_t)RP_DIV_UP(total, unit) * index / parts) * unit;
    return RP_MIN(start, total);
}

// No part is longer than this.
static inline size_t rp_part_limit(size_t total, size_t unit, size_t parts)
{
    return parts > 1 ? RP_DIV_UP(RP_DIV_UP(total, unit), parts) * unit : RP_ROUND_UP(total, unit);
}

#endif
