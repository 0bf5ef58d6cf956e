#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands/classes.h"
#include "commands/commands.h"
#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

enum {
    SHOWN_IN_FULL = 16,
    SHOWN_OF_MORE = 4,
};

static const char **declare_outputs(const job *work)
{
    const char **paths = job_assign(work, rp_model_get_output, &work->args->outputs, "--output");
    for (size_t i = 0; i < work->info->output_count; i++) {
        if (!paths[i])
            continue;
        if (!find_format(paths[i]))
            fail_usage("expected an output file that ends in one of %s, but got '%s'",
                       known_extensions(), paths[i]);
        declare_output_file(paths[i]);
    }
    return paths;
}

static void save(const job *work, const char *name, const rp_tensor *tensor, const char *path)
{
    scratch_mark mark = scratch_take_mark();
    draft file = draft_open(path);
    draft_close(&file, find_format(path)->write(file.stream, name, tensor, &work->picture));
    scratch_free_since(mark);
}

static const char *json_values(const rp_tensor *wide)
{
    size_t count = rp_tensor_element_count(wide);
    char *json = scratch_alloc(count + 1, sizeof(number_text) + sizeof "\"\", ");
    char *out = stpcpy(json, "[");
    for (size_t i = 0; i < count; i++) {
        number_text number = element_text(wide, i);
        const char *quote = strchr(number.text, 'n') ? "\"" : ""; // Both nan and inf.
        out += sprintf(out, "%s%s%s%s", i ? ", " : "", quote, number.text, quote);
    }
    *out = ']';
    return json;
}

static cell values_cell(const rp_tensor *tensor, bool json)
{
    rp_tensor *wide = widen(tensor);
    size_t count = rp_tensor_element_count(tensor);
    size_t shown = count <= SHOWN_IN_FULL ? count : SHOWN_OF_MORE;
    const char *text = "";
    for (size_t i = 0; i < shown; i++)
        text = format("%s%s%s", text, i ? " " : "", element_text(wide, i).text);
    cell values = {shown < count ? format("%s ...", text) : text, json ? json_values(wide) : NULL};
    rp_tensor_release(wide);
    return values;
}

typedef struct statistics {
    double least;
    double most;
    double mean;
} statistics;

static statistics summarise(const rp_tensor *tensor)
{
    rp_tensor *doubles = as_doubles(tensor);
    const double *values = rp_tensor_data(doubles);
    size_t count = rp_tensor_element_count(tensor);
    statistics summary = {NAN, NAN, count ? 0 : NAN};
    for (size_t i = 0; i < count; i++) {
        summary.least = fmin(summary.least, values[i]);
        summary.most = fmax(summary.most, values[i]);
        summary.mean += values[i] / (double)count;
    }
    rp_tensor_release(doubles);
    return summary;
}

static table describe_outputs(const job *work, const rp_session *session, const char **paths)
{
    static const column columns[] = {{"name", "Name"},     {"dtype", "Type"},    {"shape", "Shape"},
                                     {"min", "Min"},       {"max", "Max"},       {"mean", "Mean"},
                                     {"file", "Saved as"}, {"values", "Values"}, {0}};
    table outputs = {columns};
    for (size_t i = 0; i < work->info->output_count; i++) {
        const rp_tensor *tensor = rp_session_get_output(session, i);
        statistics summary = summarise(tensor);
        table_add(&outputs, (cell[]){
                                text_cell(rp_model_get_output(work->model, i)->name),
                                text_cell(rp_dtype_name(rp_tensor_dtype(tensor))),
                                shape_cell(rp_tensor_rank(tensor), rp_tensor_shape(tensor)),
                                real_cell(summary.least),
                                real_cell(summary.most),
                                real_cell(summary.mean),
                                text_cell(paths[i]),
                                paths[i] ? null_cell() : values_cell(tensor, work->args->json),
                            });
    }
    return outputs;
}

int run_command(const arguments *args)
{
    job work = job_open(args);
    rp_session_options options = job_session_options(&work);
    rp_session *session;
    check(job_create_session(&work, &options, &session));
    job_read_inputs(&work);
    word_list labels = args->labels ? read_labels(args->labels) : (word_list){0};
    const char **paths = declare_outputs(&work);

    check(job_bind_inputs(&work, session));
    double start = seconds_now();
    check(rp_session_run(session));
    double seconds = seconds_now() - start;

    for (size_t i = 0; i < work.info->output_count; i++) {
        const char *name = rp_model_get_output(work.model, i)->name;
        if (paths[i])
            save(&work, name, rp_session_get_output(session, i), paths[i]);
    }
    bool classify = args->labels || args->top;
    table classes = classify ? rank_classes(&work, session, &labels) : (table){0};
    table outputs = describe_outputs(&work, session, paths);

    report_begin(args->json);
    if (args->json)
        report_device(session);
    report_field("seconds", NULL, seconds_cell(seconds));
    if (classify)
        report_table("top", "", &classes);
    report_table("outputs", classify ? NULL : "Outputs", &outputs);
    report_end();
    if (!args->json)
        note("ran on %s in %s, planning included", describe_device(session),
             seconds_cell(seconds).text);

    rp_session_release(session);
    job_close(&work);
    return EXIT_SUCCESS;
}
