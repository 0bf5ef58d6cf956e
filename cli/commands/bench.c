#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "commands/decoder.h"
#include "job/job.h"
#include "job/layers.h"
#include "support/console.h"
#include "support/text.h"

#define WARM_UP_SECONDS 0.2
#define TIMED_SECONDS 2.0

enum {
    LEAST_RUNS = 5,
    MOST_RUNS = 100000,
    MOST_PROFILED_RUNS = 15,
    DEFAULT_TOKENS = 64, // For a decoder's prompt, and after it.
    PROMPT_RUNS = 3,
};

typedef struct samples {
    size_t count;
    double *seconds; // The times are in ascending order.
} samples;

typedef struct timings {
    double first_seconds;
    samples runs; // For a decoder, these are its tokens.
    size_t prompt_tokens;
    samples prompts;
} timings;

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double percentile(const samples *times, double share)
{
    double place = share * (double)(times->count - 1);
    size_t below = (size_t)place, above = below + (below + 1 < times->count);
    const double *seconds = times->seconds;
    return seconds[below] + (place - (double)below) * (seconds[above] - seconds[below]);
}

static double time_run(rp_session *session)
{
    double start = seconds_now();
    check(rp_session_run(session));
    return seconds_now() - start;
}

static samples time_runs(rp_session *session, size_t runs)
{
    for (double spent = 0; spent < WARM_UP_SECONDS;)
        spent += time_run(session);

    size_t least = runs ? runs : LEAST_RUNS, most = runs ? runs : MOST_RUNS;
    samples times = {0, scratch_alloc(most, sizeof(double))};
    for (double spent = 0; times.count < least || (times.count < most && spent < TIMED_SECONDS);)
        spent += times.seconds[times.count++] = time_run(session);
    qsort(times.seconds, times.count, sizeof(double), ascending);
    return times;
}

static timings time_one_step(job *work, rp_session *session)
{
    check(job_start_states(work, session));
    check(job_bind_inputs(work, session));
    // Every run does the same step, even where the state would grow.
    check(rp_session_set_frozen(session, true));
    timings result = {time_run(session)};
    check(rp_session_choose_device(session));
    result.runs = time_runs(session, work->args->runs);
    return result;
}

static void bind_tokens(job *work, rp_session *session, size_t past, size_t count)
{
    decoder_set_tokens(work, (int64_t)past, (int64_t)count);
    check(job_bind_inputs(work, session));
}

static double time_prompt(job *work, rp_session *session, size_t count)
{
    check(rp_session_reset(session));
    check(job_start_states(work, session));
    bind_tokens(work, session, 0, count);
    return time_run(session);
}

// Each token is timed once, at its own place, so any planning or growth of the cache counts. The
// session is left frozen at one more token, for a profile.
static timings time_decoder(job *work, rp_session *session, size_t prompt)
{
    const arguments *args = work->args;
    timings result = {time_prompt(work, session, prompt), .prompt_tokens = prompt};
    bind_tokens(work, session, prompt, 1);
    time_run(session);
    bind_tokens(work, session, prompt + 1, 1);
    check(rp_session_choose_device(session));

    samples *prompts = &result.prompts, *tokens = &result.runs;
    prompts->count = args->runs ? args->runs : PROMPT_RUNS;
    prompts->seconds = scratch_alloc(prompts->count, sizeof(double));
    for (size_t i = 0; i < prompts->count; i++)
        prompts->seconds[i] = time_prompt(work, session, prompt);
    tokens->count = args->tokens ? args->tokens : DEFAULT_TOKENS;
    tokens->seconds = scratch_alloc(tokens->count, sizeof(double));
    for (size_t i = 0; i < tokens->count; i++) {
        bind_tokens(work, session, prompt + i, 1);
        tokens->seconds[i] = time_run(session);
    }
    qsort(prompts->seconds, prompts->count, sizeof(double), ascending);
    qsort(tokens->seconds, tokens->count, sizeof(double), ascending);
    bind_tokens(work, session, prompt + tokens->count, 1);
    check(rp_session_set_frozen(session, true));
    return result;
}

