// The self-test of one device: copies, dispatches that depend on each other, and a convolution.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "device/opening.h"
#include "doctor/probe.h"
#include "redpoll/network.h"
#include "redpoll/session.h"

enum {
    WORDS = 4099,
    DISPATCHES = 16,
};

// Rounding toward zero, as a Pi 3 does, stays well within this.
static const double tolerance = 1e-4;

typedef struct bench {
    const char *spec;
    char device_name[256];
    rp_device *device;
    rp_tensor *tensors[4];
    rp_sequence *sequence;
    rp_kernel *kernel;
    uint32_t words[WORDS];
    bool is_wrong; // The calls succeeded, but the numbers are not the right ones.
} bench;

static uint32_t next_random(uint32_t *state)
{
    return *state = *state * 1664525U + 1013904223U;
}

static rp_status open_device(bench *b)
{
    return rp_device_open(b->spec, NULL, &b->device);
}

static rp_status compare_words(bench *b, const rp_tensor *tensor)
{
    const uint32_t *actual = rp_tensor_data(tensor);
    for (size_t i = 0; i < WORDS; i++) {
        b->is_wrong = actual[i] != b->words[i];
        if (b->is_wrong)
            return rp_fail(RP_ERROR_DEVICE, "word %zu is 0x%08x, not 0x%08x", i, actual[i],
                           b->words[i]);
    }
    return RP_OK;
}

// Copies data from the host through two of the device's tensors and back.
static rp_status test_copies(bench *b)
{
    static const rp_memory route[] = {RP_MEMORY_UPLOAD, RP_MEMORY_DEVICE, RP_MEMORY_DEVICE,
                                      RP_MEMORY_READBACK};
    uint32_t state = 1;
    for (size_t i = 0; i < WORDS; i++)
        b->words[i] = next_random(&state);
    RP_TRY(rp_sequence_create(b->device, 0, &b->sequence));
    for (size_t i = 0; i < RP_COUNT_OF(route); i++) {
        RP_TRY(rp_device_create_tensor(b->device, route[i], RP_UINT32, 1, &(int64_t){WORDS},
                                       i ? NULL : b->words, &b->tensors[i]));
        if (i)
            RP_TRY(rp_sequence_copy(b->sequence, (rp_range){b->tensors[i - 1]},
                                    (rp_range){b->tensors[i]}));
    }
    RP_TRY(rp_sequence_run(b->sequence));
    return compare_words(b, b->tensors[3]);
}

static rp_status compile_kernel(bench *b)
{
#ifdef RP_HAS_GPU
    extern const rp_kernel_code rp_doctor_step_code; // The build makes it from step.kernel.
    const rp_kernel_code *code = &rp_doctor_step_code;
#else
    const rp_kernel_code *code = NULL;
#endif
    return rp_kernel_create(b->device, code, NULL, &b->kernel);
}

static void step_on_host(uint32_t *words)
{
    for (size_t near = 0, far = WORDS - 1; near <= far; near++, far--) {
        uint32_t a = words[near], z = words[far];
        words[near] = z * 3 + a + (uint32_t)near;
        words[far] = a * 3 + z + (uint32_t)far;
    }
}

static rp_status test_dispatches(bench *b)
{
    rp_sequence_clear(b->sequence);
    for (int i = 0; i < DISPATCHES; i++) {
        rp_dispatch dispatch = {.size = sizeof dispatch,
                                .kernel = b->kernel,
                                .bindings =
                                    (rp_range[]){{b->tensors[1 + i % 2]}, {b->tensors[2 - i % 2]}},
                                .binding_count = 2,
                                .parameters = &(int32_t){WORDS},
                                .parameter_size = sizeof(int32_t)};
        RP_TRY(rp_sequence_dispatch(b->sequence, &dispatch));
        step_on_host(b->words);
    }
    RP_TRY(rp_sequence_copy(b->sequence, (rp_range){b->tensors[1]}, (rp_range){b->tensors[3]}));
    RP_TRY(rp_sequence_run(b->sequence));
    return compare_words(b, b->tensors[3]);
}

static rp_status make_random(const int64_t shape[4], uint32_t state, rp_tensor **out_tensor)
{
    RP_TRY(rp_tensor_create(RP_FLOAT32, 4, shape, out_tensor));
    float *values = rp_tensor_data(*out_tensor);
    for (size_t i = 0; i < rp_tensor_element_count(*out_tensor); i++)
        values[i] = (float)(next_random(&state) >> 8) / (1 << 23) - 1;
    return RP_OK;
}

// All that a convolution's test holds.
typedef struct trial {
    rp_tensor *image, *weights;
    rp_network *network;
    rp_model *model;
    rp_session *sessions[2];
} trial;

