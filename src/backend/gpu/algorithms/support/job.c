#include "backend/gpu/algorithms/support/job.h"

#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"

_Static_assert(PROGRAM_STEPS == RP_PROGRAM_MAX_STEPS && PROGRAM_SCALARS == RP_PROGRAM_MAX_CONSTANTS,
               "the kernels must have room for any program");

static const char TOO_LONG[] = "an axis or a window is too long for this GPU's kernels";

// The kernels only ever move float64, which they do as they would a 64-bit integer.
static const uint8_t formats[] = {
    [RP_FLOAT32] = FORMAT_FLOAT32,     [RP_FLOAT16] = FORMAT_FLOAT16,
    [RP_BFLOAT16] = FORMAT_BFLOAT16,   [RP_FLOAT64] = FORMAT_UNSIGNED | 3,
    [RP_UINT8] = FORMAT_UNSIGNED,      [RP_INT8] = FORMAT_SIGNED,
    [RP_UINT16] = FORMAT_UNSIGNED | 1, [RP_INT16] = FORMAT_SIGNED | 1,
    [RP_UINT32] = FORMAT_UNSIGNED | 2, [RP_INT32] = FORMAT_SIGNED | 2,
    [RP_UINT64] = FORMAT_UNSIGNED | 3, [RP_INT64] = FORMAT_SIGNED | 3,
    [RP_BOOL] = FORMAT_BOOL,
};

static const uint8_t operations[RP_OP_COUNT] = {
    [RP_OP_MOVE] = OP_MOVE,
    [RP_OP_NEG] = OP_NEG,
    [RP_OP_ABS] = OP_ABS,
    [RP_OP_SIGN] = OP_SIGN,
    [RP_OP_NOT] = OP_NOT,
    [RP_OP_FLOOR] = OP_FLOOR,
    [RP_OP_CEIL] = OP_CEIL,
    [RP_OP_TRUNC] = OP_TRUNC,
    [RP_OP_ROUND] = OP_ROUND,
    [RP_OP_ROUND_HALF] = OP_ROUND_HALF,
    [RP_OP_SQRT] = OP_SQRT,
    [RP_OP_EXP] = OP_EXP,
    [RP_OP_LOG] = OP_LOG,
    [RP_OP_SIGMOID] = OP_SIGMOID,
    [RP_OP_TANH] = OP_TANH,
    [RP_OP_ERF] = OP_ERF,
    [RP_OP_SIN] = OP_SIN,
    [RP_OP_COS] = OP_COS,
    [RP_OP_ATAN] = OP_ATAN,
    [RP_OP_EXPM1] = OP_EXPM1,
    [RP_OP_ADD] = OP_ADD,
    [RP_OP_SUB] = OP_SUB,
    [RP_OP_MUL] = OP_MUL,
    [RP_OP_DIV] = OP_DIV,
    [RP_OP_REM] = OP_REM,
    [RP_OP_POW] = OP_POW,
    [RP_OP_MIN] = OP_MIN,
    [RP_OP_MAX] = OP_MAX,
    [RP_OP_PRELU] = OP_PRELU,
    [RP_OP_EQUAL] = OP_EQUAL,
    [RP_OP_LESS] = OP_LESS,
    [RP_OP_LESS_EQUAL] = OP_LESS_EQUAL,
    [RP_OP_BIT_AND] = OP_BIT_AND,
    [RP_OP_BIT_OR] = OP_BIT_OR,
    [RP_OP_BIT_XOR] = OP_BIT_XOR,
    [RP_OP_SHIFT_LEFT] = OP_SHIFT_LEFT,
    [RP_OP_SHIFT_RIGHT] = OP_SHIFT_RIGHT,
    [RP_OP_MUL_ADD] = OP_MUL_ADD,
    [RP_OP_CLAMP] = OP_CLAMP,
    [RP_OP_SELECT] = OP_SELECT,
    [RP_OP_RESCALE] = OP_RESCALE,
};

void rp_gpu_schedule_free(rp_gpu_schedule *schedule)
{
    rp_free(schedule->launches);
    rp_free(schedule->extras);
    *schedule = (rp_gpu_schedule){0};
}

