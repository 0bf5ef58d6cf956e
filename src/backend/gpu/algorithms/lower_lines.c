// The algorithms that work along the middle axis of [outer, axis, inner]: see kernels/lines.
#include <math.h>
#include <stdlib.h>

#include "backend/gpu/algorithms/lower.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    GROUP_SIZE = 256,
    // Where neighbouring lines are contiguous in memory, a group takes at least this many.
    NEIGHBOURS = 8,
    FIRST_FAN = 32, // The first pass of a sort merges this many runs, which are single elements.
    LATER_FAN = 8,
};

static int64_t line_count(const rp_view *view)
{
    return view->shape.dims[0] * view->shape.dims[2];
}

// Gives the distance between an axis's elements. An axis of one element counts as the widest
// spaced.
static int64_t spacing(const rp_view *view, int axis)
{
    return view->shape.dims[axis] > 1 ? llabs(view->strides[axis]) : INT64_MAX;
}

// Swaps the outer and inner axes if that brings neighbouring lines nearer in the input.
static void order_lines(rp_view *in, rp_view *out)
{
    if (spacing(in, 0) < spacing(in, 2)) {
        *in = rp_view_permute(in, (const int[]){2, 1, 0});
        *out = rp_view_permute(out, (const int[]){2, 1, 0});
    }
}

// Binds the input and the output, and describes their lines.
static rp_gpu_lines_push bind_lines(rp_gpu_job *job, rp_gpu_launch *launch, rp_view in, rp_view out)
{
    order_lines(&in, &out);
    rp_gpu_lines_push push = {(int)line_count(&in), (int)in.shape.dims[1], (int)in.shape.dims[2]};
    push.input_view = rp_gpu_job_bind_strided(job, launch, BINDING_INPUT, &in);
    push.output_view = rp_gpu_job_bind_strided(job, launch, BINDING_OUTPUT, &out);
    return push;
}

// Adds a launch that goes `sweeps` times over `lines` lines of `length`. A lane loads `batch`
// elements at once. Each line gets enough lanes for one batch to cover it, unless the lines alone
// fill the device.
static void add_lines(rp_gpu_job *job, rp_gpu_launch *launch, rp_gpu_lines_push *push,
                      int64_t lines, int64_t length, int batch, int sweeps)
{
    const rp_gpu_speeds *speeds = &job->traits->speeds;
    const rp_gpu_view_push *in = &push->input_view;
    bool runs_across = in->inner_stride != 0 && abs(in->inner_stride) < abs(in->middle_stride);
    int64_t group_size = launch->variant.group_size;
    int64_t most = runs_across ? RP_MAX(group_size / RP_MIN(lines, NEIGHBOURS), 1) : group_size;
    int64_t least = RP_MAX(runs_across ? 1 : RP_MIN(NEIGHBOURS, length / batch),
                           length * sweeps / (RP_GPU_MAX_LOOPS / 4));
    int64_t enough = (int64_t)(speeds->units * speeds->registers / 32);

    int64_t lanes = 1, lines_in_group = group_size;
    for (; lines_in_group > 1; lanes *= 2, lines_in_group /= 2) {
        bool has_use = lanes * 2 <= most && lanes * batch < length && lanes * lines < enough;
        if (lanes >= least && !has_use)
            break;
    }
    push->lanes = (int32_t)lanes;
    push->lane_step = (int32_t)(runs_across ? lines_in_group : 1);

    double elements = sweeps * ceil((double)length / (double)lanes);
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + 8 * elements,
        .bytes = sizeof(float) * elements,
        .waits = 1 + ceil(elements / batch),
        .loops = elements / RP_MIN(batch, 4),
    };
    rp_gpu_job_add(job, launch, RP_DIV_UP(lines, RP_MAX(lines_in_group, 1)), work);
}

// Cuts each line into as many chunks as `out` has room for, and reduces each chunk.
static void add_reduce(rp_gpu_job *job, rp_reduction reduction, const rp_view *in,
                       const rp_view *out)
{
    int64_t chunks = out->shape.dims[1], chunk = RP_DIV_UP(in->shape.dims[1], chunks);
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_reduce_code, GROUP_SIZE);
    rp_gpu_reduce_push *push = &launch.push.reduce;
    push->lines = bind_lines(job, &launch, *in, *out);
    launch.variant.constants.reduce.combine = rp_gpu_combine_kind(reduction);
    push->chunk = (int32_t)chunk;
    push->divisor = (int32_t)job->node->inputs[0].shape.dims[1];
    add_lines(job, &launch, &push->lines, line_count(in) * chunks, chunk, REDUCE_BATCH, 1);
}

