// A conv or matmul, of any type, as matrix products whose rows are found through pointers.
//
// A row is an output pixel, and a matmul is a 1x1 convolution. Each group of a conv, and each batch
// of a matmul whose batches differ in their weights, is a problem of its own.
#ifndef RP_BACKEND_CPU_MATMUL_PRODUCT_H
#define RP_BACKEND_CPU_MATMUL_PRODUCT_H

#include "backend/cpu/support/image.h"

typedef struct rp_product_block {
    size_t problem;
    size_t first_row, rows;
    size_t first_column, end_column; // Within the problem.
} rp_product_block;

typedef void (*rp_block_task)(const rp_host_step *step, const rp_product_block *block,
                              uint32_t thread);

// The step's state starts with this.
typedef struct rp_product {
    rp_view input, output, addend;
    rp_window window;
    size_t element_size; // Of the input.
    size_t problems;
    bool is_batched;      // Problems have their own rows, and not their own channels.
    size_t rows, columns; // Of one problem.
    size_t channels;      // That one problem reads of each pixel.
    // A row is `taps` runs of `depth` elements. With few channels, a run is a whole row of the
    // window.
    size_t taps, depth;

    // Set by the kernel.
    size_t panel_width;
    double cycles; // Of the whole.
    rp_block_task multiply;

    // Set by rp_product_cut().
    bool is_tall; // Whether threads divide the rows between them before the columns.
    size_t row_blocks, column_blocks;
    size_t most_rows; // Of a block.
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

// The `run` and the `run_rows` of such a kernel.
rp_status rp_product_run(const rp_host_step *step);
void rp_product_run_rows(const rp_host_step *step, size_t first, size_t end, uint32_t thread);

// `padding` is a run of the value that lies outside the input.
rp_product_rows rp_product_point(const rp_host_step *step, const rp_product_block *block,
                                 const void *padding, uint32_t thread);

#endif
