#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "job/job.h"
#include "support/console.h"
#include "support/report.h"

enum {
    DEFAULT_SECONDS = 120
};

typedef struct progress {
    size_t done;
    size_t left; // How many layers remain in the stage that is being tuned.
} progress;

static bool count_layer(void *user_data, size_t done, size_t total)
{
    progress *so_far = user_data;
    *so_far = (progress){so_far->done + 1, total - done};
    show_progress(done, total, "layers");
    return true;
}

int tune_command(const arguments *args)
{
    job work = job_open(args);
    check_problem(job_read_or_invent_inputs(&work));

    progress so_far = {0};
    rp_session_options options = job_session_options(&work);
    options.tuning_seconds = args->tuning_seconds > 0 ? args->tuning_seconds : DEFAULT_SECONDS;
    options.tuning_progress = count_layer;
    options.tuning_user_data = &so_far;
    rp_session *session;
    check(job_create_session(&work, &options, &session));
    const char *device = rp_session_get_info(session)->device;
    if (strcmp(device, "reference") == 0)
        fail("the reference has no algorithms to tune: name another device with -d");

    double start = seconds_now();
    check(job_bind_inputs(&work, session));
    check(rp_session_run(session));
    hide_progress();

    report_begin(args->json);
    report_field("model", "Model", text_cell(args->model));
    report_session(&work, session, true);
    report_field("tuned_layer_count", "Layers tuned", count_cell(so_far.done));
    report_field("untuned_layer_count", "Layers left", count_cell(so_far.left));
    report_field("seconds", "Time", seconds_cell(seconds_now() - start));
    report_end();

    rp_session_release(session);
    job_close(&work);
    return EXIT_SUCCESS;
}
