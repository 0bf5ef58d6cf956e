#include "model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/budget.h"
#include "base/dtype.h"
#include "base/numbers.h"
#include "base/os/machine.h"
#include "base/spelling.h"
#include "model/foreign.h"

static const rp_importer *const importers[] = {&rp_tflite_importer, &rp_onnx_importer};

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

rp_status rp_model_check_nesting(const rp_model_limits *limits, size_t depth)
{
    if (depth <= limits->nesting)
        return RP_OK;
    return rp_fail(RP_ERROR_LIMIT, "its graphs and functions pass the nesting limit of %" PRIu32,
                   limits->nesting);
}

rp_status rp_model_check_node_count(const rp_model_limits *limits, size_t count)
{
    if (count <= limits->nodes)
        return RP_OK;
    return rp_fail(RP_ERROR_LIMIT, "it has %zu nodes, and the node limit is %" PRIu64, count,
                   limits->nodes);
}

static rp_status parse(rp_model *model, const rp_model_options *options)
{
    for (size_t i = 0; i < RP_COUNT_OF(importers); i++) {
        if (importers[i]->recognises(model->bytes, model->size)) {
            model->importer = importers[i];
            model->info.file = model->bytes;
            model->info.file_size = model->size;
            return model->importer->parse(model, options);
        }
    }
    const char *kind = rp_foreign_kind(model->bytes, model->size);
    return rp_fail(RP_ERROR_FORMAT, "expected an ONNX or TFLite model, but it is %s",
                   kind ? kind : "in no format that Redpoll knows");
}

rp_status rp_model_open_file(const rp_model_options *options, const char *path,
                             rp_file_contents *out_file)
{
    rp_status status = (options->map_files ? rp_file_map : rp_file_read)(path, out_file);
    if (status == RP_ERROR_MEMORY)
        rp_error_set("%s. With the option map_files, the file itself takes no memory",
                     rp_last_error());
    return status;
}

static rp_status load_file(rp_model *model, const char *path, const rp_model_options *options)
{
    RP_TRY(rp_model_open_file(options, path, &model->file));
    model->bytes = model->file.data;
    model->size = model->file.size;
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
    model->limits = limits_of(&options);
    rp_budget budget = {.memory_limit = model->limits.host_memory};
    rp_budget_begin(&budget);
    rp_status status = rp_budget_end(&budget, path ? load_file(model, path, &options)
                                                   : load_memory(model, data, size, &options));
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

rp_model *rp_model_retain(rp_model *model)
{
    if (model)
        rp_refcount_add(&model->refs);
    return model;
}

void rp_model_release(rp_model *model)
{
    if (!model || !rp_refcount_drop(&model->refs))
        return;
    if (model->importer && model->importer->free_parsed)
        model->importer->free_parsed(model);
    for (size_t i = 0; i < model->data_file_count; i++)
        rp_file_free(&model->data_files[i].file);
    rp_free(model->data_files);
    rp_pool_free(&model->pool);
    rp_file_free(&model->file);
    rp_free(model);
}

const rp_model_info *rp_model_get_info(const rp_model *model)
{
    return &model->info;
}

const rp_port *rp_model_get_input(const rp_model *model, size_t index)
{
    return index < model->info.input_count ? &model->inputs[index] : NULL;
}

const rp_port *rp_model_get_output(const rp_model *model, size_t index)
{
    return index < model->info.output_count ? &model->outputs[index] : NULL;
}

const rp_port *rp_model_get_weight(const rp_model *model, size_t index)
{
    return index < model->info.weight_count ? &model->weights[index] : NULL;
}

const char *rp_model_get_data_file(const rp_model *model, size_t index)
{
    return index < model->data_file_count ? model->data_files[index].path : NULL;
}

rp_status rp_model_reserve_weights(rp_model *model, size_t count)
{
    model->weights = rp_pool_alloc(&model->pool, count, sizeof *model->weights);
    model->weight_data = rp_pool_alloc(&model->pool, count, sizeof(const void *));
    return model->weights && model->weight_data ? RP_OK : RP_ERROR_MEMORY;
}

void rp_model_list_weight(rp_model *model, const char *name, rp_dtype dtype, const rp_shape *shape,
                          const void *data)
{
    if (!data || !rp_dtype_is_float(dtype))
        return;
    size_t index = model->info.weight_count++;
    rp_port *port = &model->weights[index];
    *port = (rp_port){name, dtype, .has_shape = true, .rank = (size_t)shape->rank};
    memcpy(port->shape, shape->dims, sizeof port->shape);
    model->weight_data[index] = data;
}

ptrdiff_t rp_port_find(const rp_port *ports, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(ports[i].name, name) == 0)
            return (ptrdiff_t)i;
    }
    return -1;
}

