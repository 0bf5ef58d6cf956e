// Graphs of one random node, with awkward sizes and strides, to check kernels against the
// reference.
#ifndef TESTS_SUPPORT_RANDOM_GRAPH_H
#define TESTS_SUPPORT_RANDOM_GRAPH_H

#include "graph/graph.h"
#include "support/testing.h"

typedef enum node_types {
    TYPES_FLOAT32,   // With int64 or int32 for indices.
    TYPES_MIXED,     // Integers, bool and float16 too. A matmul or conv is int32.
    TYPES_QUANTISED, // For matmul and conv. Others are as above.
    TYPES_NARROW,    // For matmul: weights that stay as codes, or as halves.
} node_types;

// Operands lie at offsets in larger values, and some constants are unaligned, as in a file. A large
// `extent` gives large tensors: it is about the most channels, rows or columns that one has.
//
// The output's value is also an input, so that a write outside the output's view shows.
void random_node_graph(random_source *source, rp_primitive primitive, node_types types,
                       int64_t extent, rp_graph *out_graph);

// The stride of an axis of size 1 means nothing. This gives each such axis a random one, so that a
// kernel which relies on it goes wrong.
void scramble_unused_strides(random_source *source, rp_graph *graph);

// Fills elements with numbers of moderate size, or with indices for an axis of `extent` if not 0.
void random_fill(random_source *source, rp_dtype dtype, void *data, int64_t count, int64_t extent);

#endif
