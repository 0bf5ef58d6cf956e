// The direct sums for those tiles of a 3x3 convolution that Winograd's algorithm would spoil.
#ifndef RP_BACKEND_CPU_CONV_DIRECT_TILES_H
#define RP_BACKEND_CPU_CONV_DIRECT_TILES_H

#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/support/epilogue.h"

typedef struct rp_direct_tiles {
    const rp_host_step *step;
    const rp_winograd_grid *grid;
    const bool *is_direct;     // For each tile of the grid.
    const rp_weights *weights; // NULL if they are known only at run time.
    const float *bias;         // Whole vectors.
    const float *zeros;        // One pixel of the input.
    const rp_epilogue *epilogue;
    rp_scratch panel; // Private, with room for one panel of the untransformed weights.
} rp_direct_tiles;

// Writes the outputs of the marked tiles. Few runs have any, so the weights are packed anew each
// time, which spares every model the memory of a second form.
void rp_direct_tiles_run(const rp_direct_tiles *tiles);

#endif
