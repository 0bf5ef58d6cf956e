// The public calls on a session.
#include "runtime/session.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/tensor.h"
#include "import/model.h"

enum {
    DEFAULT_PLAN_LIMIT = 8
};

static bool has_tensor(const rp_model *model, const char *name)
{
    for (size_t i = 0; i < model->info.output_count; i++) {
        if (!strcmp(model->outputs[i].name, name))
            return true;
    }
    for (size_t i = 0; i < model->info.input_count; i++) {
        if (!strcmp(model->inputs[i].name, name))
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

static rp_status choose_outputs(rp_session *session, const rp_session_options *options)
{
    const rp_model *model = session->model;
    if (options->output_count && !options->outputs)
        return rp_fail(RP_ERROR_ARGUMENT, "rp_session_options has an output_count but no outputs");
    size_t count = options->output_count ? options->output_count : model->info.output_count;
    session->output_names = rp_pool_alloc(&session->pool, count, sizeof(const char *));
    session->bound_outputs = rp_pool_alloc(&session->pool, count, sizeof(rp_tensor *));
    session->outputs = rp_pool_alloc(&session->pool, count, sizeof(rp_tensor *));
    if (!session->output_names || !session->bound_outputs || !session->outputs)
        return RP_ERROR_MEMORY;
    session->info.output_count = count;

    for (size_t i = 0; i < count; i++) {
        const char *name = options->output_count ? options->outputs[i] : model->outputs[i].name;
        if (!name || !has_tensor(model, name))
            return rp_fail(RP_ERROR_ARGUMENT, "the model computes no tensor '%s'",
                           name ? name : "");
        session->output_names[i] = rp_pool_format(&session->pool, "%s", name);
        if (!session->output_names[i])
            return RP_ERROR_MEMORY;
    }
    return RP_OK;
}

static rp_status set_up(rp_session *session, const rp_session_options *options)
{
    if (options->precision != RP_PRECISION_FP32 && options->precision != RP_PRECISION_FP16)
        return rp_fail(RP_ERROR_ARGUMENT, "%d is not a precision", (int)options->precision);
    RP_TRY(rp_model_check_support(session->model));
    RP_TRY(choose_outputs(session, options));
    session->plan_limit = options->plan_limit ? options->plan_limit : DEFAULT_PLAN_LIMIT;
    session->inputs =
        rp_pool_alloc(&session->pool, session->model->info.input_count, sizeof(rp_tensor *));
    if (!session->inputs)
        return RP_ERROR_MEMORY;

    rp_backend_options backend_options = {
        options->precision,
        options->threads,
        {options->tuning_file, options->tuning_seconds, options->tuning_progress,
         options->tuning_user_data},
    };
    RP_TRY(rp_backend_list_open(options->device, &backend_options, &session->backends));
    session->info.device = session->backends.backends[0]->device;
    session->info.device_name = session->backends.backends[0]->device_name;
    for (size_t i = 0; i < session->backends.count; i++)
        session->info.threads =
            RP_MAX(session->info.threads, session->backends.backends[i]->threads);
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
    rp_plan_cache_trim(&session->plans, 0);
    rp_backend_list_close(&session->backends);
    for (size_t i = 0; session->inputs && i < session->model->info.input_count; i++)
        rp_tensor_release(session->inputs[i]);
    for (size_t i = 0; i < session->info.output_count; i++)
        rp_tensor_release(session->bound_outputs[i]);
    rp_model_release(session->model);
    rp_pool_free(&session->pool);
    rp_free(session);
}

typedef struct text {
    char characters[RP_MESSAGE_CAPACITY / 4];
} text;

static void append(text *to, const char *separator, const char *word)
{
    size_t length = strlen(to->characters);
    snprintf(to->characters + length, sizeof to->characters - length, "%s%s",
             length ? separator : "", word);
}

static text list_inputs(const rp_model *model)
{
    text names = {""};
    for (size_t i = 0; i < model->info.input_count; i++)
        append(&names, "', '", model->inputs[i].name);
    return names;
}

static text describe_shape(const rp_port *port)
{
    text shape = {""};
    for (size_t axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->dim_names[axis] ? port->dim_names[axis] : "?";
        rp_shape_string number = rp_shape_text(&RP_SHAPE(port->shape[axis]));
        append(&shape, ", ", port->shape[axis] < 0 ? symbol : number.text);
    }
    return shape;
}

static rp_status check_input(const rp_port *port, const rp_tensor *tensor)
{
    if (tensor->dtype != port->dtype)
        return rp_fail(RP_ERROR_ARGUMENT, "input '%s': expected the type %s, got %s", port->name,
                       rp_dtype_name(port->dtype), rp_dtype_name(tensor->dtype));

    rp_port given = {.rank = (size_t)tensor->shape.rank};
    memcpy(given.shape, tensor->shape.dims, sizeof given.shape);
    bool fits = given.rank == port->rank;
    for (size_t axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == given.shape[axis];
    if (port->has_shape && !fits)
        return rp_fail(RP_ERROR_ARGUMENT, "input '%s': expected the shape [%s], got [%s]",
                       port->name, describe_shape(port).characters,
                       describe_shape(&given).characters);
    return RP_OK;
}

static void replace_tensor(rp_tensor **slot, rp_tensor *tensor)
{
    rp_tensor_retain(tensor);
    rp_tensor_release(*slot);
    *slot = tensor;
}

rp_status rp_session_set_input(rp_session *session, const char *name, rp_tensor *tensor)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    const rp_model *model = session->model;
    size_t count = model->info.input_count;
    for (size_t i = 0; i < count; i++) {
        if (name ? strcmp(name, model->inputs[i].name) != 0 : count != 1)
            continue;
        if (tensor)
            RP_TRY(check_input(&model->inputs[i], tensor));
        replace_tensor(&session->inputs[i], tensor);
        return RP_OK;
    }
    if (count == 0)
        return rp_fail(RP_ERROR_ARGUMENT, "the model has no inputs");
    return rp_fail(RP_ERROR_ARGUMENT, "expected an input named %s'%s', got '%s'",
                   count > 1 ? "one of " : "", list_inputs(model).characters, name ? name : "");
}

rp_status rp_session_set_output(rp_session *session, size_t index, rp_tensor *tensor)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    if (index >= session->info.output_count)
        return rp_fail(RP_ERROR_ARGUMENT, "there is no output %zu: the session has %zu", index,
                       session->info.output_count);
    if (session->outputs[index] == session->bound_outputs[index])
        session->outputs[index] = NULL;
    replace_tensor(&session->bound_outputs[index], tensor);
    return RP_OK;
}

static bool share_memory(const rp_tensor *a, const rp_tensor *b)
{
    uintptr_t a_start = (uintptr_t)a->data;
    uintptr_t b_start = (uintptr_t)b->data;
    return a == b || (a_start && b_start && a_start < b_start + b->byte_size &&
                      b_start < a_start + a->byte_size);
}

static rp_status check_bound_output(const rp_session *session, size_t index,
                                    const rp_stage_output *output)
{
    const char *name = session->output_names[index];
    const rp_tensor *tensor = session->bound_outputs[index];
    if (tensor->dtype != output->dtype || !rp_shape_equal(&tensor->shape, &output->shape))
        return rp_fail(RP_ERROR_ARGUMENT, "output '%s': expected a tensor of %s %s, got %s %s",
                       name, rp_dtype_name(output->dtype), rp_shape_text(&output->shape).text,
                       rp_dtype_name(tensor->dtype), rp_shape_text(&tensor->shape).text);

    bool is_shared = false;
    for (size_t i = 0; i < session->model->info.input_count; i++)
        is_shared = is_shared || share_memory(tensor, session->inputs[i]);
    for (size_t i = 0; i < index; i++)
        is_shared = is_shared || share_memory(tensor, session->outputs[i]);
    if (is_shared)
        return rp_fail(RP_ERROR_ARGUMENT, "output '%s' shares memory with an input or output",
                       name);
    return RP_OK;
}

// One of the stage's tensors that the caller does not hold.
static rp_status free_tensor_of(rp_stage_output *output, rp_tensor **out_tensor)
{
    rp_tensor **tensor = &output->tensors[0];
    if (*tensor && rp_refcount_is_shared(&(*tensor)->refs))
        tensor++;
    if (*tensor && rp_refcount_is_shared(&(*tensor)->refs))
        replace_tensor(tensor, NULL);
    if (!*tensor)
        RP_TRY(rp_tensor_create(output->dtype, (size_t)output->shape.rank, output->shape.dims,
                                tensor));
    *out_tensor = *tensor;
    return RP_OK;
}

static rp_status choose_output_tensors(rp_session *session, rp_stage *stage)
{
    for (size_t i = 0; i < stage->output_count; i++) {
        session->outputs[i] = session->bound_outputs[i];
        RP_TRY(session->outputs[i] ? check_bound_output(session, i, &stage->outputs[i])
                                   : free_tensor_of(&stage->outputs[i], &session->outputs[i]));
    }
    return RP_OK;
}

// Runs the stages that lead to the last one for these inputs, planning any that are new.
static rp_status reach_last_stage(rp_session *session, bool profile, rp_stage **out_stage)
{
    for (rp_stage *reached = &session->plans.root;; reached = *out_stage) {
        *out_stage =
            rp_plan_cache_find(&session->plans, reached, rp_session_key_after(session, reached));
        if (!*out_stage)
            return rp_session_plan(session, reached, profile, out_stage);
        if (!(*out_stage)->answer)
            return RP_OK;
        RP_TRY(rp_stage_run(*out_stage, profile));
    }
}

static void summarise_run(rp_session *session, const rp_stage *last_stage)
{
    rp_session_info *info = &session->info;
    session->last_stage = last_stage;
    info->layer_count = 0;
    for (const rp_stage *stage = last_stage; stage; stage = stage->parent)
        info->layer_count += stage->layer_count;
    info->arena_bytes = info->weight_bytes = 0;
    for (size_t i = 0; i < session->backends.count; i++) {
        info->arena_bytes += session->backends.backends[i]->arena_bytes;
        info->weight_bytes += session->backends.backends[i]->weight_bytes;
    }
}

static rp_status run(rp_session *session, bool profile)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    summarise_run(session, NULL);
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        if (!session->inputs[i])
            return rp_fail(RP_ERROR_ARGUMENT, "expected a tensor for input '%s', got none",
                           session->model->inputs[i].name);
    }

    rp_stage *stage;
    RP_TRY(reach_last_stage(session, profile, &stage));
    RP_TRY(choose_output_tensors(session, stage));
    RP_TRY(rp_stage_run(stage, profile));
    summarise_run(session, stage);
    return RP_OK;
}

rp_status rp_session_run(rp_session *session)
{
    return run(session, false);
}

rp_status rp_session_profile(rp_session *session)
{
    return run(session, true);
}

rp_tensor *rp_session_get_output(const rp_session *session, size_t index)
{
    return session->last_stage && index < session->info.output_count ? session->outputs[index]
                                                                     : NULL;
}

const rp_session_info *rp_session_get_info(const rp_session *session)
{
    return &session->info;
}

const rp_layer *rp_session_get_layer(const rp_session *session, size_t index)
{
    size_t first = session->info.layer_count;
    for (const rp_stage *stage = session->last_stage; stage; stage = stage->parent) {
        first -= stage->layer_count;
        if (index >= first && index - first < stage->layer_count)
            return &stage->layers[index - first];
    }
    return NULL;
}
