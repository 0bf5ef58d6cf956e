#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "job/classes.h"
#include "job/outputs.h"
#include "job/series.h"
#include "job/stream.h"
#include "support/console.h"

typedef struct runner {
    job work;
    rp_session *session;
    series each;
    classifier classes;
    const char **patterns; // For each output, its path or NULL.
} runner;

static void declare_output(const runner *run, const char *pattern)
{
    const word_list *files = &run->each.files;
    if (files->count && !is_pattern(pattern) && (files->count > 1 || !find_format(pattern)))
        fail_usage("each of %zu inputs needs its own output: put {} for its name in '%s', as in "
                   "out/{}.npy",
                   files->count, pattern);
    if (!find_format(pattern) || !find_format(pattern)->write)
        fail_usage("expected an output file that ends in one of %s, but got '%s'",
                   writable_extensions(), pattern);
    if (is_streamed(run->work.args) && !is_pattern(pattern))
        fail_usage(
            "each part of a stream needs its own output: put {} for its number in '%s', as in "
            "out/{}.npy",
            pattern);
    if (is_streamed(run->work.args))
        return;
    if (is_pattern(pattern) && !files->count && !run->work.first_file)
        fail_usage("no input is a file, so there is no name for the {} in '%s'", pattern);

    for (size_t i = 0; i < files->count || i == 0; i++) {
        const char *path =
            fill_pattern(pattern, files->count ? files->words[i] : run->work.first_file);
        if (is_pattern(pattern))
            make_folders(path);
        declare_output_file(path);
    }
}

typedef struct results {
    double seconds;
    table classes;
    table outputs;
} results;

// Whether an output only carries state, which would swamp a stream's results.
static bool is_paired(const job *work, const rp_port *output)
{
    for (size_t i = 0; i < work->state_count; i++) {
        if (strcmp(work->states[i].output, output->name) == 0 ||
            (output->alias && strcmp(work->states[i].output, output->alias) == 0))
            return true;
    }
    return false;
}

// Runs on the job's inputs, and saves the outputs under the name of `source`.
static rp_status run_once(runner *run, const char *source, results *found)
{
    const job *work = &run->work;
    rp_status status = job_bind_inputs(work, run->session);
    double start = seconds_now();
    if (status != RP_OK || (status = rp_session_run(run->session)) != RP_OK)
        return status;
    *found = (results){seconds_now() - start};

    bool is_stream = is_streamed(work->args);
    bool has_plain_outputs = work->info->output_count > work->state_count;
    for (size_t i = 0; i < work->info->output_count; i++) {
        const rp_port *port = rp_model_get_output(work->model, i);
        const char *path = run->patterns[i] ? fill_pattern(run->patterns[i], source) : NULL;
        const rp_tensor *tensor = rp_session_get_output(run->session, i);
        if (path && is_stream) {
            make_folders(path);
            check_output_file(path);
        }
        if (path)
            save_output(work, port->name, tensor, path);
        if (path || !(is_stream && has_plain_outputs && is_paired(work, port)))
            add_output(&found->outputs, work, port->name, tensor, path,
                       is_stream || run->each.files.count > 0);
    }
    found->classes = rank_classes(&run->classes, work, run->session);
    return RP_OK;
}

static void report_results(const results *found)
{
    report_field("seconds", NULL, seconds_cell(found->seconds));
    if (found->classes.row_count)
        report_table("top", "", &found->classes);
    report_table("outputs", found->classes.row_count ? NULL : "Outputs", &found->outputs);
}

static void begin_report(const runner *run)
{
    report_begin(run->work.args->json);
    report_field("model", NULL, text_cell(run->work.args->model));
}

static void end_report(const runner *run, double seconds)
{
    report_session(&run->work, run->session, false);
    report_end();
    if (!run->work.args->json)
        note("ran on %s in %s, planning included", describe_device(run->session),
             seconds_cell(seconds).text);
}

static void run_single(runner *run)
{
    results found = {0};
    check(run_once(run, run->work.first_file, &found));
    begin_report(run);
    report_results(&found);
    end_report(run, found.seconds);
}

