// Depthwise convolution in halves. Narrowing the input and widening the sums cost about what nine
// taps save, so this pays only for windows larger than 3x3.
//
// Each thread keeps the input rows of its latest window as halves. An output row whose numbers
// halves cannot hold is computed again in float32.
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/halves.h"
#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/windows.h"

typedef struct half_plan {
    rp_windows windows;
    rp_epilogue epilogue;
    size_t taps, padded_channels; // The second is whole vectors of halves.
    rp_scratch narrowed;          // [window's rows][columns][padded_channels]
    rp_scratch held;              // The number of the input row in each of those, or -1.
    rp_scratch pixels;            // A table of pointers into `narrowed`.
    rp_scratch sums, outputs;     // One row of halves, and a pointer to each pixel's output.
} half_plan;

// The weights are few, so they are packed in both types.
typedef struct packed_form {
    float *bias, *scales;
    rp_half *halves; // [taps][padded_channels]
    float *floats;   // [taps][channels]
} packed_form;

static packed_form packed_form_of(const rp_host_step *step)
{
    const half_plan *plan = step->state;
    float *bias = step->packed;
    rp_half *halves = (rp_half *)(bias + 2 * plan->padded_channels);
    return (packed_form){bias, bias + plan->padded_channels, halves,
                         (float *)(halves + plan->taps * plan->padded_channels)};
}

static bool applies(const rp_host_step *step)
{
    const rp_node *node = step->node;
    int64_t channels = node->output.shape.dims[3];
    return node->conv.groups == channels && channels >= RP_HALF_LANES &&
           node->inputs[RP_PRODUCT_INPUT].shape.dims[3] == channels &&
           rp_shape_product(&node->inputs[RP_PRODUCT_WEIGHTS].shape, 1, 3) <= RP_HALF_RUN &&
           rp_step_may_use_halves(step);
}

static double cost(const rp_host_step *step)
{
    const rp_window *window = &step->node->conv.window;
    const rp_shape *shape = &step->node->output.shape;
    size_t channels = (size_t)shape->dims[3], vectors = RP_DIV_UP(channels, RP_HALF_LANES);
    double pixel =
        rp_narrow_cycles(1, channels) * (double)window->stride[0] * (double)window->stride[1] +
        (double)vectors * (2 + 0.6 * (double)(window->size[0] * window->size[1])) +
        rp_half_finish_cycles(channels);
    return (double)rp_shape_product(shape, 0, 3) * pixel;
}

// Returns a table like that of the cursor's row, which leads to the same pixels as halves.
static const void *const *narrow_window(const rp_host_step *step, const rp_windows_cursor *at)
{
    const half_plan *plan = step->state;
    const rp_window *window = plan->windows.window;
    const size_t columns = at->row.columns, stride = plan->padded_channels;
    const void **pixels = rp_scratch_at(step, plan->pixels, at->thread);
    int64_t *held = rp_scratch_at(step, plan->held, at->thread);
    for (size_t i = 0; i < at->row.window_rows; i++) {
        int64_t y = at->y * window->stride[0] - window->pad_before[0] +
                    (int64_t)(at->first_tap + i) * window->dilation[0];
        int64_t number = at->n * step->node->inputs[RP_PRODUCT_INPUT].shape.dims[1] + y;
        size_t slot = (size_t)(y / window->dilation[0] % window->size[0]);
        rp_half *row =
            (rp_half *)rp_scratch_at(step, plan->narrowed, at->thread) + slot * columns * stride;
        if (held[slot] != number)
            rp_cpu_of(step)->half->narrow(&(rp_narrowing){
                .rows = 1,
                .taps = columns,
                .depth = at->row.channels,
                .inputs = at->row.pixels + i * columns,
                .output = row,
                .tap_stride = stride,
            });
        held[slot] = number;
        for (size_t x = 0; x < columns; x++)
            pixels[i * columns + x] = row + x * stride;
    }
    return pixels;
}

