// What the builder's files share: making results, and the nodes that write them.
#ifndef RP_GRAPH_BUILD_EMIT_H
#define RP_GRAPH_BUILD_EMIT_H

#include "graph/build/builder.h"

// True if there is no error so far, and `x` is present.
static inline bool rp_emit_accepts(rp_builder *b, rp_view x)
{
    if (!x.value)
        rp_build_fail(b, RP_ERROR_FORMAT, "a required input is missing");
    return rp_build_ok(b);
}

// Checks the same, and that `x` has `axis`.
bool rp_emit_accepts_axis(rp_builder *b, rp_view x, int axis);

// When a value's elements are computed.
typedef enum rp_timing {
    RP_AT_RUN_TIME,
    RP_AT_ONCE,   // It is a constant in the graph's pool.
    RP_ON_DEMAND, // It is a constant with a recipe.
} rp_timing;

// Returns the timing of a result of the views, of which any may be absent.
rp_timing rp_emit_timing(const rp_builder *b, const rp_view *views, size_t count);

// Adds a value with its axes in memory in `order`, or row-major if that is NULL. An empty value is
// always a constant.
rp_view rp_emit_result(rp_builder *b, rp_dtype dtype, rp_shape shape, const int *order,
                       rp_timing timing);

// Adds the node to the graph, runs it, or adds it to a recipe, as its output's timing asks.
void rp_emit(rp_builder *b, rp_node *node);

// Gives the node a new result, as above, and emits it.
rp_view rp_emit_with_result(rp_builder *b, rp_node *node, rp_dtype dtype, rp_shape shape,
                            const int *order);

// Copies `source`, broadcast, into `target`.
void rp_emit_copy(rp_builder *b, rp_view source, rp_view target);

// Returns a copy of x with its axes in memory in `order`, or row-major if that is NULL.
rp_view rp_emit_arranged(rp_builder *b, rp_view x, const int *order);

// Returns x, or a row-major copy of it if its last axis does not have unit stride.
rp_view rp_emit_unit_stride(rp_builder *b, rp_view x);

// Finds the shape to which all the views broadcast.
bool rp_emit_common_shape(rp_builder *b, const rp_view *views, size_t count, rp_shape *out_shape);

// Returns `weights` in a type that a product with x accepts.
rp_view rp_emit_weights_for(rp_builder *b, rp_view x, rp_view weights);

// These fill in a conv or matmul node, all but its output, and return the shape of the result.
rp_shape rp_emit_plan_conv(rp_builder *b, rp_conv_params params, rp_view x, rp_view weights,
                           rp_node *out_node);
rp_shape rp_emit_plan_matmul(rp_builder *b, rp_view x, rp_view y, rp_node *out_node);

// Emits a node from either of those, with a result of `dtype`.
rp_view rp_emit_product(rp_builder *b, rp_node *node, rp_dtype dtype, rp_shape shape);

// A transposed conv is planned as one node, which has its window and weights of [O, KH, KW,
// C / groups]. Once that has an output, it is emitted as an ordinary conv for each phase of the
// stride. The pixels that meet no input are set to `untouched`.
rp_shape rp_emit_plan_conv_transposed(rp_builder *b, rp_conv_params params, rp_view x,
                                      rp_view weights, rp_node *out_node);
void rp_emit_phases(rp_builder *b, const rp_node *whole, rp_view untouched);

// If the image `x` is another with zeros around it, replaces it by that one and pads `window`.
bool rp_fold_padding(const rp_graph *graph, rp_view *x, rp_window *window);

// Primitives compare integers as signed. This maps uint64 to int64 in the same order, and int64
// back.
rp_view rp_emit_flip_top_bit(rp_builder *b, rp_view x);

// Returns the parameters of a quantised node, with only the output's range and the rounding set.
rp_quantised_params rp_emit_output_range(const rp_quantisation *q);

// Fails unless quantised sums can be rescaled by `factor`. True if there is no error so far.
bool rp_emit_accepts_factor(rp_builder *b, double factor);

#endif
