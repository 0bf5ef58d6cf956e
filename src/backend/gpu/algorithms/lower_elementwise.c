// The algorithms for maps and copies: see kernels/elementwise.
#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/walk.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    TRANSPOSE_GROUP_SIZE = 256
};

bool rp_gpu_lower_map(rp_gpu_job *job)
{
    const rp_program *program = &job->node->program;
    bool is_integer = program->domain == RP_DOMAIN_INTEGER;
    rp_gpu_launch launch = rp_gpu_job_begin(
        job, is_integer ? &rp_gpu_map_integer_code : &rp_gpu_map_code, RP_GPU_WALK_GROUP_SIZE);
    int scalars = rp_gpu_job_set_program(job, program, &launch.variant.constants.map.program,
                                         launch.push.map.walk);
    rp_gpu_walk w = {
        RP_GPU_WALK_IN(launch, map),
        .start = scalars,
        .width = 4,
        .work = {.operations = program->step_count * 16},
    };
    rp_gpu_walk_bind(job, &launch, &w, &job->node->output);
    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS && job->node->inputs[i].value; i++)
        rp_gpu_walk_bind(job, &launch, &w, &job->node->inputs[i]);
    rp_gpu_add_walk(job, &launch, w);
    return true;
}

bool rp_gpu_lower_copy(rp_gpu_job *job)
{
    rp_gpu_add_copy(job, &job->node->inputs[0], &job->node->output);
    return true;
}

bool rp_gpu_lower_transpose(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_transpose_code, TRANSPOSE_GROUP_SIZE);
    rp_gpu_walk w = {RP_GPU_WALK_IN(launch, transpose), .width = 1};
    rp_gpu_walk_bind(job, &launch, &w, &node->output);
    rp_gpu_walk_bind(job, &launch, &w, &node->inputs[0]);
    rp_gpu_move_as_bits(job, &launch, &node->inputs[0], &node->output);
    rp_views_simplify(w.views, w.count);

    const rp_view *to = &w.views[0], *from = &w.views[1];
    int across = to->shape.rank - 1, down = 0;
    while (down < across && from->strides[down] != 1)
        down++;
    if (down == across || to->strides[across] != 1 ||
        rp_dtype_size(rp_gpu_job_dtype(job, to)) == 8 ||
        job->traits->shared_bytes < sizeof(float) * TRANSPOSE_SIDE * (TRANSPOSE_SIDE + 1))
        return false;

    int64_t rows = to->shape.dims[down], columns = to->shape.dims[across];
    launch.push.transpose.rows = (int32_t)rows;
    launch.push.transpose.columns = (int32_t)columns;
    launch.push.transpose.output_row_stride = rp_gpu_stride(to, down);
    launch.push.transpose.input_column_stride = rp_gpu_stride(from, across);
    w.groups_per_item = RP_DIV_UP(rows, TRANSPOSE_SIDE) * RP_DIV_UP(columns, TRANSPOSE_SIDE);
    for (int i = 0; i < w.count; i++)
        w.views[i].shape.dims[down] = w.views[i].shape.dims[across] = 1;

    double bytes =
        2.0 * sizeof(float) * TRANSPOSE_SIDE * TRANSPOSE_SIDE / launch.variant.group_size;
    w.work = (rp_gpu_work){.operations = bytes, .bytes = bytes, .shared_bytes = bytes};
    rp_gpu_add_walk(job, &launch, w);
    return true;
}
