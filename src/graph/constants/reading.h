// Reading constants whose elements may not be in memory. From the cheapest way to the dearest:
//
//   rp_constant_fact()      for something about a weight, which is then remembered
//   rp_constant_elements()  for a table that decides what is built, such as indices
//   rp_loan_begin()         for a back end that packs a weight, once its cache has missed
//
// The first two have no status to return. If they fail, so does the run: see rp_budget_fail().
#ifndef RP_GRAPH_CONSTANTS_READING_H
#define RP_GRAPH_CONSTANTS_READING_H

#include "graph/constants/source.h"

// Writes all the elements of a constant.
rp_status rp_constant_read(const rp_value *constant, void *out);

// Keeps the elements of some constants in memory for a while. A zeroed struct lends nothing.
typedef struct rp_loan {
    rp_value *values[RP_NODE_MAX_INPUTS];
    size_t count;
} rp_loan;

// Until the loan ends, each view's constant has `data`, in which at least the view's elements are
// valid. There are at most RP_NODE_MAX_INPUTS views, and those that are absent or not constant are
// passed over. After a failure nothing is lent.
rp_status rp_loan_begin(const rp_graph *graph, const rp_view *views, size_t count,
                        rp_loan *out_loan);
void rp_loan_end(rp_loan *loan);

// Gives the formula's result, of `size` bytes, or zeros after a failure. The model remembers it by
// the identity of the operands, so their views should not depend on the shapes of inputs.
void rp_constant_fact(const rp_graph *graph, const rp_formula *formula, void *out, size_t size);

// Returns a constant's elements, which then stay in memory with the graph, or NULL after a failure.
const void *rp_constant_elements(rp_graph *graph, rp_value_id id);

// These return the element at `position` in a view's constant, by way of rp_constant_elements(), or
// 0 after a failure.
double rp_constant_real(rp_graph *graph, const rp_view *view, int64_t position);
int64_t rp_constant_integer(rp_graph *graph, const rp_view *view, int64_t position);

// Returns the store of the first operand that has a source, or NULL.
rp_constant_store *rp_formula_store(const rp_graph *graph, const rp_formula *formula);

void rp_formula_hash(const rp_graph *graph, const rp_formula *formula, rp_hash *hash);

#endif
