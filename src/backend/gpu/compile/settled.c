#include "backend/gpu/compile/settled.h"

#include "base/numbers.h"
#include "graph/constants/coded.h"

// The digests of a layer as it is, and as all layers of about its size are.
typedef struct likeness {
    uint64_t exact, nearby;
} likeness;

static void add_trait(likeness *l, uint64_t trait)
{
    l->nearby = rp_digest(l->nearby, trait);
}

static void add_operand(likeness *l, const rp_gpu_job *job, const rp_view *view)
{
    // The operand of a rewritten node may be scratch, which is none of the graph's values.
    bool is_constant =
        view->value < job->graph->value_count && rp_view_is_constant(job->graph, view);
    add_trait(l, (uint64_t)rp_gpu_job_dtype(job, view) << 1 | is_constant);
    l->exact = rp_digest(l->exact, (uint64_t)view->offset % 8);
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t size = view->shape.dims[axis], stride = size > 1 ? view->strides[axis] : 0;
        add_trait(l, (uint64_t)rp_nearby_size(size) << 2 | RP_MIN((uint64_t)stride, 2));
        l->exact = rp_digest(l->exact, (uint64_t)size << 32 ^ (uint64_t)stride);
    }
}

static likeness likeness_of(const rp_gpu_job *job)
{
    const rp_node *node = job->node;
    likeness l = {0};
    add_trait(&l, node->primitive << 4 | node->needs_exact_sums << 3 | job->needs_direct_sums << 2 |
                      job->traits->uses_halves << 1 | !job->library);
    for (int i = 0; i < node->program.step_count; i++)
        add_trait(&l, node->program.steps[i].op);
    bool is_conv = node->primitive == RP_PRIMITIVE_CONV;
    const rp_window *window = is_conv ? &node->conv.window : &node->pool.window;
    for (int axis = 0; axis < 2 && (is_conv || node->primitive == RP_PRIMITIVE_POOL); axis++) {
        add_trait(&l, (uint64_t)window->size[axis]);
        add_trait(&l, (uint64_t)window->stride[axis]);
        add_trait(&l, (uint64_t)window->dilation[axis]);
    }
    if (rp_node_has_shared_weights(job->graph, node))
        add_trait(&l, (uint64_t)rp_shape_product(&node->inputs[RP_PRODUCT_WEIGHTS].shape, 2, 4));
    add_trait(&l, rp_node_has_coded_weights(job->graph, node, NULL));
    add_operand(&l, job, &node->output);
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        if (node->inputs[i].value)
            add_operand(&l, job, &node->inputs[i]);
    }
    l.exact = rp_digest(l.exact, l.nearby);
    return l;
}

// Each new shape brings new exact digests, which must not push out the nearby ones.
static rp_gpu_settled *place_of(const rp_gpu_backend *gpu, uint64_t digest, bool is_exact)
{
    return &gpu->settled[digest % (RP_GPU_SETTLED_COUNT / 2) * 2 + is_exact];
}

static rp_gpu_settled entry_for(rp_gpu_choice choice, uint64_t digest)
{
    return (rp_gpu_settled){choice.algorithm, choice.parts, (uint32_t)(digest >> 32)};
}

static rp_gpu_choice choice_of(const rp_gpu_settled *settled)
{
    return (rp_gpu_choice){settled->algorithm, settled->parts};
}

// A choice that would compile a kernel is not taken on trust, since another may need none.
static bool still_holds(const rp_gpu_settled *settled, uint64_t digest, rp_gpu_job *trial)
{
    if (settled->digest != digest >> 32 || !settled->algorithm ||
        !(settled->algorithm->primitives >> trial->node->primitive & 1))
        return false;
    rp_gpu_job job = *trial;
    if (!rp_gpu_choice_lower(choice_of(settled), &job) || job.new_kernels > trial->new_kernels)
        return false;
    *trial = job;
    return true;
}

rp_gpu_choice rp_gpu_settle(const rp_gpu_backend *gpu, rp_gpu_job *trial, const char *preferred,
                            const char **out_refusal)
{
    likeness l = likeness_of(trial);
    rp_gpu_settled *exact = place_of(gpu, l.exact, true), *nearby = place_of(gpu, l.nearby, false);
    if (!preferred && trial->is_resized && still_holds(nearby, l.nearby, trial))
        return choice_of(nearby);
    if (!preferred && still_holds(exact, l.exact, trial))
        return choice_of(exact);

    rp_gpu_choice choice = rp_gpu_choose(trial, preferred, out_refusal);
    if (choice.algorithm) {
        *exact = entry_for(choice, l.exact);
        *nearby = entry_for(choice, l.nearby);
        rp_gpu_choice_lower(choice, trial);
    }
    return choice;
}
