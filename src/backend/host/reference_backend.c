// The reference back end: the host executor with an empty table, so that every node falls to
// rp_reference_evaluate().
#include "backend/host/host.h"

rp_status rp_reference_backend_create(const rp_backend_options *options, rp_backend **out_backend)
{
    static const rp_backend_ops ops = {
        .refusal = rp_host_refusal,
        .compile = rp_host_compile,
        .run = rp_host_run,
        .discard = rp_host_discard,
        .destroy = rp_host_destroy,
    };

    *out_backend = NULL;
    rp_host_backend *host = rp_alloc(1, sizeof *host);
    if (!host)
        return RP_ERROR_MEMORY;
    host->base = (rp_backend){&ops, RP_BACKEND_REFERENCE, .device = "reference",
                              .device_name = "plain C", .threads = 1};
    return rp_host_open(host, options, out_backend);
}
