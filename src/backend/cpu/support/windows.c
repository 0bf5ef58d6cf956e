#include "backend/cpu/support/windows.h"
#include "backend/cpu/support/sharing.h"

#include <inttypes.h>

rp_status rp_windows_prepare(rp_host_step *step, const rp_window *window, size_t size,
                             float padding, rp_windows_task finish)
{
    const rp_view *input = &step->node->inputs[0];
    size_t width = (size_t)step->node->output.shape.dims[2], rows = (size_t)window->size[0];
    size_t channels = (size_t)input->shape.dims[3], pixel_size = channels * sizeof(float);
    rp_windows *windows = step->state = rp_alloc(1, size + pixel_size);
    if (!windows)
        return RP_ERROR_MEMORY;
    float *pixel = (float *)((char *)windows + size);
    for (size_t i = 0; i < channels; i++)
        pixel[i] = padding;

    *windows = (rp_windows){window, rp_step_dtype(step, input), channels, .padding = pixel, finish};
    int64_t columns =
        ((int64_t)width - 1) * window->stride[1] + (window->size[1] - 1) * window->dilation[1] + 1;
    // Padding lets a window be far larger than its input.
    double row_size =
        (double)columns * sizeof(void *) + (double)input->shape.dims[2] * (double)pixel_size;
    if (row_size * (double)window->size[0] > (double)(PTRDIFF_MAX / 2))
        return rp_fail(RP_ERROR_LIMIT,
                       "a window of %" PRId64 "x%" PRId64 " is too large for memory",
                       window->size[0], window->size[1]);
    windows->columns = (size_t)columns;
    windows->table = rp_scratch_private(step, rows * windows->columns * sizeof(void *));
    if (windows->dtype != RP_FLOAT32) {
        windows->converted =
            rp_scratch_private(step, rows * (size_t)input->shape.dims[2] * pixel_size);
        windows->held = rp_scratch_private(step, rows * sizeof(void *));
        windows->results = rp_scratch_private(step, width * pixel_size + RP_ALIGNMENT);
    }
    return RP_OK;
}

double rp_windows_row_cycles(const rp_host_step *step, const rp_window *window)
{
    const int64_t *dims = step->node->output.shape.dims;
    int64_t vectors = RP_DIV_UP(dims[3], (int64_t)rp_cpu_of(step)->simd->lanes);
    double overhead = rp_step_is_float(step) ? 2 : 8;
    bool is_conv = step->node->primitive == RP_PRIMITIVE_CONV;
    double taps = (double)window->size[0] * (double)window->size[1];
    int64_t group = is_conv ? dims[3] / step->node->conv.groups : 1;
    return (double)(dims[2] * vectors) * (overhead + taps * (double)group * 0.6);
}

// Converts input row `y` to floats, and returns an image in which every row is that one.
// Neighbouring windows share rows, so a thread keeps the last few that it converted.
static rp_image converted_row(const rp_host_step *step, const rp_image *in, ptrdiff_t n,
                              ptrdiff_t y, uint32_t thread)
{
    const rp_windows *windows = step->state;
    ptrdiff_t slot = y / windows->window->dilation[0] % windows->window->size[0];
    ptrdiff_t channels = (ptrdiff_t)windows->channels;
    float *floats =
        (float *)rp_scratch_at(step, windows->converted, thread) + slot * in->width * channels;
    const char **held = rp_scratch_at(step, windows->held, thread);
    const char *bytes = rp_image_at(in, n, y, 0);
    if (held[slot] != bytes) {
        held[slot] = bytes;
        ptrdiff_t run = in->strides[2] == channels ? in->width : 1;
        for (ptrdiff_t x = 0; x < in->width; x += run)
            rp_cpu_of(step)->integer->centre_to_floats(
                windows->dtype, step->node->quantised.input_zero, bytes + x * in->strides[2],
                floats + x * channels, (size_t)(run * channels));
    }
    return (rp_image){
        (char *)floats, in->height, in->width, {0, 0, channels * (ptrdiff_t)sizeof(float)}};
}

static void point_to_window(const rp_host_step *step, const rp_image *in, rp_windows_cursor *at)
{
    const rp_windows *windows = step->state;
    const rp_window *window = windows->window;
    const void **table = rp_scratch_at(step, windows->table, at->thread);
    at->row.pixels = table;
    at->row.window_rows = at->first_tap = 0;
    int64_t y = at->y * window->stride[0] - window->pad_before[0];
    for (int64_t tap = 0; tap < window->size[0] && y < in->height; tap++) {
        if (y < 0) {
            at->first_tap++;
        } else {
            rp_image source =
                windows->dtype == RP_FLOAT32 ? *in : converted_row(step, in, at->n, y, at->thread);
            rp_image_point(&source, at->n, y, -window->pad_before[1], 1, windows->padding,
                           table + at->row.window_rows++ * windows->columns, windows->columns);
        }
        y += window->dilation[0];
    }
}

void rp_windows_run_rows(const rp_host_step *step, size_t first, size_t end, uint32_t thread)
{
    const rp_windows *windows = step->state;
    const rp_window *window = windows->window;
    rp_image in = rp_input_image(step, 0), out = rp_output_image(step);
    bool is_float = windows->dtype == RP_FLOAT32;
    rp_windows_cursor at = {
        .row.width = (size_t)out.width,
        .row.channels = windows->channels,
        .row.window_width = (size_t)window->size[1],
        .row.stride = (size_t)window->stride[1],
        .row.dilation = (size_t)window->dilation[1],
        .row.columns = windows->columns,
        .row.output_stride =
            is_float ? rp_image_float_stride(&out, 2) : (ptrdiff_t)windows->channels,
        .thread = thread,
    };
    for (int64_t slot = 0; !is_float && slot < window->size[0]; slot++)
        ((const char **)rp_scratch_at(step, windows->held, thread))[slot] = NULL;

    ptrdiff_t height = step->node->output.shape.dims[1];
    for (ptrdiff_t index = (ptrdiff_t)first; index < (ptrdiff_t)end; index++) {
        at.n = index / height;
        at.y = index % height;
        at.row.output = is_float ? rp_image_at(&out, at.n, at.y, 0)
                                 : rp_scratch_at(step, windows->results, thread);
        point_to_window(step, &in, &at);
        windows->finish(step, &at);
    }
}

static void slide(void *step, size_t first, size_t end, uint32_t thread)
{
    rp_windows_run_rows(step, first, end, thread);
}

rp_status rp_windows_run(const rp_host_step *step)
{
    const rp_windows *windows = step->state;
    const int64_t *dims = step->node->output.shape.dims;
    rp_step_share(step, slide, (size_t)(dims[0] * dims[1]),
                  rp_windows_row_cycles(step, windows->window));
    return RP_OK;
}
