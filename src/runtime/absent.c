// Lets the library link in a build that lacks a back end.
#include "backend/backend.h"

__attribute__((weak)) rp_status rp_gpu_backend_create(const char *device,
                                                      const rp_backend_options *options,
                                                      rp_backend **out_backend)
{
    (void)device, (void)options, (void)out_backend;
    return rp_fail(RP_ERROR_NO_DEVICE, "this build has no GPU back end");
}
