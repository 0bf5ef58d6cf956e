// The algorithms for gather, scatter and resample: see kernels/indexing.
#include <stdlib.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/slice.h"
#include "backend/gpu/algorithms/support/walk.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    SERIAL_UPDATES = 16384 // An invocation of scatter applies at most so many updates in a launch.
};

static rp_gpu_launch begin_indexed(const rp_gpu_job *job, const rp_gpu_code *kernel)
{
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, RP_GPU_WALK_GROUP_SIZE);
    launch.push.indices.extent = (int32_t)job->node->index.extent;
    return launch;
}

// Gives how many of the table's indices one launch takes. The part of the table that they reach
// must fit in a binding.
static int64_t window_length(rp_gpu_job *job, const rp_view *table)
{
    const rp_index_params *index = &job->node->index;
    if (index->extent > INT32_MAX)
        job->refusal = "an indexed axis is too long for this GPU's kernels";
    int64_t first, end;
    rp_view_span(table, &first, &end);
    int64_t binding = (int64_t)((job->traits->binding_bytes - job->traits->alignment) /
                                rp_dtype_size(rp_gpu_job_dtype(job, table)));
    // If the view leaves less than a quarter of a binding, the launch is refused and the node is
    // cut.
    int64_t room = RP_MAX(binding - (end - first), binding / 4);
    return RP_MAX(room / RP_MAX(llabs(index->stride), 1), 1);
}

// Adds the table to a walk, and binds the part of it that the window of indices from `start`
// reaches.
static void bind_window(rp_gpu_job *job, rp_gpu_launch *launch, rp_gpu_walk *w, rp_view table,
                        int64_t start)
{
    const rp_index_params *index = &job->node->index;
    int64_t count = RP_MIN(window_length(job, &table), index->extent - start), first, end;
    int64_t reach = (count - 1) * index->stride;
    table.offset += start * index->stride;
    rp_view_span(&table, &first, &end);
    *(reach < 0 ? &first : &end) += reach;
    rp_gpu_walk_add_view(w, &table,
                         rp_gpu_job_bind_span(job, launch, w->count, &table, first, end));
    launch->push.indices.table_stride = (int32_t)index->stride;
    launch->push.indices.window_start = (int32_t)start;
    launch->push.indices.window_length = (int32_t)count;
}

static bool are_known_to_be_in_range(const rp_gpu_job *job, const rp_view *indices)
{
    if (job->rewrites) // A rewrite's indices are results of our own kernels.
        return true;
    const rp_value *value = rp_graph_value(job->graph, indices);
    int64_t extent = job->node->index.extent, at[RP_MAX_RANK] = {0};
    if (!value->data)
        return false;
    do {
        int64_t index = rp_load_integer(value->dtype, value->data, rp_view_locate(indices, at));
        if (index < -extent || index >= extent)
            return false;
    } while (rp_index_next(&indices->shape, at));
    return true;
}

// The check is a launch of its own, since a kernel has only one output. No other launch waits for
// it.
static void add_index_check(rp_gpu_job *job)
{
    rp_view indices = rp_view_distinct(&job->node->inputs[1]);
    if (are_known_to_be_in_range(job, &indices))
        return;
    rp_gpu_launch launch = begin_indexed(job, &rp_gpu_check_indices_code);
    launch.push.indices.fault = rp_gpu_job_bind_fault(job, &launch, job->node_index);
    rp_gpu_walk w = {RP_GPU_WALK_IN(launch, indices), .width = 1};
    rp_gpu_walk_add_view(&w, &indices, rp_gpu_job_bind(job, &launch, BINDING_INDICES, &indices));
    rp_gpu_add_walk(job, &launch, w);
}

bool rp_gpu_lower_gather(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *data = &node->inputs[0];
    add_index_check(job);
    for (int64_t start = 0; start < node->index.extent && !job->refusal;
         start += window_length(job, data)) {
        rp_gpu_launch launch = begin_indexed(job, &rp_gpu_gather_code);
        rp_gpu_walk w = {RP_GPU_WALK_IN(launch, indices), .width = 4, .work = {.waits = 1}};
        rp_gpu_walk_bind(job, &launch, &w, &node->output);
        bind_window(job, &launch, &w, *data, start);
        rp_gpu_walk_bind(job, &launch, &w, &node->inputs[1]);
        rp_gpu_move_as_bits(job, &launch, data, &node->output);
        rp_gpu_add_walk(job, &launch, w);
    }
    return true;
}

