// Creating, describing and destroying a session.
#include "runtime/session.h"

#include <string.h>

#include "base/numbers.h"
#include "base/spelling.h"
#include "model/model.h"
#include "runtime/footprint.h"
#include "runtime/plan/regions.h"
#include "runtime/session_state.h"

static bool has_tensor(const rp_model *model, const char *name)
{
    if (rp_port_find(model->outputs, model->info.output_count, name) >= 0 ||
        rp_port_find(model->inputs, model->info.input_count, name) >= 0)
        return true;
    for (size_t i = 0; i < model->tensor_count; i++) {
        if (model->tensors[i].is_constant && !strcmp(model->tensors[i].name, name))
            return true;
    }
    for (const rp_model_node *node = model->nodes; node < model->nodes + model->info.node_count;
         node++) {
        for (size_t i = 0; node->depth == 0 && i < node->output_count; i++) {
            if (*name && !strcmp(node->outputs[i], name))
                return true;
        }
    }
    return false;
}

static rp_status keep_output_name(rp_session *session, const char *name, const char **out_name)
{
    const rp_model *model = session->model;
    if (!name || !has_tensor(model, name))
        return rp_fail(
            RP_ERROR_ARGUMENT, "the model computes no tensor '%s'%s", name ? name : "",
            rp_did_you_mean(rp_port_suggest(model->outputs, model->info.output_count, name)).text);
    *out_name = rp_pool_format(&session->pool, "%s", name);
    return *out_name ? RP_OK : RP_ERROR_MEMORY;
}

static bool is_paired(const rp_session_options *options, const char *output)
{
    for (size_t i = 0; i < options->state_count; i++) {
        if (options->states[i].output && strcmp(options->states[i].output, output) == 0)
            return true;
    }
    return false;
}

static rp_status choose_outputs(rp_session *session, const rp_session_options *options)
{
    const rp_model *model = session->model;
    if (options->output_count && !options->outputs)
        return rp_fail(RP_ERROR_ARGUMENT, "rp_session_options has an output_count but no outputs");
    if (options->state_count && !options->states)
        return rp_fail(RP_ERROR_ARGUMENT, "rp_session_options has a state_count but no states");
    size_t count = options->output_count ? options->output_count : model->info.output_count;
    size_t named = count + options->state_count;
    rp_memory_pool *pool = &session->pool;
    session->output_names = rp_pool_alloc(pool, named, sizeof(const char *));
    session->output_ports = rp_pool_alloc(pool, count, sizeof(rp_port));
    session->bound_outputs = rp_pool_alloc(pool, count, sizeof(rp_tensor *));
    session->outputs = rp_pool_alloc(pool, named + model->variable_count, sizeof(rp_slot));
    session->own_outputs = rp_pool_alloc(pool, RP_OWN_OUTPUTS * count, sizeof(rp_own_output));
    if (!session->output_names || !session->output_ports || !session->bound_outputs ||
        !session->outputs || !session->own_outputs)
        return RP_ERROR_MEMORY;

    for (size_t i = 0; i < count; i++) {
        const char *name = options->output_count ? options->outputs[i] : model->outputs[i].name;
        if (options->output_count || !is_paired(options, name))
            RP_TRY(keep_output_name(session, name,
                                    &session->output_names[session->info.output_count++]));
    }
    return RP_OK;
}

// The pairs' outputs are named after the session's own, which must have been chosen.
static rp_status keep_pairs(rp_session *session, const rp_session_options *given)
{
    rp_state_pair *pairs = rp_pool_alloc(&session->pool, given->state_count, sizeof *pairs);
    if (!pairs)
        return RP_ERROR_MEMORY;
    session->options.states = pairs;
    for (size_t i = 0; i < given->state_count; i++) {
        size_t input;
        RP_TRY(rp_model_find_input(session->model, given->states[i].input, &input));
        const char **output = &session->output_names[session->info.output_count + i];
        RP_TRY(keep_output_name(session, given->states[i].output, output));
        pairs[i] = (rp_state_pair){session->model->inputs[input].name, *output};
    }
    return RP_OK;
}

