// What the algorithms for conv and matmul share: see kernels/include/product.kernel.
#ifndef RP_BACKEND_GPU_ALGORITHMS_SUPPORT_PRODUCT_H
#define RP_BACKEND_GPU_ALGORITHMS_SUPPORT_PRODUCT_H

#include "backend/gpu/algorithms/support/window.h"
#include "backend/weights/narrow.h"

enum {
    SMALL_GROUP = 64
};

// A conv or a matmul, seen as a batch of matrix products.
typedef struct rp_gpu_product {
    uint32_t kind;
    rp_view input; // The node's input, or a copy of it.
    rp_window window;
    int64_t groups, batches, rows, columns, channels, taps, depth;
    bool is_real, is_quantised;
    double input_size, weight_size; // The bytes of one element.
    rp_gpu_fragment_order order;    // The order of the weights, if they are packed.
    rp_narrow_layout coded;         // The layout of the weights, if they are coded.
} rp_gpu_product;

rp_gpu_product rp_gpu_product_of(const rp_gpu_job *job);

// Starts a launch, with the bindings and the parameters that every product's kernel takes.
rp_gpu_launch rp_gpu_begin_product(rp_gpu_job *job, const rp_gpu_product *p,
                                   const rp_gpu_code *kernel, uint32_t group_size);

// Makes the launch take all its rows as one line of pixels, if they are evenly spaced.
void rp_gpu_join_lines(const rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch);

// Adds a launch that has a group for each part of each tile. If there are several parts, this also
// adds the launch that sums them.
void rp_gpu_add_parts(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch,
                      int64_t tiles, rp_gpu_work work);

// Calls rp_gpu_add_parts() for the tiles of this size that cover the product.
void rp_gpu_add_tiles(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch,
                      int64_t tile_rows, int64_t tile_columns, rp_gpu_work work);

// Gives the number of slabs in each part of `depth`, or 0 if there are fewer slabs than parts.
int64_t rp_gpu_slabs_per_part(const rp_gpu_job *job, int64_t depth, int64_t slab);

// Estimates the instructions that load `width` inputs. Unaligned inputs are loaded one at a time.
double rp_gpu_fetch_operations(const rp_gpu_launch *launch, const rp_gpu_product *p,
                               uint32_t width);

// The job's tile, as kernels/matmul/matrix_sums.kernel interprets it.
typedef struct rp_gpu_matrix_tile {
    uint32_t group_size;
    int64_t rows, columns; // These count elements.
    uint32_t band;
} rp_gpu_matrix_tile;

// Returns false if the device has no cooperative matrices, or no room for the tile.
bool rp_gpu_matrix_tile_of(const rp_gpu_job *job, rp_gpu_matrix_tile *out_tile);

// Does what rp_gpu_begin_product() does, and sets the constants for cooperative matrices too.
rp_gpu_launch rp_gpu_begin_matrix_product(rp_gpu_job *job, const rp_gpu_product *p,
                                          const rp_gpu_code *kernel,
                                          const rp_gpu_matrix_tile *tile);

#endif
