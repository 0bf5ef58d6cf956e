// The memory through which one host tensor of a submitted run reaches a GPU, or comes back.
//
// With one queue, the host writes an input straight into the GPU's own memory if it can map that,
// so no transfer holds up the kernels. With more queues, the transfers run on one of their own.
#ifndef RP_RUNTIME_SUBMIT_STAGING_H
#define RP_RUNTIME_SUBMIT_STAGING_H

#include "redpoll/compute.h"

// A zeroed struct has no memory yet.
typedef struct rp_staging {
    rp_tensor *mapped;     // What the host copies to or from.
    rp_tensor *resident;   // What the run uses. With one queue this is `mapped`.
    rp_sequence *transfer; // The copy between the two, or NULL.
    size_t size;           // The bytes that are staged. The tensors may have more.
} rp_staging;

// Makes room for `size` bytes on `gpu`. A failure leaves the staging with no memory.
rp_status rp_staging_reserve(rp_staging *staging, rp_device *gpu, size_t size, bool is_input);

rp_status rp_staging_upload(const rp_staging *staging, const void *data);
rp_status rp_staging_download(const rp_staging *staging, void *data);

void rp_staging_free(rp_staging *staging);

#endif
