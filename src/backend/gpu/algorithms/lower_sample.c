// The algorithm that samples a frame: see kernels/indexing/sample.kernel.
#include "backend/gpu/algorithms/lower.h"
#include "base/numbers.h"
#include "graph/sample.h"

enum {
    GROUP_SIZE = 128
};

_Static_assert((int)FIT_LETTERBOX == RP_FIT_LETTERBOX && (int)FIT_CROP == RP_FIT_CROP,
               "the kernel's fits are those of rp_fit");

static rp_gpu_view_push place_view(const rp_view *view, int64_t shift)
{
    return (rp_gpu_view_push){(int32_t)(view->offset + shift), rp_gpu_stride(view, 0),
                              rp_gpu_stride(view, 1), rp_gpu_stride(view, 2)};
}

// The pixels and the chroma lie in one value, so one binding spans both.
static void bind_frame(rp_gpu_job *job, rp_gpu_launch *launch)
{
    const rp_view *pixels = &job->node->inputs[RP_SAMPLE_PIXELS];
    const rp_view *chroma = &job->node->inputs[RP_SAMPLE_CHROMA];
    int64_t first, end, chroma_first, chroma_end;
    rp_view_span(pixels, &first, &end);
    rp_view_span(chroma->value ? chroma : pixels, &chroma_first, &chroma_end);
    int32_t offset = rp_gpu_job_bind_span(job, launch, BINDING_INPUT, pixels,
                                          RP_MIN(first, chroma_first), RP_MAX(end, chroma_end));
    launch->push.sample.pixels = place_view(pixels, offset - pixels->offset);
    launch->push.sample.chroma = place_view(chroma, offset - pixels->offset);
}

bool rp_gpu_lower_sample(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_sample_params *params = &node->sample;
    const int64_t *frame = node->inputs[RP_SAMPLE_PIXELS].shape.dims;
    const int64_t *sizes = node->output.shape.dims;
    bool has_chroma = node->inputs[RP_SAMPLE_CHROMA].value;

    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_sample_code, GROUP_SIZE);
    launch.variant.constants.sample =
        (rp_gpu_sample_constants){(uint32_t)frame[2], has_chroma, (uint32_t)sizes[2]};
    launch.push.sample = (rp_gpu_sample_push){
        .frame_height = (int32_t)frame[0],
        .frame_width = (int32_t)frame[1],
        .height = (int32_t)sizes[0],
        .width = (int32_t)sizes[1],
        .chroma_shift_down = rp_sample_chroma_shift(node, 0),
        .chroma_shift_across = rp_sample_chroma_shift(node, 1),
        .fit = (int32_t)params->fit,
        .reversed_axes = (int32_t)params->reversed_axes,
        .widest_down = params->widest[0],
        .widest_across = params->widest[1],
        .black = params->black,
        .gain = params->gain,
        .red_by_v = params->red_by_v,
        .green_by_u = params->green_by_u,
        .green_by_v = params->green_by_v,
        .blue_by_u = params->blue_by_u,
    };
    launch.push.sample.result =
        rp_gpu_job_bind_strided(job, &launch, BINDING_OUTPUT, &node->output);
    bind_frame(job, &launch);
    rp_gpu_job_bind(job, &launch, BINDING_CROP, &node->inputs[RP_SAMPLE_CROP]);
    rp_gpu_job_bind(job, &launch, BINDING_CHANNELS, &node->inputs[RP_SAMPLE_CHANNELS]);

    double rows = (double)rp_sample_most_taps(node, 0);
    double taps = rows * (double)rp_sample_most_taps(node, 1);
    double loads = (double)frame[2] + 2.0 * has_chroma;
    rp_gpu_work work = {
        .operations = 3 * SETUP_OPERATIONS + taps * (20 + FETCH_OPERATIONS * loads),
        .bytes = taps * loads + sizeof(float) * (double)sizes[2],
        .waits = 2 + taps,
        .loops = taps + rows + 2.0 * (params->widest[0] + params->widest[1]),
    };
    rp_gpu_job_add(job, &launch, RP_DIV_UP(sizes[0] * sizes[1], launch.variant.group_size), work);
    return true;
}
