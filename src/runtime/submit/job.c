#include "runtime/submit/job.h"

#include <string.h>

#include "base/budget.h"
#include "runtime/binding.h"
#include "runtime/run.h"

enum {
    // The run copies a smaller tensor in less time than it takes to wake another thread.
    LEAST_STAGED_BYTES = 64 << 10
};

rp_job *rp_job_create(rp_session *session)
{
    size_t inputs = rp_model_bindable_count(session->model), outputs = session->info.output_count;
    size_t count = inputs + outputs;
    rp_job *job = rp_alloc(1, sizeof *job + count * (sizeof(rp_tensor *) + sizeof(bool)));
    rp_run_results *results = rp_alloc(1, sizeof *results + outputs * sizeof(rp_tensor *));
    if (!job || !results) {
        rp_free(job);
        rp_free(results);
        return NULL;
    }
    results->count = outputs;
    job->session = session;
    job->results = results;
    job->input_count = inputs;
    job->tensor_count = count;
    job->is_staged = (bool *)(job->tensors + count);
    for (size_t i = 0; i < count; i++)
        job->tensors[i] = rp_tensor_retain(session->bindings_aside[i]);
    return job;
}

void rp_job_release_tensors(rp_job *job)
{
    for (size_t i = 0; i < job->tensor_count; i++)
        rp_tensor_release(job->tensors[i]);
    rp_device_release(job->gpu);
}

// Whether `writer` has an output among the first `count` tensors of `user`.
static bool writes_any(const rp_job *writer, const rp_job *user, size_t count)
{
    for (size_t out = writer->input_count; out < writer->tensor_count; out++) {
        for (size_t i = 0; writer->tensors[out] && i < count; i++) {
            if (user->tensors[i] && rp_tensors_share_memory(writer->tensors[out], user->tensors[i]))
                return true;
        }
    }
    return false;
}

bool rp_job_reads_from(const rp_job *reader, const rp_job *writer)
{
    return writes_any(writer, reader, reader->input_count);
}

bool rp_jobs_conflict(const rp_job *a, const rp_job *b)
{
    return writes_any(a, b, b->tensor_count) || writes_any(b, a, a->tensor_count);
}

// Makes room to stage tensor `index` of the job on `gpu`, and returns false if it is not staged.
// Staging memory is outside the accounts of the user's memory limit, so with a limit there is none.
static bool reserve(rp_job *job, size_t index, const rp_tensor *tensor, rp_device *gpu)
{
    return gpu && tensor && !tensor->buffer && tensor->byte_size >= LEAST_STAGED_BYTES &&
           !job->session->model->limits.device_memory &&
           rp_staging_reserve(&job->staging[index], gpu, tensor->byte_size,
                              index < job->input_count) == RP_OK;
}

void rp_job_upload(rp_job *job)
{
    rp_budget budget = {.seconds = job->session->timeout};
    rp_budget_begin(&budget);
    for (size_t i = 0; i < job->input_count; i++)
        job->is_staged[i] = reserve(job, i, job->tensors[i], job->gpu) &&
                            rp_staging_upload(&job->staging[i], job->tensors[i]->data) == RP_OK;
    (void)rp_budget_end(&budget, RP_OK);
    for (size_t i = 0; !job->gpu && i < job->tensor_count; i++)
        rp_staging_free(&job->staging[i]);
}

// The GPU that writes an output, if no other segment reads it.
static rp_device *sole_writer(const rp_stage *stage, const rp_slot *output)
{
    rp_device *gpu = NULL;
    size_t users = 0;
    for (size_t i = 0; i < stage->segment_count; i++) {
        if (rp_segment_uses(&stage->segments[i], output)) {
            gpu = stage->segments[i].backend->gpu;
            users++;
        }
    }
    return users == 1 ? gpu : NULL;
}

typedef struct job_run {
    rp_run base;
    rp_job *job;
} job_run;

// A run that changes its state or its own inputs could not be repeated after a failed download, so
// it makes its own copies.
static void stage_outputs(rp_run *run)
{
    rp_job *job = ((job_run *)run)->job;
    rp_session *session = run->session;
    bool may_stage =
        !job->is_repeat && !session->state_count && !rp_session_overwrites_input(session);
    for (size_t i = job->input_count; i < job->tensor_count; i++) {
        rp_slot *slot = &session->outputs[i - job->input_count];
        job->is_staged[i] =
            may_stage && reserve(job, i, slot->tensor, sole_writer(run->last->stage, slot));
        slot->staged = job->is_staged[i] ? job->staging[i].resident : NULL;
    }
}

// A repeat draws the numbers that it drew before, and does not count as another run.
static rp_status run_again(job_run *run)
{
    rp_session *session = run->base.session;
    bool was_frozen = session->is_frozen;
    rp_draws latest = session->draws;
    session->draws = run->job->draws;
    session->is_frozen = session->repeats_draws = true;
    rp_status status = rp_run_for_caller(&run->base);
    session->draws = latest;
    session->is_frozen = was_frozen;
    session->repeats_draws = false;
    return status;
}

static void keep_outcome(rp_job *job, const rp_run *run)
{
    rp_session *session = job->session;
    job->draws = session->draws;
    for (size_t i = 0; i < job->results->count; i++)
        job->results->outputs[i] = rp_tensor_retain(session->outputs[i].tensor);
    job->gpu = rp_device_retain(run->last->stage->devices.backends[0]->gpu);
}

rp_status rp_job_run(rp_job *job)
{
    rp_session *session = job->session;
    rp_session_bind_all(session, job->tensors);
    for (size_t i = 0; i < job->input_count; i++)
        session->inputs[i].staged = job->is_staged[i] ? job->staging[i].resident : NULL;
    rp_device_release(job->gpu);
    job->gpu = NULL;

    job_run run = {{session, .stage_outputs = stage_outputs}, job};
    rp_budget budget = {.is_cancelled = &session->is_submitted_run_cancelled};
    rp_budget_begin(&budget);
    rp_status status =
        rp_budget_end(&budget, job->is_repeat ? run_again(&run) : rp_run_for_caller(&run.base));
    if (status == RP_OK)
        keep_outcome(job, &run.base);

    for (size_t i = 0; i < job->input_count; i++)
        session->inputs[i].staged = NULL;
    for (size_t i = 0; i < job->results->count; i++)
        session->outputs[i].staged = NULL;
    rp_session_bind_all(session, NULL);
    return status;
}

rp_status rp_job_download(rp_job *job)
{
    rp_run_results *results = job->results;
    rp_status status = RP_OK;
    rp_budget budget = {.seconds = job->session->timeout};
    rp_budget_begin(&budget);
    for (size_t i = 0; i < results->count && status == RP_OK; i++) {
        size_t index = job->input_count + i;
        if (job->is_staged[index])
            status = rp_staging_download(&job->staging[index], results->outputs[i]->data);
    }
    if (rp_budget_end(&budget, status) == RP_OK)
        return RP_OK;

    for (size_t i = 0; i < results->count; i++) {
        rp_tensor_release(results->outputs[i]);
        results->outputs[i] = NULL;
    }
    memset(job->is_staged, 0, job->tensor_count * sizeof(bool));
    job->is_repeat = true;
    return status;
}
