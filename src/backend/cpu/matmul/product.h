// A conv or matmul, of any type, as matrix products whose rows are found through pointers.
//
// A row of the product is an output pixel, and a matmul is treated as a 1x1 convolution. A
// *problem* is one independent matrix product: each group of a conv, and each batch of a matmul
// whose batches have different weights.
#ifndef RP_BACKEND_CPU_MATMUL_PRODUCT_H
#define RP_BACKEND_CPU_MATMUL_PRODUCT_H

#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/image.h"

typedef struct rp_product_block {
    size_t problem;
    size_t first_row, rows;
    size_t first_column, end_column; // Within the problem.
} rp_product_block;

typedef void (*rp_block_task)(const rp_host_step *step, const rp_product_block *block,
                              uint32_t thread);

// The shape of a product, and how it is cut into blocks. The step's state starts with this struct.
typedef struct rp_product {
    rp_view input, output, addend;
    rp_window window;
    size_t element_size; // The size of an input element.
    size_t problems;
    // Whether the problems are batches of rows. If not, they are groups of channels.
    bool is_batched;
    size_t rows, columns; // The size of one problem's result.
    size_t channels;      // The channels that one problem reads of each pixel.
    // A row of the input matrix is `taps` runs of `depth` neighbouring elements. A run is one
    // pixel's channels or, if those are few, a whole row of the window.
    size_t taps, depth;

    // The algorithm sets these.
    size_t panel_width;
    double cycles; // The estimated cost of all problems together.
    rp_block_task multiply;

    // rp_product_cut() sets these.
    bool is_tall; // Whether threads divide the rows between them before the columns.
    size_t row_blocks, column_blocks;
    size_t most_rows; // The rows of the largest block.
    rp_scratch table, patches;
} rp_product;

// A block's pointers, in the thread's scratch. They lead to the first channel of its problem.
typedef struct rp_product_rows {
    const void **inputs; // [taps][rows]
    void **outputs;
    const void **addends; // NULL if the node has none.
} rp_product_rows;

rp_product rp_product_of(const rp_host_step *step);

// Cuts the work into blocks of up to about `rows` rows, and enough of them for the threads.
void rp_product_cut(rp_host_step *step, size_t rows);

static inline size_t rp_product_panels(const rp_product *product)
{
    return RP_DIV_UP(product->columns, product->panel_width);
}

// The columns of each stream, in whole panels, where a single row has so many columns in all.
static inline size_t rp_stream_columns(size_t columns, size_t panel_width)
{
    return columns / (RP_ROW_STREAMS * panel_width) * panel_width;
}

// An algorithm that calls rp_product_cut() has these as its `run` and its `run_rows`.
rp_status rp_product_run(const rp_host_step *step);
void rp_product_run_rows(const rp_host_step *step, size_t first, size_t end, uint32_t thread);

// Fills the thread's tables of pointers for a block. `padding` is a run of the value that lies
// outside the input.
rp_product_rows rp_product_point(const rp_host_step *step, const rp_product_block *block,
                                 const void *padding, uint32_t thread);

// Interprets a float32 product's epilogue on the results of a block.
void rp_product_interpret(const rp_host_step *step, const rp_epilogue *epilogue,
                          const rp_product_block *block, const rp_product_rows *rows);

#endif
