// Reading and writing whole files.
#ifndef RP_BASE_FILE_H
#define RP_BASE_FILE_H

#include <stddef.h>
#include <stdint.h>

#include "redpoll/status.h"

// A file's bytes, read-only. A zeroed struct is an empty file.
typedef struct rp_mapped_file {
    const uint8_t *data;
    size_t size;
} rp_mapped_file;

rp_status rp_file_map(const char *path, rp_mapped_file *out_file);
void rp_file_unmap(rp_mapped_file *file);

// If the bytes lie in a file that rp_file_map() mapped, they stop counting as the process's memory
// until they are read again. Does nothing to any other memory.
void rp_file_drop_pages(const void *data, size_t size);

// Writes a new file beside `path` and renames it, so that readers see the old or the new, whole.
// The new one has the old one's permissions.
rp_status rp_file_replace(const char *path, const void *data, size_t size);

// Makes the folders on the way to `path`, as far as it can. The text is as it was on return.
void rp_file_make_folders(char *path);

// Has those who would change a file in the folder of `path` take turns, whether threads or
// processes. After some seconds, or on a file system with no locks, it goes on without one.
int rp_file_lock_folder(const char *path);
void rp_file_unlock_folder(int lock);

#endif
