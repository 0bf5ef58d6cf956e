// What the algorithms for conv and matmul share: see kernels/product.kernel.
#ifndef RP_BACKEND_GPU_ALGORITHMS_PRODUCT_H
#define RP_BACKEND_GPU_ALGORITHMS_PRODUCT_H

#include "backend/gpu/algorithms/algorithms.h"

enum {
    SMALL_GROUP = 64
};

// A node as a batch of matrix products.
typedef struct rp_gpu_product {
    uint32_t kind;
    rp_view input; // The node's, or a copy of it.
    rp_window window;
    int64_t groups, batches, rows, columns, channels, taps, depth;
    bool is_real, is_quantised;
    double input_size, weight_size; // Of an element.
    rp_gpu_fragment_order order;    // Of packed weights.
} rp_gpu_product;

rp_gpu_product rp_gpu_product_of(const rp_gpu_job *job);

// A launch with all that product.kernel declares.
rp_gpu_launch rp_gpu_begin_product(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_kernel kernel,
                                   uint32_t group_size);

// Adds a launch with a group for each part of each tile.
void rp_gpu_add_tiles(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch,
                      int64_t tile_rows, int64_t tile_columns, rp_gpu_work work);

// The slabs in each part of `depth`, or 0 if there are fewer slabs than parts.
int64_t rp_gpu_slabs_per_part(const rp_gpu_job *job, int64_t depth, int64_t slab);

// Instructions for one load of `width` inputs. Unaligned ones come one at a time.
double rp_gpu_fetch_operations(const rp_gpu_launch *launch, const rp_gpu_product *p,
                               uint32_t width);

// What kernels/matrix_sums.kernel makes of the job's tile.
typedef struct rp_gpu_matrix_tile {
    uint32_t group_size;
    int64_t rows, columns; // In elements.
    uint32_t band;
} rp_gpu_matrix_tile;

// False if the device has no matrices, or no room for the tile.
bool rp_gpu_matrix_tile_of(const rp_gpu_job *job, rp_gpu_matrix_tile *out_tile);

// As rp_gpu_begin_product(), with what matrix_sums.kernel declares too.
rp_gpu_launch rp_gpu_begin_matrix_product(rp_gpu_job *job, const rp_gpu_product *p,
                                          rp_gpu_kernel kernel, const rp_gpu_matrix_tile *tile);

#endif
