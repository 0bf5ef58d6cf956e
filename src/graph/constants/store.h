// Where a model's constants lie, and what is remembered of them for all plans of all its sessions.
#ifndef RP_GRAPH_CONSTANTS_STORE_H
#define RP_GRAPH_CONSTANTS_STORE_H

#include "base/containers/memo.h"
#include "graph/constants/weight_file.h"

typedef struct rp_constant_store {
    rp_weight_file *files;
    rp_memo facts;  // What passes and importers have found out by looking at weights.
    rp_memo tables; // The elements of constants that planning reads, or of which it takes parts.
} rp_constant_store;

void rp_store_init(rp_constant_store *store);
void rp_store_free(rp_constant_store *store);

// Opens a file as rp_weight_file_open() does, for the life of the store. Only loading may do this.
rp_status rp_store_open_file(rp_constant_store *store, const char *path, bool is_mapped,
                             rp_weight_file **out_file);

// These do what their namesakes in weight_file.h do, for bytes in any of the files or in none.
bool rp_store_is_present(const rp_constant_store *store, const void *data, size_t size);
rp_status rp_store_fetch(const rp_constant_store *store, const void *data, size_t size);
rp_status rp_store_copy(const rp_constant_store *store, const void *data, size_t size, void *out);

// Brings all of the files into memory, for code that walks over a whole model.
rp_status rp_store_fetch_all(const rp_constant_store *store);

// The memory that the files and the memos take.
uint64_t rp_store_bytes(const rp_constant_store *store);

#endif
