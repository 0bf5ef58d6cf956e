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

// These are fitted to the tuner's times on a Hopper GPU. `units` is used only if the driver does
// not report a count.
static const rp_gpu_speeds discrete = {
    .units = 16,
    .hertz = 1.7e9,
    .operations = 96,
    .matrix_operations = 680,
    .cache_bytes = 21,
    .shared_bytes = 512,
    .registers = 65536,
    .wait_cycles = 400,
    .launch_seconds = 2.7e-6,
};

// These come from published figures, and were not measured. Many integrated GPUs keep shared memory
// in the same cache as other memory.
static const rp_gpu_speeds integrated = {
    .units = 4,
    .hertz = 0.8e9,
    .operations = 16,
    .matrix_operations = 64,
    .cache_bytes = 32,
    .shared_bytes = 32,
    .registers = 32768,
    .wait_cycles = 200,
    .launch_seconds = 20e-6,
};

// A software driver reads memory one lane at a time, and gains nothing from more groups.
static const rp_gpu_speeds software = {
    .units = 1,
    .hertz = 30e9,
    .operations = 8,
    .matrix_operations = 1,
    .cache_bytes = 4,
    .shared_bytes = 2,
    .registers = 65536,
    .launch_seconds = 5e-6,
};

static rp_gpu_speeds speeds_of(const rp_device_info *device)
{
    if (device->profile[0]) // An emulated board should get the kernels that the real one would.
        return integrated;
    if (device->kind != RP_DEVICE_DISCRETE)
        return device->kind == RP_DEVICE_SOFTWARE ? software : integrated;
    rp_gpu_speeds speeds = discrete;
    if (device->compute_units)
        speeds.units = device->compute_units;
    return speeds;
}

// The fastest integrated GPUs are as fast as a discrete one, but a Raspberry Pi's is not above its
// model.
static double headroom_of(const rp_device_info *device)
{
    if (device->vendor_id == RP_VENDOR_BROADCOM)
        return 1;
    return device->kind == RP_DEVICE_DISCRETE ? 16 : 64;
}

// Finds the device's largest matrix shape that multiplies halves into float32 sums, and whose sides
// are multiples of 8.
static rp_matrix_shape best_matrix(const rp_device_info *device)
{
    const uint32_t needed = RP_FEATURE_COOPERATIVE_MATRIX | RP_FEATURE_FLOAT16 |
                            RP_FEATURE_SUBGROUP_BASIC | RP_FEATURE_SUBGROUP_SHUFFLE |
                            RP_FEATURE_SUBGROUP_SIZE_CONTROL;
    rp_matrix_shape best = {0};
    if ((device->features & needed) != needed || !rp_gpu_gemm_matrix_code.spirv)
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
    rp_gpu_traits traits = {
        .group_size = LARGEST_GROUP,
        .group_count = limits->group_count[0],
        .shared_bytes = limits->shared_bytes,
        .bindings = limits->bindings,
        .alignment = RP_MAX(limits->binding_alignment, LEAST_ALIGNMENT),
        .binding_bytes = RP_MIN(limits->binding_bytes, RP_GPU_MAX_EXTENT),
        .tensor_bytes = limits->tensor_bytes,
        .uses_halves = precision == RP_PRECISION_FP16,
        .marks_overflow = precision == RP_PRECISION_FP16,
        .may_truncate_halves = may_truncate_halves(device),
        .prefetches = device->vendor_id != RP_VENDOR_BROADCOM &&
                      device->vendor_id != RP_VENDOR_ARM && device->vendor_id != RP_VENDOR_QUALCOMM,
        .subgroup_size = matrix_lanes(device),
        .speeds = speeds_of(device),
        .headroom = headroom_of(device),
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

// A unit's time is set by its throughput, or by the latency of its waves of groups, whichever is
// longer. Neither hides the other fully, so the two are added as squares, as are the times of
// arithmetic and memory.
double rp_gpu_estimate(const rp_gpu_speeds *speeds, const rp_gpu_work *work, uint32_t group_size,
                       int64_t groups)
{
    double arithmetic =
        work->operations / speeds->operations + work->matrix_operations / speeds->matrix_operations;
    double memory =
        hypot(work->bytes / speeds->cache_bytes, work->shared_bytes / speeds->shared_bytes);
    double busy = group_size * hypot(arithmetic, memory);

    double queued = ceil((double)groups / speeds->units);
    double resident = floor(speeds->registers / (group_size * (BASE_REGISTERS + work->registers)));
    resident = work->most_groups > 0 ? fmin(resident, work->most_groups) : resident;
    double waves = ceil(queued / RP_MAX(resident, 1));
    double latency = work->waits * speeds->wait_cycles + work->operations;
    return speeds->launch_seconds + hypot(queued * busy, waves * latency) / speeds->hertz;
}
