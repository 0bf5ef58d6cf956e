// The shape of the register tile, which the float and integer products share.
#ifndef RP_BACKEND_CPU_SIMD_TILE_H
#define RP_BACKEND_CPU_SIMD_TILE_H

#include "backend/cpu/simd/simd.h"
#include "backend/cpu/simd/vector.h"

// The sums take three quarters of the registers.
enum {
    PANEL_VECTORS = REGISTERS / 8
};

// The rows to take next. The last tiles share evenly, as a thin one cannot hide the adder's
// latency.
TEMPLATE size_t next_tile_rows(size_t left)
{
    static const uint8_t last_tiles[] = {0, 1, 2, 3, 4, 5, 6, 4, 4, 5, 5, 6, 6, 5};
    return left < sizeof last_tiles ? last_tiles[left] : RP_TILE_ROWS;
}

#endif
