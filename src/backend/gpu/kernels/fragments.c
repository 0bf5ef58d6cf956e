#include "backend/gpu/kernels/fragments.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "redpoll/compute.h"

// The kernel writes into `report` the indices of the inputs, then of the weights, then of the sums.
static rp_status run_probe(rp_device *device, rp_kernel *kernel, rp_tensor *report)
{
    const rp_range ranges[BINDING_COUNT] = {{report}, {report}, {report}, {report}};
    const rp_gpu_push push = {0};
    rp_dispatch dispatch = {
        .size = sizeof dispatch,
        .kernel = kernel,
        .bindings = ranges,
        .binding_count = rp_kernel_get_info(kernel)->binding_count,
        .parameters = &push,
        .parameter_size = rp_kernel_get_info(kernel)->parameter_bytes,
        .groups = {1},
    };
    memset(rp_tensor_data(report), 0, rp_tensor_byte_size(report));
    rp_sequence *sequence;
    RP_TRY(rp_sequence_create(device, 0, &sequence));
    rp_status status = rp_sequence_dispatch(sequence, &dispatch);
    if (status == RP_OK)
        status = rp_sequence_run(sequence);
    rp_sequence_release(sequence);
    return status;
}

// Returns false unless each of the `size` elements is held exactly once.
static bool read_indices(const uint32_t *report, uint32_t size, uint8_t *out_indices)
{
    bool is_held[RP_GPU_MAX_MATRIX_SIZE] = {0};
    for (uint32_t i = 0; i < size; i++) {
        if (report[i] >= size || is_held[report[i]])
            return false;
        is_held[report[i]] = true;
        out_indices[i] = (uint8_t)report[i];
    }
    return true;
}

// Whether neighbouring lanes share rows of the inputs, and each lane has the same `run` depths in
// all of its rows.
static bool has_runs(const rp_gpu_fragments *f, uint32_t lanes, uint32_t run)
{
    uint32_t depth = f->shape.k, sharers = depth / run;
    if (lanes % sharers != 0 ||
        sharers * RP_GPU_FRAGMENT_SIZE * PANEL_COLUMNS > RP_GPU_MAX_CHUNK_SIZE)
        return false;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        for (uint32_t i = 0; i < RP_GPU_FRAGMENT_SIZE; i++) {
            uint32_t row = lane / sharers + i / run * (lanes / sharers);
            uint32_t k = f->inputs[lane % sharers * RP_GPU_FRAGMENT_SIZE + i % run] % depth;
            if (f->inputs[lane * RP_GPU_FRAGMENT_SIZE + i] != row * depth + k)
                return false;
        }
    }
    return true;
}

static uint32_t sum_order_of(const uint8_t *inputs, const uint32_t *sums, uint32_t size)
{
    uint32_t order = 0;
    for (uint32_t i = 0; i < RP_GPU_FRAGMENT_SIZE; i++) {
        uint32_t place = 0;
        while (place + 1 < RP_GPU_FRAGMENT_SIZE && sums[place] != inputs[i])
            place++;
        for (uint32_t lane_start = 0; lane_start < size; lane_start += RP_GPU_FRAGMENT_SIZE) {
            if (sums[lane_start + place] != inputs[lane_start + i])
                return 0;
        }
        order |= place << 3 * i;
    }
    return order;
}

// An octet is part of a row of the inputs, or of a column of the weights.
rp_gpu_fragments rp_gpu_relayed_fragments(rp_matrix_shape shape)
{
    rp_gpu_fragments f = {shape, .are_relayed = true, .run = RP_GPU_FRAGMENT_SIZE,
                          .chunk = shape.k};
    for (uint32_t i = 0; i < shape.m * shape.k; i++) {
        f.inputs[i] = (uint8_t)i;
        f.weights[i] = (uint8_t)(i % shape.k * shape.n + i / shape.k);
    }
    return f;
}

