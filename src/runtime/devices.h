// A session's back ends, in order of preference.
#ifndef RP_RUNTIME_DEVICES_H
#define RP_RUNTIME_DEVICES_H

#include "backend/backend.h"

enum {
    RP_MAX_SESSION_DEVICES = 8
};

typedef struct rp_backend_list {
    rp_backend *backends[RP_MAX_SESSION_DEVICES];
    size_t count;
    // A reference back end, which runs shape arithmetic and control flow whatever the list holds.
    rp_backend *host;
    rp_backend *loops;   // While a plan is made, the back end of plan/loops.h.
    rp_backend *regions; // The same for plan/regions.h. It is NULL if the plan may have none.
    rp_table *compiled;  // While a plan is made, what segments share: see plan/compiled.h.
    // Why the first back end is not the one that was asked for first, or NULL if it is.
    const char *fallback;
    // A list that starts with "auto" has the CPU first, and puts off loading a GPU's driver.
    bool defers_gpu;
    // Once that GPU is open it comes first, and the CPU second, but each plan may reverse the two.
    rp_backend *auto_gpu;
} rp_backend_list;

// Opens the back ends that `devices` names, in the syntax of rp_session_options.device. A GPU that
// is absent is skipped, with a warning, if another device can serve, and the text of the reason
// goes into `pool`. The list must be closed even if this fails.
rp_status rp_backend_list_open(const char *devices, const rp_backend_options *options,
                               rp_memory_pool *pool, rp_backend_list *out_list);
void rp_backend_list_close(rp_backend_list *list);

// Opens the GPU that was put off, if any. To find none is no failure.
rp_status rp_backend_list_open_deferred(rp_backend_list *list, const rp_backend_options *options);

// Moves `backend` to the front, or takes it out of the list without destroying it.
void rp_backend_list_prefer(rp_backend_list *list, rp_backend *backend);
void rp_backend_list_remove(rp_backend_list *list, const rp_backend *backend);

// Sets a GPU's `has_failed` if `status` is a failure of the device itself, and not the caller's or
// the model's. `backend` may be NULL. Returns `status`.
static inline rp_status rp_backend_note(rp_backend *backend, rp_status status)
{
    if (backend)
        backend->has_failed = status != RP_OK && backend->kind == RP_BACKEND_GPU &&
                              status != RP_ERROR_ARGUMENT && status != RP_ERROR_IO &&
                              status != RP_ERROR_TIMEOUT && status != RP_ERROR_CANCELLED;
    return status;
}

// A tensor's *home* is the back end in whose GPU it lies, or NULL for the host. It is on a GPU only
// while no other device uses it. This returns the home once `user` uses the tensor too.
static inline rp_backend *rp_home_with_user(rp_backend *home, bool has_other_user, rp_backend *user)
{
    return user->gpu && (!has_other_user || home == user) ? user : NULL;
}

// Gives a tensor of at least `size` bytes at a home, with undefined contents.
rp_status rp_backend_allocate(rp_backend *home, size_t size, rp_tensor **out_tensor);

#endif
