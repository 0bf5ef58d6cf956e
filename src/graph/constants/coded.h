// Weights that a file stores as small integers, or *codes*, with a scale for each block of them.
//
// To the graph they are float32 constants like any other, whose recipe says how to dequantise them.
// So every pass and algorithm can read them. One that knows better looks into the recipe instead,
// and works on the codes, and then the floats are never computed.
#ifndef RP_GRAPH_CONSTANTS_CODED_H
#define RP_GRAPH_CONSTANTS_CODED_H

#include "graph/constants/source.h"

// Element (i, j) is (code - zero) * scale, with the scale and the zero at (i / block[0],
// j / block[1]).
typedef struct rp_coded_matrix {
    rp_view codes;  // They are int8 or uint8.
    rp_view scales; // They are of any float type.
    rp_view zeros;  // They may be absent. If they have the codes' type, they fit in `bits` too.
    int64_t block[2];
    int bits; // Every code fits in this many.
    // Whether the model lets a product by this matrix round its other operand to bytes.
    bool allows_byte_inputs;
} rp_coded_matrix;

// Adds the dense float32 constant that a matrix of constants stands for.
rp_status rp_constant_dequantise(rp_graph *graph, const rp_coded_matrix *matrix, rp_view *out_view);

// Adds a constant vector of int8 or uint8, with an element for each `bits` of a dense constant of
// bytes, from the lowest bits up. `bits` is 2 or 4.
rp_status rp_constant_unpack(rp_graph *graph, const rp_view *bytes, int bits, rp_dtype dtype,
                             rp_view *out_view);

// If rp_constant_unpack() made the constant, this returns its `bits`, and gives the bytes and the
// offset of the first of them. Otherwise it returns 8, and gives the constant itself.
int rp_constant_packed_bytes(const rp_value *constant, rp_value *out_bytes, int64_t *out_offset);

// Returns field `index` of an array of fields that are `bits` wide.
static inline unsigned rp_packed_field(const uint8_t *bytes, int bits, int64_t index)
{
    return bytes[index * bits >> 3] >> (index * bits & 7) & ((1U << bits) - 1);
}

// A coded matrix as it was found in a recipe. Its views are of `values`, which the constant that
// has the recipe keeps alive.
typedef struct rp_coded_recipe {
    rp_coded_matrix matrix;
    rp_value values[RP_RECIPE_VALUES];
} rp_coded_recipe;

static inline rp_graph rp_coded_graph(rp_coded_recipe *coded)
{
    return (rp_graph){coded->values, RP_RECIPE_VALUES};
}

// Returns false unless the view, of rank 2, is a coded matrix, its transpose, or a part of either
// that starts where blocks do. The result has the view's axes.
bool rp_coded_recipe_of(const rp_graph *graph, const rp_view *view, rp_coded_recipe *out_coded);

enum {
    // Weights with fewer elements or channels than this gain nothing from staying narrow.
    RP_FEWEST_NARROW_WEIGHTS = 1 << 14,
    RP_FEWEST_NARROW_CHANNELS = 16,
    // Kernels need a block to span the whole depth, or a power of two from this size up.
    RP_LEAST_CODED_BLOCK = 16,
};

// Returns whether the node is a matmul whose weights the CPU and GPUs keep as codes. If so, it
// gives them as [channels, depth], unless `out_coded` is NULL. Such a node has no RP_PRODUCT_SCALE.
bool rp_node_has_coded_weights(const rp_graph *graph, const rp_node *node,
                               rp_coded_recipe *out_coded);

#endif
