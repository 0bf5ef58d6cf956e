// When a tile of a convolution's input may go through Winograd's or Fourier's transform.
//
// A transform mixes all the pixels of a tile, so its rounding errors are in proportion to the whole
// tile and reach each of its outputs. A direct sum's errors are in proportion to the output's own
// window. The two are alike only if the tile is *balanced*: its energy, which is the sum of its
// squares, is finite, and no window's mean energy is far below the tile's. A tile with a huge
// value, a NaN, or a window of zeros beside other numbers is not balanced, and the back ends
// compute its outputs as direct sums.
#ifndef RP_BACKEND_BALANCE_H
#define RP_BACKEND_BALANCE_H

// A tile's mean energy may be at most this many times that of any window in it. In amplitude that
// is a factor of 32.
#define RP_BALANCE_RANGE 1024.0f

// The range for a tile whose points are summed as halves, which have far fewer bits to spare.
#define RP_BALANCE_RANGE_OF_HALVES 16.0f

// The squares of a tile with less energy than this may have underflowed, and so prove nothing.
#define RP_BALANCE_LEAST_ENERGY 1e-30f

#endif