// `serial` is the axis along which several updates may hit one element, or -1 if there is none.
static void add_scatter(rp_gpu_job *job, int serial, int64_t start)
{
    const rp_node *node = job->node;
    const rp_view *out = &node->output;
    rp_gpu_launch launch = begin_indexed(job, &rp_gpu_scatter_code);
    launch.variant.constants.indices.combine = rp_gpu_combine_kind(node->index.combine);
    rp_gpu_walk whole = {RP_GPU_WALK_IN(launch, indices), .width = 1};
    bind_window(job, &launch, &whole, *out, start);
    for (int i = 0; i < 2; i++)
        rp_gpu_walk_bind(job, &launch, &whole, &node->inputs[i]);
    if (serial >= 0) {
        launch.push.indices.serial_update_stride = rp_gpu_stride(&node->inputs[0], serial);
        launch.push.indices.serial_index_stride = rp_gpu_stride(&node->inputs[1], serial);
    }
    if (node->index.combine == RP_REDUCE_LAST)
        rp_gpu_move_as_bits(job, &launch, &node->inputs[0], out);

    int64_t length = serial >= 0 ? out->shape.dims[serial] : 1;
    for (int64_t done = 0; done < length; done += SERIAL_UPDATES) {
        rp_gpu_walk w = whole;
        for (int i = 0; serial >= 0 && i < w.count; i++)
            w.views[i] = rp_view_select(&w.views[i], serial, done);
        int32_t count = (int32_t)RP_MIN(length - done, SERIAL_UPDATES);
        launch.push.indices.serial_count = count;
        w.work = (rp_gpu_work){.operations = 20.0 * count, .waits = 2.0 * count, .loops = count};
        rp_gpu_add_walk(job, &launch, w);
    }
}

bool rp_gpu_lower_scatter(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *out = &node->output;
    int serial = -1;
    for (int axis = 0; axis < out->shape.rank; axis++) {
        if (out->shape.dims[axis] == 1 || out->strides[axis] != 0)
            continue;
        if (serial >= 0)
            return false;
        serial = axis;
    }
    add_index_check(job);
    for (int64_t start = 0; start < node->index.extent && !job->refusal;
         start += window_length(job, out))
        add_scatter(job, serial, start);
    return true;
}

bool rp_gpu_lower_resample(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *data = &node->inputs[0];
    int64_t taps = node->inputs[1].shape.dims[1];
    if (!rp_gpu_is_exact_as_float(rp_gpu_job_dtype(job, data)))
        return false;

    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_resample_code, RP_GPU_WALK_GROUP_SIZE);
    rp_gpu_walk w = {
        RP_GPU_WALK_IN(launch, resample),
        .width = 4,
        .work = {.operations = 16.0 * taps, .waits = 2.0 * taps, .loops = 4.0 * taps},
    };
    rp_gpu_walk_bind(job, &launch, &w, &node->output);
    rp_view first_row = *data;
    first_row.shape = node->output.shape;
    first_row.strides[1] = 0;
    rp_view rows = rp_gpu_resampled_rows(job->graph, node);
    int64_t first, end;
    rp_view_span(&rows, &first, &end);
    rp_gpu_walk_add_view(&w, &first_row,
                         rp_gpu_job_bind_span(job, &launch, BINDING_INPUT, data, first, end));
    int32_t indices = rp_gpu_job_bind(job, &launch, BINDING_TAP_INDICES, &node->inputs[1]);
    int32_t weights = rp_gpu_job_bind(job, &launch, BINDING_TAP_WEIGHTS, &node->inputs[2]);
    rp_gpu_walk_add_view(&w, &(rp_view){.shape = node->output.shape, .strides = {0, taps, 0}},
                         indices);

    launch.push.resample.taps = (int32_t)taps;
    launch.push.resample.row_stride = rp_gpu_stride(data, 1);
    launch.push.resample.weights_offset = weights - indices;
    rp_gpu_add_walk(job, &launch, w);
    return true;
}
