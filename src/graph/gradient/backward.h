// What the rules of differentiation share. A rule gets a node and the gradient of its output, and
// adds what follows from that to the gradient of each input that wants one.
#ifndef RP_GRAPH_GRADIENT_BACKWARD_H
#define RP_GRAPH_GRADIENT_BACKWARD_H

#include "graph/build/emit.h"

typedef struct rp_value_gradient {
    bool varies; // The value depends smoothly on a variable.
    // If the value depends on a variable through a node that has no gradient, this is that node's
    // index plus 1. Otherwise it is 0.
    size_t blocked_at;
    // The value is written whole, with something that varies, and then in part again.
    bool is_overwritten;
    // The gradient so far. Its row-major order is the value's order in memory, whatever its shape.
    rp_view sum;
} rp_value_gradient;

typedef struct rp_backward {
    rp_builder *b;
    // There is one for each value that the graph had when the pass began.
    rp_value_gradient *values;
} rp_backward;

static inline bool rp_backward_wants(const rp_backward *pass, rp_view input)
{
    return pass->values[input.value].varies;
}

// Adds `gradient`, which broadcasts to the view's shape, to the elements that `view` has.
void rp_backward_add(rp_backward *pass, rp_view view, rp_view gradient);

// Returns the gradient so far of the elements that `view` has, or an absent view if it is all
// zeros.
rp_view rp_backward_get(rp_backward *pass, rp_view view);

// A gradient for all of a value, as a dense vector that the caller may write into. It is a copy of
// what the value has so far if `keeps_sum`, and otherwise zeros.
rp_view rp_backward_canvas(rp_backward *pass, rp_value_id id, bool keeps_sum);

// The value that `view` has, as a dense vector.
rp_view rp_backward_whole(const rp_backward *pass, rp_view view);

static inline rp_view rp_backward_product(rp_builder *b, rp_view x, rp_view y)
{
    return rp_build_binary(b, RP_OP_MUL, x, y);
}

// `gradient` where `condition` holds, and 0 elsewhere.
static inline rp_view rp_backward_where(rp_builder *b, rp_view condition, rp_view gradient)
{
    return rp_build_ternary(b, RP_OP_SELECT, condition, gradient,
                            rp_build_scalar(b, RP_FLOAT32, 0));
}

void rp_backward_map(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_reduce(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_scan(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_resample(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_normalise(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_matmul(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_conv(rp_backward *pass, const rp_node *node, rp_view gradient);
void rp_backward_pool(rp_backward *pass, const rp_node *node, rp_view gradient);

#endif
