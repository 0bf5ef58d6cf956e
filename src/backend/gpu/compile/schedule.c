#include "backend/gpu/compile/schedule.h"

#include <math.h>

#include "backend/gpu/compile/cut.h"
#include "backend/gpu/compile/overflow.h"
#include "backend/gpu/compile/rewrite.h"
#include "backend/gpu/compile/settled.h"
#include "backend/gpu/compile/tuned.h"

enum {
    MAX_CUTS = 10 // A node may be halved this many times over.
};

static bool only_moves(const rp_node *node)
{
    return node->primitive == RP_PRIMITIVE_COPY || node->primitive == RP_PRIMITIVE_GATHER ||
           (node->primitive == RP_PRIMITIVE_SCATTER && node->index.combine == RP_REDUCE_LAST);
}

static const char *operand_refusal(const rp_gpu_job *job)
{
    const rp_node *node = job->node;
    bool has_float64 = node->program.domain == RP_DOMAIN_FLOAT64;
    // A product's shared weights, with their scale and bias, are packed on the host, so the limits
    // do not apply to them.
    int last = rp_node_has_shared_weights(job->graph, node) ? 0 : RP_NODE_MAX_INPUTS - 1;
    for (int i = -1; i <= last; i++) {
        const rp_view *view = i < 0 ? &node->output : &node->inputs[i];
        if (!view->value)
            continue;
        const rp_value *value = rp_graph_value(job->graph, view);
        if (rp_value_byte_size(value) > job->traits->tensor_bytes)
            return "a tensor is larger than this GPU can allocate";
        has_float64 |= value->dtype == RP_FLOAT64;
    }
    return has_float64 && !only_moves(node) ? "the GPU kernels do not compute in float64" : NULL;
}

// Lowers the job's node, in pieces if need be. Returns NULL, or the reason why that is impossible.
static rp_gpu_lower_function lower_node;

static const char *lower_or_cut(const rp_gpu_backend *gpu, rp_gpu_job *job, int cuts,
                                const char **out_name)
{
    rp_gpu_job trial = *job;
    trial.schedule = NULL;
    const char *refusal;
    rp_gpu_choice choice = {0};
    if (!gpu->preferred && !job->rewrites)
        choice = rp_gpu_tuned_choice(&gpu->tuning_results, &trial);
    if (!choice.algorithm)
        choice = rp_gpu_settle(gpu, &trial, gpu->preferred, &refusal);
    if (choice.algorithm) {
        rp_gpu_job chosen = *job;
        if (job->schedule)
            rp_gpu_choice_lower(choice, &chosen);
        job->status = chosen.status;
        *out_name = rp_gpu_choice_name(choice);
        return NULL;
    }

    rp_node halves[2];
    if (cuts == MAX_CUTS || !rp_gpu_cut(job, halves))
        return rp_gpu_rewrite(job, lower_node, gpu, refusal, out_name);
    refusal = NULL;
    for (int i = 0; i < 2 && !refusal; i++) {
        job->node = &halves[i];
        refusal = lower_or_cut(gpu, job, cuts + 1, out_name);
    }
    job->node = NULL;
    return refusal;
}

static const char *lower_node(const void *gpu, rp_gpu_job *job, const char **out_name)
{
    return lower_or_cut(gpu, job, 0, out_name);
}

// A matmul of one row counts as a layer of its own. A decoder runs that for every token, so it must
// not be held to the kernels of the prompt.
static rp_hash layer_key(const rp_node *node)
{
    rp_hash key = rp_table_key_of(node->origin);
    key.high +=
        node->primitive == RP_PRIMITIVE_MATMUL && rp_shape_product(&node->output.shape, 0, 3) == 1;
    return key;
}

static bool was_planned(const rp_gpu_backend *gpu, const rp_node *node)
{
    return rp_table_find(&gpu->planned, layer_key(node));
}

const char *rp_gpu_refusal(const rp_backend *backend, const rp_graph *graph, const rp_node *node)
{
    const rp_gpu_backend *gpu = (const rp_gpu_backend *)backend;
    // Any choice that applies will do here, so that of a nearby size is always welcome.
    rp_gpu_job job = {.traits = &gpu->traits, .graph = graph, .node = node, .is_resized = true};
    const char *name, *refusal = operand_refusal(&job);
    return refusal ? refusal : lower_node(gpu, &job, &name);
}

