// The options of sessions and of runs. Those that make no difference here are in slots.h alone.
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

OrtStatus *ort_CreateSessionOptions(OrtSessionOptions **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? NULL : ort_fail_memory();
}

static OrtStatus *copy_options(const OrtSessionOptions *from, OrtSessionOptions *to)
{
    *to = (OrtSessionOptions){from->threads, from->uses_global_threads, from->is_deterministic};
    ORT_TRY(ort_set_text(&to->saved_model_path, from->saved_model_path));
    ORT_TRY(ort_entries_copy(from->settings, &to->settings));
    return ort_entries_copy(from->dimensions, &to->dimensions);
}

OrtStatus *ort_CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out)
{
    if (!(*out = malloc(sizeof **out)))
        return ort_fail_memory();
    OrtStatus *status = copy_options(options, *out);
    if (status) {
        ort_ReleaseSessionOptions(*out);
        *out = NULL;
    }
    return status;
}

void ort_ReleaseSessionOptions(OrtSessionOptions *options)
{
    if (!options)
        return;
    ort_entries_free(&options->settings);
    ort_entries_free(&options->dimensions);
    free(options->saved_model_path);
    free(options);
}

OrtStatus *ort_SetIntraOpNumThreads(OrtSessionOptions *options, int count)
{
    options->threads = count > 0 ? (uint32_t)count : 0;
    return NULL;
}

OrtStatus *ort_DisablePerSessionThreads(OrtSessionOptions *options)
{
    options->uses_global_threads = true;
    return NULL;
}

OrtStatus *ort_SetDeterministicCompute(OrtSessionOptions *options, bool is_deterministic)
{
    options->is_deterministic = is_deterministic;
    return NULL;
}

OrtStatus *ort_SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path)
{
    return ort_set_text(&options->saved_model_path, path && *path ? path : NULL);
}

OrtStatus *ort_AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                              int64_t size)
{
    return ort_entry_set(&options->dimensions, name, NULL, size, NULL);
}

OrtStatus *ort_AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *text)
{
    return ort_entry_set(&options->settings, key, text ? text : "", 0, NULL);
}

OrtStatus *ort_HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out)
{
    *out = ort_entry_find(options->settings, key) != NULL;
    return NULL;
}

// `size` comes in as the room at `out`, which may be NULL, and goes out as the room that is needed.
OrtStatus *ort_GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *out,
                                     size_t *size)
{
    const ort_entry *entry = ort_entry_find(options->settings, key);
    if (!entry)
        return ort_fail(ORT_INVALID_ARGUMENT, "the session's options have no entry '%s'", key);
    size_t room = *size;
    *size = strlen(entry->text) + 1;
    if (out && room < *size)
        return ort_fail(ORT_INVALID_ARGUMENT, "the entry '%s' needs %zu bytes, not %zu", key, *size,
                        room);
    if (out)
        memcpy(out, entry->text, *size);
    return NULL;
}

OrtStatus *ort_CreateRunOptions(OrtRunOptions **out)
{
    if (!(*out = malloc(sizeof **out)))
        return ort_fail_memory();
    **out = (OrtRunOptions){.log_severity = -1};
    pthread_mutex_init(&(*out)->lock, NULL);
    return NULL;
}

void ort_ReleaseRunOptions(OrtRunOptions *options)
{
    if (!options)
        return;
    pthread_mutex_destroy(&options->lock);
    ort_entries_free(&options->settings);
    free(options->tag);
    free(options);
}

// A runner that is listed may be about to start, when a cancellation would not reach it yet.
OrtStatus *ort_RunOptionsSetTerminate(OrtRunOptions *options)
{
    pthread_mutex_lock(&options->lock);
    options->is_terminated = true;
    for (ort_runner *runner = options->runners; runner; runner = runner->next) {
        while (!rp_session_cancel(runner->session) && !runner->has_returned)
            sched_yield();
    }
    pthread_mutex_unlock(&options->lock);
    return NULL;
}

OrtStatus *ort_RunOptionsUnsetTerminate(OrtRunOptions *options)
{
    pthread_mutex_lock(&options->lock);
    options->is_terminated = false;
    pthread_mutex_unlock(&options->lock);
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level)
{
    options->log_verbosity = level;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out)
{
    *out = options->log_verbosity;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level)
{
    options->log_severity = level;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out)
{
    *out = options->log_severity;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunTag(OrtRunOptions *options, const char *tag)
{
    return ort_set_text(&options->tag, tag);
}

OrtStatus *ort_RunOptionsGetRunTag(const OrtRunOptions *options, const char **out)
{
    *out = options->tag ? options->tag : "";
    return NULL;
}

OrtStatus *ort_AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *text)
{
    return ort_entry_set(&options->settings, key, text ? text : "", 0, NULL);
}

const char *ort_GetRunConfigEntry(const OrtRunOptions *options, const char *key)
{
    const ort_entry *entry = ort_entry_find(options->settings, key);
    return entry ? entry->text : NULL;
}
