#include "runtime/auto/contest.h"

#include <math.h>

#include "base/budget.h"
#include "base/dtype.h"
#include "base/os/clock.h"
#include "base/tensor.h"
#include "redpoll/buffer.h"
#include "runtime/binding.h"
#include "runtime/execute.h"

enum {
    MOST_RUNS = 6
};

// A device's runs end once they have taken this long.
static const double enough_seconds = 0.1;

// No GPU takes inputs, runs a model and gives outputs back in much less than this.
static const double round_trip_seconds = 100e-6;

// How far an output may be from the CPU's, beside its own size. These are to catch a broken driver.
// They leave room for what rounding does to a deep network, or to one that rounds to integers.
static const double fine_tolerance = 0.02, coarse_tolerance = 0.1;

// An element may differ by this much whatever its size, since it may be what is left of a sum whose
// terms cancel.
static const double noise = 1e-6;

static rp_status copy_tensor(rp_tensor *source, rp_tensor **copy)
{
    rp_tensor_release(*copy);
    *copy = NULL;
    RP_TRY(rp_tensor_create(source->dtype, (size_t)source->shape.rank, source->shape.dims, copy));
    return rp_tensor_read(source, 0, (*copy)->data, source->byte_size);
}

static rp_status copy_outputs(rp_contest *contest, const rp_session *source)
{
    for (size_t i = 0; i < source->info.output_count; i++)
        RP_TRY(copy_tensor(source->outputs[i].tensor, &contest->expected[i]));
    return RP_OK;
}

static rp_status open_like(const rp_session *source, const char *device, rp_session **out_session)
{
    rp_session_options options = source->options;
    options.device = device;
    options.tuning_seconds = 0;
    return rp_session_create(source->model, &options, out_session);
}

rp_status rp_contest_prepare(rp_contest *contest, const rp_session *source, double cpu_seconds)
{
    if (!contest->session)
        RP_TRY(open_like(source, "auto", &contest->session));
    rp_session *session = contest->session;
    if (!contest->expected)
        contest->expected =
            rp_pool_alloc(&session->pool, source->info.output_count, sizeof(rp_tensor *));
    if (!contest->expected)
        return RP_ERROR_MEMORY;

    RP_TRY(rp_session_bind_like(session, source));
    session->draws = source->draws;
    contest->cpu_seconds = cpu_seconds;
    return cpu_seconds > 0 ? copy_outputs(contest, source) : RP_OK;
}

// Gives the least time of a few runs, all of which draw the same random numbers.
static rp_status time_runs(rp_session *session, double *out_seconds)
{
    double spent = 0, least = INFINITY;
    for (int i = 0; i < MOST_RUNS && (spent < enough_seconds || isinf(least)); i++) {
        rp_run run = {session, .wants_seconds = true};
        session->repeats_draws = true;
        double start = rp_clock_seconds();
        RP_TRY(rp_run_execute(&run));
        double seconds = i > 0 ? rp_clock_seconds() - start : run.seconds;
        spent += seconds;
        // A GPU's first run also moves memory and wakes its driver.
        if (i > 0 || (rp_run_was_timed_whole(&run) && !session->backends.auto_gpu))
            least = fmin(least, seconds);
    }
    *out_seconds = least;
    return RP_OK;
}

static rp_status run_on_cpu(rp_contest *contest)
{
    rp_session *cpu;
    RP_TRY(open_like(contest->session, "cpu", &cpu));
    cpu->draws = contest->session->draws;
    double seconds;
    rp_status status = rp_session_bind_like(cpu, contest->session);
    if (status == RP_OK)
        status = time_runs(cpu, &seconds);
    if (status == RP_OK)
        status = copy_outputs(contest, cpu);
    if (status == RP_OK)
        contest->cpu_seconds = seconds;
    rp_session_release(cpu);
    return status;
}

typedef struct difference {
    double error, size; // Sums of squares over an output.
    bool has_content;
} difference;

