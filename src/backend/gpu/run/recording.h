// Records an executable's launches as sequences.
#ifndef RP_BACKEND_GPU_RUN_RECORDING_H
#define RP_BACKEND_GPU_RUN_RECORDING_H

#include "backend/gpu/gpu.h"

// The launches are divided among submissions, so that none nears the driver's watchdog.
typedef struct rp_gpu_submission {
    rp_sequence *sequence;
    size_t first_mark, end_mark;
} rp_gpu_submission;

enum {
    // A recording names its tensors, so an executable keeps one for each set that it is run with.
    // A camera's four buffers, or those of three runs in flight, each meet a state's two.
    RP_GPU_KEPT_RECORDINGS = 8
};

// A zeroed struct has nothing recorded.
typedef struct rp_gpu_recording {
    rp_tensor **partners; // What each port's partner was. These pointers are only compared.
    rp_gpu_submission *submissions;
    size_t submission_count, submission_capacity;
    // If this is not NULL, the work before the submissions was started as it was recorded, and this
    // is its end.
    rp_event *started;
    bool has_timestamps; // Without timestamps, a profile times whole submissions.
    // Whether the last submission only copies the outputs, so that it can wait for a clean run.
    bool delivers_apart;
    bool is_profiled;
    size_t *marks; // In a profile, the node whose work each timestamp ends.
    size_t mark_count, mark_capacity;
    double *times; // Room for the timestamps of any one submission.
} rp_gpu_recording;

// Puts the recording for the ports' present partners first in the executable's list. If none has
// been kept, it makes one in place of the least recently used. For an executable's first run, that
// may start some of the work, so the inputs must be ready.
rp_status rp_gpu_record(rp_gpu_backend *gpu, struct rp_gpu_executable *executable,
                        bool is_profiled);

void rp_gpu_forget_recordings(struct rp_gpu_executable *executable);

#endif
