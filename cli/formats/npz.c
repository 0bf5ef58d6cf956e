// NumPy's archives: a ZIP file with a .npy member for each array, which may be deflated.
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "formats/formats.h"
#include "support/scratch.h"

// The offsets of the fields in the three kinds of record, and the size of each one's fixed part.
enum {
    END_DIRECTORY_OFFSET = 16,
    END_SIZE = 22,

    ENTRY_METHOD = 10,
    ENTRY_CRC = 16,
    ENTRY_STORED_SIZE = 20,
    ENTRY_FULL_SIZE = 24,
    ENTRY_NAME_SIZE = 28,
    ENTRY_EXTRA_SIZE = 30,
    ENTRY_COMMENT_SIZE = 32,
    ENTRY_HEADER_OFFSET = 42,
    ENTRY_SIZE = 46,

    HEADER_NAME_SIZE = 26,
    HEADER_EXTRA_SIZE = 28,
    HEADER_SIZE = 30,
};

enum {
    STORED = 0,
    MOST_RATIO = 1032, // Deflate cannot shrink anything by more than this.
};

static const char damaged[] = "the archive is damaged";

typedef struct archive {
    word_list names;   // Those of the arrays, without ".npy".
    uint64_t *entries; // Where the directory describes each.
} archive;

static bool has_record(bytes file, uint64_t at, size_t size, const char *signature)
{
    return at + size <= file.size && memcmp(file.data + at, signature, 4) == 0;
}

static const char *list_arrays(bytes file, archive *out_archive)
{
    *out_archive = (archive){0};
    if (!has_record(file, 0, 4, "PK\3\4") && !has_record(file, 0, 4, "PK\5\6"))
        return "expected an archive, but the file does not start as numpy.savez() starts one";
    uint64_t end = file.size;
    while (end > 0 && !has_record(file, end - 1, END_SIZE, "PK\5\6"))
        end--;
    if (!end--)
        return "the archive ends early";
    uint64_t at = read_little_endian(file, end + END_DIRECTORY_OFFSET, 4);
    if (at == UINT32_MAX)
        return "the archive is over 2 GiB: save the array as .npy";
    while (has_record(file, at, ENTRY_SIZE, "PK\1\2")) {
        uint32_t length = read_little_endian(file, at + ENTRY_NAME_SIZE, 2);
        if (at + ENTRY_SIZE + length > file.size)
            return damaged;
        const char *name = (const char *)file.data + at + ENTRY_SIZE;
        if (length >= 4 && memcmp(name + length - 4, ".npy", 4) == 0) {
            size_t count = out_archive->names.count;
            out_archive->entries = scratch_extend(out_archive->entries, count, sizeof at);
            out_archive->entries[count] = at;
            add_word(&out_archive->names, memcpy(scratch_alloc(length, 1), name, length - 4));
        }
        at += ENTRY_SIZE + length + read_little_endian(file, at + ENTRY_EXTRA_SIZE, 2) +
              read_little_endian(file, at + ENTRY_COMMENT_SIZE, 2);
    }
    return NULL;
}

static size_t find_array(const word_list *names, const rp_port *port)
{
    size_t index = find_word(names, port->name);
    return index == names->count && port->alias ? find_word(names, port->alias) : index;
}

bool npz_names_among_others(bytes file, const rp_port *port)
{
    archive arrays;
    return !list_arrays(file, &arrays) && arrays.names.count > 1 &&
           find_array(&arrays.names, port) < arrays.names.count;
}

static bool inflate_whole(bytes stored, uint8_t *data, uint32_t size)
{
    z_stream stream = {
        .next_in = stored.data, .avail_in = (uInt)stored.size, .next_out = data, .avail_out = size};
    bool is_whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK &&
                    inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
    inflateEnd(&stream);
    return is_whole;
}

static const char *read_member(bytes file, uint64_t entry, const rp_port *port,
                               rp_tensor **out_tensor)
{
    uint32_t method = read_little_endian(file, entry + ENTRY_METHOD, 2);
    uint32_t stored_size = read_little_endian(file, entry + ENTRY_STORED_SIZE, 4);
    uint32_t size = read_little_endian(file, entry + ENTRY_FULL_SIZE, 4);
    uint64_t header = read_little_endian(file, entry + ENTRY_HEADER_OFFSET, 4);
    uint64_t start = header + HEADER_SIZE + read_little_endian(file, header + HEADER_NAME_SIZE, 2) +
                     read_little_endian(file, header + HEADER_EXTRA_SIZE, 2);
    if (method != STORED && method != Z_DEFLATED)
        return "the array is not compressed as numpy.savez_compressed() does it";
    if (size == UINT32_MAX)
        return "the array is over 2 GiB: save it as .npy";
    if (start + stored_size > file.size || size / MOST_RATIO > stored_size)
        return damaged;

    bytes member = {file.data + start, stored_size};
    uint8_t *inflated = NULL;
    if (method == Z_DEFLATED) {
        if (!(inflated = malloc((size_t)size + 1)))
            return format("there is no memory for the array's %u bytes", size);
        member = (bytes){inflated, inflate_whole(member, inflated, size) ? size : 0};
    }
    bool is_intact = member.size == size && crc32(0, member.data, (uInt)member.size) ==
                                                read_little_endian(file, entry + ENTRY_CRC, 4);
    const char *problem = is_intact ? read_npy(member, port, NULL, out_tensor) : damaged;
    free(inflated);
    return problem;
}

const char *read_npz(bytes file, const rp_port *port, const file_settings *settings,
                     rp_tensor **out_tensor)
{
    (void)settings;
    archive arrays;
    const char *problem = list_arrays(file, &arrays);
    if (problem)
        return problem;
    size_t index = arrays.names.count == 1 ? 0 : find_array(&arrays.names, port);
    if (!arrays.entries)
        return "the archive has no arrays";
    if (index == arrays.names.count)
        return format("expected an array named '%s', or only one array, but the archive has %s",
                      port->name, enumerate(&arrays.names));
    return read_member(file, arrays.entries[index], port, out_tensor);
}
