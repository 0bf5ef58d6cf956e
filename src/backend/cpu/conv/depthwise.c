// Convolution that is depthwise, or whose groups are no wider than a vector. A quantised one is
// summed in float32 too, which is exact for so few taps, and multiplies faster than integers do.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/quantised.h"
#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/windows.h"

enum {
    MOST_EXACT_TAPS = (1 << 24) / (255 * 255)
};

// The variants of the algorithm.
enum {
    DEPTHWISE, // Each group is one channel.
    GROUPED,   // Each group is a few channels, and a vector holds whole groups.
};

// The packed form is the bias, the weights as [depth][channels], and for a quantised conv the table
// of each channel's bias and scale.
typedef struct depthwise_plan {
    rp_windows windows;
    rp_epilogue epilogue;
    size_t float_count, number_stride;
    rp_scratch outputs;
} depthwise_plan;

static int64_t group_width(const rp_node *node)
{
    return node->output.shape.dims[3] / node->conv.groups;
}

static bool has_its_groups(const rp_host_step *step)
{
    int64_t channels = step->node->output.shape.dims[3], width = group_width(step->node);
    int64_t lanes = (int64_t)rp_cpu_of(step)->simd->lanes;
    if (channels != step->node->inputs[RP_PRODUCT_INPUT].shape.dims[3])
        return false;
    if (step->algorithm->variant == DEPTHWISE)
        return width == 1;
    return step->node->conv.groups > 1 && width >= 4 && lanes % width == 0 && channels >= lanes;
}

static bool float_applies(const rp_host_step *step)
{
    return has_its_groups(step) && rp_step_is_float(step) &&
           rp_node_has_shared_weights(step->graph, step->node);
}

static bool quantised_applies(const rp_host_step *step)
{
    const int64_t *size = step->node->conv.window.size;
    return has_its_groups(step) && size[0] * size[1] <= MOST_EXACT_TAPS / group_width(step->node) &&
           rp_step_is_quantised(step);
}

static double cost(const rp_host_step *step)
{
    const int64_t *dims = step->node->output.shape.dims;
    return (double)(dims[0] * dims[1]) * rp_windows_row_cycles(step, &step->node->conv.window);
}

static void pack_float(const rp_weights *weights, float *packed)
{
    for (int64_t channel = 0; channel < weights->channels; channel++)
        packed[channel] = rp_weights_bias(weights, channel);
    rp_weights_read(weights, 0, weights->channels, packed + weights->channels, 1,
                    weights->channels);
}

static void pack_quantised(const rp_weights *weights, const depthwise_plan *plan, float *packed)
{
    int32_t *numbers = (int32_t *)(packed + plan->float_count);
    memset(numbers, 0, RP_CHANNEL_NUMBERS * plan->number_stride * sizeof *numbers);
    for (int64_t c = 0; c < weights->channels; c++) {
        rp_quantised_channel channel = rp_weights_quantised_channel(weights, c);
        rp_quantised_numbers(weights->node, &channel, numbers + c, plan->number_stride);
        int16_t taps[MOST_EXACT_TAPS];
        rp_weights_read_integers(weights, c, 1, taps, 0, 1);
        packed[c] = 0;
        for (int64_t tap = 0; tap < weights->depth; tap++)
            packed[(1 + tap) * weights->channels + c] = (float)(taps[tap] - channel.weight_zero);
    }
}

static void convolve_row(const rp_host_step *step, rp_windows_cursor *at)
{
    const depthwise_plan *plan = step->state;
    rp_window_row *row = &at->row;
    row->bias = step->packed;
    row->group = (size_t)group_width(step->node);
    row->weights = row->bias + (1 + at->first_tap * row->window_width * row->group) * row->channels;
    row->activation = &plan->epilogue.activation;
    const rp_simd *simd = rp_cpu_of(step)->simd;
    (row->group == 1 ? simd->depthwise : simd->grouped)(row);
}

static void float_row(const rp_host_step *step, rp_windows_cursor *at)
{
    convolve_row(step, at);
    const depthwise_plan *plan = step->state;
    if (!plan->epilogue.is_interpreted)
        return;
    rp_image addend = rp_input_image(step, RP_PRODUCT_ADDEND);
    rp_epilogue_run(&plan->epilogue, rp_cpu_of(step)->simd, at->row.width, at->row.channels,
                    at->row.output, at->row.output_stride, rp_image_at(&addend, at->n, at->y, 0),
                    rp_image_float_stride(&addend, 2));
}

static void quantised_row(const rp_host_step *step, rp_windows_cursor *at)
{
    convolve_row(step, at);
    const depthwise_plan *plan = step->state;
    rp_image out = rp_output_image(step);
    const void **outputs = rp_scratch_at(step, plan->outputs, at->thread);
    rp_image_point(&out, at->n, at->y, 0, 1, NULL, outputs, at->row.width);

    rp_requantisation job = rp_requantisation_of(step);
    job.rows = at->row.width;
    job.columns = job.sum_stride = at->row.channels;
    job.sums = at->row.output;
    job.are_floats = true;
    job.numbers = (const int32_t *)step->packed + plan->float_count;
    job.number_stride = plan->number_stride;
    job.outputs = (void *const *)outputs;
    rp_cpu_of(step)->integer->requantise(&job);
}

static rp_status prepare(rp_host_step *step)
{
    bool is_float = rp_step_is_float(step), is_new;
    RP_TRY(rp_windows_prepare(step, &step->node->conv.window, sizeof(depthwise_plan), 0,
                              is_float ? float_row : quantised_row));
    depthwise_plan *plan = step->state;
    rp_weights weights;
    rp_weights_of(step->graph, step->node, &weights);
    plan->epilogue = rp_epilogue_of(step->node, false);
    plan->float_count = (size_t)(weights.channels * (1 + weights.depth));
    if (!is_float) {
        plan->number_stride = RP_ROUND_UP((size_t)weights.channels, rp_cpu_of(step)->simd->lanes);
        plan->outputs =
            rp_scratch_private(step, (size_t)step->node->output.shape.dims[2] * sizeof(void *));
    }

    size_t size =
        rp_size_times(plan->float_count + RP_CHANNEL_NUMBERS * plan->number_stride, sizeof(float));
    RP_TRY(rp_step_share_weights(step, rp_weights_key(&weights, "depthwise"), size, &is_new));
    if (is_new && is_float)
        pack_float(&weights, step->packed);
    else if (is_new)
        pack_quantised(&weights, plan, step->packed);
    return RP_OK;
}

const rp_host_algorithm rp_cpu_depthwise = {
    .name = "depthwise",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = float_applies,
    .cost = cost,
    .prepare = prepare,
    .run = rp_windows_run,
    .run_rows = rp_windows_run_rows,
    .variant = DEPTHWISE,
};

const rp_host_algorithm rp_cpu_depthwise_int8 = {
    .name = "depthwise_int8",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = quantised_applies,
    .cost = cost,
    .prepare = prepare,
    .run = rp_windows_run,
    .run_rows = rp_windows_run_rows,
    .variant = DEPTHWISE,
};

const rp_host_algorithm rp_cpu_grouped = {
    .name = "grouped",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = float_applies,
    .cost = cost,
    .prepare = prepare,
    .run = rp_windows_run,
    .run_rows = rp_windows_run_rows,
    .variant = GROUPED,
};

const rp_host_algorithm rp_cpu_grouped_int8 = {
    .name = "grouped_int8",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = quantised_applies,
    .cost = cost,
    .prepare = prepare,
    .run = rp_windows_run,
    .run_rows = rp_windows_run_rows,
    .variant = GROUPED,
};
