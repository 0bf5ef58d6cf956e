// Reading and writing whole files.
#ifndef RP_BASE_FILE_H
#define RP_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/os/filesystem.h"
#include "redpoll/status.h"

// A file's bytes, read-only. A zeroed struct is an empty file.
typedef struct rp_file_contents {
    const uint8_t *data;
    size_t size;
    bool is_mapped;
} rp_file_contents;

// Copies a file into memory, so that nothing that later happens to the file matters.
rp_status rp_file_read(const char *path, rp_file_contents *out_file);
// Maps a file. That takes no memory, but the bytes change with the file, and if the file shrinks,
// reading past its new end raises SIGBUS.
rp_status rp_file_map(const char *path, rp_file_contents *out_file);
void rp_file_free(rp_file_contents *file);

// If the bytes lie in a file that rp_file_map() mapped, they stop counting as the process's memory
// until they are read again. Does nothing to any other memory.
void rp_file_drop_pages(const void *data, size_t size);

// Writes a file through a draft (see os/draft.h), so that readers see the old file or the new one,
// whole.
rp_status rp_file_replace(const char *path, const void *data, size_t size);

// Makes the folders on the way to `path`, as far as it can. It writes to `path` as it goes, and
// restores it before it returns.
void rp_file_make_folders(char *path);

#endif
