#include "backend/gpu/compile/cut.h"

#include "backend/gpu/algorithms/support/slice.h"
#include "backend/weights/weights.h"
#include "base/dtype.h"
#include "base/numbers.h"

// Adds up the bytes of the operands that are near the limit on a binding, or past it.
static uint64_t large_bytes(const rp_gpu_job *job, const rp_node *node)
{
    uint64_t total = 0;
    for (int i = -1; i < RP_NODE_MAX_INPUTS; i++) {
        const rp_view *view = i < 0 ? &node->output : &node->inputs[i];
        int64_t first, end;
        if (!view->value)
            continue;
        // The part of a table that indices reach does not count, since a gather or a scatter binds
        // that one window at a time.
        bool is_resampled = i == 0 && node->primitive == RP_PRIMITIVE_RESAMPLE;
        rp_view used = is_resampled ? rp_gpu_resampled_rows(job->graph, node) : *view;
        rp_view_span(&used, &first, &end);
        uint64_t bytes = (end - first) * rp_dtype_size(rp_gpu_job_dtype(job, view));
        rp_weights weights;
        if (i == RP_PRODUCT_WEIGHTS && rp_weights_of(job->graph, node, &weights))
            bytes = weights.channels * weights.depth * sizeof(float);
        total += bytes > job->traits->binding_bytes / 2 ? bytes : 0;
    }
    return total;
}

bool rp_gpu_cut(const rp_gpu_job *job, rp_node *out_halves)
{
    const rp_shape *shape = &job->node->output.shape;
    uint64_t whole = large_bytes(job, job->node), least = whole - whole / 16;
    bool has_cut = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        rp_node halves[2] = {*job->node, *job->node};
        if (size < 2 || !rp_gpu_slice_node(&halves[0], axis, 0, size / 2) ||
            !rp_gpu_slice_node(&halves[1], axis, size / 2, size - size / 2))
            continue;
        uint64_t bytes = RP_MAX(large_bytes(job, &halves[0]), large_bytes(job, &halves[1]));
        if (bytes < least) {
            least = bytes;
            out_halves[0] = halves[0];
            out_halves[1] = halves[1];
            has_cut = true;
        }
    }
    return has_cut;
}
