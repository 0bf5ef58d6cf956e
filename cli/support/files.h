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

// Reads a number of up to four bytes, or gives 0 if it lies past the end.
uint32_t read_little_endian(bytes file, uint64_t offset, size_t size);

// Returns the last dot of a file's name and what follows it, or else the empty end of `path`.
const char *find_extension(const char *path);

bool is_folder(const char *path);

// Makes the folders on the way to a file, as far as it can.
void make_folders(const char *path);

// Whether the path is "-".
bool is_standard_input(const char *path);

// Opens a file, a pipe or standard input for reading.
FILE *open_input(const char *path);

// Returns `start`, and then up to `most` bytes in all from `stream`, in scratch memory.
bytes read_more(FILE *stream, const char *path, bytes start, size_t most);

// Reads a file or a pipe into scratch memory.
bytes read_file(const char *path);

// Before any work, a command declares each file that it will read or write. An output is refused if
// it is one of the inputs or another output, or cannot be created.
void declare_input_file(const char *path);
void declare_output_file(const char *path);
// Checks an output as above, but keeps no record of it, since a stream has no end of them.
void check_output_file(const char *path);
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
