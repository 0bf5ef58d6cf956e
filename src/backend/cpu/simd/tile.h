// The shape of the register tile, which the products of floats, halves and integers share.
#ifndef RP_BACKEND_CPU_SIMD_TILE_H
#define RP_BACKEND_CPU_SIMD_TILE_H

#include "backend/cpu/simd/simd.h"
#include "backend/cpu/simd/vector.h"

// The sums take three quarters of the registers.
enum {
    PANEL_VECTORS = REGISTERS / 8
};

// Memory that is fetched into the second cache meanwhile, `pace` bytes at each step of depth.
typedef struct prefetch {
    const char *next;
    size_t pace;
} prefetch;

TEMPLATE void prefetch_step(prefetch *ahead)
{
    __builtin_prefetch(ahead->next, 0, 2);
    ahead->next += ahead->pace;
}

// Returns how many lanes of one of a row's vectors are columns. Only the last vector can be short.
TEMPLATE size_t lanes_of(size_t columns, size_t vector, size_t vectors)
{
    return vector + 1 < vectors ? LANES : columns - vector * LANES;
}

// Returns how many rows the next tile takes. The last tiles share their rows evenly, since a thin
// tile cannot hide the adder's latency.
TEMPLATE size_t next_tile_rows(size_t left)
{
    static const uint8_t last_tiles[] = {0, 1, 2, 3, 4, 5, 6, 4, 4, 5, 5, 6, 6, 5};
    return left < sizeof last_tiles ? last_tiles[left] : RP_TILE_ROWS;
}

#endif
