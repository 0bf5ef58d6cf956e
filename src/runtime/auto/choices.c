#include "runtime/auto/choices.h"

#include <string.h>

#include "backend/tuning/results.h"
#include "base/numbers.h"
#include "base/os/machine.h"
#include "runtime/binding.h"

static const char *const names[] = {
    [RP_CHOICE_UNTRIED] = "untried",
    [RP_CHOICE_GPU] = "gpu",
    [RP_CHOICE_CPU] = "cpu",
    [RP_CHOICE_DIFFERS] = "differs",
};

size_t rp_size_class_of(const rp_session *session)
{
    uint64_t bytes = rp_session_input_bytes(session);
    size_t size_class = 0;
    while (bytes /= 4)
        size_class++;
    return size_class;
}

// With no `gpu`, this is the key of the hint. The keys are part of the file's format.
static rp_hash key_of(const rp_session *session, const rp_backend *gpu)
{
    const rp_backend *cpu = session->backends.backends[session->backends.auto_gpu != NULL];
    rp_hash key = {0};
    if (gpu) {
        rp_hash_text(&key, gpu->driver);
        rp_hash_text(&key, gpu->device_name);
    } else {
        rp_hash_number(&key, rp_machine_gpu_kinds());
    }
    rp_hash_text(&key, cpu->device_name);
    rp_hash_number(&key, cpu->threads);
    rp_hash_number(&key, session->options.precision);
    rp_hash_number(&key, (int64_t)rp_size_class_of(session));

    const rp_model *model = session->model;
    rp_hash_number(&key, (int64_t)model->info.weight_bytes);
    for (size_t i = 0; i < model->info.node_count; i++) {
        rp_hash_text(&key, model->nodes[i].op);
        rp_hash_text(&key, model->nodes[i].name);
    }
    for (size_t i = 0; i < session->info.output_count; i++)
        rp_hash_text(&key, session->output_names[i]);
    return key;
}

static rp_choice choice_in(const rp_tuning_result *result)
{
    for (size_t i = RP_CHOICE_UNTRIED; result && i < RP_COUNT_OF(names); i++) {
        if (strcmp(result->name, names[i]) == 0)
            return (rp_choice)i;
    }
    return RP_CHOICE_UNKNOWN;
}

static rp_choice recall(const rp_session *session, const rp_backend *gpu)
{
    rp_tuning_results results;
    rp_choice choice = RP_CHOICE_UNKNOWN;
    if (rp_tuning_results_open(&results, (rp_hash){0}, session->options.tuning_file) == RP_OK)
        choice = choice_in(rp_tuning_results_find(&results, key_of(session, gpu)));
    else
        rp_log(RP_LOG_INFO, "auto: no choice was read: %s", rp_last_error());

    // A file may have choices without hints. Any in which a GPU won may then be this model's.
    for (size_t i = 0; !gpu && choice == RP_CHOICE_UNKNOWN && i < results.count; i++) {
        if (choice_in(&results.entries[i]) == RP_CHOICE_GPU)
            choice = RP_CHOICE_GPU;
    }
    rp_tuning_results_free(&results);
    return choice;
}

rp_choice rp_choice_recall_hint(const rp_session *session)
{
    return recall(session, NULL);
}

rp_choice rp_choice_recall(const rp_session *session)
{
    return recall(session, session->backends.auto_gpu);
}

static rp_status update(rp_tuning_results *results, rp_hash key, rp_choice choice)
{
    if (choice_in(rp_tuning_results_find(results, key)) == choice)
        return RP_OK;
    return rp_tuning_results_add(results, key, NULL, names[choice], 1);
}

void rp_choice_store(const rp_session *session, rp_choice choice)
{
    rp_tuning_results results;
    rp_status status = rp_tuning_results_open(&results, (rp_hash){0}, session->options.tuning_file);
    if (status == RP_OK && choice != RP_CHOICE_UNTRIED)
        status = update(&results, key_of(session, session->backends.auto_gpu), choice);
    if (status == RP_OK)
        status = update(&results, key_of(session, NULL), choice);
    if (status != RP_OK)
        rp_log(RP_LOG_INFO, "auto: no choice was stored: %s", rp_last_error());
    rp_tuning_results_free(&results);
}
