// The pieces of a random node: sizes, types, operands and programs.
#ifndef TESTS_SUPPORT_GENERATOR_H
#define TESTS_SUPPORT_GENERATOR_H

#include "support/random_graph.h"

typedef struct generator {
    random_source *source;
    rp_graph *graph;
    rp_node node;
    node_types types;
    int64_t extent;
} generator;

// What an operand's view may be like.
enum {
    DENSE = 0,
    GAPS = 1,      // Rows may be padded, and outer axes may skip.
    ANY_ORDER = 2, // The axes may be in any order, and the last may skip.
    REVERSED = 4,  // Strides may be negative.
    REPEATED = 8,  // Strides may be zero.
    CONSTANT = 16,
    ROWS = 32,    // The last axis has unit stride all the same.
    ALIGNED = 64, // A constant is aligned for its type.
    WRITTEN = GAPS | ANY_ORDER,
    READ = WRITTEN | REVERSED | REPEATED,
};

static inline int64_t between(generator *g, int64_t low, int64_t high)
{
    return random_integer(g->source, low, high);
}

static inline bool one_in(generator *g, int64_t n)
{
    return between(g, 1, n) == 1;
}

static inline void *data_of(generator *g, const rp_view *constant)
{
    return (void *)rp_graph_value(g->graph, constant)->data;
}

// Often a multiple of a vector's width, and often not.
int64_t some_size(generator *g, int64_t most);
rp_shape some_shape(generator *g);
rp_dtype some_dtype(generator *g);

// Only operations that are smooth, so that rounding in one step cannot change the next by much.
rp_program some_program(generator *g, rp_domain domain, int input_count);

// A view of a new value, which is an input of the graph unless it is a constant.
rp_view add_operand(generator *g, rp_dtype dtype, rp_shape shape, unsigned freedom);

// With any strides, and sometimes a constant.
rp_view add_input(generator *g, rp_dtype dtype, rp_shape shape);

// Gives [depth, channels] weights that stay as codes. If they let the product round its input to
// bytes, this also gives the node an input that survives that.
rp_view add_coded_weights(generator *g, rp_shape input_shape, int64_t channels);

// Each fills in the generator's node. They are in random_layers.c.
void make_matmul(generator *g);
void make_dynamic_matmul(generator *g);
void make_attention(generator *g);
void make_rotate(generator *g);
void make_excite(generator *g);
void make_recurrent(generator *g);
void make_conv(generator *g);
void make_pool(generator *g);

#endif