rp_status rp_session_find_input(const rp_session *session, const char *name, size_t *out_index)
{
    const rp_model *model = session->model;
    ptrdiff_t index = rp_port_find(model->inputs, rp_model_bindable_count(model), name);
    *out_index = (size_t)index;
    if (index >= 0)
        return RP_OK;
    if (name || model->info.input_count != session->options.state_count + 1)
        return rp_model_find_input(model, name, out_index);
    for (*out_index = 0; session->inputs[*out_index].is_state;)
        ++*out_index;
    return RP_OK;
}

static rp_backend_options backend_options_of(const rp_session *session)
{
    const rp_session_options *options = &session->options;
    return (rp_backend_options){
        .precision = options->precision,
        .threads = options->threads,
        .cores = options->cores,
        .share_threads = options->share_threads,
        .tuning = {options->tuning_file, options->tuning_seconds, options->tuning_progress,
                   options->tuning_user_data},
        .model = session->model,
        .memory_limit = session->model->limits.device_memory,
        .host_memory = session->model->limits.host_memory,
        .terms = {options->device_profile, options->allow_denied, options->preview},
    };
}

rp_status rp_session_open_devices(rp_session *session)
{
    rp_backend_options options = backend_options_of(session);
    RP_TRY(rp_device_terms_check(&options.terms));
    rp_backend_list_close(&session->backends);
    rp_pool_free(&session->reasons);
    rp_status status = rp_backend_list_open(session->options.device, &options, &session->reasons,
                                            &session->backends);
    if (status != RP_OK)
        rp_backend_list_close(&session->backends);
    return status;
}

rp_status rp_session_open_auto_gpu(rp_session *session)
{
    rp_backend_options options = backend_options_of(session);
    return rp_backend_list_open_deferred(&session->backends, &options);
}

void rp_session_describe(rp_session *session, const rp_plan_entry *last)
{
    const rp_backend_list *devices = last ? &last->stage->devices : &session->backends;
    rp_session_info *info = &session->info;
    // The caller reads `output_count` while submitted runs get here, so that is never written.
    info->device = devices->count ? devices->backends[0]->device : "";
    info->device_name = devices->count ? devices->backends[0]->device_name : "";
    info->fallback = devices->fallback;
    info->threads = 0;
    info->layer_count = 0;
    info->arena_bytes = info->packed_weight_bytes = 0;
    session->latest_plan = last;
    for (const rp_plan_entry *entry = last; entry && entry->stage; entry = entry->parent)
        info->layer_count += entry->stage->profile.count;
    for (size_t i = 0; i < session->backends.count; i++) {
        const rp_backend *backend = session->backends.backends[i];
        info->threads = RP_MAX(info->threads, backend->threads);
        info->arena_bytes += backend->arena_bytes;
        info->packed_weight_bytes += backend->weights->bytes;
    }
}

// Replaces a string of the caller's, unless it is NULL, with a copy.
static rp_status keep_text(rp_session *session, const char **text)
{
    if (!*text)
        return RP_OK;
    *text = rp_pool_format(&session->pool, "%s", *text);
    return *text ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status keep_options(rp_session *session, const rp_session_options *given)
{
    if (given->precision != RP_PRECISION_FP32 && given->precision != RP_PRECISION_FP16)
        return rp_fail(RP_ERROR_ARGUMENT, "%d is not a precision", (int)given->precision);
    rp_session_options *options = &session->options;
    *options = *given;
    options->size = sizeof *options;
    options->device = given->device && *given->device ? given->device : "auto";
    options->plan_limit = given->plan_limit;
    RP_TRY(choose_outputs(session, given));
    options->outputs = session->output_names;
    RP_TRY(keep_pairs(session, given));
    RP_TRY(keep_text(session, &options->device));
    RP_TRY(keep_text(session, &options->device_profile));
    RP_TRY(keep_text(session, &options->cores));
    return keep_text(session, &options->tuning_file);
}

static rp_status set_up(rp_session *session, const rp_session_options *options)
{
    RP_TRY(rp_model_check_support(session->model));
    RP_TRY(keep_options(session, options));
    size_t count = rp_model_bindable_count(session->model) + session->model->variable_count;
    session->inputs = rp_pool_alloc(&session->pool, count, sizeof(rp_slot));
    session->input_shapes = rp_pool_alloc(&session->pool, count, sizeof(rp_shape));
    session->input_rooms = rp_pool_alloc(&session->pool, count, sizeof(rp_input_room));
    if (!session->inputs || !session->input_shapes || !session->input_rooms)
        return RP_ERROR_MEMORY;
    session->input_count = count;
    for (size_t i = 0; i < rp_model_bindable_count(session->model); i++) {
        if (session->model->inputs[i].is_optional)
            rp_session_set_shape(session, i, &RP_NO_VALUE_SHAPE);
    }
    RP_TRY(rp_session_declare_states(session));
    RP_TRY(rp_session_open_devices(session));
    rp_session_describe(session, NULL);
    return RP_OK;
}

rp_status rp_session_create(rp_model *model, const rp_session_options *options,
                            rp_session **out_session)
{
    if (out_session)
        *out_session = NULL;
    if (!model || !out_session)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", model ? "out_session" : "model");
    rp_session_options chosen;
    RP_TRY(rp_options_read(options, &chosen, sizeof chosen, "rp_session_options"));

    rp_session *session = rp_alloc(1, sizeof *session);
    if (!session)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&session->refs);
    session->model = rp_model_retain(model);
    rp_region_backend_init(&session->regions);

    rp_status status = set_up(session, &chosen);
    if (status == RP_OK)
        *out_session = session;
    else
        rp_session_release(session);
    return status;
}