// Returns each layer's median time.
static double *profile_layers(rp_session *session, size_t runs)
{
    runs = runs < MOST_PROFILED_RUNS ? runs : MOST_PROFILED_RUNS;
    check(rp_session_profile(session));
    size_t count = rp_session_get_info(session)->layer_count;
    double *all = scratch_alloc(count, runs * sizeof *all);
    for (size_t run = 0; run < runs; run++) {
        check(rp_session_profile(session));
        if (rp_session_get_info(session)->layer_count != count)
            fail("cannot profile a model whose layers differ from run to run");
        for (size_t i = 0; i < count; i++)
            all[i * runs + run] = rp_session_get_layer(session, i)->seconds;
    }
    double *medians = scratch_alloc(count, sizeof *medians);
    for (size_t i = 0; i < count; i++) {
        samples times = {runs, all + i * runs};
        qsort(times.seconds, runs, sizeof(double), ascending);
        medians[i] = percentile(&times, 0.5);
    }
    return medians;
}

// Writes the layers end to end in the Trace Event format, whose times are in microseconds.
static void write_trace(const char *path, const rp_session *session, const double *seconds)
{
    draft file = draft_open(path);
    fprintf(file.stream,
            "{\"traceEvents\": [\n"
            "{\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", \"args\": {\"name\": %s}}",
            json_string(describe_device(session)));
    int64_t start = 0; // Whole nanoseconds keep one layer from overlapping the next.
    const rp_layer *layer;
    for (size_t i = 0; (layer = rp_session_get_layer(session, i)); i++) {
        int64_t length = (int64_t)(seconds[i] * 1e9);
        fprintf(file.stream,
                ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f, "
                "\"name\": %s, \"cat\": %s, \"args\": {\"kernel\": %s, \"device\": %s, "
                "\"shape\": %s, \"flops\": %" PRIu64 ", \"bytes\": %" PRIu64 "}}",
                (double)start / 1e3, (double)length / 1e3, json_string(layer_name(layer)),
                json_string(layer->primitive), json_string(layer->kernel),
                json_string(layer->device), shape_cell(layer->rank, layer->shape).json,
                layer->flops, layer->bytes);
        start += length;
    }
    fputs("\n]}\n", file.stream);
    draft_close(&file, NULL);
}

static bool same_kernel(const rp_layer *a, const rp_layer *b)
{
    return !strcmp(a->kernel, b->kernel) && !strcmp(a->primitive, b->primitive) &&
           !strcmp(a->device, b->device);
}

static int slowest_first(const void *left, const void *right)
{
    return ascending(&((const layer_group *)right)->seconds, &((const layer_group *)left)->seconds);
}

static void report_profile(const rp_session *session, const double *seconds)
{
    layer_group *groups = group_layers(session, seconds, same_kernel);
    size_t count = 0;
    double total = 0;
    for (; groups[count].count; count++)
        total += groups[count].seconds;
    qsort(groups, count, sizeof *groups, slowest_first);

    table kernels = {0}, layers = tabulate_layers(session, seconds);
    for (const layer_group *group = groups; group->count; group++)
        table_add(&kernels, (column[]){
                                {"primitive", "Primitive", text_cell(group->first->primitive)},
                                {"kernel", "Kernel", text_cell(group->first->kernel)},
                                {"device", "Device", text_cell(group->first->device)},
                                {"layer_count", "Layers", count_cell(group->count)},
                                {"seconds", "Time", seconds_cell(group->seconds)},
                                {"share", "Share", share_cell(group->seconds / total)},
                                {0},
                            });
    report_table("layers", "Layers", &layers);
    report_table("kernels", "Time by kernel", &kernels);
}

// getrusage() will not do, since its peak includes that of the program that started this one.
static uint64_t peak_resident_bytes(void)
{
    static const char label[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "re");
    uint64_t kilobytes = 0;
    for (char line[128]; status && fgets(line, sizeof line, status);) {
        if (strncmp(line, label, strlen(label)) == 0)
            kilobytes = strtoull(line + strlen(label), NULL, 10);
    }
    if (status)
        fclose(status);
    return kilobytes * 1024;
}

