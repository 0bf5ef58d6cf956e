// Lengthening a state in place, as a decoder does its keys and values.
//
// A state's buffer may have room to spare along one axis. The first node that lengthens the state
// writes into that room, where it disturbs no reader of the old value. If the result is the state's
// next value, the run then copies nothing. With too little room the result is a new tensor, and the
// session makes more room before the next run.
#ifndef RP_MODEL_COMMON_ATTENTION_CACHE_H
#define RP_MODEL_COMMON_ATTENTION_CACHE_H

#include "model/model.h"

// Returns the state that x is, if it may still be lengthened, or else NULL.
rp_growth *rp_cache_find(rp_lowering *lowering, rp_view x);

// Whether `past` is such a state, and `more` can follow it along an axis that may count from the
// end.
bool rp_cache_takes(rp_lowering *lowering, rp_view past, rp_view more, int64_t axis);

// Joins `past` and `more`, which have one type.
rp_view rp_cache_append(rp_lowering *lowering, rp_view past, rp_view more, int axis);

// New rows for a cache of keys or values, [batch, heads, length, size].
typedef struct rp_cache_rows {
    rp_view rows;   // float32
    rp_view angles; // Optional: the rows are rotated, as by rp_rotate().
    bool interleaves;
    rp_view places; // int32 [batch, 1, rows, 1]: where they go. They are all different.
} rp_cache_rows;

// Returns `past` at a `length` that is no less than its own, with the rows written into it.
rp_view rp_cache_write(rp_lowering *lowering, rp_view past, int64_t length,
                       const rp_cache_rows *written);

#endif
