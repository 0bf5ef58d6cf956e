// The algorithms for squeeze-excite: see kernels/matmul/squeeze_excite.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/packing.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    HIDDEN_STEPS = 4, // The kernel's run_layer() gives the hidden layer this many steps.
    MOST_PANELS = 4,
    GROUPS_PER_UNIT = 2,
};

// Joins the two programs into one, in which the second starts at step HIDDEN_STEPS and has scalars
// of its own. Returns false if they do not fit.
static bool join_programs(const rp_program *hidden, const rp_program *result,
                          rp_program *out_joined)
{
    if (hidden->step_count > HIDDEN_STEPS ||
        HIDDEN_STEPS + result->step_count > RP_PROGRAM_MAX_STEPS ||
        hidden->constant_count + result->constant_count > RP_PROGRAM_MAX_CONSTANTS)
        return false;
    rp_program joined = *hidden;
    uint8_t last = (uint8_t)rp_program_result(hidden);
    while (joined.step_count < HIDDEN_STEPS)
        joined.steps[joined.step_count++] = (rp_step){RP_OP_MOVE, last, {last}};
    for (int s = 0; s < result->step_count; s++) {
        rp_step step = result->steps[s];
        for (int i = 0; i < rp_op_arity(step.op); i++)
            step.operands[i] +=
                step.operands[i] < RP_PROGRAM_REGISTERS ? 0 : hidden->constant_count;
        joined.steps[joined.step_count++] = step;
    }
    for (int i = 0; i < result->constant_count; i++)
        joined.constants[joined.constant_count++] = result->constants[i];
    *out_joined = joined;
    return true;
}

// Binds a layer's weights and bias, packed as a matmul's are. The bias is the node's next input
// after the weights.
static void bind_layer(rp_gpu_job *job, rp_gpu_launch *launch, int binding,
                       rp_squeeze_excite_operand layer)
{
    rp_gpu_extra packed = {
        .dtype = job->traits->uses_halves ? RP_FLOAT16 : RP_FLOAT32,
        .product = {RP_PRIMITIVE_MATMUL},
        .groups = 1,
    };
    rp_view *inputs = packed.product.inputs, weights = job->node->inputs[layer];
    weights = rp_view_insert_axis(&weights, 0, 1);
    inputs[RP_PRODUCT_INPUT] = job->node->inputs[RP_SQUEEZE_EXCITE_SUMMARY];
    inputs[RP_PRODUCT_WEIGHTS] = rp_view_insert_axis(&weights, 0, 1);
    inputs[RP_PRODUCT_BIAS] = job->node->inputs[layer + 1];
    weights = rp_gpu_job_add_packed(job, &packed);
    rp_gpu_job_bind(job, launch, binding, &weights);
}

static bool has_whole_vec4s(const rp_view *image)
{
    int64_t bits = image->offset | rp_gpu_stride(image, 0) | rp_gpu_stride(image, 1);
    return (bits | image->shape.dims[2]) % 4 == 0;
}

bool rp_gpu_lower_squeeze_excite(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_gpu_tile *tile = &job->tile;
    const rp_view *summary = &node->inputs[RP_SQUEEZE_EXCITE_SUMMARY];
    const int64_t *dims = node->output.shape.dims;
    int64_t hidden = node->inputs[RP_SQUEEZE_EXCITE_GATE_WEIGHTS].shape.dims[0];
    int64_t panels = RP_DIV_UP(hidden, PANEL_COLUMNS);
    uint32_t group_size = tile->across * tile->down;
    rp_program program;
    // The kernel gains only by prefetching while it computes the hidden layer.
    if (!job->traits->prefetches || job->traits->bindings < MOST_BINDINGS ||
        group_size > job->traits->group_size || panels > MOST_PANELS ||
        panels * (group_size + 4) * RP_GPU_VEC4_BYTES > job->traits->shared_bytes ||
        !join_programs(&node->hidden_program, &node->program, &program))
        return false;

    // There are only as many strips of pixels as fill the device, since each strip's group computes
    // the gates again.
    int64_t groups = dims[0] * RP_DIV_UP(dims[2], 4 * (int64_t)tile->across);
    int64_t strips = RP_MAX((int64_t)job->traits->speeds.units * GROUPS_PER_UNIT / groups, 1);
    int64_t turns = RP_DIV_UP(dims[1], strips * tile->down * HELD_PIXELS);
    int64_t strip_pixels = turns * tile->down * HELD_PIXELS;
    strips = RP_DIV_UP(dims[1], strip_pixels);

    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_squeeze_excite_code, group_size);
    rp_gpu_squeeze_excite_push *push = &launch.push.squeeze_excite;
    *push = (rp_gpu_squeeze_excite_push){
        .summary_size = (int)summary->shape.dims[1],
        .hidden_size = (int)hidden,
        .channels = (int)dims[2],
        .pixels = (int)dims[1],
        .strips = (int)strips,
        .strip_pixels = (int)strip_pixels,
        .summary_stride = rp_gpu_stride(summary, 0),
    };
    const rp_view *image = &node->inputs[RP_SQUEEZE_EXCITE_IMAGE];
    push->image_view = rp_gpu_job_bind_strided(job, &launch, BINDING_INPUT, image);
    push->gated_view = rp_gpu_job_bind_strided(job, &launch, BINDING_OUTPUT, &node->output);
    push->summary_offset = rp_gpu_job_bind(job, &launch, BINDING_SUMMARY, summary);
    bind_layer(job, &launch, BINDING_HIDDEN_WEIGHTS, RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS);
    bind_layer(job, &launch, BINDING_GATE_WEIGHTS, RP_SQUEEZE_EXCITE_GATE_WEIGHTS);

    rp_gpu_squeeze_excite_constants *constants = &launch.variant.constants.squeeze_excite;
    constants->tile = *tile;
    constants->panels = (uint32_t)panels;
    constants->whole_vec4s = has_whole_vec4s(image) && has_whole_vec4s(&node->output);
    rp_gpu_job_set_program(job, &program, &constants->program, push->scalars);

    double weights = ceil((double)summary->shape.dims[1] * 4 / group_size) * (double)panels;
    double vec4s = ceil((double)RP_MIN(strip_pixels, dims[1]) / tile->down);
    double size = (double)rp_dtype_size(rp_gpu_job_dtype(job, &node->output));
    rp_gpu_work work = {
        .operations = 300 + 14 * weights + 30 * vec4s,
        .bytes = weights * (job->traits->uses_halves ? 4 : 8) + 8 * size * vec4s,
        .waits = 1 + ceil(weights / SQUEEZE_EXCITE_LOADS) + (double)turns,
        .registers = 4 * (HELD_PIXELS + ceil((double)hidden / tile->down)) + SQUEEZE_EXCITE_LOADS,
        .loops = 2 * weights + 2 * vec4s,
    };
    rp_gpu_job_add(job, &launch, groups * strips, work);
    return true;
}
