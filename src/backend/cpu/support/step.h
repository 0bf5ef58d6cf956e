// What a CPU algorithm gets from its step: the back end, the operands, and memory to work in.
#ifndef RP_BACKEND_CPU_SUPPORT_STEP_H
#define RP_BACKEND_CPU_SUPPORT_STEP_H

#include "backend/cpu/support/cores.h"
#include "backend/cpu/support/processor.h"
#include "backend/host/host.h"
#include "base/numbers.h"
#include "base/threads.h"

typedef struct rp_cpu_backend {
    rp_host_backend host;
    rp_threads *threads;
    rp_cpu_cores cores;
    const rp_simd *simd;
    const rp_simd_integer *integer;
    const struct rp_simd_narrow *narrow;
    const rp_simd_half *half; // NULL unless the session is in fp16 and the processor has halves.
    size_t cache_size;        // The bytes of second-level cache that one core can count on.
    double least_share;       // The fewest cycles of work that are worth handing to another thread.
    rp_tuning tuning;         // `seconds` counts down as the tuner spends them.
} rp_cpu_backend;

static inline const rp_cpu_backend *rp_cpu_of(const rp_host_step *step)
{
    return (const rp_cpu_backend *)step->host;
}

static inline rp_dtype rp_step_dtype(const rp_host_step *step, const rp_view *view)
{
    return rp_graph_value(step->graph, view)->dtype;
}

// The `applies` of an algorithm that can run every node of its primitive.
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

// Multiplies two sizes, and gives SIZE_MAX, which no allocation can meet, if the product overflows.
// A tensor's bytes fit a 32-bit size_t, but may not once they are padded or repeated.
static inline size_t rp_size_times(size_t a, size_t b)
{
    size_t product;
    return rp_checked_mul(a, b, &product) ? product : SIZE_MAX;
}

// Calls rp_host_share_packed() for a conv or matmul that packs all its constants (the weights,
// their zero points, the scale and the bias), and marks those inputs as packed.
rp_status rp_step_share_weights(rp_host_step *step, rp_hash key, size_t size, bool *out_is_new);

// The cycles that it takes to bring `count` float weights from memory, beyond what prefetching
// hides.
static inline double rp_fetch_cycles(double count)
{
    return count / 2;
}

// A part of a step's scratch memory. Each thread has its own copy of a private part.
typedef struct rp_scratch {
    size_t offset;
    bool is_private;
} rp_scratch;

// An algorithm's `prepare` reserves parts with these, and its `run` finds them with
// rp_scratch_at().
rp_scratch rp_scratch_shared(rp_host_step *step, size_t size);
rp_scratch rp_scratch_private(rp_host_step *step, size_t size);

static inline void *rp_scratch_at(const rp_host_step *step, rp_scratch part, uint32_t thread)
{
    if (part.is_private)
        return (char *)step->private_scratch + thread * step->private_stride + part.offset;
    return (char *)step->scratch + part.offset;
}

#endif
