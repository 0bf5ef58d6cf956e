#include "model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "base/os/machine.h"
#include "base/spelling.h"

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
    if (model->constants == &model->own_constants)
        rp_store_free(model->constants);
    rp_free(model->data_files);
    rp_pool_free(&model->pool);
    rp_free(model);
}

rp_status rp_model_derive(const rp_model *base, size_t extra_inputs, size_t parsed_size,
                          rp_model **out_model)
{
    *out_model = NULL;
    rp_model *model = rp_alloc(1, sizeof *model);
    if (!model)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&model->refs);
    model->limits = base->limits;
    model->constants = base->constants;
    model->parsed_bytes = base->parsed_bytes;
    model->info = base->info;
    model->metadata = base->metadata;
    model->properties = base->properties;
    model->property_count = base->property_count;
    model->packed_files = base->packed_files;
    model->packed_file_count = base->packed_file_count;
    model->info.input_count += extra_inputs;
    model->info.weight_count = model->info.file_size = 0;
    model->info.file = NULL;
    model->variables = base->variables;
    model->variable_count = base->variable_count;
    model->nodes = base->nodes;
    model->unsupported = base->unsupported;
    model->inputs =
        rp_pool_alloc(&model->pool, rp_model_bindable_count(base) + extra_inputs, sizeof(rp_port));
    model->parsed = rp_pool_alloc(&model->pool, 1, parsed_size);
    if (!model->inputs || !model->parsed) {
        rp_model_release(model);
        return RP_ERROR_MEMORY;
    }
    memcpy(model->inputs, base->inputs, base->info.input_count * sizeof(rp_port));
    *out_model = model;
    return RP_OK;
}

const rp_model_info *rp_model_get_info(const rp_model *model)
{
    return &model->info;
}

const rp_model_metadata *rp_model_get_metadata(const rp_model *model)
{
    return &model->metadata;
}

const rp_model_entry *rp_model_get_property(const rp_model *model, size_t index)
{
    return index < model->property_count ? &model->properties[index] : NULL;
}

const rp_model_entry *rp_model_find_property(const rp_model *model, const char *name)
{
    for (size_t i = model->property_count; name && i-- > 0;) {
        if (strcmp(model->properties[i].name, name) == 0)
            return &model->properties[i];
    }
    return NULL;
}

const rp_model_entry *rp_model_get_packed_file(const rp_model *model, size_t index)
{
    return index < model->packed_file_count ? &model->packed_files[index] : NULL;
}

const rp_port *rp_model_get_input(const rp_model *model, size_t index)
{
    return index < model->info.input_count ? &model->inputs[index] : NULL;
}

const rp_port *rp_model_get_overridable_input(const rp_model *model, size_t index)
{
    return index < model->overridable_count ? &model->inputs[model->info.input_count + index]
                                            : NULL;
}

const rp_port *rp_model_get_output(const rp_model *model, size_t index)
{
    return index < model->info.output_count ? &model->outputs[index] : NULL;
}

const rp_port *rp_model_get_weight(const rp_model *model, size_t index)
{
    return index < model->info.weight_count ? &model->weights[index] : NULL;
}

const rp_model_tensor *rp_model_get_tensor(const rp_model *model, size_t index)
{
    return index < model->tensor_count ? &model->tensors[index] : NULL;
}

const char *rp_model_get_signature(const rp_model *model, size_t index)
{
    return index < model->signature_count ? model->signatures[index] : NULL;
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
    for (size_t i = 0; name && i < count; i++) {
        if (ports[i].alias && strcmp(ports[i].alias, name) == 0)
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

bool rp_port_is_fixed(const rp_port *port)
{
    bool is_fixed = port->has_shape;
    for (size_t axis = 0; axis < port->rank; axis++)
        is_fixed &= port->shape[axis] >= 0;
    return is_fixed;
}

typedef struct shape_text {
    char characters[RP_MESSAGE_CAPACITY / 4];
} shape_text;

static void append_word(shape_text *to, const char *separator, const char *word)
{
    size_t length = strlen(to->characters);
    snprintf(to->characters + length, sizeof to->characters - length, "%s%s",
             length ? separator : "", word);
}

static shape_text describe_shape(const rp_port *port)
{
    shape_text shape = {""};
    for (size_t axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->dim_names[axis] ? port->dim_names[axis] : "?";
        rp_shape_string number = rp_shape_text(&RP_SHAPE(port->shape[axis]));
        append_word(&shape, ", ", port->shape[axis] < 0 ? symbol : number.text);
    }
    return shape;
}

rp_status rp_port_check(const rp_port *port, const char *role, rp_dtype dtype,
                        const rp_shape *shape)
{
    if (dtype != port->dtype)
        return rp_fail(RP_ERROR_ARGUMENT, "%s '%s': expected the type %s, got %s", role, port->name,
                       rp_dtype_name(port->dtype), rp_dtype_name(dtype));
    bool fits = (size_t)shape->rank == port->rank;
    for (size_t axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == shape->dims[axis];
    if (fits || !port->has_shape)
        return RP_OK;

    rp_port given = {.rank = (size_t)shape->rank};
    memcpy(given.shape, shape->dims, sizeof given.shape);
    return rp_fail(RP_ERROR_ARGUMENT, "%s '%s': expected the shape [%s], got [%s]", role,
                   port->name, describe_shape(port).characters, describe_shape(&given).characters);
}

rp_status rp_model_check_input(const rp_model *model, size_t index, rp_dtype dtype,
                               const rp_shape *shape)
{
    if (model->importer->check_input)
        return model->importer->check_input(model, index, dtype, shape);
    const rp_port *port = &model->inputs[index];
    if (port->is_resizable && dtype == port->dtype &&
        ((size_t)shape->rank == port->rank || port->rank == 0))
        return RP_OK;
    return rp_port_check(port, "input", dtype, shape);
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

static bool has_unavoidable_refusal(const rp_model *model)
{
    for (size_t i = 0; i < model->info.node_count; i++) {
        if (model->nodes[i].unsupported && !model->nodes[i].is_conditional)
            return true;
    }
    return false;
}

rp_status rp_model_check_support(const rp_model *model)
{
    if (!model->unsupported && !has_unavoidable_refusal(model))
        return RP_OK;
    refusal refusals[RP_MESSAGE_CAPACITY / 32]; // This is more than a message has room for.
    size_t count = collect_refusals(model, refusals, RP_COUNT_OF(refusals));
    if (count == 0)
        return rp_fail(RP_ERROR_UNSUPPORTED, "%s", model->unsupported);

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
