#include "backend/weights/weight_cache.h"

#include "base/budget.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

typedef struct entry {
    rp_recency_link link; // Among the idle objects.
    rp_hash key;
    void *object; // NULL while a thread has a claim on the key.
    size_t size;
    size_t references;
    bool is_lasting;
} entry;

// The lock also guards each cache's count of users.
static struct {
    rp_mutex lock;
    rp_table caches;
} registry = {.lock = RP_MUTEX_INITIALIZER};

static rp_weight_cache *enroll(const rp_model *model, rp_hash identity,
                               void (*destroy)(void *object))
{
    rp_weight_cache *cache = rp_alloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->identity = model ? identity : rp_table_key_of(cache);
    if (rp_table_add(&registry.caches, cache->identity, cache) != RP_OK) {
        rp_free(cache);
        return NULL;
    }
    cache->destroy = destroy;
    cache->keeps_idle = model;
    rp_mutex_init(&cache->lock);
    rp_condition_init(&cache->settled);
    return cache;
}

rp_status rp_weight_cache_open(const rp_model *model, rp_hash packer, void (*destroy)(void *object),
                               rp_weight_cache **out_cache)
{
    rp_hash identity = packer;
    rp_hash_number(&identity, (intptr_t)model);
    rp_mutex_lock(&registry.lock);
    *out_cache = rp_table_find(&registry.caches, identity);
    if (!*out_cache)
        *out_cache = enroll(model, identity, destroy);
    if (*out_cache)
        (*out_cache)->users++;
    rp_mutex_unlock(&registry.lock);
    return *out_cache ? RP_OK : RP_ERROR_MEMORY;
}

void rp_weight_cache_close(rp_weight_cache *cache)
{
    if (!cache)
        return;
    rp_mutex_lock(&registry.lock);
    bool is_last = --cache->users == 0;
    if (is_last)
        rp_table_remove(&registry.caches, cache->identity);
    if (registry.caches.count == 0)
        rp_table_free(&registry.caches);
    rp_mutex_unlock(&registry.lock);
    if (!is_last)
        return;
    rp_weight_cache_drop_idle(cache);
    rp_table_free(&cache->by_key);
    rp_table_free(&cache->by_object);
    rp_condition_destroy(&cache->settled);
    rp_mutex_destroy(&cache->lock);
    rp_free(cache);
}

static rp_status claim(rp_weight_cache *cache, rp_hash key)
{
    entry *added = rp_alloc(1, sizeof *added);
    if (!added)
        return RP_ERROR_MEMORY;
    *added = (entry){.key = key, .references = 1};
    rp_status status = rp_table_add(&cache->by_key, key, added);
    if (status == RP_OK)
        rp_log_postpone(); // The callback might run a session that waits for this key.
    else
        rp_free(added);
    return status;
}

static void wake(rp_weight_cache *cache, const entry *idle)
{
    rp_recency_remove(&cache->idle, &idle->link);
    cache->idle_bytes -= idle->size;
}

static rp_status find_or_claim(rp_weight_cache *cache, rp_hash key, void **out_object)
{
    entry *found;
    while ((found = rp_table_find(&cache->by_key, key)) && !found->object)
        RP_TRY(rp_budget_wait(&cache->settled, &cache->lock));
    if (!found)
        return claim(cache, key);
    if (found->references++ == 0)
        wake(cache, found);
    *out_object = found->object;
    return RP_OK;
}

rp_status rp_weight_cache_acquire(rp_weight_cache *cache, rp_hash key, void **out_object)
{
    *out_object = NULL;
    rp_mutex_lock(&cache->lock);
    rp_status status = find_or_claim(cache, key, out_object);
    rp_mutex_unlock(&cache->lock);
    return status;
}

static void forget(rp_weight_cache *cache, entry *old)
{
    rp_table_remove(&cache->by_key, old->key);
    rp_table_remove(&cache->by_object, rp_table_key_of(old->object));
    cache->bytes -= old->size;
    rp_free(old);
}

rp_status rp_weight_cache_publish(rp_weight_cache *cache, rp_hash key, void *object, size_t size,
                                  bool is_lasting)
{
    rp_mutex_lock(&cache->lock);
    entry *claimed = rp_table_find(&cache->by_key, key);
    rp_status status = rp_table_add(&cache->by_object, rp_table_key_of(object), claimed);
    if (status == RP_OK) {
        claimed->object = object;
        claimed->size = size;
        claimed->is_lasting = is_lasting && cache->keeps_idle;
        cache->bytes += size;
        rp_condition_broadcast(&cache->settled);
    }
    rp_mutex_unlock(&cache->lock);
    if (status == RP_OK)
        rp_log_resume();
    return status;
}

void rp_weight_cache_abandon(rp_weight_cache *cache, rp_hash key)
{
    rp_mutex_lock(&cache->lock);
    forget(cache, rp_table_find(&cache->by_key, key));
    rp_condition_broadcast(&cache->settled);
    rp_mutex_unlock(&cache->lock);
    rp_log_resume();
}

// The caller holds the lock. This gives it up while the object is destroyed, since that may call a
// driver.
static void destroy_entry(rp_weight_cache *cache, entry *old)
{
    void *object = old->object;
    forget(cache, old);
    rp_mutex_unlock(&cache->lock);
    if (cache->destroy)
        cache->destroy(object);
    else
        rp_weight_cache_free(cache, object);
    rp_mutex_lock(&cache->lock);
}

static void destroy_oldest_idle(rp_weight_cache *cache)
{
    entry *oldest = (entry *)cache->idle.oldest;
    wake(cache, oldest);
    destroy_entry(cache, oldest);
}

void rp_weight_cache_release(rp_weight_cache *cache, const void *object)
{
    rp_mutex_lock(&cache->lock);
    cache->most_bytes_in_use = RP_MAX(cache->most_bytes_in_use, cache->bytes - cache->idle_bytes);
    entry *found = rp_table_find(&cache->by_object, rp_table_key_of(object));
    bool is_last = --found->references == 0;
    if (is_last && found->is_lasting) {
        rp_recency_add(&cache->idle, &found->link);
        cache->idle_bytes += found->size;
    } else if (is_last) {
        destroy_entry(cache, found);
    }
    while (cache->idle_bytes > cache->most_bytes_in_use)
        destroy_oldest_idle(cache);
    rp_mutex_unlock(&cache->lock);
}

void rp_weight_cache_drop_idle(rp_weight_cache *cache)
{
    rp_mutex_lock(&cache->lock);
    while (cache->idle.oldest)
        destroy_oldest_idle(cache);
    rp_mutex_unlock(&cache->lock);
}

void *rp_weight_cache_alloc(rp_weight_cache *cache, size_t size, bool is_lasting)
{
    rp_mutex_lock(&cache->lock);
    void *object = rp_slabs_alloc(&cache->slabs, size, is_lasting);
    rp_mutex_unlock(&cache->lock);
    return object;
}

void rp_weight_cache_free(rp_weight_cache *cache, void *object)
{
    rp_mutex_lock(&cache->lock);
    rp_slabs_free(&cache->slabs, object);
    rp_mutex_unlock(&cache->lock);
}