static difference difference_of(const rp_tensor *actual, const rp_tensor *expected)
{
    if (!rp_shape_equal(&actual->shape, &expected->shape))
        return (difference){INFINITY, 1};
    difference sums = {0};
    for (int64_t i = 0, count = rp_shape_count(&expected->shape); i < count; i++) {
        double x = rp_load_real(expected->dtype, expected->data, i);
        double y = rp_load_real(actual->dtype, actual->data, i);
        if (x != y && !(isnan(x) && isnan(y)) && !(fabs(x - y) <= noise))
            sums.error += isfinite(x - y) ? (x - y) * (x - y) : INFINITY;
        sums.size += isfinite(x) ? x * x : 0;
        sums.has_content |= !(fabs(x) <= noise);
    }
    return sums;
}

// Gives RP_CHOICE_GPU if the outputs agree.
static rp_choice compare_outputs(const rp_contest *contest)
{
    const rp_session *session = contest->session;
    bool has_content = false;
    for (size_t i = 0; i < session->info.output_count; i++) {
        difference sums = difference_of(session->outputs[i].tensor, contest->expected[i]);
        bool is_fine = session->options.precision == RP_PRECISION_FP32 &&
                       rp_dtype_is_float(contest->expected[i]->dtype);
        double tolerance = is_fine ? fine_tolerance : coarse_tolerance;
        if (sums.error > tolerance * tolerance * sums.size) {
            rp_error_set("its output '%s' differs from the CPU's by %.3g times its size",
                         session->output_names[i], sqrt(sums.error / sums.size));
            return RP_CHOICE_DIFFERS;
        }
        has_content |= sums.has_content;
    }
    // A GPU that does nothing also gives zeros.
    return has_content ? RP_CHOICE_GPU : RP_CHOICE_UNTRIED;
}

static rp_status run_on_gpu(rp_contest *contest, rp_choice *out_choice)
{
    rp_session *session = contest->session;
    session->backends.auto_gpu->seconds_to_beat = contest->cpu_seconds;
    double seconds;
    rp_status status = time_runs(session, &seconds);
    // The back end gives up with this status too, before it compiles anything.
    if (status == RP_ERROR_CANCELLED && rp_budget_check() == RP_OK) {
        rp_log(RP_LOG_INFO, "auto: a run takes %.3g ms on the CPU, and %s",
               contest->cpu_seconds * 1e3, rp_last_error());
        *out_choice = RP_CHOICE_CPU;
        return RP_OK;
    }
    RP_TRY(status);
    if (session->info.fallback)
        return rp_fail(RP_ERROR_DEVICE, "%s", session->info.fallback);

    rp_log(RP_LOG_INFO, "auto: a run takes %.3g ms on the CPU, and %.3g ms on %s",
           contest->cpu_seconds * 1e3, seconds * 1e3, session->info.device);
    *out_choice = compare_outputs(contest);
    if (*out_choice != RP_CHOICE_DIFFERS && seconds >= contest->cpu_seconds)
        *out_choice = RP_CHOICE_CPU;
    return RP_OK;
}

rp_status rp_contest_hold(rp_contest *contest, rp_choice *out_choice)
{
    *out_choice = RP_CHOICE_CPU;
    if (contest->cpu_seconds == 0)
        RP_TRY(run_on_cpu(contest));
    if (contest->cpu_seconds < round_trip_seconds)
        return RP_OK;

    rp_session *session = contest->session;
    RP_TRY(rp_session_open_auto_gpu(session));
    if (!session->backends.auto_gpu)
        return rp_fail(RP_ERROR_NO_DEVICE, "there is no GPU");
    *out_choice = rp_choice_recall(session);
    // Results may have differed only for some inputs, such as those that make a tie.
    if (*out_choice == RP_CHOICE_UNKNOWN || *out_choice == RP_CHOICE_DIFFERS)
        RP_TRY(run_on_gpu(contest, out_choice));
    return RP_OK;
}

void rp_contest_free(rp_contest *contest)
{
    for (size_t i = 0; contest->expected && i < contest->session->info.output_count; i++)
        rp_tensor_release(contest->expected[i]);
    rp_session_release(contest->session);
    *contest = (rp_contest){0};
}