// One bad file does not stop the rest. Returns whether it was good.
static bool run_file(runner *run, const char *file, double *seconds)
{
    results found = {0};
    speak_of(file);
    const char *problem = job_read_next(&run->work, &run->each, file);
    if (!problem && run_once(run, file, &found) != RP_OK)
        problem = format("%s", rp_last_error());
    if (problem)
        warning("%s", problem);
    speak_of(NULL);
    hide_progress();

    report_item_begin("file", file);
    report_field("error", NULL, text_cell(problem));
    if (!problem)
        report_results(&found);
    report_item_end();
    *seconds += found.seconds;
    return !problem;
}

static void run_series(runner *run)
{
    const word_list *files = &run->each.files;
    size_t failures = 0;
    double seconds = 0;
    begin_report(run);
    report_list_begin("files");
    for (size_t i = 0; i < files->count; i++) {
        show_progress(i, files->count, "files");
        scratch_mark mark = scratch_take_mark();
        failures += !run_file(run, files->words[i], &seconds);
        scratch_free_since(mark);
    }
    report_list_end();
    end_report(run, seconds);
    if (failures)
        fail("%zu of %zu files failed", failures, files->count);
}

// Runs on the part of a stream that was read last, and returns the seconds that it took.
static double run_part(runner *run, const stream *source)
{
    const arguments *args = run->work.args;
    uint64_t index = source->count - 1;
    results found = {0};
    check(run_once(run, format("%06" PRIu64, index), &found));
    if (args->chunk) {
        double start = (double)index * args->chunk / source->sound.rate;
        report_line_begin(args->json, format("%.3f s", start));
        report_field("chunk", NULL, count_cell(index));
        report_field("start_seconds", NULL, real_cell(start));
    } else {
        report_line_begin(args->json, format("frame %" PRIu64, index));
        report_field("frame", NULL, count_cell(index));
    }
    report_results(&found);
    report_line_end();
    return found.seconds;
}

static void run_stream(runner *run, stream *source)
{
    double seconds = 0;
    scratch_mark mark = scratch_take_mark();
    while (stream_next(source, &run->work)) {
        seconds += run_part(run, source);
        scratch_free_since(mark);
    }
    if (!run->work.args->json)
        note("ran %" PRIu64 " %s%s on %s in %s, planning included", source->count,
             run->work.args->chunk ? "chunk" : "frame", source->count == 1 ? "" : "s",
             describe_device(run->session), seconds_cell(seconds).text);
    stream_close(source);
}

int run_command(const arguments *args)
{
    if (args->frames.format && args->chunk)
        fail_usage("choose one of --frames and --chunk");
    if (args->overlap && !args->chunk)
        fail_usage("--overlap needs --chunk");
    runner run = {job_open(args)};
    job_take_frames(&run.work);
    rp_session_options options = job_session_options(&run.work);
    // A paired output is reported, and can be saved, as any other.
    word_list names = {0};
    for (size_t i = 0; args->states.count && i < run.work.info->output_count; i++)
        add_word(&names, rp_model_get_output(run.work.model, i)->name);
    options.outputs = names.words;
    options.output_count = names.count;
    check(job_create_session(&run.work, &options, &run.session));
    stream source = {0};
    if (is_streamed(args))
        source = stream_open(&run.work);
    else
        run.each = job_read_inputs(&run.work, NO_INPUT);
    check(job_start_states(&run.work, run.session));
    if (args->labels)
        run.classes.file = read_labels(args->labels, args->settings.encoding);
    run.patterns = job_assign(&run.work, rp_model_get_output, &args->outputs, "--output");
    for (size_t i = 0; i < run.work.info->output_count; i++) {
        if (run.patterns[i])
            declare_output(&run, run.patterns[i]);
    }

    if (is_streamed(args))
        run_stream(&run, &source);
    else if (run.each.files.count)
        run_series(&run);
    else
        run_single(&run);
    rp_session_release(run.session);
    job_close(&run.work);
    return EXIT_SUCCESS;
}
