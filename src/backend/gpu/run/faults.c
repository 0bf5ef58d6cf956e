#include "backend/gpu/run/faults.h"

#include <inttypes.h>

#include "backend/gpu/compile/tuned.h"

static rp_status fill_with_zeros(const rp_gpu_backend *gpu, rp_tensor *tensor)
{
    rp_sequence *sequence;
    RP_TRY(rp_sequence_create(gpu->device, 0, &sequence));
    rp_status status = rp_sequence_fill(sequence, (rp_range){tensor}, 0);
    if (status == RP_OK)
        status = rp_sequence_run(sequence);
    rp_sequence_release(sequence);
    return status;
}

static void note_dirty(rp_gpu_backend *gpu, rp_tensor *faults)
{
    rp_tensor_release(gpu->dirty_faults);
    gpu->dirty_faults = rp_tensor_retain(faults);
}

// A kernel only ever sets a fault, so the faults need clearing only after a run that was not clean.
// The device clears them, since a run that timed out may still be writing there.
rp_status rp_gpu_clear_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    if (!executable->faults)
        return RP_OK;
    if (gpu->dirty_faults)
        RP_TRY(fill_with_zeros(gpu, gpu->dirty_faults));
    note_dirty(gpu, executable->faults);
    return RP_OK;
}

static rp_status give_up_halves(rp_gpu_backend *gpu)
{
    rp_tuning_results results;
    RP_TRY(rp_gpu_open_tuning_results(&results, rp_device_get_info(gpu->device), RP_PRECISION_FP32,
                                      gpu->tuning.file));
    rp_tuning_results_free(&gpu->tuning_results);
    gpu->tuning_results = results;
    gpu->traits = rp_gpu_traits_in_fp32(&gpu->traits);
    gpu->traits.marks_overflow = false;
    rp_table_free(&gpu->planned); // No layer should favour the kernel that it had for halves.
    gpu->revision++;
    rp_log(RP_LOG_WARNING,
           "on %s a value was too large for fp16, or was NaN, so this session goes on in fp32",
           gpu->base.device);
    return RP_OK;
}

static rp_status give_up_transform(rp_gpu_backend *gpu, const rp_node *conv)
{
    gpu->revision++;
    if (rp_gpu_has_met_unbalanced_input(gpu, conv))
        return RP_OK;
    rp_log(RP_LOG_INFO, "'%s' goes on with direct sums: its input has too wide a range for others",
           conv->origin ? conv->origin->name : rp_primitive_name(conv->primitive));
    return rp_table_add(&gpu->unbalanced, rp_table_key_of(conv->origin), gpu);
}

static rp_status report_index(const rp_node *node, int32_t index)
{
    rp_error_set("index %" PRId32 "%s is out of range: expected %" PRId64 " to %" PRId64, index,
                 index == INT32_MIN || index == INT32_MAX ? " or beyond" : "", -node->index.extent,
                 node->index.extent - 1);
    return rp_fail_at(RP_ERROR_ARGUMENT, node->origin);
}

// A fault spoils the results that follow it, and so may cause other faults that the next run will
// not have.
rp_status rp_gpu_handle_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    if (!executable->faults)
        return RP_OK;
    const rp_graph *graph = executable->graph;
    const int32_t *faults = rp_tensor_data(executable->faults);
    if (faults[graph->node_count])
        return give_up_halves(gpu);

    for (size_t i = 0; i < graph->node_count; i++) {
        const rp_node *node = &graph->nodes[i];
        if (faults[i] && node->primitive == RP_PRIMITIVE_CONV)
            RP_TRY(give_up_transform(gpu, node));
        else if (faults[i] && !rp_gpu_is_outdated(gpu, executable))
            return report_index(node, faults[i]);
    }
    if (!rp_gpu_is_outdated(gpu, executable))
        note_dirty(gpu, NULL);
    return RP_OK;
}
