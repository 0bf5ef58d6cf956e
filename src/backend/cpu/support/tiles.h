// Cutting an element-wise node's operands, which all have one shape, into tiles that stay in cache.
// A tile is a box over the last few axes.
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

// How a node is cut. The step's state starts with this struct. Operand 0 is the node's output, and
// the rest are its inputs.
typedef struct rp_tiling {
    int operand_count;
    rp_view views[RP_TILING_MAX_OPERANDS]; // Their last axes are those of a tile.
    rp_dtype dtypes[RP_TILING_MAX_OPERANDS];
    ptrdiff_t strides[RP_TILING_MAX_OPERANDS][RP_BOX_RANK];
    size_t box[RP_BOX_RANK];
    size_t grid[RP_MAX_RANK]; // The number of tiles along each axis.
    size_t count;
    rp_scratch workspace; // The algorithm may reserve this for its own use.
} rp_tiling;

typedef struct rp_cpu_tile {
    size_t size[RP_BOX_RANK];
    size_t count;
    char *starts[RP_TILING_MAX_OPERANDS];
} rp_cpu_tile;

// Cuts the step's operands into tiles of at most `capacity` elements. The step's state must still
// be zeroed.
void rp_tiling_cut(rp_host_step *step, size_t capacity);

// Allocates a state of `size` bytes for the step, and calls rp_tiling_cut().
rp_status rp_tiling_prepare(rp_host_step *step, size_t size, size_t capacity);

rp_cpu_tile rp_cpu_tile_at(const rp_host_step *step, size_t index);

// Returns an input's part of a tile as a dense array: in place if it is dense, and otherwise copied
// to `buffer`.
const void *rp_cpu_tile_read(const rp_tiling *tiling, const rp_cpu_tile *tile, int operand,
                             void *buffer);

// Returns a dense array to compute a tile's results in: the output itself if that is dense, and
// otherwise `buffer`.
void *rp_cpu_tile_target(const rp_tiling *tiling, const rp_cpu_tile *tile, void *buffer);

// Copies results from where rp_cpu_tile_target() put them to the output, unless they are there
// already.
void rp_cpu_tile_write(const rp_tiling *tiling, const rp_cpu_tile *tile, const void *results);

#endif
