// Submitted runs. A session's jobs go through their three steps in order, and each step serves one
// job at a time. There is a thread for each step, but any thread takes whichever step is ready, so
// a lone job passes from one to the next with no thread to wake.
//
// The event lock guards all of a pipeline, and is given up for the steps themselves.
#include <math.h>

#include "base/numbers.h"
#include "base/os/clock.h"
#include "device/sync/fork.h"
#include "device/sync/worker.h"
#include "runtime/binding.h"
#include "runtime/submit/job.h"

// A signal handler may cancel, and so cannot wake a thread that waits for a job's events.
static const double cancellation_poll_seconds = 0.02;

typedef struct rp_pipeline {
    rp_job *first, *last; // The unfinished jobs, in order.
    bool is_busy[RP_JOB_STEP_COUNT];
    rp_device *gpu; // That of the latest run, if it succeeded, with a reference. Uploads go there.

    // A job has one set of staging memory from its upload until it finishes.
    rp_staging *staging;
    size_t set_size;

    rp_thread threads[RP_JOB_STEP_COUNT];
    size_t thread_count;
    long process;
    rp_condition wake;
    bool is_stopping;
    bool is_orphan; // One of its own threads has destroyed the session, and frees it on leaving.
} rp_pipeline;

static _Thread_local const rp_pipeline *served; // The pipeline of the calling thread, if any.

static void notify(rp_pipeline *pipeline)
{
    rp_condition_signal(&pipeline->wake);
    rp_events_announce();
}

// Records the failure of a job that has not run yet, if it is not to run at all.
static bool has_failed_early(rp_job *job)
{
    if (job->gate && job->gate->finished)
        rp_event_fail(job->done, job->gate->status, job->gate->message);
    if (job->number < job->session->cancelled_count)
        rp_event_fail(job->done, RP_ERROR_CANCELLED, "the run was cancelled");
    return job->done->status != RP_OK;
}

static bool is_gated(rp_job *job)
{
    return job && job->gate && !job->gate->finished && !has_failed_early(job);
}

// The first job that has not finished `step`.
static rp_job *next_for(const rp_pipeline *pipeline, rp_job_step step)
{
    rp_job *job = pipeline->first;
    while (job && job->step > step)
        job = job->next;
    return job;
}

// The first set that no job has, or NULL. Using few sets spares the GPU recordings.
static rp_staging *free_staging(const rp_pipeline *pipeline)
{
    for (size_t i = 0; i < RP_JOB_STEP_COUNT; i++) {
        rp_staging *set = pipeline->staging + i * pipeline->set_size;
        const rp_job *job = pipeline->first;
        while (job && job->staging && job->staging != set)
            job = job->next;
        if (!job || !job->staging)
            return set;
    }
    return NULL;
}

static bool may_upload(const rp_pipeline *pipeline, rp_job *job)
{
    if (is_gated(job) || !free_staging(pipeline))
        return false;
    for (const rp_job *earlier = pipeline->first; earlier != job; earlier = earlier->next) {
        if (rp_jobs_conflict(earlier, job))
            return false;
    }
    return true;
}

// A job whose next step can start now, or NULL. Runs come first, to keep the device busy.
static rp_job *find_work(const rp_pipeline *pipeline)
{
    static const rp_job_step priorities[] = {RP_JOB_RUN, RP_JOB_DOWNLOAD, RP_JOB_UPLOAD};
    for (size_t i = 0; i < RP_COUNT_OF(priorities); i++) {
        rp_job_step step = priorities[i];
        rp_job *job = next_for(pipeline, step);
        if (job && job->step == step && !pipeline->is_busy[step] &&
            (step != RP_JOB_UPLOAD || may_upload(pipeline, job)))
            return job;
    }
    return NULL;
}

static void upload(rp_pipeline *pipeline, rp_job *job)
{
    job->staging = free_staging(pipeline);
    if (!has_failed_early(job)) {
        job->gpu = rp_device_retain(pipeline->gpu);
        rp_events_unlock();
        rp_job_upload(job);
        rp_events_lock();
    }
    job->step = RP_JOB_RUN;
}

static void run(rp_pipeline *pipeline, rp_job *job)
{
    // A cancellation from now on sets the flag again, and an earlier one is in the count.
    job->session->is_submitted_run_cancelled = false;
    if (!has_failed_early(job)) {
        rp_events_unlock();
        rp_status status = rp_job_run(job);
        rp_events_lock();
        job->results->has_timed_out = status == RP_ERROR_TIMEOUT;
        rp_event_fail(job->done, status == RP_ERROR_TIMEOUT ? RP_ERROR_CANCELLED : status,
                      rp_last_error());
        // The job will release the former GPU, which must not happen under the lock.
        rp_device *former = pipeline->gpu;
        pipeline->gpu = job->gpu;
        job->gpu = former;
    }
    job->step = RP_JOB_DOWNLOAD;
}

