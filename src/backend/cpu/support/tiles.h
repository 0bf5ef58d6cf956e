// Cutting views of one shape into boxes that stay in cache.
#ifndef RP_BACKEND_CPU_SUPPORT_TILES_H
#define RP_BACKEND_CPU_SUPPORT_TILES_H

#include "backend/cpu/support/box.h"
#include "backend/cpu/support/step.h"

enum {
    RP_TILING_MAX_OPERANDS = RP_PROGRAM_MAX_INPUTS + 1
};

static inline int rp_map_input_count(const rp_node *map)
{
    int count = 0;
    while (count < RP_PROGRAM_MAX_INPUTS && map->inputs[count].value)
        count++;
    return count;
}

// The step's state starts with this. Operand 0 is the node's output, and the rest are its inputs.
typedef struct rp_tiling {
    int operand_count;
    rp_view views[RP_TILING_MAX_OPERANDS]; // Their last axes are the box's.
    rp_dtype dtypes[RP_TILING_MAX_OPERANDS];
    ptrdiff_t strides[RP_TILING_MAX_OPERANDS][RP_BOX_RANK];
    size_t box[RP_BOX_RANK];
    size_t grid[RP_MAX_RANK]; // The tiles along each axis.
    size_t count;
    rp_scratch workspace; // For the kernel to reserve.
} rp_tiling;

typedef struct rp_cpu_tile {
    size_t size[RP_BOX_RANK];
    size_t count;
    char *starts[RP_TILING_MAX_OPERANDS];
} rp_cpu_tile;

// Cuts the step's operands into tiles of at most `capacity` elements. Its state is still zeroed.
void rp_tiling_cut(rp_host_step *step, size_t capacity);

// The same, after making a state of `size` bytes.
rp_status rp_tiling_prepare(rp_host_step *step, size_t size, size_t capacity);

rp_cpu_tile rp_cpu_tile_at(const rp_host_step *step, size_t index);

// An input's part of a tile as one run: where it lies, or else in `buffer`.
const void *rp_cpu_tile_read(const rp_tiling *tiling, const rp_cpu_tile *tile, int operand,
                             void *buffer);

// Where to compute a tile's results as one run: in the output, or else in `buffer`.
void *rp_cpu_tile_target(const rp_tiling *tiling, const rp_cpu_tile *tile, void *buffer);

// Spreads the results from that place over the output, unless they are there already.
void rp_cpu_tile_write(const rp_tiling *tiling, const rp_cpu_tile *tile, const void *results);

#endif
