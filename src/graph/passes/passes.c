#include "graph/passes/passes.h"

#include "base/budget.h"
#include "base/numbers.h"
#include "graph/passes/rewrite.h"

rp_status rp_graph_optimise(rp_graph *graph, const rp_fusion_judge *judge)
{
    // The first two rules recognise maps of a single step, so they go before maps are fused.
    // Attention is found among matmuls that have no epilogues yet.
    static const rp_rewrite_rule rules[] = {
        rp_fold_affine,   rp_fuse_normalise,      rp_fuse_maps,     rp_fuse_attention,
        rp_fuse_epilogue, rp_fuse_squeeze_excite, rp_write_in_place};
    RP_TRY(rp_mark_exact_sums(graph));
    for (size_t i = 0; i < RP_COUNT_OF(rules); i++)
        RP_TRY(rp_rewrite_apply(graph, judge, rules[i]));
    rp_mark_sparse_filters(graph);
    return rp_budget_check(); // A weight that a pass asked about may have been unreadable.
}
