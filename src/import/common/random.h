// Random numbers, drawn on the host at each run.
#ifndef RP_IMPORT_COMMON_RANDOM_H
#define RP_IMPORT_COMMON_RANDOM_H

#include "graph/builder.h"

// float32 from 0 up to 1. With a `seed` of 32 bits, every run gives the numbers that NumPy's
// RandomState(seed) does; with a negative one, each run gives new ones.
rp_view rp_draw_uniform(rp_builder *b, rp_shape shape, int64_t seed);

// float32 with mean 0 and deviation 1.
rp_view rp_draw_normal(rp_builder *b, rp_shape shape, int64_t seed);

#endif
