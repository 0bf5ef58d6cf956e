// The weight cache holds what back ends have made of a model's constants, such as packed weights.
// All plans of all the model's sessions on one device share one copy of each. Every call is
// thread-safe.
//
// A *lasting* object stays when the last plan that uses it goes, so that no later plan packs it
// again. It is then *idle*. The oldest idle objects go once they take more memory than plans have
// ever used at one time, and all go when the last session closes the device.
#ifndef RP_BACKEND_WEIGHTS_WEIGHT_CACHE_H
#define RP_BACKEND_WEIGHTS_WEIGHT_CACHE_H

#include <stdatomic.h>

#include "base/containers/recency.h"
#include "base/containers/slabs.h"
#include "base/containers/table.h"
#include "base/os/lock.h"
#include "redpoll/model.h"

typedef struct rp_weight_cache {
    rp_mutex lock;        // Guards the tables and the slabs, and is never held between calls.
    rp_condition settled; // Is signalled when a claim ends.
    rp_table by_key, by_object;
    rp_slabs slabs; // For objects in host memory.
    void (*destroy)(void *object);
    bool keeps_idle;
    rp_recency idle;
    size_t idle_bytes, most_bytes_in_use;
    atomic_size_t bytes; // Of all objects, idle or not.

    rp_hash identity;
    size_t users;
} rp_weight_cache;

// Opens the cache of `model` for one device, of which `packer` is a hash that no other device has.
// If `model` is NULL, the cache is the caller's alone, and keeps nothing idle. `destroy` is NULL if
// the objects come from rp_weight_cache_alloc(). rp_weight_cache_close() accepts NULL.
rp_status rp_weight_cache_open(const rp_model *model, rp_hash packer, void (*destroy)(void *object),
                               rp_weight_cache **out_cache);
void rp_weight_cache_close(rp_weight_cache *cache);

// Gives the object under `key`, and adds a reference to it. If another thread is making the object,
// this waits, within the budget. If there is no such object, this gives NULL, and the caller has a
// *claim* on the key: it makes the object, and must publish or abandon it before it acquires
// another.
rp_status rp_weight_cache_acquire(rp_weight_cache *cache, rp_hash key, void **out_object);

// Ends a claim with a finished object of `size` bytes, which has one reference. If this fails, the
// claim is still the caller's to abandon.
rp_status rp_weight_cache_publish(rp_weight_cache *cache, rp_hash key, void *object, size_t size,
                                  bool is_lasting);
void rp_weight_cache_abandon(rp_weight_cache *cache, rp_hash key);

void rp_weight_cache_release(rp_weight_cache *cache, const void *object);

// Destroys the idle objects, to make room or because they are known to be of no more use.
void rp_weight_cache_drop_idle(rp_weight_cache *cache);

// These allocate and free host memory for an object, as rp_slabs_alloc() does.
void *rp_weight_cache_alloc(rp_weight_cache *cache, size_t size, bool is_lasting);
void rp_weight_cache_free(rp_weight_cache *cache, void *object);

#endif