static void report_times(const samples *times, uint64_t flops)
{
    static const struct {
        const char *key;
        double share;
    } points[] = {
        {"min_seconds", 0}, {"p10_seconds", 0.1}, {"p90_seconds", 0.9}, {"max_seconds", 1}};
    cell spread[COUNT_OF(points)];
    double median = percentile(times, 0.5);
    report_field("run_count", "Timed runs", count_cell(times->count));
    report_field("median_seconds", "Median", seconds_cell(median));
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        spread[i] = seconds_cell(percentile(times, points[i].share));
        report_field(points[i].key, NULL, spread[i]);
    }
    report_field(NULL, "Spread",
                 text_cell(format("%s to %s for 80%% of runs, %s to %s for all", spread[1].text,
                                  spread[2].text, spread[0].text, spread[3].text)));
    report_field("flops", NULL, count_cell(flops));
    report_field("flops_per_second", "Speed", amount_cell((double)flops / median, "FLOP/s"));
}

static void report_decoder(const timings *timed)
{
    double prompt_seconds = percentile(&timed->prompts, 0.5), token_seconds = 0;
    for (size_t i = 0; i < timed->runs.count; i++)
        token_seconds += timed->runs.seconds[i];
    double prompt_rate = (double)timed->prompt_tokens / prompt_seconds;
    double token_rate = (double)timed->runs.count / token_seconds;
    report_field("prompt_token_count", NULL, count_cell(timed->prompt_tokens));
    report_field("prompt_seconds", NULL, seconds_cell(prompt_seconds));
    report_field("prompt_tokens_per_second", NULL, real_cell(prompt_rate));
    report_field("tokens_per_second", NULL, real_cell(token_rate));
    report_field(NULL, "Prompt",
                 text_cell(format("%zu tokens in %s, %.1f a second", timed->prompt_tokens,
                                  seconds_cell(prompt_seconds).text, prompt_rate)));
    report_field(NULL, "Tokens", text_cell(format("%.1f a second", token_rate)));
}

// Returns the tokens of the prompt, or 0 if the model is to be timed on one step. A decoder is
// timed so if the user chooses its inputs or its state, and does not ask for tokens.
static size_t choose_prompt(const job *work)
{
    const arguments *args = work->args;
    bool asks = args->prompt || args->tokens;
    if (asks && !is_decoder(work->model))
        fail_usage("--prompt and --tokens need a decoder: a model with the input 'input_ids', and "
                   "inputs and outputs whose names start with 'past' and 'present'");
    bool is_chosen = args->inputs.count || args->shapes.count || args->states.count;
    if (!asks && (is_chosen || !is_decoder(work->model)))
        return 0;
    return args->prompt ? args->prompt : DEFAULT_TOKENS;
}

int bench_command(const arguments *args)
{
    double start = seconds_now();
    job work = job_open(args);
    job_take_frames(&work);
    size_t prompt = choose_prompt(&work);
    if (prompt) {
        job_keep_cache(&work);
        decoder_set_tokens(&work, 0, (int64_t)prompt);
    }
    rp_session_options options = job_session_options(&work);
    rp_session *session;
    check(job_create_session(&work, &options, &session));
    double load_seconds = seconds_now() - start;

    check_problem(job_read_or_invent_inputs(&work));
    if (args->trace)
        declare_output_file(args->trace);
    timings timed = prompt ? time_decoder(&work, session, prompt) : time_one_step(&work, session);
    uint64_t peak_bytes = peak_resident_bytes();
    double *seconds =
        args->profile || args->trace ? profile_layers(session, timed.runs.count) : NULL;
    if (args->trace)
        write_trace(args->trace, session, seconds);

    report_begin(args->json);
    if (args->profile)
        report_profile(session, seconds);
    report_field("model", "Model", text_cell(args->model));
    report_session(&work, session, true);
    report_field("load_seconds", "Load", seconds_cell(load_seconds));
    report_field("first_run_seconds", "First run", seconds_cell(timed.first_seconds));
    if (prompt)
        report_decoder(&timed);
    report_times(&timed.runs, total_flops(session));
    report_memory(session);
    report_field("peak_memory_bytes", "Peak memory", bytes_cell(peak_bytes));
    report_end();

    rp_session_release(session);
    job_close(&work);
    return EXIT_SUCCESS;
}
