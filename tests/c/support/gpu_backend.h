// A GPU back end whose insides a test may change.
#ifndef TESTS_SUPPORT_GPU_BACKEND_H
#define TESTS_SUPPORT_GPU_BACKEND_H

#include "backend/gpu/gpu.h"
#include "support/testing.h"

rp_gpu_backend *open_gpu_backend(const char *device, rp_precision precision);

// The validation layer reports by logging errors.
void assert_no_error_logged(void);

// Checks that too, and that no weights are left over.
void close_gpu_backend(rp_gpu_backend *gpu);

#endif
