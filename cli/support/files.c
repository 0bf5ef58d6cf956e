#include "support/files.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/draft.h"
#include "support/console.h"
#include "support/scratch.h"

typedef struct declared_file {
    const char *path;
    const char *role;
    const char *identity;
} declared_file;

// This is a tree for tsearch(), since a folder may have very many files.
static void *declared_files;

static _Noreturn void fail_on(const char *action, const char *path, const char *reason)
{
    fail("cannot %s '%s': %s", action, path, reason);
}

uint32_t read_little_endian(bytes file, uint64_t offset, size_t size)
{
    uint32_t number = 0;
    if (offset + size <= file.size)
        memcpy(&number, file.data + offset, size);
    return number;
}

const char *find_extension(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : strchr(path, '\0');
}

bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

void make_folders(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(format("%.*s", (int)(slash - path), path), 0777);
}

bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0;
}

FILE *open_input(const char *path)
{
    FILE *stream = is_standard_input(path) ? stdin : fopen(path, "rb");
    if (!stream)
        fail_on("read", path, strerror(errno));
    return stream;
}

bytes read_more(FILE *stream, const char *path, bytes start, size_t most)
{
    struct stat info;
    if (fstat(fileno(stream), &info) != 0)
        fail_on("read", path, strerror(errno));
    if ((uintmax_t)info.st_size >= PTRDIFF_MAX)
        fail_on("read", path, strerror(EFBIG));

    bytes contents = start.size ? start : (bytes){(const uint8_t *)"", 0};
    for (size_t capacity = (size_t)info.st_size + start.size + 1;
         !feof(stream) && contents.size < most; capacity *= 2) {
        capacity = capacity < most ? capacity : most;
        uint8_t *data = memcpy(scratch_alloc(capacity, 1), contents.data, contents.size);
        contents.size += fread(data + contents.size, 1, capacity - contents.size, stream);
        contents.data = data;
        if (ferror(stream))
            fail_on("read", path, strerror(errno));
    }
    return contents;
}

bytes read_file(const char *path)
{
    FILE *stream = fopen(path, "rb");
    if (!stream)
        fail_on("read", path, strerror(errno));
    bytes contents = read_more(stream, path, (bytes){0}, SIZE_MAX);
    fclose(stream);
    return contents;
}

// Resolves links, also in the folder of a file that does not exist yet.
static const char *resolve(const char *path)
{
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return format("%s", resolved);
    if (realpath(dirname(format("%s", path)), resolved))
        return format("%s/%s", resolved, basename(format("%s", path)));
    return path;
}

static int compare_identities(const void *a, const void *b)
{
    return strcmp(((const declared_file *)a)->identity, ((const declared_file *)b)->identity);
}

// Returns an earlier declaration of the same file, or NULL. Pipes and devices are never the same.
static const declared_file *declare(const char *path, const char *role, bool is_kept)
{
    struct stat info;
    bool exists = (is_standard_input(path) ? fstat(STDIN_FILENO, &info) : stat(path, &info)) == 0;
    if (exists && !S_ISREG(info.st_mode))
        return NULL;
    declared_file *file = scratch_alloc(1, sizeof *file);
    *file =
        (declared_file){path, role,
                        exists ? format("%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino)
                               : format("=%s", resolve(path))};
    declared_file *const *found = is_kept ? tsearch(file, &declared_files, compare_identities)
                                          : tfind(file, &declared_files, compare_identities);
    if (!found && is_kept)
        fail_on("take", path, strerror(ENOMEM));
    return !found || *found == file ? NULL : *found;
}

static _Noreturn void refuse_overwrite(const char *output, const char *role, const char *path)
{
    fail_usage("writing '%s' would overwrite the %s '%s': choose another name", output, role, path);
}

void declare_input_file(const char *path)
{
    const declared_file *earlier = declare(path, "input", true);
    if (earlier && strcmp(earlier->role, "output") == 0)
        refuse_overwrite(earlier->path, "input", path);
}

static void claim_output(const char *path, bool is_kept)
{
    const declared_file *earlier = declare(path, "output", is_kept);
    if (earlier)
        refuse_overwrite(path, earlier->role, earlier->path);
}

static void check_writable(const char *path)
{
    if (is_folder(path))
        fail_on("write", path, strerror(EISDIR));
    if (access(path, W_OK) != 0 &&
        (errno != ENOENT || access(dirname(format("%s", path)), W_OK) != 0))
        fail_on("write", path, strerror(errno));
}

void declare_cache_file(const char *path)
{
    claim_output(path, true);
}

void declare_output_file(const char *path)
{
    claim_output(path, true);
    check_writable(path);
}

void check_output_file(const char *path)
{
    claim_output(path, false);
    check_writable(path);
}

draft draft_open(const char *path)
{
    draft file = {.path = path};
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) {
        file.stream = fopen(path, "wb");
    } else {
        file.file = scratch_alloc(1, sizeof *file.file);
        if (rp_draft_open(resolve(path), file.file))
            file.stream = fdopen(dup(file.file->descriptor), "wb");
    }
    if (!file.stream)
        fail_on("write", path, strerror(errno));
    return file;
}

void draft_close(draft *file, const char *problem)
{
    if (ferror(file->stream) || fflush(file->stream) != 0)
        problem = strerror(errno);
    if (fclose(file->stream) != 0 && !problem)
        problem = strerror(errno);
    if (file->file && problem)
        rp_draft_discard(file->file);
    else if (file->file && !rp_draft_commit(file->file))
        problem = strerror(errno);
    if (problem)
        fail_on("write", file->path, problem);
}