rp_session *rp_session_retain(rp_session *session)
{
    if (session)
        rp_refcount_add(&session->refs);
    return session;
}

void rp_session_release(rp_session *session)
{
    if (!session || !rp_refcount_drop(&session->refs))
        return;
    if (session->pipeline)
        session->free_pipeline(session->pipeline);
    if (session->automatic)
        session->free_automatic(session->automatic);
    rp_session_drop_plans(session);
    rp_backend_list_close(&session->backends);
    for (size_t i = 0; i < session->input_count; i++) {
        if (!session->inputs[i].is_state)
            rp_tensor_release(session->inputs[i].tensor);
    }
    rp_tensor_release(session->padded.slot.tensor);
    for (size_t i = 0; i < session->state_count; i++)
        rp_state_release(session->states[i].state);
    for (size_t i = 0; i < session->info.output_count; i++)
        rp_tensor_release(session->bound_outputs[i]);
    size_t port_count = rp_model_bindable_count(session->model) + session->info.output_count;
    for (size_t i = 0; session->has_bindings_aside && i < port_count; i++)
        rp_tensor_release(session->bindings_aside[i]);
    rp_model_release(session->model);
    rp_pool_free(&session->reasons);
    rp_pool_free(&session->pool);
    rp_free(session);
}

rp_tensor *rp_session_get_output(const rp_session *session, size_t index)
{
    rp_session_await_submitted(session);
    return session->latest_plan && index < session->info.output_count
               ? session->outputs[index].tensor
               : NULL;
}

const rp_port *rp_session_get_output_port(rp_session *session, size_t index)
{
    if (index >= session->info.output_count)
        return NULL;
    rp_session_await_submitted(session);
    const rp_model *model = session->model;
    const char *name = session->output_names[index];
    ptrdiff_t declared = rp_port_find(model->outputs, model->info.output_count, name);
    rp_port *port = &session->output_ports[index];
    *port = declared < 0 ? (rp_port){name} : model->outputs[declared];
    if (session->latest_plan) {
        const rp_stage_output *output = &session->latest_plan->stage->outputs[index];
        port->name = name;
        port->dtype = output->dtype;
        port->has_shape = true;
        port->rank = (size_t)output->shape.rank;
        memset((void *)port->dim_names, 0, sizeof port->dim_names);
        memcpy(port->shape, output->shape.dims, sizeof port->shape);
    }
    return port;
}

const rp_session_info *rp_session_get_info(const rp_session *session)
{
    rp_session_await_submitted(session);
    return &session->info;
}

const rp_layer *rp_session_get_layer(const rp_session *session, size_t index)
{
    rp_session_await_submitted(session);
    size_t first = session->info.layer_count;
    for (const rp_plan_entry *entry = session->latest_plan; entry && entry->stage;
         entry = entry->parent) {
        const rp_stage_profile *profile = &entry->stage->profile;
        first -= profile->count;
        if (index >= first && index - first < profile->count)
            return &profile->layers[index - first];
    }
    return NULL;
}
