// The host memory that executables share through the weight cache: packed weights, lookup tables
// and aligned copies of constants.
#ifndef RP_BACKEND_HOST_SHARED_BYTES_H
#define RP_BACKEND_HOST_SHARED_BYTES_H

#include "backend/host/host.h"

// Finds the bytes that the weight cache has under `key`, or allocates `size` new ones and claims
// the key. The caller fills new bytes, and then calls rp_host_settle_claim().
rp_status rp_host_acquire_shared(rp_host_backend *host, rp_hash key, size_t size, void **out_bytes,
                                 bool *out_is_new);

// Ends the back end's claim, if it has one. `status` tells how the filling went: with RP_OK the
// bytes are published for other plans to use, and otherwise they are freed. Returns the first
// error.
rp_status rp_host_settle_claim(rp_host_backend *host, rp_status status);

// Drops a reference to shared bytes, which may be NULL.
void rp_host_release_shared(rp_host_backend *host, void *bytes);

#endif
