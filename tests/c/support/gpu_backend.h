// A GPU back end whose insides a test may change.
#ifndef TESTS_SUPPORT_GPU_BACKEND_H
#define TESTS_SUPPORT_GPU_BACKEND_H

#include "backend/gpu/gpu.h"
#include "support/testing.h"

rp_gpu_backend *open_gpu_backend(const char *device, rp_precision precision);

// Fails the test if an error has been logged, as the validation layer does, or memory is left over.
void close_gpu_backend(rp_gpu_backend *gpu);

#endif
