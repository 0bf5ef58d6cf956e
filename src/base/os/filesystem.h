// The system's files and folders. A call that fails sets errno, and no message. Most of the library
// wants base/file.h instead, which reads and writes whole files and explains its failures.
#ifndef RP_BASE_OS_FILESYSTEM_H
#define RP_BASE_OS_FILESYSTEM_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum rp_file_kind {
    RP_FILE_REGULAR,
    RP_FILE_FOLDER,
    RP_FILE_SPECIAL, // A pipe, a socket or a device.
} rp_file_kind;

typedef struct rp_file_info {
    rp_file_kind kind;
    uint64_t size;
    int64_t modified; // By rp_clock_date().
    long modified_nanoseconds;
    // When the contents, the name, the links or the access last changed, in nanoseconds.
    uint64_t status_time;
    double age;      // The seconds between now and that time or `modified`, whichever is nearer.
    uint64_t serial; // Tells the file from the others in its file system.
    uint64_t links;
    uint64_t access; // A digest of the owner, the group and the permissions.
} rp_file_info;

bool rp_path_exists(const char *path);
bool rp_path_describe(const char *path, rp_file_info *out_info);
bool rp_path_remove(const char *path);

// Sets a file's time of modification to the present.
bool rp_path_touch(const char *path);

// Gives the absolute path of an existing file, with every symbolic link followed.
bool rp_path_resolve(const char *path, char out_path[PATH_MAX]);

// Creates a folder that only its owner may enter.
bool rp_folder_create(const char *path);

// Calls `visit` with the name of each entry of a folder, in no particular order.
bool rp_folder_list(const char *path, void (*visit)(void *context, const char *name),
                    void *context);

// Makes the threads and processes that would change a file in the folder of `path` take turns.
// After some seconds, or on a file system that has no locks, the caller goes on without the lock.
int rp_file_lock_folder(const char *path);
void rp_file_unlock_folder(int lock);

// Opens a file for reading, and never waits, even for a pipe. Returns -1 if it fails.
int rp_descriptor_open(const char *path);
void rp_descriptor_close(int descriptor);
bool rp_descriptor_describe(int descriptor, rp_file_info *out_info);

// Reads from `offset` until it has `size` bytes or the file ends. Returns how many it read, or -1.
ptrdiff_t rp_descriptor_read_at(int descriptor, uint64_t offset, void *data, size_t size);

// Writes all of the bytes.
bool rp_descriptor_write(int descriptor, const void *data, size_t size);

// Maps the start of a file, read-only, or returns NULL. The mapping outlives the descriptor.
const void *rp_descriptor_map(int descriptor, size_t size);
void rp_mapping_release(const void *data, size_t size);

#endif
