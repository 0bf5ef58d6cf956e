// Tests on the numbers of a constant. Each view must be of a constant, and not empty. Each
// answer is a fact that the model remembers: see reading.h.
#ifndef RP_GRAPH_CONSTANTS_NUMBERS_H
#define RP_GRAPH_CONSTANTS_NUMBERS_H

#include "graph/graph.h"

enum {
    RP_COARSE_FRACTION_BITS = 12 // A binomial blur of 7 by 7 has this many.
};

// Whether the numbers are not all zeros, and are all whole multiples of 2 to the `-fraction_bits`.
// Arithmetic on such *coarse* numbers is often exact. Trained weights use all of their bits.
bool rp_constant_is_coarse(const rp_graph *graph, const rp_view *constant, int fraction_bits);

bool rp_constant_is_powers_of_two(const rp_graph *graph, const rp_view *constant);

// Whether a number's magnitude is over `bound`. The search ends at the first that is.
bool rp_constant_exceeds(const rp_graph *graph, const rp_view *constant, double bound);

int64_t rp_constant_count_zeros(const rp_graph *graph, const rp_view *constant);

// Both ends are NaN if any number is.
typedef struct rp_number_range {
    double least, greatest;
} rp_number_range;

rp_number_range rp_constant_range(const rp_graph *graph, const rp_view *constant);

#endif