rp_dtype rp_gpu_job_dtype(const rp_gpu_job *job, const rp_view *view)
{
    for (int i = job->extra_count - 1; i >= 0; i--) {
        if (view->value == job->extra_ids[i])
            return job->extra_dtypes[i];
    }
    return job->storage ? job->storage[view->value] : rp_graph_value(job->graph, view)->dtype;
}

rp_view rp_gpu_job_add_extra(rp_gpu_job *job, rp_gpu_extra *extra, rp_shape shape)
{
    rp_gpu_schedule *schedule = job->schedule;
    const rp_gpu_job *whole = job->outer.job ? job->outer.job : job;
    rp_value_id id = whole->graph->value_count + (schedule ? schedule->extra_count : 0);
    if (!schedule && job->extra_count)
        id = job->extra_ids[job->extra_count - 1] + 1;
    if (job->outer.job && extra->role == RP_GPU_PACKED) {
        extra->product = *whole->node;
        extra->transform = *job->outer.transform;
    }
    job->extra_ids[job->extra_count] = id;
    job->extra_dtypes[job->extra_count++] = extra->dtype;
    extra->count = rp_shape_count(&shape);
    if (schedule && rp_reserve_unzeroed(&schedule->extras, &schedule->extra_capacity,
                                        schedule->extra_count + 1, sizeof *extra))
        schedule->extras[schedule->extra_count++] = *extra;
    else if (schedule)
        job->status = RP_ERROR_MEMORY;
    return rp_view_dense(id, &shape);
}

rp_view rp_gpu_job_add_scratch(rp_gpu_job *job, rp_dtype dtype, rp_shape shape)
{
    return rp_gpu_job_add_extra(job, &(rp_gpu_extra){RP_GPU_SCRATCH, dtype}, shape);
}

int32_t rp_gpu_job_bind_span(rp_gpu_job *job, rp_gpu_launch *launch, int binding,
                             const rp_view *view, int64_t first, int64_t end)
{
    rp_dtype dtype = rp_gpu_job_dtype(job, view);
    int64_t size = (int64_t)rp_dtype_size(dtype);
    int64_t start = first * size / job->traits->alignment * job->traits->alignment;
    uint64_t bytes = RP_ROUND_UP(end * size, RP_GPU_VEC4_BYTES) - start;
    if (bytes > job->traits->binding_bytes)
        job->refusal = "a tensor is larger than this GPU lets a kernel address";
    bool is_outer = job->outer.job && view->value < job->graph->value_count;
    rp_value_id value = is_outer ? job->outer.values[view->value] : view->value;
    launch->bindings[binding] = (rp_gpu_binding){value, start, bytes};
    rp_gpu_launch_set_format(launch, binding, dtype);
    return (int32_t)(view->offset - start / size);
}

int32_t rp_gpu_job_bind(rp_gpu_job *job, rp_gpu_launch *launch, int binding, const rp_view *view)
{
    if (!view->value)
        return 0;
    // A broadcast axis takes no memory, so the limit on a binding does not bound its length.
    for (int axis = 0; axis < view->shape.rank; axis++)
        rp_gpu_job_check_extent(job, view->shape.dims[axis]);
    int64_t first, end;
    rp_view_span(view, &first, &end);
    return rp_gpu_job_bind_span(job, launch, binding, view, first, end);
}

rp_gpu_view_push rp_gpu_job_bind_strided(rp_gpu_job *job, rp_gpu_launch *launch, int binding,
                                         const rp_view *view)
{
    return (rp_gpu_view_push){rp_gpu_job_bind(job, launch, binding, view), rp_gpu_stride(view, 0),
                              rp_gpu_stride(view, 1), rp_gpu_stride(view, 2)};
}

