#include "runtime/automatic.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backend/tuning/results.h"
#include "base/budget.h"
#include "base/os/clock.h"
#include "base/tensor.h"
#include "model/model.h"
#include "runtime/binding.h"
#include "runtime/execute.h"

enum {
    MOST_TIMED_RUNS = 5
};

// A device's timed runs end once they have taken this long.
static const double enough_seconds = 0.2;
static const char *const choice_names[] = {[RP_AUTO_GPU] = "gpu", [RP_AUTO_CPU] = "cpu"};

// Times in seconds, or limits on them, where 0 means no limit.
typedef struct timing {
    double first_run, best_run;
} timing;

static rp_status time_run(rp_session *trial, double limit, double *out_seconds)
{
    trial->timeout = limit;
    double start = rp_clock_seconds();
    RP_TRY(rp_run_execute(&(rp_run){trial}));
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

// Times one device in a trial session. That has outputs of its own, so the caller's state stays as
// it is.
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
    for (size_t i = 0; i < session->model->info.input_count; i++)
        trial->inputs[i].tensor = rp_tensor_retain(session->inputs[i].tensor);
    rp_status status = time_runs(trial, limits, out_timing);
    if (status == RP_OK && trial->info.fallback)
        status = rp_fail(RP_ERROR_DEVICE, "%s", trial->info.fallback);
    rp_session_release(trial);
    return status == RP_ERROR_TIMEOUT ? rp_budget_check() : status;
}

static rp_status measure(const rp_session *session, rp_auto_choice *out_choice)
{
    rp_backend *const *backends = session->backends.backends;
    timing gpu, cpu;
    RP_TRY(time_device(session, backends[0], (timing){0}, &gpu));
    // A CPU that is far behind need not finish.
    timing limits = {fmax(2 * gpu.first_run, 1), 2 * gpu.best_run};
    RP_TRY(time_device(session, backends[1], limits, &cpu));
    RP_TRY(rp_budget_check());

    *out_choice = cpu.best_run < gpu.best_run ? RP_AUTO_CPU : RP_AUTO_GPU;
    rp_log(RP_LOG_INFO, "auto: a run takes %.3g ms on %s, and %s%.3g ms on the CPU",
           gpu.best_run * 1e3, backends[0]->device, isinf(cpu.best_run) ? "over " : "",
           fmin(cpu.best_run, limits.best_run) * 1e3);
    return RP_OK;
}

static void hash_comparison(const rp_session *session, size_t size_class, rp_hash *key)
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

static rp_status recall_or_measure(const rp_session *session, rp_tuning_results *results,
                                   rp_hash key, rp_auto_choice *out_choice)
{
    const rp_tuning_result *known = rp_tuning_results_find(results, key);
    for (rp_auto_choice choice = RP_AUTO_GPU; known && choice <= RP_AUTO_CPU; choice++) {
        if (strcmp(known->name, choice_names[choice]) == 0) {
            *out_choice = choice;
            return RP_OK;
        }
    }
    RP_TRY(measure(session, out_choice));
    return rp_tuning_results_add(results, key, choice_names[*out_choice], 1);
}

static rp_status decide(const rp_session *session, size_t size_class, rp_auto_choice *out_choice)
{
    rp_hash key = {0};
    hash_comparison(session, size_class, &key);
    rp_tuning_results results;
    rp_status status = rp_tuning_results_open(&results, key, session->options.tuning_file);
    if (status == RP_OK)
        status = recall_or_measure(session, &results, key, out_choice);
    rp_tuning_results_free(&results);
    return status;
}

static size_t size_class_of(const rp_session *session)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->model->info.input_count; i++)
        bytes += session->inputs[i].tensor->byte_size;
    size_t size_class = 0;
    while (bytes /= 4)
        size_class++;
    return size_class;
}

rp_status rp_session_rank_devices(rp_session *session, rp_backend_list *devices)
{
    // This machine's times say nothing of a board that a profile stands for.
    if (!devices->auto_gpu || session->options.device_profile ||
        rp_session_has_device_tensors(session))
        return RP_OK;

    size_t size_class = size_class_of(session);
    rp_auto_choice *choice = &session->auto_choices[size_class];
    if (*choice == RP_AUTO_UNDECIDED) {
        if (decide(session, size_class, choice) != RP_OK)
            rp_log(RP_LOG_INFO, "auto: no choice was stored: %s", rp_last_error());
        // If the budget cut the trials short, the choice is left to the next run.
        RP_TRY(rp_budget_check());
        // If the trials failed, the GPU stays first, and the run itself will report the error.
        if (*choice == RP_AUTO_UNDECIDED)
            *choice = RP_AUTO_GPU;
    }
    if (*choice == RP_AUTO_CPU) {
        rp_backend_list_prefer(devices, session->backends.backends[1]);
        devices->fallback = "the CPU measured faster than the GPU";
    }
    return RP_OK;
}