static rp_status convolve(bench *b, trial *t)
{
    static const int64_t image[] = {1, 13, 11, 7}, weights[] = {10, 3, 3, 7};
    RP_TRY(make_random(image, 2, &t->image));
    RP_TRY(make_random(weights, 3, &t->weights));
    RP_TRY(rp_network_create(RP_LAYOUT_NHWC, &t->network));
    rp_term x = rp_network_input(t->network, "x", RP_FLOAT32, 4, image);
    rp_term w = rp_network_weight(t->network, "w", t->weights);
    rp_window_options padded = {sizeof padded, .pad_before = {1, 1}, .pad_after = {1, 1}};
    rp_network_output(t->network, "y", rp_network_conv(t->network, x, w, 0, &padded));
    RP_TRY(rp_network_build(t->network, &t->model));

    for (int i = 0; i < 2; i++) {
        rp_session_options options = {sizeof options, i ? b->spec : "reference"};
        RP_TRY(rp_session_create(t->model, &options, &t->sessions[i]));
        RP_TRY(rp_session_set_input(t->sessions[i], NULL, t->image));
        RP_TRY(rp_session_run(t->sessions[i]));
    }
    snprintf(b->device_name, sizeof b->device_name, "%s",
             rp_session_get_info(t->sessions[1])->device_name);

    const rp_tensor *result = rp_session_get_output(t->sessions[0], 0);
    const float *expected = rp_tensor_data(result);
    const float *actual = rp_tensor_data(rp_session_get_output(t->sessions[1], 0));
    for (size_t i = 0; i < rp_tensor_element_count(result); i++) {
        b->is_wrong = !(fabsf(actual[i] - expected[i]) <= tolerance * (1 + fabsf(expected[i])));
        if (b->is_wrong)
            return rp_fail(RP_ERROR_DEVICE, "element %zu is %g, but the reference gives %g", i,
                           actual[i], expected[i]);
    }
    return RP_OK;
}

static rp_status test_convolution(bench *b)
{
    trial t = {0};
    rp_status status = convolve(b, &t);
    for (int i = 0; i < 2; i++)
        rp_session_release(t.sessions[i]);
    rp_model_release(t.model);
    rp_network_release(t.network);
    rp_tensor_release(t.weights);
    rp_tensor_release(t.image);
    return status;
}

static rp_status close_device(bench *b)
{
    rp_sequence_release(b->sequence);
    rp_kernel_release(b->kernel);
    for (size_t i = 0; i < RP_COUNT_OF(b->tensors); i++)
        rp_tensor_release(b->tensors[i]);
    rp_device_release(b->device);
    return RP_OK;
}

#define UPDATE "Update the driver, and report this with the whole of this output"

typedef struct step {
    const char *name;
    rp_status (*run)(bench *b);
    const char *code; // The code and remedy of a failure that report_failure() does not recognise.
    const char *remedy;
} step;

static const step steps[] = {
    {"opening the device", open_device, "context-failed",
     "See whether the kernel's driver is of the library's version, and whether another program has "
     "the GPU to itself: sudo dmesg | tail"},
    {"copying memory", test_copies, "self-test-failed", UPDATE},
    {"compiling a kernel", compile_kernel, "compiler-failed", UPDATE},
    {"running dependent dispatches", test_dispatches, "self-test-failed", UPDATE},
    {"running a convolution", test_convolution, "self-test-failed", UPDATE},
    {"closing the device", close_device},
};

static void report_failure(rp_diagnosis *d, const bench *b, const step *failed, rp_status status)
{
    const char *code = failed->code, *remedy = failed->remedy, *reason = rp_last_error();
    if (b->is_wrong) {
        code = "wrong-result";
        remedy = "Do not trust this device: use another. " UPDATE;
    } else if (status == RP_ERROR_DEVICE_LOST) {
        code = "device-lost";
        remedy =
            "The GPU was reset. Check its power supply and cooling, and read the kernel's "
            "reason: sudo dmesg | tail. With \",cpu\" after the device, a session goes on there";
    } else if (status == RP_ERROR_MEMORY) {
        code = "out-of-memory";
        remedy = "Close other programs that use the GPU. On a board, give it more memory: gpu_mem "
                 "in config.txt, or cma= on the kernel's command line";
    }
    const char *advice = strstr(reason, RP_DOCTOR_ADVICE);
    int length = (int)(advice ? (size_t)(advice - reason) : strlen(reason));
    rp_doctor_add(d, RP_CHECK_FAILED, code, b->spec,
                  rp_doctor_format(d, "%s failed: %.*s", failed->name, length, reason), remedy);
}

void rp_doctor_self_test(rp_diagnosis *d, const char *device)
{
    bench b = {device};
    bool is_cpu = strcmp(device, "cpu") == 0;
    for (const step *next = steps; next < steps + RP_COUNT_OF(steps); next++) {
        if (is_cpu && next->run != test_convolution)
            continue;
        rp_probe_step(next->name);
        rp_status status = next->run(&b);
        if (status != RP_OK) {
            report_failure(d, &b, next, status);
            return;
        }
        if (next->run == open_device)
            rp_doctor_pass(d, "context", device, "it opens");
    }
    rp_doctor_pass(
        d, "self-test", device,
        is_cpu ? rp_doctor_format(d, "on %s, a convolution matches the reference", b.device_name)
               : "copies, dependent dispatches and a convolution match the reference");
}
