#include "model/zip.h"

#include <string.h>

#include "base/dtype.h"

// The offsets of the fields in the three kinds of record, and the size of each one's fixed part.
enum {
    END_DIRECTORY_SIZE = 12,
    END_DIRECTORY_OFFSET = 16,
    END_COMMENT_SIZE = 20,
    END_SIZE = 22,

    ENTRY_FLAGS = 8,
    ENTRY_METHOD = 10,
    ENTRY_STORED_SIZE = 20,
    ENTRY_NAME_SIZE = 28,
    ENTRY_EXTRA_SIZE = 30,
    ENTRY_COMMENT_SIZE = 32,
    ENTRY_HEADER_OFFSET = 42,
    ENTRY_SIZE = 46,

    HEADER_NAME_SIZE = 26,
    HEADER_EXTRA_SIZE = 28,
    HEADER_SIZE = 30,

    FLAG_ENCRYPTED = 1,
};

static uint64_t short_at(const uint8_t *record, size_t offset)
{
    return (uint64_t)rp_load_integer(RP_UINT16, record + offset, 0);
}

static uint64_t long_at(const uint8_t *record, size_t offset)
{
    return (uint64_t)rp_load_integer(RP_UINT32, record + offset, 0);
}

static bool is_in_file(const rp_model *model, uint64_t position, uint64_t size)
{
    return position <= model->size && size <= model->size - position;
}

// Returns NULL if the bytes are not in the file, or cannot be read.
static const uint8_t *bytes_at(const rp_model *model, uint64_t position, uint64_t size)
{
    if (!is_in_file(model, position, size))
        return NULL;
    const uint8_t *bytes = model->bytes + position;
    return rp_store_fetch(model->constants, bytes, (size_t)size) == RP_OK ? bytes : NULL;
}

static const uint8_t *record_at(const rp_model *model, uint64_t position, size_t size,
                                const char *signature)
{
    const uint8_t *record = bytes_at(model, position, size);
    return record && memcmp(record, signature, 4) == 0 ? record : NULL;
}

// Only a comment may follow the end record. The directory comes just before that record, which
// tells whether the offsets count from the start of the file or of the archive.
rp_zip rp_zip_open(const rp_model *model)
{
    for (size_t comment = 0; comment <= UINT16_MAX && END_SIZE + comment <= model->size;
         comment++) {
        uint64_t position = model->size - END_SIZE - comment;
        const uint8_t *end = record_at(model, position, END_SIZE, "PK\5\6");
        if (!end || short_at(end, END_COMMENT_SIZE) > comment)
            continue;
        uint64_t size = long_at(end, END_DIRECTORY_SIZE);
        uint64_t offset = long_at(end, END_DIRECTORY_OFFSET);
        if (size + offset <= position)
            return (rp_zip){model, position - size - offset, position - size, position};
    }
    return (rp_zip){model};
}

static const uint8_t *find_data(const rp_zip *zip, const uint8_t *entry)
{
    uint64_t position = zip->origin + long_at(entry, ENTRY_HEADER_OFFSET);
    const uint8_t *header = record_at(zip->model, position, HEADER_SIZE, "PK\3\4");
    if (!header || short_at(entry, ENTRY_METHOD) || short_at(entry, ENTRY_FLAGS) & FLAG_ENCRYPTED)
        return NULL;
    position +=
        HEADER_SIZE + short_at(header, HEADER_NAME_SIZE) + short_at(header, HEADER_EXTRA_SIZE);
    return is_in_file(zip->model, position, long_at(entry, ENTRY_STORED_SIZE))
               ? zip->model->bytes + position
               : NULL;
}

bool rp_zip_take(rp_zip *zip, rp_zip_member *out_member)
{
    const uint8_t *entry =
        zip->next < zip->end ? record_at(zip->model, zip->next, ENTRY_SIZE, "PK\1\2") : NULL;
    if (!entry)
        return false;
    uint64_t name_size = short_at(entry, ENTRY_NAME_SIZE);
    const uint8_t *name = bytes_at(zip->model, zip->next + ENTRY_SIZE, name_size);
    zip->next += ENTRY_SIZE + name_size + short_at(entry, ENTRY_EXTRA_SIZE) +
                 short_at(entry, ENTRY_COMMENT_SIZE);
    *out_member = (rp_zip_member){(const char *)name, (int)name_size, find_data(zip, entry),
                                  (size_t)long_at(entry, ENTRY_STORED_SIZE)};
    return name != NULL;
}