const char *rp_port_suggest(const rp_port *ports, size_t count, const char *name)
{
    const char *best = NULL;
    for (size_t i = 0; i < count; i++)
        best = rp_suggest(name, best, ports[i].name);
    return best;
}

rp_status rp_model_find_input(const rp_model *model, const char *name, size_t *out_index)
{
    size_t count = model->info.input_count;
    ptrdiff_t index = !name && count == 1 ? 0 : rp_port_find(model->inputs, count, name);
    *out_index = (size_t)index;
    if (index >= 0)
        return RP_OK;
    if (count == 0)
        return rp_fail(RP_ERROR_ARGUMENT, "the model has no inputs");
    rp_error_set("expected an input named %s'%s'", count > 1 ? "one of " : "",
                 model->inputs[0].name);
    for (size_t i = 1; i < count; i++)
        rp_error_set("%s, '%s'", rp_last_error(), model->inputs[i].name);
    return rp_fail(RP_ERROR_ARGUMENT, "%s, got '%s'%s", rp_last_error(), name ? name : "",
                   rp_did_you_mean(rp_port_suggest(model->inputs, count, name)).text);
}

rp_shape rp_port_shape(const rp_port *port)
{
    rp_shape shape = {.rank = (int)port->rank};
    memcpy(shape.dims, port->shape, sizeof shape.dims);
    return shape;
}

const rp_model_node *rp_model_get_node(const rp_model *model, size_t index)
{
    return index < model->info.node_count ? &model->nodes[index] : NULL;
}

// The nodes that are refused for one reason.
typedef struct refusal {
    const rp_model_node *first;
    size_t count;
} refusal;

static size_t collect_refusals(const rp_model *model, refusal *refusals, size_t capacity)
{
    size_t count = 0;
    for (size_t i = 0; i < model->info.node_count; i++) {
        const rp_model_node *node = &model->nodes[i];
        if (!node->unsupported)
            continue;
        size_t at = 0;
        while (at < count && (strcmp(refusals[at].first->op, node->op) != 0 ||
                              strcmp(refusals[at].first->unsupported, node->unsupported) != 0))
            at++;
        if (at < count)
            refusals[at].count++;
        else if (count < capacity)
            refusals[count++] = (refusal){node, 1};
    }
    return count;
}

rp_status rp_model_check_support(const rp_model *model)
{
    refusal refusals[RP_MESSAGE_CAPACITY / 32]; // More than a message has room for.
    size_t count = collect_refusals(model, refusals, RP_COUNT_OF(refusals));
    if (count == 0)
        return model->unsupported ? rp_fail(RP_ERROR_UNSUPPORTED, "%s", model->unsupported) : RP_OK;

    rp_error_set("%s%sthe model has %zu unsupported operator%s:",
                 model->unsupported ? model->unsupported : "", model->unsupported ? ", and " : "",
                 count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++) {
        const rp_model_node *node = refusals[i].first;
        char others[48] = "";
        if (refusals[i].count > 1)
            snprintf(others, sizeof others, " and %zu more", refusals[i].count - 1);
        rp_error_set("%s\n  %s (node '%s'%s): %s", rp_last_error(), node->op, node->name, others,
                     node->unsupported);
    }
    return RP_ERROR_UNSUPPORTED;
}
