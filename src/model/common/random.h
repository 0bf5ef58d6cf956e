// Random numbers, drawn on the host.
//
// There is no generator to keep between draws. Each draw is a function of the run and of where in
// the run it is, so a node that is computed again, on any device and by any plan, agrees with
// itself.
#ifndef RP_MODEL_COMMON_RANDOM_H
#define RP_MODEL_COMMON_RANDOM_H

#include "model/model.h"

// What tells one draw from the others of its run.
typedef struct rp_draw_site {
    // With a seed, every session draws the same sequence, which starts with the numbers of NumPy's
    // RandomState(seed).
    bool has_seed;
    uint32_t seed;
    // An int64 vector with two elements for each graph around the node, from the innermost out: the
    // graph's trip, which may be known only at run time, and a position that tells the node from
    // others with the same seed.
    rp_view places;
} rp_draw_site;

// Draws float32 numbers from 0 up to 1.
rp_view rp_draw_uniform(rp_lowering *lowering, rp_shape shape, rp_draw_site site);

// Draws float32 numbers with mean 0 and deviation 1.
rp_view rp_draw_normal(rp_lowering *lowering, rp_shape shape, rp_draw_site site);

// Draws `count` classes (int32) for each row of `logits`.
rp_view rp_draw_classes(rp_lowering *lowering, rp_view logits, int64_t count, rp_draw_site site);

#endif
