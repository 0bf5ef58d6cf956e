// A model's file, or one of its external data, of which the large tensors stay on the disk.
//
// The whole file has a range of addresses, so parsers work on it as on any bytes. The pages that
// are *present* are a private copy. The others are a mapping of the file that the library never
// reads, since it would change with the file, and raise SIGBUS if that shrank. Their bytes are read
// through a descriptor instead, and are used only if the file has not been written to. Renaming
// another file over it, or deleting it, does no harm.
//
// Once the model has loaded, every call is thread-safe.
#ifndef RP_GRAPH_CONSTANTS_WEIGHT_FILE_H
#define RP_GRAPH_CONSTANTS_WEIGHT_FILE_H

#include <stdatomic.h>

#include "base/file.h"
#include "base/os/lock.h"

enum {
    RP_SMALLEST_SKIPPED_TENSOR = 32 << 10 // In bytes. Smaller ones are read as the model loads.
};

typedef struct rp_weight_file {
    struct rp_weight_file *next; // Among the model's files.
    char *path;
    rp_file_contents contents;
    atomic_size_t present_bytes; // The memory that the file takes.

    // If `pages` is NULL, all of `contents` may be read, and these fields are not used.
    atomic_uchar *pages; // The state of each.
    size_t page_size;
    rp_mutex lock; // Is held while pages are made present.
    int descriptor;
    rp_file_info info; // As it was when the file was opened.
} rp_weight_file;

// A small file is read at once, and so is one whose next change might go unnoticed. With
// `is_mapped`, the caller promises that the file will not change, and it is all read in place.
rp_status rp_weight_file_open(const char *path, bool is_mapped, rp_weight_file **out_file);
void rp_weight_file_close(rp_weight_file *file);

// The calls below take an address in the file's contents.

bool rp_weight_file_is_present(const rp_weight_file *file, const void *data, size_t size);

// Makes a range present, for as long as the file is open.
rp_status rp_weight_file_fetch(rp_weight_file *file, const void *data, size_t size);

// Copies a range, present or not.
rp_status rp_weight_file_copy(const rp_weight_file *file, const void *data, size_t size, void *out);

// Loading marks the large tensors as skipped, and then makes all else present.
void rp_weight_file_skip(rp_weight_file *file, const void *data, size_t size);
rp_status rp_weight_file_fetch_unskipped(rp_weight_file *file);

#endif
