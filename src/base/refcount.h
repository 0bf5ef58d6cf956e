// The reference count of a handle.
#ifndef RP_BASE_REFCOUNT_H
#define RP_BASE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct rp_refcount {
    atomic_uint count;
} rp_refcount;

static inline void rp_refcount_init(rp_refcount *refs)
{
    atomic_init(&refs->count, 1);
}

static inline void rp_refcount_add(rp_refcount *refs)
{
    atomic_fetch_add_explicit(&refs->count, 1, memory_order_relaxed);
}

// Adds a reference to an object that was found in a table that holds none. Returns false if the
// object is already being destroyed.
static inline bool rp_refcount_add_if_alive(rp_refcount *refs)
{
    unsigned count = atomic_load(&refs->count);
    while (count && !atomic_compare_exchange_weak(&refs->count, &count, count + 1))
        continue;
    return count != 0;
}

// Drops a reference. Returns true if that was the last, and the caller must then destroy the
// object.
static inline bool rp_refcount_drop(rp_refcount *refs)
{
    return atomic_fetch_sub_explicit(&refs->count, 1, memory_order_acq_rel) == 1;
}

static inline bool rp_refcount_is_shared(rp_refcount *refs)
{
    return atomic_load_explicit(&refs->count, memory_order_acquire) > 1;
}

#endif
