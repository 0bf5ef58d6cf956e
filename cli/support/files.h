// Paths, and whole files in and out. A failure ends the program with a message.
#ifndef CLI_SUPPORT_FILES_H
#define CLI_SUPPORT_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef struct bytes {
    const uint8_t *data;
    size_t size;
} bytes;

// Returns the last dot of a file's name and what follows it, or else the empty end of `path`.
const char *find_extension(const char *path);

bool is_folder(const char *path);

// Makes the folders on the way to a file, as far as it can.
void make_folders(const char *path);

// Reads a file or a pipe into scratch memory.
bytes read_file(const char *path);

// Before any work, a command declares each file that it will read or write. An output is refused if
// it is one of the inputs or another output, or cannot be created.
void declare_input_file(const char *path);
void declare_output_file(const char *path);
// Declares an output that may be read-only, in which case it is left as it is.
void declare_cache_file(const char *path);

// A file that takes the place of `path` only once it is complete.
typedef struct draft {
    FILE *stream;
    const char *path;
    struct rp_draft *file; // It is NULL for a pipe or device, which is written directly.
} draft;

draft draft_open(const char *path);
// Puts the file in place; or, if `problem` is not NULL, discards it and fails with that text.
void draft_close(draft *file, const char *problem);

#endif
