// Sampling a frame: each tap of each output pixel is converted by itself.
#include "graph/sample.h"

#include "backend/reference/primitives.h"
#include "base/numbers.h"

static double sample_at(const rp_operand *plane, int64_t y, int64_t x, int64_t component)
{
    return rp_reference_get(plane, (int64_t[]){y, x, component}, RP_DOMAIN_FLOAT64).real;
}

static void add_pixel(const rp_reference_call *call, int64_t y, int64_t x, double weight,
                      double *sums)
{
    const rp_sample_params *params = &call->node->sample;
    const rp_operand *pixels = &call->inputs[RP_SAMPLE_PIXELS];
    const rp_operand *chroma = &call->inputs[RP_SAMPLE_CHROMA];
    double levels[RP_SAMPLE_MOST_COMPONENTS] = {0};
    for (int64_t k = 0; k < pixels->view->shape.dims[2]; k++)
        levels[k] = (sample_at(pixels, y, x, k) - params->black) * params->gain;
    if (chroma->data) {
        y >>= rp_sample_chroma_shift(call->node, 0);
        x >>= rp_sample_chroma_shift(call->node, 1);
        double u = sample_at(chroma, y, x, 0) - RP_SAMPLE_CHROMA_ZERO;
        double v = sample_at(chroma, y, x, 1) - RP_SAMPLE_CHROMA_ZERO;
        levels[2] = levels[0] + params->blue_by_u * u;
        levels[1] = levels[0] + params->green_by_u * u + params->green_by_v * v;
        levels[0] += params->red_by_v * v;
    }
    for (int k = 0; k < RP_SAMPLE_MOST_COMPONENTS; k++)
        sums[k] += weight * RP_CLAMP(levels[k], 0, UINT8_MAX);
}

static void sample_pixel(const rp_reference_call *call, const rp_sample_axis *axes, int64_t row,
                         int64_t column)
{
    const int64_t *frame = call->inputs[RP_SAMPLE_PIXELS].view->shape.dims;
    rp_sample_taps down = rp_sample_taps_of(&axes[0], row);
    rp_sample_taps across = rp_sample_taps_of(&axes[1], column);
    double covered = (1 - rp_sample_keep_inside(&down, frame[0])) *
                     (1 - rp_sample_keep_inside(&across, frame[1]));
    double levels[RP_SAMPLE_MOST_COMPONENTS] = {0};
    for (int64_t y = down.first; y < down.end; y++) {
        for (int64_t x = across.first; x < across.end; x++)
            add_pixel(call, y, x, rp_sample_weight(&down, y) * rp_sample_weight(&across, x),
                      levels);
    }

    const rp_sample_channel *channel = call->inputs[RP_SAMPLE_CHANNELS].data;
    for (int64_t c = 0; c < call->output.view->shape.dims[2]; c++, channel++) {
        double level = (1 - covered) * channel->padding;
        for (int k = 0; k < RP_SAMPLE_MOST_COMPONENTS; k++)
            level += channel->mix[k] * levels[k];
        rp_reference_set(&call->output, (int64_t[]){row, column, c}, RP_DOMAIN_FLOAT64,
                         (rp_scalar){.real = (level - channel->mean) * channel->scale});
    }
}

rp_status rp_reference_sample(const rp_reference_call *call)
{
    const int64_t *sizes = call->output.view->shape.dims;
    rp_sample_axis axes[2];
    rp_sample_place(&call->node->sample, call->inputs[RP_SAMPLE_CROP].data, sizes, axes);
    for (int64_t row = 0; row < sizes[0]; row++) {
        RP_TRY(rp_budget_check());
        for (int64_t column = 0; column < sizes[1]; column++)
            sample_pixel(call, axes, row, column);
    }
    return RP_OK;
}
