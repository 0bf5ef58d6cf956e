#include "graph/constants/store.h"

#include <string.h>

#include "base/error.h"

void rp_store_init(rp_constant_store *store)
{
    store->files = NULL;
    rp_memo_init(&store->facts, 2 << 20); // That is room for some 30,000.
    rp_memo_init(&store->tables, 8 << 20);
}

void rp_store_free(rp_constant_store *store)
{
    for (rp_weight_file *file = store->files, *next; file; file = next) {
        next = file->next;
        rp_weight_file_close(file);
    }
    rp_memo_free(&store->facts);
    rp_memo_free(&store->tables);
}

rp_status rp_store_open_file(rp_constant_store *store, const char *path, bool is_mapped,
                             rp_weight_file **out_file)
{
    RP_TRY(rp_weight_file_open(path, is_mapped, out_file));
    (*out_file)->next = store->files;
    store->files = *out_file;
    return RP_OK;
}

static rp_weight_file *find_file(const rp_constant_store *store, const void *data)
{
    rp_weight_file *file = store->files;
    while (file && (uintptr_t)data - (uintptr_t)file->contents.data >= file->contents.size)
        file = file->next;
    return file;
}

bool rp_store_is_present(const rp_constant_store *store, const void *data, size_t size)
{
    const rp_weight_file *file = find_file(store, data);
    return !file || rp_weight_file_is_present(file, data, size);
}

rp_status rp_store_fetch(const rp_constant_store *store, const void *data, size_t size)
{
    rp_weight_file *file = find_file(store, data);
    return file ? rp_weight_file_fetch(file, data, size) : RP_OK;
}

rp_status rp_store_copy(const rp_constant_store *store, const void *data, size_t size, void *out)
{
    const rp_weight_file *file = find_file(store, data);
    if (file)
        return rp_weight_file_copy(file, data, size, out);
    memcpy(out, data, size);
    return RP_OK;
}

rp_status rp_store_fetch_all(const rp_constant_store *store)
{
    for (rp_weight_file *file = store->files; file; file = file->next)
        RP_TRY(rp_weight_file_fetch(file, file->contents.data, file->contents.size));
    return RP_OK;
}

uint64_t rp_store_bytes(const rp_constant_store *store)
{
    uint64_t bytes = store->facts.bytes + store->tables.bytes;
    for (const rp_weight_file *file = store->files; file; file = file->next)
        bytes += file->present_bytes;
    return bytes;
}
