// Marks the convs whose filters have many zeros, as shifts, masked and block-diagonal filters do.
//
// An output does not depend on an input that it weighs by zero. Winograd and FFT would still give
// it that input's rounding error, and no check of a tile's range can tell, since the input does lie
// in the output's window.
#include "base/dtype.h"
#include "graph/constants/numbers.h"
#include "graph/constants/reading.h"
#include "graph/passes/rewrite.h"

enum {
    SPARSE_SHARE = 3, // Filters are sparse if one weight in this many is zero.
    SAMPLES = 64,
    FEWEST_SAMPLED_ZEROS = 6, // Sparse filters give 21 on average, so chance hides none.
};

// Samples the weights, so that dense ones need no full count. It samples at multiples of the golden
// ratio, which fall in step with no pattern.
static bool may_be_sparse(const rp_graph *graph, const rp_view *weights)
{
    const double golden_ratio = 1.618033988749895;
    const rp_value *value = rp_graph_value(graph, weights);
    int zeros = 0;
    for (int i = 0; i < SAMPLES; i++) {
        int64_t at[4];
        double place = i * golden_ratio;
        for (int axis = 0; axis < 4; axis++) {
            place = (place - (double)(int64_t)place) * (double)weights->shape.dims[axis];
            at[axis] = (int64_t)place;
        }
        zeros += rp_load_real(value->dtype, value->data, rp_view_locate(weights, at)) == 0;
    }
    return zeros >= FEWEST_SAMPLED_ZEROS;
}

// Filters of nothing but zeros are not counted. Training leaves some, and they give exact zeros by
// any algorithm.
static bool is_sparse(const rp_graph *graph, const rp_view *weights)
{
    rp_view distinct = rp_view_distinct(weights);
    int64_t zeros = 0, total = 0;
    for (int64_t c = 0; c < distinct.shape.dims[0]; c++) {
        rp_view filter = rp_view_select(&distinct, 0, c);
        int64_t count = rp_constant_count_zeros(graph, &filter);
        if (count < rp_view_count(&filter)) {
            zeros += count;
            total += rp_view_count(&filter);
        }
    }
    return zeros > 0 && zeros * SPARSE_SHARE >= total;
}

static void judge_filters(const rp_graph *graph, const rp_formula *formula, void *out)
{
    *(bool *)out = may_be_sparse(graph, formula->operands) && is_sparse(graph, formula->operands);
}

void rp_mark_sparse_filters(rp_graph *graph)
{
    for (size_t n = 0; n < graph->node_count; n++) {
        rp_node *node = &graph->nodes[n];
        const rp_view *weights = &node->inputs[RP_PRODUCT_WEIGHTS];
        if (node->primitive == RP_PRIMITIVE_CONV && !node->needs_exact_sums &&
            rp_shape_product(&weights->shape, 1, 3) > 1 &&
            rp_node_has_shared_weights(graph, node) &&
            rp_rewrite_is_float(graph, &node->inputs[RP_PRODUCT_INPUT]))
            rp_constant_fact(graph, &(rp_formula){judge_filters, {*weights}},
                             &node->needs_exact_sums, sizeof(bool));
    }
}
