// What the passes share. Each looks at one node, and may merge into it the node that feeds it.
#ifndef RP_GRAPH_PASSES_REWRITE_H
#define RP_GRAPH_PASSES_REWRITE_H

#include <math.h>

#include "graph/constants/source.h"
#include "graph/passes/passes.h"

typedef struct rp_value_use {
    uint32_t readers; // Operands that view the value, and one more if it is an output.
    uint32_t writers; // Nodes that write it, and one more if it is an input.
    rp_node *last_writer;
    bool had_readers; // The value had readers before the passes.
    size_t depth;     // See rp_rewrite_measure_depths().
} rp_value_use;

typedef struct rp_rewriter {
    rp_graph *graph;
    const rp_fusion_judge *judge;
    rp_value_use *uses; // There is one for each value that the passes began with.
    size_t use_count;
    rp_status status;
} rp_rewriter;

// A rule returns true if it changed the node, and is then tried on that node again.
typedef bool (*rp_rewrite_rule)(rp_rewriter *rewriter, rp_node *node);

// The uses of values are counted once, here, and kept up to date through all the passes. A node
// that is removed loses its output, and keeps its place in the graph until rp_rewrite_end().
rp_status rp_rewrite_begin(rp_graph *graph, const rp_fusion_judge *judge,
                           rp_rewriter *out_rewriter);

// Counts the uses afresh, after a pass that has replaced the graph's array of nodes, and removes
// the nodes that it left unread.
rp_status rp_rewrite_recount(rp_rewriter *rewriter);

// Returns the first failure of any pass.
rp_status rp_rewrite_end(rp_rewriter *rewriter);

// Gives each value the length of the longest chain of nodes that leads to it. Call it only once.
void rp_rewrite_measure_depths(rp_rewriter *rewriter);

// Makes one pass: tries the rule on each node in order, and then removes the nodes left unread.
void rp_rewrite_apply(rp_rewriter *rewriter, rp_rewrite_rule rule);

static inline bool rp_rewrite_is_float(const rp_graph *graph, const rp_view *view)
{
    return rp_graph_value(graph, view)->dtype == RP_FLOAT32;
}

// Whether the view has each of its value's elements once.
static inline bool rp_rewrite_is_whole(const rp_graph *graph, const rp_view *view)
{
    return rp_view_covers(view, rp_graph_value(graph, view)->count);
}

// Returns an operand of a program in a float domain, or NaN if it is a register.
static inline double rp_rewrite_constant(const rp_program *program, int operand)
{
    return operand < RP_PROGRAM_REGISTERS ? NAN
                                          : program->constants[operand - RP_PROGRAM_REGISTERS].real;
}

// Makes a program that runs `first`, which has one input, and gives the result to input `input` of
// `second`. If `second` has another input, that becomes input 1. Returns false if the program would
// pass a limit.
bool rp_rewrite_chain(const rp_program *first, const rp_program *second, int input,
                      rp_program *out_program);

// Adds a float32 constant, as rp_constant_derive() does. Returns false after an error.
bool rp_rewrite_derive(rp_rewriter *rewriter, const rp_formula *formula, rp_shape shape,
                       rp_view *out_view);

// Returns the one node that writes the value that `input` views, if it writes all of it; or NULL.
rp_node *rp_rewrite_writer(const rp_rewriter *rewriter, const rp_view *input);

// Returns that writer only if nothing but `input` reads the value.
rp_node *rp_rewrite_sole_writer(const rp_rewriter *rewriter, const rp_view *input);

// Returns that writer only if `input` is also the whole of the value.
rp_node *rp_rewrite_private_writer(const rp_rewriter *rewriter, const rp_view *input);

// Puts `merged` in the place of `reader`, and removes `writer`.
void rp_rewrite_merge(rp_rewriter *rewriter, rp_node *writer, rp_node *reader,
                      const rp_node *merged);

// Puts `replacement` in the place of `node`. What then has no reader goes when the pass ends.
void rp_rewrite_replace(rp_rewriter *rewriter, rp_node *node, const rp_node *replacement);

// Offers the fusion to the judge. If that accepts, puts `fused` in the place of the last of
// `parts`, and removes the others.
bool rp_rewrite_offer(rp_rewriter *rewriter, rp_node *const *parts, size_t count,
                      const rp_node *fused);

// Sets each product's `needs_exact_sums`. This goes before the rules, which keep the mark.
rp_status rp_mark_exact_sums(rp_graph *graph);

// Sets that mark on convs with many weights of zero. This goes after the rules, since it is no
// reason to leave a scale or a bias unfolded.
void rp_mark_sparse_filters(rp_graph *graph);

// Returns the program's inputs in which an error of the last bit could turn an exact result into a
// wrong one, as at a floor or a comparison. Bit i is for input i.
unsigned rp_watched_inputs(const rp_program *program, bool is_result_watched);

// Makes one matmul of those that share an input and have coded weights, if the judge accepts. It
// is a whole pass and not a rule, because it adds nodes.
void rp_merge_products(rp_rewriter *rewriter);

// The rules. The comment on each says which nodes it rewrites.

// A map that scales or shifts each channel of a product, as batch norm and biases do.
bool rp_fold_affine(rp_rewriter *rewriter, rp_node *node);

// The last step of a norm that is spelled out, or a map that scales or shifts a norm.
bool rp_fuse_normalise(rp_rewriter *rewriter, rp_node *node);

// A map of a map.
bool rp_fuse_maps(rp_rewriter *rewriter, rp_node *node);

// A matmul of a softmax of a matmul.
bool rp_fuse_attention(rp_rewriter *rewriter, rp_node *node);

// A map of a product, which becomes its epilogue.
bool rp_fuse_epilogue(rp_rewriter *rewriter, rp_node *node);

// A map that gates an image by what two small products make.
bool rp_fuse_squeeze_excite(rp_rewriter *rewriter, rp_node *node);

// A copy whose source could have been written where the copy puts it.
bool rp_write_in_place(rp_rewriter *rewriter, rp_node *node);

#endif
