// What a model remembers of its constants, for all plans of all its sessions.
#ifndef RP_GRAPH_CONSTANTS_STORE_H
#define RP_GRAPH_CONSTANTS_STORE_H

#include "base/containers/memo.h"

typedef struct rp_constant_store {
    rp_memo facts;  // What passes and importers have found out by looking at weights.
    rp_memo tables; // The elements of constants that planning reads, or of which it takes parts.
} rp_constant_store;

static inline void rp_constant_store_init(rp_constant_store *store)
{
    rp_memo_init(&store->facts, 2 << 20); // That is room for some 30,000.
    rp_memo_init(&store->tables, 8 << 20);
}

static inline void rp_constant_store_free(rp_constant_store *store)
{
    rp_memo_free(&store->facts);
    rp_memo_free(&store->tables);
}

#endif