// What the job holds is released before anyone hears that it has finished, because the program may
// then exit.
static void finish(rp_pipeline *pipeline, rp_job *job)
{
    rp_event *done = job->done;
    for (rp_job *later = job->next; later && done->status != RP_OK; later = later->next) {
        if (rp_job_reads_from(later, job))
            rp_event_fail(later->done, done->status, done->message);
    }
    pipeline->first = job->next;
    if (job->gate)
        rp_event_drop(job->gate);
    notify(pipeline);
    rp_events_unlock();
    rp_session *session = job->session;
    rp_job_release_tensors(job);
    rp_free(job);
    rp_events_lock();

    session->in_flight.count--;
    for (size_t i = 0; i < session->state_count; i++)
        session->states[i].state->in_flight.count--;
    if (rp_refcount_drop(&session->refs)) {
        rp_refcount_init(&session->refs); // Nobody else has the session, so this cannot be seen.
        rp_events_unlock();
        rp_session_release(session);
        rp_events_lock();
    }
    rp_event_finish(done);
}

static void download(rp_pipeline *pipeline, rp_job *job)
{
    rp_status status = RP_OK;
    if (job->done->status == RP_OK) {
        rp_events_unlock();
        status = rp_job_download(job);
        rp_events_lock();
    }
    if (status == RP_OK)
        finish(pipeline, job);
    else
        job->step = RP_JOB_RUN;
}

static void take_step(rp_pipeline *pipeline, rp_job *job)
{
    static void (*const steps[])(rp_pipeline *, rp_job *) = {
        [RP_JOB_UPLOAD] = upload, [RP_JOB_RUN] = run, [RP_JOB_DOWNLOAD] = download};

    rp_job_step step = job->step;
    pipeline->is_busy[step] = true;
    if (find_work(pipeline) || is_gated(next_for(pipeline, RP_JOB_UPLOAD)))
        notify(pipeline);
    steps[step](pipeline, job);
    pipeline->is_busy[step] = false;
}

static void free_memory(rp_pipeline *pipeline)
{
    rp_condition_destroy(&pipeline->wake);
    rp_free(pipeline->staging);
    rp_free(pipeline);
}

// The lock is given up for each turn, so that the results of events that nobody holds are freed.
static void *work(void *argument)
{
    rp_pipeline *pipeline = argument;
    served = pipeline;
    rp_thread_allow_fault_handlers();
    bool is_stopping = false, is_orphan = false;
    while (!is_stopping) {
        rp_events_lock();
        rp_job *job = find_work(pipeline);
        if (job)
            take_step(pipeline, job);
        else if (is_gated(next_for(pipeline, RP_JOB_UPLOAD)))
            rp_events_sleep(rp_clock_seconds() + cancellation_poll_seconds);
        else if (!pipeline->is_stopping && !find_work(pipeline))
            rp_events_sleep_on(&pipeline->wake);
        is_stopping = pipeline->is_stopping;
        is_orphan = pipeline->is_orphan;
        rp_events_unlock();
    }
    if (is_orphan)
        free_memory(pipeline);
    return NULL;
}

// The child of a fork has none of the threads, and leaves alone what they may have been changing.
static void destroy(rp_pipeline *pipeline)
{
    if (pipeline->process != rp_process_id())
        return;
    rp_events_lock();
    pipeline->is_stopping = true;
    rp_condition_broadcast(&pipeline->wake);
    rp_events_announce();
    rp_events_unlock();
    for (size_t i = 0; i < pipeline->thread_count; i++) {
        if (rp_thread_is_current(pipeline->threads[i]))
            rp_thread_detach(pipeline->threads[i]);
        else
            rp_thread_join(pipeline->threads[i]);
    }
    for (size_t i = 0; i < RP_JOB_STEP_COUNT * pipeline->set_size; i++)
        rp_staging_free(&pipeline->staging[i]);
    rp_device_release(pipeline->gpu);
    if (served == pipeline)
        pipeline->is_orphan = true;
    else
        free_memory(pipeline);
}

