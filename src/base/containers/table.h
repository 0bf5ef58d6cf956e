// A table of pointers by hash.
#ifndef RP_BASE_CONTAINERS_TABLE_H
#define RP_BASE_CONTAINERS_TABLE_H

#include "base/containers/hash.h"
#include "redpoll/status.h"

// A zeroed struct is an empty table.
typedef struct rp_table {
    struct rp_table_slot *slots;
    size_t count, capacity;
} rp_table;

// Gives the key's value, or NULL if the key is absent.
void *rp_table_find(const rp_table *table, rp_hash key);

// `key` must be new to the table, and `value` is not NULL.
rp_status rp_table_add(rp_table *table, rp_hash key, void *value);

// Does nothing if the key is absent.
void rp_table_remove(rp_table *table, rp_hash key);

void rp_table_free(rp_table *table);

// The key for an object's identity.
rp_hash rp_table_key_of(const void *address);

#endif
