// The environment, which has the log and the size of the global thread pool, and the providers.
#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

struct OrtThreadingOptions {
    uint32_t threads;
};

// As in ONNX Runtime, a process has one, and the call that first creates it chooses its settings.
struct OrtEnv {
    size_t refs;
    OrtLoggingFunction logger;
    void *logger_data;
    char *log_id;
    uint32_t threads;
};

static OrtEnv environment;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // It guards `environment.refs`.

static void forward_message(void *unused, rp_log_level level, const char *message)
{
    static const OrtLoggingLevel levels[] = {
        [RP_LOG_ERROR] = ORT_LOGGING_LEVEL_ERROR,
        [RP_LOG_WARNING] = ORT_LOGGING_LEVEL_WARNING,
        [RP_LOG_INFO] = ORT_LOGGING_LEVEL_INFO,
        [RP_LOG_DEBUG] = ORT_LOGGING_LEVEL_VERBOSE,
    };
    (void)unused;
    if (environment.logger)
        environment.logger(environment.logger_data, levels[level], "redpoll", environment.log_id,
                           "", message);
    else
        fprintf(stderr, "redpoll: %s\n", message);
}

OrtStatus *ort_UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level)
{
    static const rp_log_level levels[] = {
        [ORT_LOGGING_LEVEL_VERBOSE] = RP_LOG_DEBUG,
        [ORT_LOGGING_LEVEL_INFO] = RP_LOG_INFO,
        [ORT_LOGGING_LEVEL_WARNING] = RP_LOG_WARNING,
        [ORT_LOGGING_LEVEL_ERROR] = RP_LOG_ERROR,
    };
    (void)env;
    if ((unsigned)level < ORT_LOGGING_LEVEL_FATAL)
        rp_log_set_callback(forward_message, NULL, levels[level]);
    else
        rp_log_set_callback(NULL, NULL, RP_LOG_ERROR);
    return NULL;
}

static OrtStatus *set_up(OrtLoggingFunction logger, void *logger_data, OrtLoggingLevel level,
                         const char *log_id, const OrtThreadingOptions *threading)
{
    environment = (OrtEnv){0, logger, logger_data, .threads = threading ? threading->threads : 0};
    ORT_TRY(ort_set_text(&environment.log_id, log_id ? log_id : ""));
    return ort_UpdateEnvWithCustomLogLevel(&environment, level);
}

OrtStatus *ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(
    OrtLoggingFunction logger, void *logger_data, OrtLoggingLevel level, const char *log_id,
    const OrtThreadingOptions *threading, OrtEnv **out)
{
    pthread_mutex_lock(&lock);
    OrtStatus *status =
        environment.refs ? NULL : set_up(logger, logger_data, level, log_id, threading);
    environment.refs += !status;
    pthread_mutex_unlock(&lock);
    *out = status ? NULL : &environment;
    return status;
}

OrtStatus *ort_CreateEnvWithCustomLogger(OrtLoggingFunction logger, void *logger_data,
                                         OrtLoggingLevel level, const char *log_id, OrtEnv **out)
{
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(logger, logger_data, level, log_id,
                                                             NULL, out);
}

OrtStatus *ort_CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *log_id,
                                              const OrtThreadingOptions *threading, OrtEnv **out)
{
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, log_id, threading,
                                                             out);
}

OrtStatus *ort_CreateEnv(OrtLoggingLevel level, const char *log_id, OrtEnv **out)
{
    return ort_CreateEnvWithCustomLogger(NULL, NULL, level, log_id, out);
}

void ort_ReleaseEnv(OrtEnv *env)
{
    if (!env)
        return;
    pthread_mutex_lock(&lock);
    if (--env->refs == 0) {
        rp_log_set_callback(NULL, NULL, RP_LOG_ERROR);
        free(env->log_id);
    }
    pthread_mutex_unlock(&lock);
}

uint32_t ort_global_thread_count(const OrtEnv *env)
{
    return env->threads;
}

OrtStatus *ort_CreateThreadingOptions(OrtThreadingOptions **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? NULL : ort_fail_memory();
}

OrtStatus *ort_SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int count)
{
    threading->threads = count > 0 ? (uint32_t)count : 0;
    return NULL;
}

void ort_ReleaseThreadingOptions(OrtThreadingOptions *threading)
{
    free(threading);
}

// The list is static, so there is nothing to release.
OrtStatus *ort_GetAvailableProviders(char ***out, int *out_count)
{
    static char *providers[] = {"CPUExecutionProvider"};
    *out = providers;
    *out_count = 1;
    return NULL;
}

// A program has no devices to choose from, since REDPOLL_DEVICE makes that choice.
OrtStatus *ort_GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **out, size_t *out_count)
{
    (void)env;
    *out = NULL;
    *out_count = 0;
    return NULL;
}
