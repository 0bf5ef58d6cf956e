// The algorithms that work along the middle axis of [outer, axis, inner]: see kernels/lines.kernel.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/algorithms/algorithms.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    GROUP_SIZE = 256,
    NEIGHBOURS = 8, // Lines that a group takes at least, where it is they that are contiguous.
    FIRST_FAN = 32, // Of sort, whose first runs are single elements.
    LATER_FAN = 8,
};

uint32_t rp_gpu_combine_kind(rp_reduction reduction)
{
    static const uint32_t kinds[] = {
        [RP_REDUCE_SUM] = COMBINE_SUM,         [RP_REDUCE_MEAN] = COMBINE_MEAN,
        [RP_REDUCE_PRODUCT] = COMBINE_PRODUCT, [RP_REDUCE_MIN] = COMBINE_MIN,
        [RP_REDUCE_MAX] = COMBINE_MAX,         [RP_REDUCE_ARG_MIN] = COMBINE_ARG_MIN,
        [RP_REDUCE_ARG_MAX] = COMBINE_ARG_MAX, [RP_REDUCE_LAST] = COMBINE_LAST,
    };
    return kinds[reduction];
}

rp_dtype rp_gpu_partial_dtype(rp_dtype dtype)
{
    return rp_dtype_is_float(dtype) ? RP_FLOAT32 : dtype == RP_UINT64 ? RP_UINT64 : RP_INT64;
}

static int64_t line_count(const rp_view *view)
{
    return view->shape.dims[0] * view->shape.dims[2];
}

// How far apart an axis's elements are. One that has no neighbours is the farthest.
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

static rp_gpu_launch begin_lines(rp_gpu_job *job, rp_gpu_kernel kernel, rp_view in, rp_view out)
{
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, GROUP_SIZE);
    order_lines(&in, &out);
    launch.words[WORD_LINES] = (int32_t)line_count(&in);
    launch.words[WORD_LENGTH] = (int32_t)in.shape.dims[1];
    launch.words[WORD_INNER] = (int32_t)in.shape.dims[2];
    rp_gpu_job_bind_strided(job, &launch, BINDING_INPUT, WORD_LINE_INPUT, &in);
    rp_gpu_job_bind_strided(job, &launch, BINDING_OUTPUT, WORD_LINE_OUTPUT, &out);
    return launch;
}

// Adds a launch for `lines` lines of `length`. A lane loads `batch` elements at once, and there are
// lanes enough to do so only once, unless the lines alone fill the device.
static void add_lines(rp_gpu_job *job, rp_gpu_launch *launch, int64_t lines, int64_t length,
                      int batch, int sweeps)
{
    const rp_gpu_speeds *speeds = &job->traits->speeds;
    const int32_t *strides = &launch->words[WORD_LINE_INPUT + 1];
    bool runs_across = strides[2] != 0 && abs(strides[2]) < abs(strides[1]);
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
    launch->words[WORD_LANES] = (int32_t)lanes;
    launch->words[WORD_LANE_STEP] = (int32_t)(runs_across ? lines_in_group : 1);

    double elements = sweeps * ceil((double)length / (double)lanes);
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + 8 * elements,
        .bytes = sizeof(float) * elements,
        .waits = 1 + ceil(elements / batch),
        .loops = elements / RP_MIN(batch, 4),
    };
    rp_gpu_job_add(job, launch, RP_DIV_UP(lines, RP_MAX(lines_in_group, 1)), work);
}

// Reduces each of as many chunks of a line as `out` has room for.
static void add_reduce(rp_gpu_job *job, rp_reduction reduction, const rp_view *in,
                       const rp_view *out)
{
    int64_t chunks = out->shape.dims[1], chunk = RP_DIV_UP(in->shape.dims[1], chunks);
    rp_gpu_launch launch = begin_lines(job, RP_GPU_REDUCE, *in, *out);
    launch.variant.constants[ID_KIND] = rp_gpu_combine_kind(reduction);
    launch.words[WORD_CHUNK] = (int32_t)chunk;
    launch.words[WORD_DIVISOR] = (int32_t)job->node->inputs[0].shape.dims[1];
    add_lines(job, &launch, line_count(in) * chunks, chunk, REDUCE_BATCH, 1);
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
    rp_gpu_launch launch = begin_lines(job, RP_GPU_SCAN, *in, job->node->output);
    launch.variant.constants[ID_KIND] = rp_gpu_combine_kind(job->node->reduction);
    add_lines(job, &launch, line_count(in), in->shape.dims[1], 1, 2);
    return true;
}

static bool has_whole_quads(const rp_gpu_launch *launch)
{
    const int32_t *words = launch->words, *in = &words[WORD_LINE_INPUT],
                  *out = &words[WORD_LINE_OUTPUT];
    int32_t bits = words[WORD_LENGTH] | words[WORD_SCALE] | words[WORD_BIAS] | in[0] | in[1] |
                   in[3] | out[0] | out[1] | out[3];
    return bits % 4 == 0 && in[2] == 1 && out[2] == 1;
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
    rp_gpu_launch launch = begin_lines(job, RP_GPU_NORMALISE, *in, node->output);
    launch.variant.constants[ID_KIND] = kinds[node->normalise.kind];
    memcpy(&launch.words[WORD_EPSILON], &node->normalise.epsilon, sizeof(float));
    launch.words[WORD_SCALE] = rp_gpu_job_bind(job, &launch, BINDING_SCALE, &node->inputs[1]);
    launch.words[WORD_BIAS] = rp_gpu_job_bind(job, &launch, BINDING_BIAS, &node->inputs[2]);
    // Only a length that weights fix, for one that changes with the input must need no new kernel.
    launch.variant.constants[ID_WHOLE_QUADS] = node->inputs[1].value && has_whole_quads(&launch);
    add_lines(job, &launch, line_count(in), in->shape.dims[1], 4 * NORMALISE_HELD, 3);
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
        rp_gpu_launch launch = begin_lines(job, RP_GPU_SORT, in, *result);
        rp_gpu_job_bind(job, &launch, BINDING_ORDER, &orders[(pass + 1) % 2]);
        launch.variant.constants[ID_KIND] = node->descending;
        launch.words[WORD_RUN] = (int32_t)run;
        launch.words[WORD_FAN] = (int32_t)RP_MIN(fan, RP_DIV_UP(dims[1], run));
        launch.words[WORD_KEPT] = (int32_t)result->shape.dims[1];

        double probes = (double)fan * (1 + log2((double)run));
        rp_gpu_work work = {.operations = 30 * probes, .bytes = 16 * probes, .waits = 2 * probes};
        rp_gpu_job_add(job, &launch, RP_DIV_UP(rp_view_count(&in), launch.variant.group_size),
                       work);
        if (is_last)
            return true;
    }
}
