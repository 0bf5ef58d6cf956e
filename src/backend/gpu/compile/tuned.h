// Finds the choice that a GPU's tuning results have for a layer.
#ifndef RP_BACKEND_GPU_COMPILE_TUNED_H
#define RP_BACKEND_GPU_COMPILE_TUNED_H

#include "backend/gpu/algorithms/algorithms.h"
#include "backend/tuning/results.h"

// Opens the tuning results for a device at a precision. If `path` is NULL, they are in the cache.
rp_status rp_gpu_open_tuning_results(rp_tuning_results *results, const rp_device_info *device,
                                     rp_precision precision, const char *path);

// Gives the stored choice for the trial's layer, or no choice if none is stored or it does not
// apply.
rp_gpu_choice rp_gpu_tuned_choice(const rp_tuning_results *results, const rp_gpu_job *trial);

#endif
