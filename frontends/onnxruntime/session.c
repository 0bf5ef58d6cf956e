// Creating sessions, lending their runners, and describing their ports.
#include <stdlib.h>
#include <string.h>

#include "../chosen_device.h"
#include "objects.h"

static const char data_folder_key[] = "session.model_external_initializers_file_folder_path";

OrtStatus *ort_runner_take(OrtSession *session, ort_runner **out)
{
    pthread_mutex_lock(&session->lock);
    if ((*out = session->idle))
        session->idle = session->idle->next;
    pthread_mutex_unlock(&session->lock);
    if (*out)
        return NULL;

    if (!(*out = calloc(1, sizeof **out)))
        return ort_fail_memory();
    OrtStatus *status =
        ort_check(rp_session_create(session->model, &session->options, &(*out)->session));
    if (status)
        free(*out);
    return status;
}

void ort_runner_give_back(OrtSession *session, ort_runner *runner)
{
    pthread_mutex_lock(&session->lock);
    runner->next = session->idle;
    session->idle = runner;
    pthread_mutex_unlock(&session->lock);
}

// The runners share their threads, so that runs at once do not multiply them. The first is made
// now, since that is what finds an operator or a device that is missing.
static OrtStatus *set_up(OrtSession *session, const OrtEnv *env, const OrtSessionOptions *options)
{
    const char *device = chosen_device();
    // A move to a GPU would change the rounding.
    if (options->is_deterministic && strcmp(device, "auto") == 0)
        device = "cpu";
    ORT_TRY(ort_set_text(&session->device, device));
    ORT_TRY(ort_entries_copy(options->dimensions, &session->dimensions));
    session->options = (rp_session_options){
        .size = sizeof session->options,
        .device = session->device,
        .threads = options->uses_global_threads ? ort_global_thread_count(env) : options->threads,
        .share_threads = true,
    };
    ort_runner *runner;
    ORT_TRY(ort_runner_take(session, &runner));
    ort_runner_give_back(session, runner);
    return options->saved_model_path
               ? ort_check(rp_model_save(session->model, options->saved_model_path))
               : NULL;
}

// Makes a session of a model whose loading gave `loaded`, and takes over that model.
static OrtStatus *create(rp_status loaded, rp_model *model, const OrtEnv *env,
                         const OrtSessionOptions *options, OrtSession **out)
{
    *out = NULL;
    if (loaded == RP_ERROR_FORMAT)
        return ort_fail(ORT_INVALID_PROTOBUF, "%s", rp_last_error());
    ORT_TRY(ort_check(loaded));
    OrtSession *session = calloc(1, sizeof *session);
    if (!session) {
        rp_model_release(model);
        return ort_fail_memory();
    }
    atomic_init(&session->refs, 1);
    session->model = model;
    pthread_mutex_init(&session->lock, NULL);

    OrtStatus *status = set_up(session, env, options ? options : &(OrtSessionOptions){0});
    if (status)
        ort_ReleaseSession(session);
    else
        *out = session;
    return status;
}

OrtStatus *ort_CreateSession(const OrtEnv *env, const char *path, const OrtSessionOptions *options,
                             OrtSession **out)
{
    rp_model *model;
    rp_status loaded = rp_model_load(path, NULL, &model);
    return create(loaded, model, env, options, out);
}

OrtStatus *ort_CreateSessionFromArray(const OrtEnv *env, const void *data, size_t size,
                                      const OrtSessionOptions *options, OrtSession **out)
{
    const ort_entry *folder = options ? ort_entry_find(options->settings, data_folder_key) : NULL;
    rp_model_options how = {sizeof how, .data_folder = folder ? folder->text : NULL};
    rp_model *model;
    rp_status loaded = rp_model_load_memory(data, size, &how, &model);
    return create(loaded, model, env, options, out);
}

OrtStatus *ort_CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const char *path,
                                                          const OrtSessionOptions *options,
                                                          OrtPrepackedWeightsContainer *container,
                                                          OrtSession **out)
{
    (void)container;
    return ort_CreateSession(env, path, options, out);
}