bool rp_gpu_lower_reduce(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *in = &node->inputs[0];
    if (job->parts == 1) {
        add_reduce(job, node->reduction, in, &node->output);
        return true;
    }
    rp_shape shape = in->shape;
    if (shape.dims[1] < 2 * job->parts || node->reduction == RP_REDUCE_ARG_MIN ||
        node->reduction == RP_REDUCE_ARG_MAX)
        return false;

    shape.dims[1] = RP_DIV_UP(shape.dims[1], RP_DIV_UP(shape.dims[1], job->parts));
    rp_view partial =
        rp_gpu_job_add_scratch(job, rp_gpu_partial_dtype(rp_gpu_job_dtype(job, in)), shape);
    add_reduce(job, node->reduction == RP_REDUCE_MEAN ? RP_REDUCE_SUM : node->reduction, in,
               &partial);
    add_reduce(job, node->reduction, &partial, &node->output);
    return true;
}

bool rp_gpu_lower_scan(rp_gpu_job *job)
{
    const rp_view *in = &job->node->inputs[0];
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_scan_code, GROUP_SIZE);
    rp_gpu_scan_push *push = &launch.push.scan;
    push->lines = bind_lines(job, &launch, *in, job->node->output);
    launch.variant.constants.scan.combine = rp_gpu_combine_kind(job->node->reduction);
    add_lines(job, &launch, &push->lines, line_count(in), in->shape.dims[1], 1, 2);
    return true;
}

static bool has_vec4_lines(const rp_gpu_view_push *view)
{
    return (view->offset | view->outer_stride | view->inner_stride) % 4 == 0 &&
           view->middle_stride == 1;
}

static bool has_whole_vec4s(const rp_gpu_normalise_push *push)
{
    return (push->lines.size | push->scale_offset | push->bias_offset) % 4 == 0 &&
           has_vec4_lines(&push->lines.input_view) && has_vec4_lines(&push->lines.output_view);
}

bool rp_gpu_lower_normalise(rp_gpu_job *job)
{
    static const uint32_t kinds[] = {
        [RP_NORMALISE_SOFTMAX] = NORMALISE_SOFTMAX,
        [RP_NORMALISE_LOG_SOFTMAX] = NORMALISE_LOG_SOFTMAX,
        [RP_NORMALISE_STANDARD] = NORMALISE_STANDARD,
        [RP_NORMALISE_RMS] = NORMALISE_RMS,
    };

    const rp_node *node = job->node;
    const rp_view *in = &node->inputs[0];
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_normalise_code, GROUP_SIZE);
    rp_gpu_normalise_push *push = &launch.push.normalise;
    push->lines = bind_lines(job, &launch, *in, node->output);
    launch.variant.constants.normalise.kind = kinds[node->normalise.kind];
    push->epsilon = node->normalise.epsilon;
    push->scale_offset = rp_gpu_job_bind(job, &launch, BINDING_SCALE, &node->inputs[1]);
    push->bias_offset = rp_gpu_job_bind(job, &launch, BINDING_BIAS, &node->inputs[2]);
    // This is set only where weights fix the length of the lines. A length that changes with the
    // input must not need a new pipeline.
    launch.variant.constants.normalise.whole_vec4s = node->inputs[1].value && has_whole_vec4s(push);
    add_lines(job, &launch, &push->lines, line_count(in), in->shape.dims[1], 4 * NORMALISE_HELD, 3);
    return true;
}

bool rp_gpu_lower_sort(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    rp_view in = node->inputs[0], out = node->output;
    order_lines(&in, &out);
    const int64_t *dims = in.shape.dims;
    rp_view orders[2] = {{0}};

    // Each pass reads the order that the one before wrote.
    for (int64_t run = 1, fan = FIRST_FAN, pass = 0;; run *= fan, fan = LATER_FAN, pass++) {
        bool is_last = run * fan >= dims[1];
        rp_view *order = &orders[pass % 2];
        if (!is_last && !order->value) {
            *order = rp_gpu_job_add_scratch(job, RP_INT32, RP_SHAPE(dims[0], dims[2], dims[1]));
            *order = rp_view_move_axis(order, 2, 1);
        }
        const rp_view *result = is_last ? &out : order;
        rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_sort_code, GROUP_SIZE);
        rp_gpu_sort_push *push = &launch.push.sort;
        push->lines = bind_lines(job, &launch, in, *result);
        rp_gpu_job_bind(job, &launch, BINDING_ORDER, &orders[(pass + 1) % 2]);
        launch.variant.constants.sort.descending = node->descending;
        push->run = (int32_t)run;
        push->fan = (int32_t)RP_MIN(fan, RP_DIV_UP(dims[1], run));
        push->kept = (int32_t)result->shape.dims[1];

        double probes = (double)fan * (1 + log2((double)run));
        rp_gpu_work work = {.operations = 30 * probes, .bytes = 16 * probes, .waits = 2 * probes};
        rp_gpu_job_add(job, &launch, RP_DIV_UP(rp_view_count(&in), launch.variant.group_size),
                       work);
        if (is_last)
            return true;
    }
}
