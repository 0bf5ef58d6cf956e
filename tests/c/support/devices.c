#include "support/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TESTS = 64
};

static rig current;
static char logged[1 << 14];

static void keep_message(void *unused, rp_log_level level, const char *message)
{
    (void)unused;
    (void)level;
    size_t length = strlen(logged);
    snprintf(logged + length, sizeof logged - length, "%s\n", message);
}

bool was_logged(const char *text)
{
    bool found = strstr(logged, text);
    logged[0] = '\0';
    return found;
}

void use_quirks(const char *row)
{
    static FILE *file;
    if (file)
        fclose(file);
    file = tmpfile();
    assert_non_null(file);
    fprintf(file, "redpoll quirks 1\n%s\n", row);
    fflush(file);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    setenv("REDPOLL_QUIRKS", path, 1);
}

static int set_up(void **state)
{
    *state = &current;
    return rp_sequence_create(current.device, 0, &current.sequence);
}

static int tear_down(void **state)
{
    (void)state;
    rp_sequence_release(current.sequence);
    assert_ok(rp_device_wait(current.device, 60));
    if (logged[0])
        print_error("%s", logged);
    assert_false(was_logged("\n"));
    assert_int_equal(rp_device_get_counter(current.device, RP_COUNTER_TENSOR_BYTES), 0);
    return 0;
}

static int run_on(const char *spec, const struct CMUnitTest *tests, size_t count)
{
    rp_device_options options = {.size = sizeof options, .queue_count = 3};
    if (rp_device_open(spec, &options, &current.device) != RP_OK ||
        rp_kernel_create(current.device, &mix_kernel, NULL, &current.mix) != RP_OK) {
        print_error("%s\n", rp_last_error());
        return 1;
    }
    print_message("On %s (%s)\n", spec, info_of(&current)->name);
    int failures = _cmocka_run_group_tests(spec, tests, count, NULL, NULL);
    rp_kernel_release(current.mix);
    rp_device_release(current.device);
    if (logged[0]) // Such as an object that was never destroyed.
        print_error("%s", logged);
    return failures + was_logged("\n");
}

int run_on_devices(const struct CMUnitTest *tests, size_t count, const char *profile)
{
    struct CMUnitTest wrapped[MOST_TESTS];
    assert_in_range(count, 1, MOST_TESTS);
    for (size_t i = 0; i < count; i++)
        wrapped[i] = (struct CMUnitTest){tests[i].name, tests[i].test_func, set_up, tear_down};

    setenv("REDPOLL_VALIDATE", "1", 0);
    setenv("VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "true", 0);
    setenv("REDPOLL_DEVICE_PROFILE", profile ? profile : "", 1);
    rp_log_set_callback(keep_message, NULL, RP_LOG_WARNING);
    const char *only = getenv("REDPOLL_TEST_DEVICE");
    if (only)
        return run_on(only, wrapped, count);
    return run_on("vulkan", wrapped, count) + run_on("opencl", wrapped, count);
}

const rp_device_info *info_of(const rig *r)
{
    return rp_device_get_info(r->device);
}

bool is_vulkan(const rig *r)
{
    return info_of(r)->api == RP_API_VULKAN;
}

rp_tensor *make_words(const rig *r, rp_memory memory, int64_t count, const uint32_t *values)
{
    rp_tensor *tensor;
    assert_ok(rp_device_create_tensor(r->device, memory, RP_UINT32, 1, &count, values, &tensor));
    return tensor;
}

uint32_t first_word(rp_tensor *tensor)
{
    uint32_t word;
    assert_ok(rp_tensor_read(tensor, 0, &word, sizeof word));
    return word;
}

void record_mix(const rig *r, rp_sequence *sequence, rp_range source, rp_range target,
                mix_parameters parameters)
{
    rp_dispatch dispatch = {.size = sizeof dispatch,
                            .kernel = r->mix,
                            .bindings = (rp_range[]){source, target},
                            .binding_count = 2,
                            .parameters = &parameters,
                            .parameter_size = sizeof parameters,
                            .invocations = {(uint32_t)parameters.count}};
    assert_ok(rp_sequence_dispatch(sequence, &dispatch));
}