static rp_gpu_fragments read_report(const uint32_t *report, rp_matrix_shape shape, uint32_t lanes)
{
    rp_gpu_fragments f = {shape};
    uint32_t size = lanes * RP_GPU_FRAGMENT_SIZE;
    if (read_indices(report, size, f.inputs) && read_indices(report + size, size, f.weights)) {
        f.sum_order = sum_order_of(f.inputs, report + 2 * (size_t)size, size);
        for (f.run = 1; f.run <= RP_GPU_FRAGMENT_SIZE; f.run *= 2) {
            f.chunk = shape.k / f.run * RP_GPU_FRAGMENT_SIZE;
            if (has_runs(&f, lanes, f.run))
                return f;
        }
    }
    return rp_gpu_relayed_fragments(shape);
}

rp_status rp_gpu_probe_fragments(rp_device *device, rp_gpu_library *library, rp_matrix_shape shape,
                                 uint32_t lanes, rp_gpu_fragments *out_fragments)
{
    *out_fragments = (rp_gpu_fragments){0};
    uint32_t size = shape.m * shape.k;
    if (size == 0 || size != lanes * RP_GPU_FRAGMENT_SIZE || size > RP_GPU_MAX_MATRIX_SIZE ||
        shape.n != shape.m || PANEL_COLUMNS % shape.n != 0)
        return RP_OK;

    rp_gpu_variant variant = {&rp_gpu_probe_fragments_code, lanes, lanes};
    variant.constants.product.matrix = rp_gpu_matrix_constants_of(shape);
    RP_TRY(rp_gpu_library_request(library, &variant));
    RP_TRY(rp_gpu_library_compile(library, device));

    rp_tensor *report;
    const int64_t dims[] = {3, size};
    RP_TRY(rp_device_create_tensor(device, RP_MEMORY_READBACK, RP_UINT32, 2, dims, NULL, &report));
    rp_status status = run_probe(device, rp_gpu_library_find(library, &variant), report);
    if (status == RP_OK)
        *out_fragments = read_report(rp_tensor_data(report), shape, lanes);
    rp_tensor_release(report);
    return status;
}

// Gives the depth within a chunk that goes to depth `k` of the chunk's matrix number `step`.
static uint32_t depth_at(rp_gpu_fragment_order order, uint32_t step, uint32_t k)
{
    const rp_gpu_fragments *f = order.fragments;
    if (!order.is_streamed)
        return step * f->shape.k + k;
    uint32_t place = 0;
    while (f->inputs[place] != k)
        place++;
    return place + step * f->run;
}

int64_t rp_gpu_ordered_depth(rp_gpu_fragment_order order, int64_t depth)
{
    if (!order.fragments)
        return depth;
    return RP_ROUND_UP(depth / order.channels * order.padded_channels, order.fragments->chunk);
}

static void pad_taps(rp_gpu_fragment_order order, uint16_t *panel, int64_t taps)
{
    size_t size = (size_t)order.channels * PANEL_COLUMNS;
    size_t padded = (size_t)order.padded_channels * PANEL_COLUMNS;
    for (size_t tap = (size_t)taps; padded > size && tap-- > 0;) {
        memmove(panel + tap * padded, panel + tap * size, size * sizeof *panel);
        memset(panel + tap * padded + size, 0, (padded - size) * sizeof *panel);
    }
}

void rp_gpu_order_fragments(rp_gpu_fragment_order order, uint16_t *panel, int64_t depth)
{
    const rp_gpu_fragments *f = order.fragments;
    uint32_t width = f->shape.n, size = f->shape.k * width, steps = f->chunk / f->shape.k;
    uint32_t count = f->chunk * PANEL_COLUMNS;
    uint16_t sources[RP_GPU_MAX_CHUNK_SIZE], plain[RP_GPU_MAX_CHUNK_SIZE];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t matrix = i / size, element = f->weights[i % size];
        sources[i] = (uint16_t)(depth_at(order, matrix % steps, element / width) * PANEL_COLUMNS +
                                matrix / steps * width + element % width);
    }
    pad_taps(order, panel, depth / order.channels);
    const uint16_t *end = panel + rp_gpu_ordered_depth(order, depth) * PANEL_COLUMNS;
    for (uint16_t *chunk = panel; chunk < end; chunk += count) {
        memcpy(plain, chunk, count * sizeof *plain);
        for (uint32_t i = 0; i < count; i++)
            chunk[i] = plain[sources[i]];
    }
}