// Estimates the seconds of the node's cheapest algorithm. Gives infinity if the node is refused or
// would have to be cut, and 0 if a preferred algorithm takes it.
static double least_seconds(const rp_gpu_backend *gpu, rp_gpu_job job, const rp_node *node,
                            const char *preferred)
{
    job.node = node;
    const char *refusal;
    rp_gpu_choice choice = rp_gpu_settle(gpu, &job, preferred, &refusal);
    if (!choice.algorithm || operand_refusal(&job))
        return INFINITY;
    return rp_gpu_choice_is_preferred(choice, preferred) ? 0 : job.seconds;
}

bool rp_gpu_accepts_fusion(const void *backend, const rp_graph *graph, const rp_fusion *fusion)
{
    // An estimate could differ from shape to shape, and the weights would be packed both ways.
    if (fusion->fused->primitive == RP_PRIMITIVE_MATMUL)
        return true;
    const rp_gpu_backend *gpu = backend;
    rp_gpu_traits plain = rp_gpu_traits_in_fp32(&gpu->traits);
    rp_gpu_job job = {
        .traits = &plain, .graph = graph, .is_resized = was_planned(gpu, fusion->fused)};
    // After an overflow the same graph runs in fp32, so the fused node must work there too.
    if (gpu->traits.uses_halves && isinf(least_seconds(gpu, job, fusion->fused, NULL)))
        return false;
    job.traits = &gpu->traits;
    double fused = least_seconds(gpu, job, fusion->fused, gpu->preferred), apart = 0;
    for (size_t i = 0; i < fusion->part_count && apart <= fused; i++)
        apart += least_seconds(gpu, job, fusion->parts[i], NULL);
    return fused < apart;
}

static rp_status note_planned(rp_gpu_backend *gpu, const rp_graph *graph, rp_gpu_schedule *schedule)
{
    schedule->is_resized = true;
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (was_planned(gpu, node))
            continue;
        schedule->is_resized = false;
        RP_TRY(rp_table_add(&gpu->planned, layer_key(node), gpu));
    }
    return RP_OK;
}

// `may_overflow` is as for rp_gpu_check_overflow().
static rp_status schedule_node(const rp_gpu_backend *gpu, rp_gpu_job job, bool *may_overflow,
                               const char **out_name)
{
    const rp_node *node = job.node;
    rp_gpu_traits plain = rp_gpu_traits_in_fp32(&gpu->traits);
    if (gpu->traits.uses_halves && rp_gpu_absorbs_own_overflow(job.graph, node))
        job.traits = &plain;
    job.is_resized = was_planned(gpu, node);
    job.needs_direct_sums = rp_gpu_has_met_unbalanced_input(gpu, node);
    const char *refusal = operand_refusal(&job);
    refusal = refusal ? refusal : lower_node(gpu, &job, out_name);
    if (refusal)
        return rp_fail_at(rp_fail(RP_ERROR_UNSUPPORTED, "%s", refusal), node->origin);
    job.node = node; // Cutting a node clears job.node.
    if (job.status == RP_OK && gpu->traits.marks_overflow)
        rp_gpu_check_overflow(&job, may_overflow);
    return job.status;
}

rp_status rp_gpu_schedule_graph(rp_gpu_backend *gpu, const rp_graph *graph, const rp_dtype *storage,
                                const char **out_names, rp_gpu_schedule *schedule)
{
    bool *may_overflow = rp_alloc(graph->value_count, sizeof *may_overflow);
    // Most nodes have one launch and one extra, and both are too large to be moved for nothing.
    bool has_room = may_overflow &&
                    rp_reserve_unzeroed(&schedule->launches, &schedule->launch_capacity,
                                        graph->node_count, sizeof *schedule->launches) &&
                    rp_reserve_unzeroed(&schedule->extras, &schedule->extra_capacity,
                                        graph->node_count, sizeof *schedule->extras);
    rp_status status = has_room ? RP_OK : RP_ERROR_MEMORY;
    for (size_t i = 0; i < graph->node_count && status == RP_OK; i++) {
        rp_gpu_job job = {
            .traits = &gpu->traits,
            .graph = graph,
            .storage = storage,
            .node = &graph->nodes[i],
            .node_index = i,
            .schedule = schedule,
            .library = &gpu->library,
        };
        status = schedule_node(gpu, job, may_overflow, &out_names[i]);
    }
    rp_free(may_overflow);
    return status == RP_OK ? note_planned(gpu, graph, schedule) : status;
}
