#include "job/job.h"

#include <string.h>
#include <time.h>

#include "support/console.h"
#include "support/report.h"

// A name may have '=' in it, so a pair is split where its first part is an input's name.
static rp_state_pair parse_pair(const job *work, const char *word)
{
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_input(work->model, i)); i++) {
        size_t length = strlen(port->name);
        if (strncmp(word, port->name, length) == 0 && word[length] == '=')
            return (rp_state_pair){port->name, word + length + 1};
    }
    const char *sign = strchr(word, '=');
    if (!sign)
        fail_usage("expected INPUT=OUTPUT after --state, but got '%s'", word);
    const char *name = format("%.*s", (int)(sign - word), word);
    for (size_t i = 0; (port = rp_model_get_input(work->model, i)); i++) {
        if (port->alias && strcmp(port->alias, name) == 0)
            return (rp_state_pair){port->name, sign + 1};
    }
    return (rp_state_pair){name, sign + 1};
}

static bool is_paired(const job *work, const char *input)
{
    for (size_t i = 0; i < work->state_count; i++) {
        if (strcmp(work->states[i].input, input) == 0)
            return true;
    }
    return false;
}

bool job_keep_cache(job *work)
{
    rp_state_pair pair;
    size_t index = 0;
    for (; rp_model_get_cache_pair(work->model, index, &pair); index++) {
        if (!is_paired(work, pair.input))
            work->states[work->state_count++] = pair;
    }
    return index > 0;
}

job job_open(const arguments *args)
{
    job work = {.args = args, .settings = args->settings, .frame_input = NO_INPUT};
    rp_model_options options = {sizeof options,
                                .data_folder = args->data_folder,
                                .data_root = args->data_root,
                                .nesting_limit = args->nesting_limit,
                                .node_limit = args->node_limit,
                                .memory_limit = args->memory_limit,
                                .map_files = args->map_files,
                                .signature = args->signature};
    check(rp_model_load(args->model, &options, &work.model));
    declare_input_file(args->model);
    const char *path;
    for (size_t i = 0; (path = rp_model_get_data_file(work.model, i)); i++)
        declare_input_file(format("%s", path));
    if (args->tuning_file)
        declare_cache_file(args->tuning_file);
    work.info = rp_model_get_info(work.model);
    work.settings.prefer_channels_last = strcmp(work.info->format, "onnx") != 0;
    work.inputs = scratch_alloc(work.info->input_count, sizeof(rp_tensor *));
    work.states = scratch_alloc(args->states.count + work.info->input_count, sizeof *work.states);
    bool keeps_cache = false;
    for (size_t i = 0; i < args->states.count; i++) {
        if (strcmp(args->states.words[i], "cache") == 0)
            keeps_cache = true;
        else
            work.states[work.state_count++] = parse_pair(&work, args->states.words[i]);
    }
    if (keeps_cache && !job_keep_cache(&work))
        fail_usage("--state cache needs inputs and outputs whose names start with 'past' and "
                   "'present', but the model has none");
    return work;
}

void job_close(job *work)
{
    for (size_t i = 0; i < work->info->input_count; i++)
        rp_tensor_release(work->inputs[i]);
    rp_model_release(work->model);
}

rp_session_options job_session_options(const job *work)
{
    return (rp_session_options){.size = sizeof(rp_session_options),
                                .device = work->args->device,
                                .precision = work->args->precision,
                                .threads = work->args->threads,
                                .cores = work->args->cores,
                                .device_profile = work->args->device_profile,
                                .allow_denied = work->args->allow_denied,
                                .tuning_file = work->args->tuning_file,
                                .tuning_seconds = work->args->tuning_seconds,
                                .states = work->states,
                                .state_count = work->state_count};
}

rp_status job_create_session(const job *work, const rp_session_options *options,
                             rp_session **out_session)
{
    rp_status status = rp_session_create(work->model, options, out_session);
    if (status == RP_ERROR_ARGUMENT && !options->output_count)
        fail_usage("%s", rp_last_error());
    return status == RP_OK ? rp_session_set_timeout(*out_session, work->args->timeout) : status;
}

bool job_is_state(const job *work, size_t input)
{
    return is_paired(work, rp_model_get_input(work->model, input)->name);
}

rp_status job_start_states(const job *work, rp_session *session)
{
    rp_status status = RP_OK;
    for (size_t i = 0; status == RP_OK && i < work->info->input_count; i++) {
        const char *name = rp_model_get_input(work->model, i)->name;
        if (work->inputs[i] && job_is_state(work, i))
            status = rp_session_write_state(session, name, work->inputs[i]);
    }
    return status;
}

rp_status job_bind_inputs(const job *work, rp_session *session)
{
    rp_status status = RP_OK;
    for (size_t i = 0; status == RP_OK && i < work->info->input_count; i++) {
        const char *name = rp_model_get_input(work->model, i)->name;
        if (!job_is_state(work, i))
            status = rp_session_set_input(session, name, work->inputs[i]);
    }
    return status;
}

static rp_status prepare_session(const job *work, const rp_session_options *options,
                                 const word_list *names, rp_session **out_session)
{
    rp_session_options chosen = *options;
    chosen.outputs = names->words;
    chosen.output_count = names->count;
    rp_status status = job_create_session(work, &chosen, out_session);
    return status == RP_OK ? job_bind_inputs(work, *out_session) : status;
}

static rp_status run_frozen(rp_session *session)
{
    check(rp_session_set_frozen(session, true));
    rp_status status = rp_session_run(session);
    check(rp_session_set_frozen(session, false));
    return status;
}

rp_status job_compute(const job *work, const rp_session_options *options, const word_list *names,
                      rp_session **out_session)
{
    rp_status status = prepare_session(work, options, names, out_session);
    return status == RP_OK ? run_frozen(*out_session) : status;
}

rp_status job_compute_on_both(const job *work, const rp_session_options sides[2],
                              const word_list *names, rp_session *out_sessions[2])
{
    out_sessions[1] = NULL;
    rp_status status = job_compute(work, &sides[0], names, &out_sessions[0]);
    if (status == RP_OK)
        status = prepare_session(work, &sides[1], names, &out_sessions[1]);
    if (status == RP_OK)
        status = rp_session_repeat_draws(out_sessions[1], out_sessions[0]);
    return status == RP_OK ? run_frozen(out_sessions[1]) : status;
}

const char *describe_device(const rp_session *session)
{
    const rp_session_info *info = rp_session_get_info(session);
    if (strcmp(info->device, "cpu") != 0)
        return format("%s (%s)", info->device, info->device_name);
    return format("cpu (%s, %u thread%s)", info->device_name, info->threads,
                  info->threads == 1 ? "" : "s");
}

void report_session(const job *work, const rp_session *session, bool is_shown)
{
    const rp_session_info *info = rp_session_get_info(session);
    report_field(NULL, is_shown ? "Device" : NULL, text_cell(describe_device(session)));
    report_field("device", NULL, text_cell(info->device));
    report_field("device_name", NULL, text_cell(info->device_name));
    report_field("fallback", is_shown ? "Fallback" : NULL, text_cell(info->fallback));
    report_field("threads", NULL, count_cell(info->threads));
    report_field("precision", is_shown ? "Precision" : NULL,
                 text_cell(precision_name(work->args->precision)));
}

void report_memory(const rp_session *session)
{
    const rp_session_info *info = rp_session_get_info(session);
    report_field("packed_weight_bytes", "Packed weights", bytes_cell(info->packed_weight_bytes));
    report_field("arena_bytes", "Activations", bytes_cell(info->arena_bytes));
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
