// A model of a hundred bytes may rightly ask for years of work, which is no finding. The linker
// sends the builder's calls through here, and they fail once an input has had its share. A count
// of work, unlike a deadline, ends each input at the same point on every machine.
#include "work_budget.h"

#include "runtime/plan/folding.h"

enum {
    BUDGET = 1 << 20
};

static double spent;

void work_budget_renew(void)
{
    spent = 0;
}

static rp_status spend(double work)
{
    spent += work;
    return spent > BUDGET ? rp_fail(RP_ERROR_LIMIT, "the fuzzer's budget is spent") : RP_OK;
}

static rp_status spend_on(const rp_node *node)
{
    return spend((double)rp_node_flops(node) + (double)rp_view_count(&node->inputs[0]));
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
__typeof__(rp_graph_add_value) __real_rp_graph_add_value, __wrap_rp_graph_add_value;
__typeof__(rp_graph_add_node) __real_rp_graph_add_node, __wrap_rp_graph_add_node;
__typeof__(rp_fold_node) __real_rp_fold_node, __wrap_rp_fold_node;

rp_status __wrap_rp_graph_add_value(rp_graph *graph, rp_value value, rp_value_id *out_id)
{
    RP_TRY(spend((double)value.count));
    return __real_rp_graph_add_value(graph, value, out_id);
}

rp_status __wrap_rp_graph_add_node(rp_graph *graph, const rp_node *node)
{
    RP_TRY(spend_on(node));
    return __real_rp_graph_add_node(graph, node);
}

rp_status __wrap_rp_fold_node(void *folder, const rp_graph *graph, const rp_node *node,
                              const void *const *inputs, void *output)
{
    RP_TRY(spend_on(node));
    return __real_rp_fold_node(folder, graph, node, inputs, output);
}
// NOLINTEND(bugprone-reserved-identifier)
