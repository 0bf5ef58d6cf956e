// Creating, describing and destroying a session.
#include "runtime/session.h"

#include <string.h>

#include "base/numbers.h"
#include "base/spelling.h"
#include "model/model.h"

enum {
    DEFAULT_PLAN_LIMIT = 8
};

static bool has_tensor(const rp_model *model, const char *name)
{
    if (rp_port_find(model->outputs, model->info.output_count, name) >= 0 ||
        rp_port_find(model->inputs, model->info.input_count, name) >= 0)
        return true;
    for (const rp_model_node *node = model->nodes; node < model->nodes + model->info.node_count;
         node++) {
        for (size_t i = 0; node->depth == 0 && i < node->output_count; i++) {
            if (*name && !strcmp(node->outputs[i], name))
                return true;
        }
    }
    return false;
}

static rp_status choose_outputs(rp_session *session, const rp_session_options *options)
{
    const rp_model *model = session->model;
    if (options->output_count && !options->outputs)
        return rp_fail(RP_ERROR_ARGUMENT, "rp_session_options has an output_count but no outputs");
    size_t count = options->output_count ? options->output_count : model->info.output_count;
    session->output_names = rp_pool_alloc(&session->pool, count, sizeof(const char *));
    session->bound_outputs = rp_pool_alloc(&session->pool, count, sizeof(rp_tensor *));
    session->outputs = rp_pool_alloc(&session->pool, count, sizeof(rp_slot));
    if (!session->output_names || !session->bound_outputs || !session->outputs)
        return RP_ERROR_MEMORY;
    session->info.output_count = count;

    for (size_t i = 0; i < count; i++) {
        const char *name = options->output_count ? options->outputs[i] : model->outputs[i].name;
        if (!name || !has_tensor(model, name))
            return rp_fail(
                RP_ERROR_ARGUMENT, "the model computes no tensor '%s'%s", name ? name : "",
                rp_did_you_mean(rp_port_suggest(model->outputs, model->info.output_count, name))
                    .text);
        session->output_names[i] = rp_pool_format(&session->pool, "%s", name);
        if (!session->output_names[i])
            return RP_ERROR_MEMORY;
    }
    return RP_OK;
}

static rp_backend_options backend_options_of(const rp_session *session)
{
    const rp_session_options *options = &session->options;
    return (rp_backend_options){
        .precision = options->precision,
        .threads = options->threads,
        .cores = options->cores,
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
    *info = (rp_session_info){
        .device = devices->count ? devices->backends[0]->device : "",
        .device_name = devices->count ? devices->backends[0]->device_name : "",
        .output_count = info->output_count,
        .fallback = devices->fallback,
    };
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
    options->plan_limit = given->plan_limit ? given->plan_limit : DEFAULT_PLAN_LIMIT;
    RP_TRY(choose_outputs(session, given));
    options->outputs = session->output_names;
    RP_TRY(keep_text(session, &options->device));
    RP_TRY(keep_text(session, &options->device_profile));
    RP_TRY(keep_text(session, &options->cores));
    return keep_text(session, &options->tuning_file);
}

static rp_status set_up(rp_session *session, const rp_session_options *options)
{
    RP_TRY(rp_model_check_support(session->model));
    RP_TRY(keep_options(session, options));
    session->inputs =
        rp_pool_alloc(&session->pool, session->model->info.input_count, sizeof(rp_slot));
    if (!session->inputs)
        return RP_ERROR_MEMORY;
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
    if (session->automatic)
        session->free_automatic(session->automatic);
    rp_plan_cache_trim(&session->plans, 0);
    rp_backend_list_close(&session->backends);
    for (size_t i = 0; session->inputs && i < session->model->info.input_count; i++)
        rp_tensor_release(session->inputs[i].tensor);
    for (size_t i = 0; i < session->info.output_count; i++)
        rp_tensor_release(session->bound_outputs[i]);
    rp_model_release(session->model);
    rp_pool_free(&session->reasons);
    rp_pool_free(&session->pool);
    rp_free(session);
}

rp_tensor *rp_session_get_output(const rp_session *session, size_t index)
{
    return session->latest_plan && index < session->info.output_count
               ? session->outputs[index].tensor
               : NULL;
}

const rp_session_info *rp_session_get_info(const rp_session *session)
{
    return &session->info;
}

const rp_layer *rp_session_get_layer(const rp_session *session, size_t index)
{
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
