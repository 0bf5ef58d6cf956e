// Direct sums for the tiles of a 3x3 convolution that are not balanced (see backend/balance.h),
// where Winograd's algorithm would lose accuracy.
#ifndef RP_BACKEND_CPU_CONV_DIRECT_TILES_H
#define RP_BACKEND_CPU_CONV_DIRECT_TILES_H

#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/support/epilogue.h"

typedef struct rp_direct_tiles {
    const rp_host_step *step;
    const rp_winograd_grid *grid;
    const bool *is_direct;     // For each tile of the grid.
    const rp_weights *weights; // NULL if they are known only at run time.
    const float *bias;         // Padded to whole vectors.
    const float *zeros;        // One input pixel of zeros, for the padding.
    const rp_epilogue *epilogue;
    rp_scratch panel; // Private, with room for one panel of the untransformed weights.
} rp_direct_tiles;

// Writes the outputs of the marked tiles. Few runs mark any, so the weights are packed anew each
// time, which spares every model the memory for a second packed copy.
void rp_direct_tiles_run(const rp_direct_tiles *tiles);

#endif
