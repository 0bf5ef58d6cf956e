#include "graph/passes/passes.h"

#include "base/budget.h"
#include "graph/passes/rewrite.h"

rp_status rp_graph_optimise(rp_graph *graph, const rp_fusion_judge *judge)
{
    RP_TRY(rp_mark_exact_sums(graph));
    rp_rewriter rewriter;
    RP_TRY(rp_rewrite_begin(graph, judge, &rewriter));
    // These two rules recognise maps of a single step, so they go before maps are fused.
    rp_rewrite_apply(&rewriter, rp_fold_affine);
    rp_rewrite_apply(&rewriter, rp_fuse_normalise);
    rp_merge_products(&rewriter); // The products have their biases by now, but no epilogues.
    rp_rewrite_apply(&rewriter, rp_fuse_maps);
    // Attention is found among matmuls that have no epilogues yet.
    rp_rewrite_apply(&rewriter, rp_fuse_attention);
    rp_rewrite_measure_depths(&rewriter);
    rp_rewrite_apply(&rewriter, rp_fuse_epilogue);
    rp_rewrite_apply(&rewriter, rp_fuse_squeeze_excite);
    rp_rewrite_apply(&rewriter, rp_write_in_place);
    RP_TRY(rp_rewrite_end(&rewriter));
    rp_mark_sparse_filters(graph);
    return rp_budget_check(); // A weight that a pass asked about may have been unreadable.
}
