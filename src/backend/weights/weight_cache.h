// What back ends have made of a model's constants. All plans of all its sessions on one device
// share one copy of each. Every call is thread-safe.
#ifndef RP_BACKEND_WEIGHTS_WEIGHT_CACHE_H
#define RP_BACKEND_WEIGHTS_WEIGHT_CACHE_H

#include <stdatomic.h>

#include "base/containers/slabs.h"
#include "base/containers/table.h"
#include "base/os/lock.h"
#include "redpoll/model.h"

typedef struct rp_weight_cache {
    rp_mutex lock;        // Guards the tables and the slabs, and is never held between calls.
    rp_condition settled; // Tells that a claim has ended.
    rp_table by_key, by_object;
    rp_slabs slabs; // For objects in host memory.
    atomic_size_t bytes;

    rp_hash identity;
    size_t users;
} rp_weight_cache;

// The cache of `model` for the device that `packer` tells from all others. With no model, it is the
// caller's alone. Closing accepts NULL.
rp_status rp_weight_cache_open(const rp_model *model, rp_hash packer, rp_weight_cache **out_cache);
void rp_weight_cache_close(rp_weight_cache *cache);

// Gives the object under `key`, with one more reference. If another thread is making it, this waits
// within the budget. If it succeeds with NULL, the caller has a claim on the key: it makes the
// object, and must then publish or abandon it before it acquires another.
rp_status rp_weight_cache_acquire(rp_weight_cache *cache, rp_hash key, void **out_object);

// Ends a claim with a finished object of `size` bytes, which has one reference. If this fails, the
// claim is still the caller's to abandon.
rp_status rp_weight_cache_publish(rp_weight_cache *cache, rp_hash key, void *object, size_t size);
void rp_weight_cache_abandon(rp_weight_cache *cache, rp_hash key);

// Drops a reference. True if it was the last, and the object is the caller's to destroy.
bool rp_weight_cache_release(rp_weight_cache *cache, const void *object);

// Host memory for an object, as rp_slabs_alloc() gives it.
void *rp_weight_cache_alloc(rp_weight_cache *cache, size_t size);
void rp_weight_cache_free(rp_weight_cache *cache, void *object);

#endif