int32_t rp_gpu_job_bind_fault(rp_gpu_job *job, rp_gpu_launch *launch, size_t index)
{
    rp_view faults = rp_gpu_job_add_extra(job, &(rp_gpu_extra){RP_GPU_FAULTS, RP_INT32},
                                          RP_SHAPE((int64_t)job->graph->node_count + 1));
    faults = rp_view_select(&faults, 0, (int64_t)index);
    int32_t offset = rp_gpu_job_bind(job, launch, BINDING_OUTPUT, &faults);
    launch->team = RP_GPU_FAULT_TEAM;
    job->extra_count--; // Nothing asks for this extra's type again.
    return offset;
}

void rp_gpu_job_check_extent(rp_gpu_job *job, int64_t extent)
{
    if (extent > RP_GPU_MAX_EXTENT)
        job->refusal = TOO_LONG;
}

void rp_gpu_job_add(rp_gpu_job *job, rp_gpu_launch *launch, int64_t groups, rp_gpu_work work)
{
    uint32_t group_size = launch->variant.group_size;
    if (work.loops > RP_GPU_MAX_LOOPS || groups * group_size > INT32_MAX)
        job->refusal = TOO_LONG;
    launch->variant.algorithm = job->algorithm;
    launch->groups = groups;
    launch->node = job->node_index;
    int64_t rounds = launch->round_groups ? groups / launch->round_groups : 1;
    launch->seconds =
        (double)rounds * rp_gpu_estimate(&job->traits->speeds, &work, group_size, groups / rounds);
    job->seconds += launch->seconds;
    job->new_kernels += job->library && !rp_gpu_library_has(job->library, &launch->variant);

    rp_gpu_schedule *schedule = job->schedule;
    if (!schedule)
        return;
    if (rp_gpu_library_request(job->library, &launch->variant) == RP_OK &&
        rp_reserve_unzeroed(&schedule->launches, &schedule->launch_capacity,
                            schedule->launch_count + 1, sizeof *launch))
        schedule->launches[schedule->launch_count++] = *launch;
    else
        job->status = RP_ERROR_MEMORY;
}

rp_gpu_launch rp_gpu_job_begin(const rp_gpu_job *job, const rp_gpu_code *kernel,
                               uint32_t group_size)
{
    rp_gpu_launch launch = {.variant = {kernel, RP_MIN(group_size, job->traits->group_size)}};
    launch.variant.constants.common.marks_overflow = job->traits->marks_overflow;
    launch.variant.constants.common.rounds_halves = job->traits->may_truncate_halves;
    launch.variant.constants.common.prefetches = job->traits->prefetches;
    return launch;
}

static uint32_t encode_step(rp_gpu_job *job, const rp_step *step)
{
    uint32_t word = operations[step->op];
    if (!word)
        job->refusal = "the GPU kernels lack one of its operations";
    word |= (uint32_t)step->target << 8;
    for (int i = 0; i < rp_op_arity(step->op); i++)
        word |= (uint32_t)step->operands[i] << (12 + 4 * i);
    return word;
}

int rp_gpu_job_set_program(rp_gpu_job *job, const rp_program *program,
                           rp_gpu_program_constants *out_steps, int *out_scalars)
{
    for (int i = 0; i < program->step_count; i++) {
        out_steps->step[i] = encode_step(job, &program->steps[i]);
        out_steps->operations |= 1U << (out_steps->step[i] & 0xff) % 31;
    }

    int count = 0;
    for (int i = 0; i < program->constant_count; i++) {
        if (program->domain == RP_DOMAIN_INTEGER) {
            uint64_t bits = (uint64_t)program->constants[i].integer;
            out_scalars[count++] = (int32_t)(uint32_t)bits;
            out_scalars[count++] = (int32_t)(uint32_t)(bits >> 32);
        } else {
            float real = (float)program->constants[i].real;
            memcpy(&out_scalars[count++], &real, sizeof real);
        }
    }
    return count;
}

void rp_gpu_launch_set_format(rp_gpu_launch *launch, int binding, rp_dtype dtype)
{
    rp_gpu_common_constants *common = &launch->variant.constants.common;
    if (binding == BINDING_COUNT) {
        common->fifth_format = formats[dtype];
        return;
    }
    common->formats &= ~(0xffU << 8 * binding);
    common->formats |= (uint32_t)formats[dtype] << 8 * binding;
}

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
