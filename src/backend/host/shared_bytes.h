// The host memory that executables share through the weight cache: packed weights, lookup tables
// and aligned copies of constants.
#ifndef RP_BACKEND_HOST_SHARED_BYTES_H
#define RP_BACKEND_HOST_SHARED_BYTES_H

#include "backend/host/host.h"

// Gives an aligned copy of a constant's elements.
rp_status rp_host_share_constant(rp_host_backend *host, const rp_value *constant, void **out_bytes);

// Ends the back end's claim, if it has one. `status` tells how the filling went: with RP_OK the
// bytes are published for other plans to use, and otherwise they are freed. Returns the first
// error.
rp_status rp_host_settle_claim(rp_host_backend *host, rp_status status);

// Drops a reference to shared bytes, which may be NULL.
void rp_host_release_shared(rp_host_backend *host, void *bytes);

#endif
