// Running graphs on random inputs, and comparing the results with the reference back end's.
#ifndef TESTS_SUPPORT_GRAPH_CHECK_H
#define TESTS_SUPPORT_GRAPH_CHECK_H

#include "backend/backend.h"
#include "support/testing.h"

// Runs `graph` on `backend`, twice, and `original`, which has the same inputs and outputs and may
// be the same graph, on the reference. Fails the test if an integer differs, if a float is further
// off than `tolerance` times the largest of its tensor (or 1), or if memory around a tensor
// changed. Returns the name of the last node's kernel.
const char *assert_same_results(random_source *source, rp_backend *backend, const rp_graph *graph,
                                const rp_graph *original, double tolerance);

#endif
