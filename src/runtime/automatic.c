// "auto": whether the GPU or the CPU runs a model faster. On small boards, and for small models,
// the GPU often loses, and no estimate is a match for trying both.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backend/tuning/results.h"
#include "base/budget.h"
#include "base/os/clock.h"
#include "base/tensor.h"
#include "model/model.h"
#include "runtime/session.h"

enum {
    MOST_TIMED_RUNS = 5
};

static const double enough_seconds = 0.2; // Of timed runs on one device.
static const char *const verdict_names[] = {[RP_VERDICT_GPU] = "gpu", [RP_VERDICT_CPU] = "cpu"};

// In seconds. As a limit, 0 is none.
typedef struct timing {
    double first_run, best_run;
} timing;

static rp_status time_run(rp_session *trial, double limit, double *out_seconds)
{
    trial->timeout = limit;
    double start = rp_clock_seconds();
    RP_TRY(rp_session_run(trial));
    *out_seconds = rp_clock_seconds() - start;
    return RP_OK;
}

static rp_status time_runs(rp_session *trial, timing limits, timing *out_timing)
{
    RP_TRY(time_run(trial, limits.first_run, &out_timing->first_run));
    double spent = 0;
    for (int i = 0; i < MOST_TIMED_RUNS && spent < enough_seconds; i++) {
        double seconds = INFINITY;
        rp_status status = time_run(trial, limits.best_run, &seconds);
        if (status != RP_ERROR_TIMEOUT)
            RP_TRY(status);
        out_timing->best_run = fmin(out_timing->best_run, seconds);
        spent += fmin(seconds, limits.best_run > 0 ? limits.best_run : INFINITY);
    }
    return RP_OK;
}

// A session of its own has outputs of its own, so the caller's state stays as it is.
static rp_status time_device(const rp_session *session, const rp_backend *backend, timing limits,
                             timing *out_timing)
{
    *out_timing = (timing){INFINITY, INFINITY};
    rp_session_options options = session->options;
    options.device = backend->device;
    options.tuning_seconds = 0;
    char devices[sizeof backend->device + sizeof ",cpu"];
    if (backend->kind == RP_BACKEND_GPU) {
        snprintf(devices, sizeof devices, "%s,cpu", backend->device);
        options.device = devices;
    }

    rp_session *trial;
    RP_TRY(rp_session_create(session->model, &options, &trial));
    trial->has_warned = true;
    for (size_t i = 0; i < session->model->info.input_count; i++)
        trial->inputs[i] = rp_tensor_retain(session->inputs[i]);
    rp_status status = time_runs(trial, limits, out_timing);
    if (status == RP_OK && trial->info.fallback)
        status = rp_fail(RP_ERROR_DEVICE, "%s", trial->info.fallback);
    rp_session_release(trial);
    return status == RP_ERROR_TIMEOUT ? rp_budget_check() : status;
}

static rp_status measure(const rp_session *session, rp_verdict *out_verdict)
{
    rp_backend *const *backends = session->backends.backends;
    timing gpu, cpu;
    RP_TRY(time_device(session, backends[0], (timing){0}, &gpu));
    // A CPU that is far behind need not finish.
    timing limits = {fmax(2 * gpu.first_run, 1), 2 * gpu.best_run};
    RP_TRY(time_device(session, backends[1], limits, &cpu));
    RP_TRY(rp_budget_check());

    *out_verdict = cpu.best_run < gpu.best_run ? RP_VERDICT_CPU : RP_VERDICT_GPU;
    rp_log(RP_LOG_INFO, "auto: a run takes %.3g ms on %s, and %s%.3g ms on the CPU",
           gpu.best_run * 1e3, backends[0]->device, isinf(cpu.best_run) ? "over " : "",
           fmin(cpu.best_run, limits.best_run) * 1e3);
    return RP_OK;
}

static void hash_contest(const rp_session *session, size_t size_class, rp_hash *key)
{
    rp_backend *const *backends = session->backends.backends;
    rp_hash_text(key, backends[0]->driver);
    rp_hash_text(key, backends[0]->device_name);
    rp_hash_text(key, backends[1]->device_name);
    rp_hash_number(key, backends[1]->threads);
    rp_hash_number(key, session->options.precision);
    rp_hash_number(key, (int64_t)size_class);

    const rp_model *model = session->model;
    rp_hash_number(key, (int64_t)model->info.weight_bytes);
    for (size_t i = 0; i < model->info.node_count; i++) {
        rp_hash_text(key, model->nodes[i].op);
        rp_hash_text(key, model->nodes[i].name);
    }
    for (size_t i = 0; i < session->info.output_count; i++)
        rp_hash_text(key, session->output_names[i]);
}

static rp_status recall_or_measure(const rp_session *session, rp_tuning_results *winners,
                                   rp_hash key, rp_verdict *out_verdict)
{
    const rp_tuning_result *known = rp_tuning_results_find(winners, key);
    for (rp_verdict verdict = RP_VERDICT_GPU; known && verdict <= RP_VERDICT_CPU; verdict++) {
        if (strcmp(known->name, verdict_names[verdict]) == 0) {
            *out_verdict = verdict;
            return RP_OK;
        }
    }
    RP_TRY(measure(session, out_verdict));
    return rp_tuning_results_add(winners, key, verdict_names[*out_verdict], 1);
}

static rp_status decide(const rp_session *session, size_t size_class, rp_verdict *out_verdict)
{
    rp_hash key = {0};
    hash_contest(session, size_class, &key);
    rp_tuning_results winners;
    rp_status status = rp_tuning_results_open(&winners, key, session->options.tuning_file);
    if (status == RP_OK)
        status = recall_or_measure(session, &winners, key, out_verdict);
    rp_tuning_results_free(&winners);
    return status;
}

static size_t size_class_of(const rp_session *session)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->model->info.input_count; i++)
        bytes += session->inputs[i]->byte_size;
    size_t size_class = 0;
    while (bytes /= 4)
        size_class++;
    return size_class;
}

rp_status rp_session_rank_devices(rp_session *session, rp_backend_list *devices)
{
    // This machine's times say nothing of a board that a profile stands for.
    if (!devices->contender || session->options.device_profile ||
        rp_session_has_device_tensors(session))
        return RP_OK;

    size_t size_class = size_class_of(session);
    rp_verdict *verdict = &session->verdicts[size_class];
    if (*verdict == RP_VERDICT_OPEN) {
        if (decide(session, size_class, verdict) != RP_OK)
            rp_log(RP_LOG_INFO, "auto: no choice was stored: %s", rp_last_error());
        // Trials that were cut short leave the choice to the next run.
        RP_TRY(rp_budget_check());
        // If they failed, the run itself will tell why.
        if (*verdict == RP_VERDICT_OPEN)
            *verdict = RP_VERDICT_GPU;
    }
    if (*verdict == RP_VERDICT_CPU) {
        rp_backend_list_prefer(devices, session->backends.backends[1]);
        devices->fallback = "the CPU measured faster than the GPU";
    }
    return RP_OK;
}
