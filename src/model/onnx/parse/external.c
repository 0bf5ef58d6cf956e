// Weights that lie in files beside the model.
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/os/filesystem.h"
#include "model/onnx/parse/parser.h"

// Returns the text under `key`, or "" if there is none, or NULL if memory runs out.
static const char *find_entry(rp_onnx_parser *parser, rp_proto tensor, const char *key)
{
    for (rp_proto entry; rp_proto_take_numbered(&tensor, TENSOR_EXTERNAL_DATA, &entry);) {
        if (rp_proto_is_text(rp_proto_field(entry, ENTRY_KEY), key))
            return rp_onnx_parse_text(parser, entry, ENTRY_VALUE);
    }
    return "";
}

// Leaves `value` as it is if the key is absent.
static rp_status find_number(rp_onnx_parser *parser, rp_proto tensor, const char *key,
                             uint64_t *value)
{
    const char *text = find_entry(parser, tensor, key);
    if (!text)
        return RP_ERROR_MEMORY;
    if (strspn(text, "0123456789") != strlen(text))
        return rp_fail(RP_ERROR_FORMAT, "the %s of its external data is '%s'", key, text);
    if (*text)
        *value = strtoull(text, NULL, 10);
    return RP_OK;
}

static bool climbs_out(const char *location)
{
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return *location == '/';
}

// Whether the real path `path` is under `other`, or, if that is a file, under its folder.
static bool is_under(const char *path, const char *other, bool is_file)
{
    char folder[PATH_MAX];
    if (!other || !rp_path_resolve(other, folder))
        return false;
    size_t length = strlen(folder);
    while (length && is_file && folder[length - 1] != '/')
        length--;
    if (length && folder[length - 1] == '/')
        length--;
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

static rp_status fail_outside(const rp_onnx_parser *parser, const char *location)
{
    if (parser->options->data_root)
        return rp_fail(RP_ERROR_FORMAT,
                       "its external data '%s' lies outside the model's folder, and outside '%s'",
                       location, parser->options->data_root);
    return rp_fail(RP_ERROR_FORMAT,
                   "its external data '%s' lies outside the model's folder: if you trust the "
                   "model, name a folder that holds that file as the data root",
                   location);
}

static rp_status load_data_file(rp_onnx_parser *parser, rp_data_file *file)
{
    const char *location = file->location;
    const char *folder = parser->options->data_folder, *root = parser->options->data_root;
    // A path outside the folder is refused before it is looked for, so that a model cannot even ask
    // what exists.
    if (!root && climbs_out(location))
        return fail_outside(parser, location);
    const char *path =
        *location == '/' ? location : rp_pool_format(parser->pool, "%s/%s", folder, location);
    if (!path)
        return RP_ERROR_MEMORY;
    char real[PATH_MAX];
    if (!rp_path_resolve(path, real))
        return rp_fail(RP_ERROR_IO, "cannot open its external data '%s' in '%s': %s", location,
                       folder, strerror(errno));
    // A download cache links both the model and its data to files that lie together elsewhere.
    if (!is_under(real, folder, false) && !is_under(real, parser->model->path, true) &&
        !is_under(real, root, false))
        return fail_outside(parser, location);
    file->path = rp_pool_format(parser->pool, "%s", real);
    return file->path ? rp_store_open_file(parser->model->constants, real,
                                           parser->options->map_files, &file->file)
                      : RP_ERROR_MEMORY;
}

static rp_status open_data_file(rp_onnx_parser *parser, const char *location,
                                rp_file_contents *out_file)
{
    rp_model *model = parser->model;
    if (!model)
        return rp_fail(RP_ERROR_UNSUPPORTED, "its data is in another file, '%s'", location);
    if (!parser->options->data_folder)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "its data is in the file '%s': load the model by its path, or name the "
                       "folder of that file in the option data_folder",
                       location);
    size_t at = 0;
    while (at < model->data_file_count && strcmp(model->data_files[at].location, location) != 0)
        at++;
    if (at == model->data_file_count) {
        if (!rp_reserve(&model->data_files, &model->data_file_capacity, at + 1,
                        sizeof *model->data_files))
            return RP_ERROR_MEMORY;
        model->data_files[at].location = location;
        RP_TRY(load_data_file(parser, &model->data_files[at]));
        model->data_file_count++;
    }
    *out_file = model->data_files[at].file->contents;
    return RP_OK;
}

rp_status rp_onnx_find_external(rp_onnx_parser *parser, rp_proto tensor, size_t size,
                                const uint8_t **out_bytes)
{
    const char *location = find_entry(parser, tensor, "location");
    if (!location)
        return RP_ERROR_MEMORY;
    uint64_t offset = 0;
    uint64_t length = size;
    RP_TRY(find_number(parser, tensor, "offset", &offset));
    RP_TRY(find_number(parser, tensor, "length", &length));
    if (length != size)
        return rp_fail(RP_ERROR_FORMAT, "it takes %zu bytes, but has %" PRIu64 " in '%s'", size,
                       length, location);

    rp_file_contents file;
    RP_TRY(open_data_file(parser, location, &file));
    if (offset > file.size || size > file.size - offset)
        return rp_fail(RP_ERROR_FORMAT,
                       "its external data '%s' is too short: it has %zu bytes, and %zu are needed "
                       "from byte %" PRIu64 " on",
                       location, file.size, size, offset);
    *out_bytes = file.data + offset;
    if (size < RP_SMALLEST_SKIPPED_TENSOR)
        RP_TRY(rp_store_fetch(parser->model->constants, *out_bytes, size));

    rp_onnx_external *external = rp_pool_alloc(parser->pool, 1, sizeof *external);
    if (!external)
        return RP_ERROR_MEMORY;
    *external = (rp_onnx_external){tensor.data, *out_bytes, size, parser->document->externals};
    parser->document->externals = external;
    return RP_OK;
}