// Returns false if halves cannot hold the row's numbers.
static bool convolve_halves(const rp_host_step *step, const rp_windows_cursor *at)
{
    const half_plan *plan = step->state;
    const rp_simd_half *half = rp_cpu_of(step)->half;
    packed_form packed = packed_form_of(step);
    rp_window_row row = at->row;
    row.pixels = narrow_window(step, at);
    row.channels = plan->padded_channels / 2;
    row.weights =
        (float *)(packed.halves + at->first_tap * row.window_width * plan->padded_channels);
    row.bias = plan->windows.padding; // These zeros leave the bias to be added in float32.
    row.activation = &(rp_activation){0};
    row.output = rp_scratch_at(step, plan->sums, at->thread);
    row.output_stride = (ptrdiff_t)row.channels;
    half->depthwise(&row);

    void **outputs = rp_scratch_at(step, plan->outputs, at->thread);
    for (ptrdiff_t x = 0; x < (ptrdiff_t)row.width; x++)
        outputs[x] = at->row.output + x * at->row.output_stride;
    return half->finish(&(rp_half_sums){
        .rows = row.width,
        .columns = at->row.channels,
        .sums = row.output,
        .sum_stride = plan->padded_channels,
        .are_halves = true,
        .scales = packed.scales,
        .bias = packed.bias,
        .outputs = outputs,
        .activation = &plan->epilogue.activation,
    });
}

static void convolve_row(const rp_host_step *step, rp_windows_cursor *at)
{
    const half_plan *plan = step->state;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    rp_window_row *row = &at->row;
    row->group = 1;
    if (!convolve_halves(step, at)) {
        packed_form packed = packed_form_of(step);
        row->bias = packed.bias;
        row->weights = packed.floats + at->first_tap * row->window_width * row->channels;
        row->activation = &plan->epilogue.activation;
        simd->depthwise(row);
    }
    if (!plan->epilogue.is_interpreted)
        return;
    rp_image addend = rp_input_image(step, RP_PRODUCT_ADDEND);
    rp_epilogue_run(&plan->epilogue, simd, row->width, row->channels, row->output,
                    row->output_stride, rp_image_at(&addend, at->n, at->y, 0),
                    rp_image_float_stride(&addend, 2));
}

static rp_status pack(rp_host_step *step, const rp_weights *weights)
{
    const half_plan *plan = step->state;
    size_t stride = plan->padded_channels;
    size_t channel_size = 2 * sizeof(float) + plan->taps * (sizeof(rp_half) + sizeof(float));
    bool is_new;
    RP_TRY(rp_step_share_weights(step, rp_weights_key(weights, step->algorithm->name),
                                 rp_size_times(stride, channel_size), &is_new));
    if (!is_new)
        return RP_OK;
    // The floats' place has room for the padded weights too, on their way to halves.
    packed_form packed = packed_form_of(step);
    memset(packed.floats, 0, plan->taps * stride * sizeof(float));
    rp_weights_read(weights, 0, weights->channels, packed.floats, 1, (int64_t)stride);
    rp_cpu_of(step)->half->narrow_weights(packed.floats, plan->taps, stride, packed.halves,
                                          packed.scales);
    rp_weights_read(weights, 0, weights->channels, packed.floats, 1, weights->channels);
    for (int64_t i = 0; i < (int64_t)stride; i++)
        packed.bias[i] = i < weights->channels ? rp_weights_bias(weights, i) : 0;
    return RP_OK;
}

static rp_status prepare(rp_host_step *step)
{
    const rp_window *window = &step->node->conv.window;
    RP_TRY(rp_windows_prepare(step, window, sizeof(half_plan), 0, convolve_row));
    half_plan *plan = step->state;
    rp_weights weights;
    rp_weights_of(step->graph, step->node, &weights);
    plan->epilogue = rp_epilogue_of(step->node, false);
    plan->taps = (size_t)weights.depth;
    plan->padded_channels = RP_ROUND_UP((size_t)weights.channels, RP_HALF_LANES);

    size_t rows = (size_t)window->size[0], pixels = rows * plan->windows.columns;
    size_t width = (size_t)step->node->output.shape.dims[2];
    size_t pixel_size = plan->padded_channels * sizeof(rp_half);
    plan->narrowed = rp_scratch_private(step, rp_size_times(pixels, pixel_size));
    plan->held = rp_scratch_private(step, rows * sizeof(int64_t));
    plan->pixels = rp_scratch_private(step, pixels * sizeof(void *));
    plan->sums = rp_scratch_private(step, width * pixel_size);
    plan->outputs = rp_scratch_private(step, width * sizeof(void *));
    return pack(step, &weights);
}

static rp_status run(const rp_host_step *step)
{
    const half_plan *plan = step->state;
    for (uint32_t thread = 0; thread < step->host->base.threads; thread++)
        memset(rp_scratch_at(step, plan->held, thread), -1,
               (size_t)plan->windows.window->size[0] * sizeof(int64_t));
    return rp_windows_run(step);
}

const rp_host_algorithm rp_cpu_depthwise_half = {
    .name = "depthwise_fp16",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = applies,
    .cost = cost,
    .prepare = prepare,
    .run = run,
};
