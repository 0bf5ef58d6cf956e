#include "backend/gpu/traits.h"

#include <math.h>

#include "backend/gpu/kernels/registry.h"
#include "base/numbers.h"
#include "device/quirks/quirks.h"

enum {
    LARGEST_GROUP = 256,
    LEAST_ALIGNMENT = 256,
    BASE_REGISTERS = 40,
};

// The weakest GPU of a kind is some 25 times slower than its model, and a driver's watchdog may
// stop a submission after 500 ms.
static const double SUBMISSION_SECONDS = 0.01;

// Finds the device's largest matrix shape that multiplies halves into float32 sums, and whose sides
// are multiples of 8.
static rp_matrix_shape best_matrix(const rp_device_info *device)
{
    const uint32_t needed = RP_FEATURE_COOPERATIVE_MATRIX | RP_FEATURE_FLOAT16 |
                            RP_FEATURE_SUBGROUP_BASIC | RP_FEATURE_SUBGROUP_SHUFFLE |
                            RP_FEATURE_SUBGROUP_SIZE_CONTROL;
    rp_matrix_shape best = {0};
    if ((device->features & needed) != needed || !rp_gpu_gemm_matrix_code.units)
        return best;
    for (uint32_t i = 0; i < device->matrix_shape_count; i++) {
        rp_matrix_shape shape = device->matrix_shapes[i];
        if (shape.operand == RP_FLOAT16 && shape.sum == RP_FLOAT32 &&
            (shape.m | shape.n | shape.k) % 8 == 0 &&
            shape.m * shape.n * shape.k > best.m * best.n * best.k)
            best = shape;
    }
    return best;
}

// The matrix kernels are shaped for subgroups of 32, which AMD's GPUs give only on request.
static uint32_t matrix_lanes(const rp_device_info *device)
{
    return RP_MAX(RP_MIN(device->subgroup_size, 32), device->min_subgroup_size);
}

// OpenCL requires rounding to nearest. Vulkan leaves the choice to the driver, and Mesa's for AMD
// and Adreno round toward zero. So only the makers whose GPUs round to nearest by default are
// trusted.
static bool may_truncate_halves(const rp_device_info *device)
{
    uint32_t vendor = device->vendor_id;
    return device->api == RP_API_VULKAN && vendor != RP_VENDOR_NVIDIA && vendor != RP_VENDOR_ARM &&
           vendor != RP_VENDOR_BROADCOM && vendor != RP_VENDOR_INTEL;
}

rp_gpu_traits rp_gpu_traits_of(const rp_device_info *device, uint32_t quirks,
                               rp_precision precision)
{
    const rp_device_limits *limits = &device->limits;
    rp_gpu_family family = rp_gpu_family_of(device);
    rp_gpu_traits traits = {
        .group_size = LARGEST_GROUP,
        .group_count = limits->group_count[0],
        .shared_bytes = limits->shared_bytes,
        .bindings = limits->bindings,
        .alignment = RP_MAX(limits->binding_alignment, LEAST_ALIGNMENT),
        .binding_bytes = RP_MIN(limits->binding_bytes, RP_GPU_MAX_EXTENT),
        .tensor_bytes = limits->tensor_bytes,
        .uses_halves = precision == RP_PRECISION_FP16,
        .multiplies_halves = device->features & RP_FEATURE_FLOAT16,
        .has_dot_products =
            device->features & RP_FEATURE_DOT_PRODUCT && !(quirks & RP_QUIRK_SLOW_DOT),
        .marks_overflow = precision == RP_PRECISION_FP16,
        .may_truncate_halves = may_truncate_halves(device),
        .prefetches = family.budget.registers == 0,
        .subgroup_size = matrix_lanes(device),
        .speeds = family.speeds,
        .headroom = family.headroom,
        .budget = family.budget,
        .submission_seconds = SUBMISSION_SECONDS,
    };
    if (quirks & RP_QUIRK_AVOID_SHARED_MEMORY)
        traits.speeds.shared_bytes = traits.speeds.cache_bytes / 4;
    while (traits.group_size > RP_MIN(limits->group_invocations, limits->group_size[0]))
        traits.group_size /= 2;
    if (traits.uses_halves)
        traits.matrix = best_matrix(device);
    return traits;
}

rp_gpu_traits rp_gpu_traits_in_fp32(const rp_gpu_traits *traits)
{
    rp_gpu_traits plain = *traits;
    plain.uses_halves = false;
    plain.matrix = (rp_matrix_shape){0};
    plain.fragments = (rp_gpu_fragments){0};
    return plain;
}

// hypot() takes care over rounding and overflow, which an estimate has no time for.
static double norm(double a, double b)
{
    return sqrt(a * a + b * b);
}

// A unit's time is set by its throughput, or by the latency of its waves of groups, whichever is
// longer. Neither hides the other fully, so the two are added as squares, as are the times of
// arithmetic and memory.
double rp_gpu_estimate(const rp_gpu_speeds *speeds, const rp_gpu_work *work, uint32_t group_size,
                       int64_t groups)
{
    double arithmetic =
        work->operations / speeds->operations + work->matrix_operations / speeds->matrix_operations;
    double memory =
        norm(work->bytes / speeds->cache_bytes, work->shared_bytes / speeds->shared_bytes);
    double busy = group_size * norm(arithmetic, memory);

    double queued = ceil((double)groups / speeds->units);
    double resident = floor(speeds->registers / (group_size * (BASE_REGISTERS + work->registers)));
    resident = work->most_groups > 0 ? fmin(resident, work->most_groups) : resident;
    double waves = ceil(queued / RP_MAX(resident, 1));
    double latency = work->waits * speeds->wait_cycles + work->operations;
    return speeds->launch_seconds + norm(queued * busy, waves * latency) / speeds->hertz;
}
