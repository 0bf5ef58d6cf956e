// What the tests of the device layer share. Each runs once for each API, with validation on.
#ifndef TESTS_SUPPORT_DEVICES_H
#define TESTS_SUPPORT_DEVICES_H

#include "redpoll/compute.h"
#include "support/testing.h"

// The kernels of tests/c/kernels.
extern const rp_kernel_code dialect_kernel, mix_kernel, invert_kernel, doubles_kernel, plain_glsl,
    plain_opencl, precise_kernel;

// The parameters of mix_kernel, which sets target[i] = target[i] * keep + source[i] * 3 + add.
typedef struct mix_parameters {
    int32_t count;
    uint32_t keep;
    uint32_t add;
} mix_parameters;

// A test's state.
typedef struct rig {
    rp_device *device; // With three queues.
    rp_kernel *mix;
    rp_sequence *sequence; // Empty.
} rig;

// Runs the tests on Vulkan and on OpenCL, as they are or cut down to `profile`. A test fails if it
// leaves a tensor alive or if the library logs an error or a warning.
int run_on_devices(const struct CMUnitTest *tests, size_t count, const char *profile);
#define run_device_tests(tests, profile) \
    run_on_devices(tests, sizeof(tests) / sizeof *(tests), profile)

// Gives devices that are opened from now on this row of a quirks file.
void use_quirks(const char *row);

// Whether a message with `text` was logged. All those so far are then forgiven.
bool was_logged(const char *text);

const rp_device_info *info_of(const rig *r);
bool is_vulkan(const rig *r);

// `values` may be NULL.
rp_tensor *make_words(const rig *r, rp_memory memory, int64_t count, const uint32_t *values);
uint32_t first_word(rp_tensor *tensor);

void record_mix(const rig *r, rp_sequence *sequence, rp_range source, rp_range target,
                mix_parameters parameters);

#endif
