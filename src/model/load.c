// Loading a model: reading its file, and handing the bytes to the importer of their format.
#include <string.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "base/os/machine.h"
#include "model/foreign.h"
#include "model/model.h"
#include "model/zip.h"

static const rp_importer *const importers[] = {&rp_tflite_importer, &rp_armnn_importer,
                                               &rp_onnx_importer};

enum {
    DEFAULT_NESTING_LIMIT = 48,
    DEFAULT_NODE_LIMIT = 1000000,
};

static rp_model_limits limits_of(const rp_model_options *options)
{
    return (rp_model_limits){
        .nesting = options->nesting_limit ? options->nesting_limit : DEFAULT_NESTING_LIMIT,
        .nodes = options->node_limit ? options->node_limit : DEFAULT_NODE_LIMIT,
        .host_memory = options->memory_limit ? options->memory_limit : rp_machine_memory(),
        .device_memory = options->memory_limit,
    };
}

static rp_status check_signature(const rp_model *model, const char *name)
{
    if (!name || !*name || model->info.signature)
        return RP_OK;
    rp_error_set("it has no signature '%s'%s", name,
                 model->signature_count ? ", only" : ", nor any other");
    for (size_t i = 0; i < model->signature_count; i++)
        rp_error_set("%s%s '%s'", rp_last_error(), i ? "," : "", model->signatures[i]);
    return RP_ERROR_ARGUMENT;
}

static bool is_named_as_model(const rp_zip_member *member)
{
    static const char *const endings[] = {".tflite", ".task", ".onnx", ".armnn"};
    for (size_t i = 0; i < RP_COUNT_OF(endings); i++) {
        size_t length = strlen(endings[i]), size = (size_t)member->name_size;
        if (size > length && memcmp(member->name + size - length, endings[i], length) == 0)
            return true;
    }
    return false;
}

// Fails if the file is an archive of models, as MediaPipe's .task files are.
static rp_status check_not_bundle(const rp_model *model)
{
    rp_zip zip = rp_zip_open(model);
    size_t count = 0;
    for (rp_zip_member member; rp_zip_take(&zip, &member);) {
        if (!is_named_as_model(&member))
            continue;
        if (count++ == 0)
            rp_error_set("it is a bundle of models: unpack it with 'unzip %s', and load one of",
                         model->path ? model->path : "FILE");
        rp_error_set("%s%s '%.*s'", rp_last_error(), count > 1 ? "," : "", member.name_size,
                     member.name);
    }
    return count ? RP_ERROR_FORMAT : RP_OK;
}

static rp_status parse(rp_model *model, const rp_model_options *options)
{
    for (size_t i = 0; i < RP_COUNT_OF(importers); i++) {
        if (importers[i]->recognises(model->bytes, model->size)) {
            model->importer = importers[i];
            model->info.file = model->bytes;
            model->info.file_size = model->size;
            RP_TRY(model->importer->parse(model, options));
            return check_signature(model, options->signature);
        }
    }
    RP_TRY(check_not_bundle(model));
    const char *kind = rp_foreign_kind(model->bytes, model->size);
    return rp_fail(RP_ERROR_FORMAT, "expected an ONNX, TFLite or Arm NN model, but it is %s",
                   kind ? kind : "in no format that Redpoll knows");
}

// Reads all of the model's file but its large tensors.
static rp_status read_structure(rp_weight_file *file)
{
    if (!file->pages)
        return RP_OK;
    RP_TRY(rp_weight_file_fetch(file, file->contents.data, 1));
    for (size_t i = 0; i < RP_COUNT_OF(importers); i++) {
        if (importers[i]->skip_weights)
            importers[i]->skip_weights(file);
    }
    return rp_weight_file_fetch_unskipped(file);
}

static rp_status load_file(rp_model *model, const char *path, const rp_model_options *options)
{
    rp_weight_file *file;
    RP_TRY(rp_store_open_file(model->constants, path, options->map_files, &file));
    RP_TRY(read_structure(file));
    model->bytes = file->contents.data;
    model->size = file->contents.size;
    model->path = rp_pool_format(&model->pool, "%s", path);

    const char *slash = strrchr(path, '/');
    rp_model_options settled = *options;
    if (!settled.data_folder)
        settled.data_folder =
            slash ? rp_pool_format(&model->pool, "%.*s", (int)(slash - path) + 1, path) : ".";
    if (!settled.data_folder || !model->path)
        return RP_ERROR_MEMORY;
    rp_status status = parse(model, &settled);
    return status == RP_OK ? RP_OK : rp_fail_within(status, "cannot load '%s'", path);
}

static rp_status load_memory(rp_model *model, const void *data, size_t size,
                             const rp_model_options *options)
{
    model->bytes = data;
    model->size = size;
    if (size && !options->borrow_memory) {
        void *copy = rp_pool_alloc(&model->pool, size, 1);
        if (!copy)
            return RP_ERROR_MEMORY;
        model->bytes = memcpy(copy, data, size);
    }
    rp_status status = parse(model, options);
    return status == RP_OK ? RP_OK : rp_fail_within(status, "cannot load the model in memory");
}

// Loads from `path`, unless that is NULL. With neither a path nor data, only a size of 0 is valid.
static rp_status load(const char *path, const void *data, size_t size,
                      const rp_model_options *given, rp_model **out_model)
{
    if (!out_model)
        return rp_fail(RP_ERROR_ARGUMENT, "out_model is NULL");
    *out_model = NULL;
    if (!path && !data && size)
        return rp_fail(RP_ERROR_ARGUMENT, "the model's path or data is NULL");
    rp_model_options options;
    RP_TRY(rp_options_read(given, &options, sizeof options, "rp_model_options"));

    rp_model *model = rp_alloc(1, sizeof *model);
    if (!model)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&model->refs);
    model->constants = &model->own_constants;
    rp_store_init(model->constants);
    model->limits = limits_of(&options);
    model->metadata = (rp_model_metadata){"", "", "", "", "", ""};
    rp_budget budget = {.memory_limit = model->limits.host_memory};
    rp_budget_begin(&budget);
    rp_status status = rp_budget_end(&budget, path ? load_file(model, path, &options)
                                                   : load_memory(model, data, size, &options));
    model->parsed_bytes =
        (uint64_t)RP_MAX(budget.memory_used - (int64_t)rp_store_bytes(model->constants), 0);
    if (status == RP_OK)
        *out_model = model;
    else
        rp_model_release(model);
    return status;
}

rp_status rp_model_load(const char *path, const rp_model_options *options, rp_model **out_model)
{
    return load(path, NULL, SIZE_MAX, options, out_model);
}

rp_status rp_model_load_memory(const void *data, size_t size, const rp_model_options *options,
                               rp_model **out_model)
{
    return load(NULL, data, size, options, out_model);
}

rp_status rp_model_load_like(const rp_model *original, const void *data, size_t size,
                             rp_model **out_model)
{
    rp_model_options options = {
        .size = sizeof options,
        .nesting_limit = original->limits.nesting,
        .node_limit = original->limits.nodes,
        .memory_limit = original->limits.device_memory,
    };
    return rp_model_load_memory(data, size, &options, out_model);
}
