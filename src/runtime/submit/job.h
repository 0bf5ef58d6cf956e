// A job is one submitted run. It has three steps, and the middle one is an ordinary blocking run.
// The other two only take the copies of large host tensors out of that run, and a job whose upload
// or download fails does without them. So it has every guarantee of a blocking run.
#ifndef RP_RUNTIME_SUBMIT_JOB_H
#define RP_RUNTIME_SUBMIT_JOB_H

#include "device/sync/event.h"
#include "runtime/session.h"
#include "runtime/submit/staging.h"

typedef enum rp_job_step {
    RP_JOB_UPLOAD,
    RP_JOB_RUN,
    RP_JOB_DOWNLOAD,
    RP_JOB_STEP_COUNT,
} rp_job_step;

typedef struct rp_job {
    // pipeline.c sets these.
    struct rp_job *next;
    rp_job_step step; // The one that is next, or under way.
    uint64_t number;  // How many runs the session was given before.
    rp_event *gate;   // The join of the events that it waits for, or NULL.
    rp_event *done;
    rp_staging *staging; // One for each of `tensors`. The job has these to itself.
    rp_device *gpu;      // The GPU of the session's latest run, with a reference, or NULL.

    rp_session *session;
    rp_run_results *results;
    bool is_repeat; // Its download failed, so it runs again, with the same `draws`.
    rp_draws draws;
    size_t input_count, tensor_count;
    bool *is_staged;      // For each of `tensors`.
    rp_tensor *tensors[]; // The captured inputs, and then outputs, with references. Some are NULL.
} rp_job;

// Captures the bindings that the session has set aside. Returns NULL if memory runs out. The caller
// frees the job and its results.
rp_job *rp_job_create(rp_session *session);

// Releases the job's tensors and its GPU.
void rp_job_release_tensors(rp_job *job);

// Whether `reader` has an input that `writer` has as an output.
bool rp_job_reads_from(const rp_job *reader, const rp_job *writer);

// Whether either job writes memory that the other uses.
bool rp_jobs_conflict(const rp_job *a, const rp_job *b);

void rp_job_upload(rp_job *job);

// Also replaces `gpu` with the one that the run has used.
rp_status rp_job_run(rp_job *job);

// If this fails, the job is ready to be run again.
rp_status rp_job_download(rp_job *job);

#endif