// If the system refuses some of the threads, the rest take their steps.
static rp_status create(rp_session *session)
{
    rp_fork_watch();
    size_t set_size = rp_model_bindable_count(session->model) + session->info.output_count;
    rp_pipeline *pipeline = rp_alloc(1, sizeof *pipeline);
    if (!pipeline)
        return RP_ERROR_MEMORY;
    *pipeline = (rp_pipeline){.staging = rp_alloc(RP_JOB_STEP_COUNT * set_size, sizeof(rp_staging)),
                              .set_size = set_size,
                              .process = rp_process_id(),
                              .wake = RP_CONDITION_INITIALIZER};
    rp_status status = pipeline->staging ? RP_OK : RP_ERROR_MEMORY;
    while (status == RP_OK && pipeline->thread_count < RP_JOB_STEP_COUNT) {
        status = rp_start_device_thread(work, pipeline, &pipeline->threads[pipeline->thread_count]);
        pipeline->thread_count += status == RP_OK;
    }
    if (!pipeline->thread_count) {
        free_memory(pipeline);
        return status;
    }
    session->pipeline = pipeline;
    session->free_pipeline = destroy;
    return RP_OK;
}

// Whether a submitter should wait: for another session's runs on a state that this one shares, or
// for one of too many runs, if those can finish without the host's signalling an event.
static bool must_wait(const rp_session *session)
{
    size_t count = rp_in_flight_count(&session->in_flight);
    for (size_t i = 0; i < session->state_count; i++) {
        if (rp_in_flight_count(&session->states[i].state->in_flight) > count)
            return true;
    }
    return count >= RP_MOST_UNFINISHED && !is_gated(session->pipeline->first);
}

static rp_status enqueue(rp_job *job, rp_event **out_event)
{
    rp_session *session = job->session;
    rp_pipeline *pipeline = session->pipeline;
    while (must_wait(session))
        rp_events_sleep(INFINITY);
    if (!(job->done = rp_event_make(RP_EVENT_RUN, NULL)))
        return RP_ERROR_MEMORY;
    job->done->results = job->results;
    if (out_event)
        *out_event = job->done;
    else
        rp_event_drop(job->done);

    rp_session_retain(session);
    job->number = session->submitted_count++;
    rp_in_flight_add(&session->in_flight);
    for (size_t i = 0; i < session->state_count; i++)
        rp_in_flight_add(&session->states[i].state->in_flight);
    *(pipeline->first ? &pipeline->last->next : &pipeline->first) = job;
    pipeline->last = job;
    notify(pipeline);
    return RP_OK;
}

static rp_status submit(rp_session *session, rp_event *const *after, size_t after_count,
                        rp_event **out_event)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    RP_TRY(rp_session_set_bindings_aside(session));
    RP_TRY(rp_session_check_inputs_aside(session));
    if (!session->pipeline || session->pipeline->process != rp_process_id())
        RP_TRY(create(session));
    rp_job *job = rp_job_create(session);
    if (!job)
        return RP_ERROR_MEMORY;

    rp_status status = after_count ? rp_event_join(after, after_count, &job->gate) : RP_OK;
    if (status == RP_OK) {
        rp_events_lock();
        status = enqueue(job, out_event);
        rp_events_unlock();
    }
    if (status != RP_OK) {
        rp_event_release(job->gate);
        rp_job_release_tensors(job);
        rp_free(job->results);
        rp_free(job);
    }
    return status;
}

rp_status rp_session_submit(rp_session *session, rp_event *const *after, size_t after_count,
                            rp_event **out_event)
{
    rp_event *event = NULL;
    rp_status status = submit(session, after, after_count, out_event ? &event : NULL);
    if (out_event) // Only now, since it may point into `after`.
        *out_event = event;
    return status;
}

static rp_status find_output(const rp_event *event, size_t index, rp_tensor **out_tensor)
{
    const rp_run_results *results = event->results;
    if (!event->finished)
        return rp_fail(RP_ERROR_ARGUMENT, "the run has not finished: wait for its event first");
    rp_status status = rp_event_outcome(event);
    if (status != RP_OK)
        return results->has_timed_out ? RP_ERROR_TIMEOUT : status;
    if (index >= results->count)
        return rp_fail(RP_ERROR_ARGUMENT, "there is no output %zu: the run has %zu", index,
                       results->count);
    *out_tensor = results->outputs[index];
    return RP_OK;
}

rp_status rp_event_get_output(rp_event *event, size_t index, rp_tensor **out_tensor)
{
    if (!out_tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "out_tensor is NULL");
    *out_tensor = NULL;
    if (!event || event->kind != RP_EVENT_RUN)
        return rp_fail(RP_ERROR_ARGUMENT, "only an event from rp_session_submit() has outputs");
    rp_events_lock();
    rp_status status = find_output(event, index, out_tensor);
    rp_events_unlock();
    return status;
}