OrtStatus *ort_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *data, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **out)
{
    (void)container;
    return ort_CreateSessionFromArray(env, data, size, options, out);
}

void ort_ReleaseSession(OrtSession *session)
{
    if (!session || --session->refs)
        return;
    for (ort_runner *runner; (runner = session->idle);) {
        session->idle = runner->next;
        rp_session_release(runner->session);
        free(runner);
    }
    pthread_mutex_destroy(&session->lock);
    ort_entries_free(&session->dimensions);
    rp_model_release(session->model);
    free(session->device);
    free(session);
}

// No profile is written, and ONNX Runtime says so with an empty path.
OrtStatus *ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out_path)
{
    (void)session;
    return ort_copy_text(allocator, "", 0, out_path);
}

OrtStatus *ort_find_output(const OrtSession *session, const char *name, size_t *out)
{
    const rp_port *port;
    for (*out = 0; name && (port = rp_model_get_output(session->model, *out)); ++*out) {
        if (strcmp(port->name, name) == 0)
            return NULL;
    }
    return ort_fail(ORT_INVALID_ARGUMENT, "the model has no output '%s'", name ? name : "");
}

// A model has three lists of ports, and the same three questions about each.
typedef const rp_port *(*port_list)(const rp_model *model, size_t index);

static OrtStatus *count_ports(port_list list, const OrtSession *session, size_t *out)
{
    for (*out = 0; list(session->model, *out);)
        ++*out;
    return NULL;
}

static OrtStatus *refuse_index(size_t index)
{
    return ort_fail(ORT_INVALID_ARGUMENT, "the index %zu is out of range", index);
}

static OrtStatus *name_port(port_list list, const OrtSession *session, size_t index,
                            OrtAllocator *allocator, char **out)
{
    const rp_port *port = list(session->model, index);
    return port ? ort_copy_text(allocator, port->name, strlen(port->name), out)
                : refuse_index(index);
}

static OrtStatus *describe_port(port_list list, const OrtSession *session, size_t index,
                                OrtTypeInfo **out)
{
    const rp_port *port = list(session->model, index);
    return port ? ort_type_of_port(port, session->dimensions, out) : refuse_index(index);
}

OrtStatus *ort_SessionGetInputCount(const OrtSession *session, size_t *out)
{
    return count_ports(rp_model_get_input, session, out);
}

OrtStatus *ort_SessionGetInputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                                   char **out)
{
    return name_port(rp_model_get_input, session, index, allocator, out);
}

OrtStatus *ort_SessionGetInputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out)
{
    return describe_port(rp_model_get_input, session, index, out);
}

OrtStatus *ort_SessionGetOutputCount(const OrtSession *session, size_t *out)
{
    return count_ports(rp_model_get_output, session, out);
}

OrtStatus *ort_SessionGetOutputName(const OrtSession *session, size_t index,
                                    OrtAllocator *allocator, char **out)
{
    return name_port(rp_model_get_output, session, index, allocator, out);
}

OrtStatus *ort_SessionGetOutputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out)
{
    return describe_port(rp_model_get_output, session, index, out);
}

OrtStatus *ort_SessionGetOverridableInitializerCount(const OrtSession *session, size_t *out)
{
    return count_ports(rp_model_get_overridable_input, session, out);
}

OrtStatus *ort_SessionGetOverridableInitializerName(const OrtSession *session, size_t index,
                                                    OrtAllocator *allocator, char **out)
{
    return name_port(rp_model_get_overridable_input, session, index, allocator, out);
}

OrtStatus *ort_SessionGetOverridableInitializerTypeInfo(const OrtSession *session, size_t index,
                                                        OrtTypeInfo **out)
{
    return describe_port(rp_model_get_overridable_input, session, index, out);
}

OrtStatus *ort_SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                             size_t count)
{
    (void)session;
    for (size_t i = 0; i < count; i++)
        out[i] = &ort_host_memory;
    return NULL;
}

OrtStatus *ort_SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                              size_t count)
{
    return ort_SessionGetMemoryInfoForInputs(session, out, count);
}
