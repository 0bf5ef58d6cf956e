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
    // For shape arithmetic and control flow, whatever the list says.
    rp_backend *host;
    const char *fallback; // Why the first is not the first that was asked for, or NULL.
    // The GPU of a leading "auto". It is first, and must measure faster than the CPU behind it.
    rp_backend *contender;
} rp_backend_list;

// `devices` is in the syntax of rp_session_options.device. One that is absent is passed over, with
// a warning, if another can serve; the reason goes into `pool`. Close the list even if this fails.
rp_status rp_backend_list_open(const char *devices, const rp_backend_options *options,
                               rp_memory_pool *pool, rp_backend_list *out_list);
void rp_backend_list_close(rp_backend_list *list);

// Moves `backend` to the front, or takes it out of the list without destroying it.
void rp_backend_list_prefer(rp_backend_list *list, rp_backend *backend);
void rp_backend_list_remove(rp_backend_list *list, const rp_backend *backend);

#endif
