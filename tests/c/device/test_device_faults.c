// A driver that fails: each failure is a status, and every handle can still be released.
#include <stdatomic.h>

#include "base/error.h"
#include "device/driver.h"
#include "support/devices.h"

static const rp_driver *real;
static rp_driver faulty;
static atomic_int calls_left; // The call that takes this to 0 fails.

static bool is_due(void)
{
    return atomic_fetch_sub(&calls_left, 1) == 1;
}

static rp_status injected(void)
{
    return rp_fail(RP_ERROR_MEMORY, "injected");
}

// The three that create fail after the driver has done its work, which must then be undone.
static rp_status create_buffer(rp_buffer *buffer)
{
    RP_TRY(real->create_buffer(buffer));
    return is_due() ? injected() : RP_OK;
}

static rp_status create_kernel(rp_kernel *kernel, rp_compilation *compilation)
{
    RP_TRY(real->create_kernel(kernel, compilation));
    return is_due() ? injected() : RP_OK;
}

static rp_status create_batch(rp_batch *batch)
{
    RP_TRY(real->create_batch(batch));
    return is_due() ? injected() : RP_OK;
}

static rp_status issue(rp_batch *batch, const uint8_t *parameters, bool changed)
{
    return is_due() ? injected() : real->issue(batch, parameters, changed);
}

static rp_status wait_and_lose(rp_batch *batch)
{
    RP_TRY(real->wait(batch));
    return rp_fail(RP_ERROR_DEVICE, "the GPU was reset");
}

// `device` must be idle.
static void make_faulty(rp_device *device)
{
    real = device->driver;
    faulty = *real;
    faulty.create_buffer = create_buffer;
    faulty.create_kernel = create_kernel;
    faulty.create_batch = create_batch;
    faulty.issue = issue;
    device->driver = &faulty;
}

// Adds 1 to a word three times, in a chain of submissions.
static rp_status count_to_three(rp_device *device, uint32_t *out_word)
{
    rp_tensor *tensors[2] = {0};
    rp_kernel *kernel = NULL;
    rp_sequence *sequence = NULL;
    rp_event *last = NULL;
    rp_status status = RP_OK;
    for (int i = 0; i < 2 && !status; i++)
        status = rp_device_create_tensor(device, RP_MEMORY_DEVICE, RP_UINT32, 0, NULL,
                                         &(uint32_t){0}, &tensors[i]);
    if (!status)
        status = rp_kernel_create(device, &mix_kernel,
                                  &(rp_kernel_options){sizeof(rp_kernel_options), {5}}, &kernel);
    if (!status) {
        rp_dispatch dispatch = {sizeof dispatch,
                                kernel,
                                (rp_range[]){{tensors[0]}, {tensors[1]}},
                                2,
                                &(mix_parameters){1, 1, 1},
                                sizeof(mix_parameters)};
        assert_ok(rp_sequence_create(device, 0, &sequence));
        assert_ok(rp_sequence_dispatch(sequence, &dispatch));
        for (int i = 0; i < 3; i++) {
            rp_event *before = last;
            assert_ok(rp_sequence_submit(sequence, &before, before != NULL, &last));
            rp_event_release(before);
        }
        status = rp_event_wait(last, 60);
    }
    if (!status)
        status = rp_tensor_read(tensors[1], 0, out_word, sizeof *out_word);
    rp_event_release(last);
    rp_sequence_release(sequence);
    rp_kernel_release(kernel);
    rp_tensor_release(tensors[0]);
    rp_tensor_release(tensors[1]);
    return status;
}

static void a_failure_at_each_call_in_turn_leaves_the_device_working(void **state)
{
    rp_device *device = ((rig *)*state)->device;
    make_faulty(device);
    uint32_t word = 0;
    int call = 1;
    for (;; call++) {
        calls_left = call;
        rp_status status = count_to_three(device, &word);
        if (calls_left > 0)
            break;
        assert_fails(status, RP_ERROR_MEMORY, "injected");
    }
    device->driver = real;
    assert_int_equal(word, 3);
    assert_true(call > 6);
}

static void a_lost_device_fails_all_later_work_and_opens_afresh(void **state)
{
    const char *spec = is_vulkan(*state) ? "vulkan" : "opencl";
    rp_device *lost, *fresh;
    uint32_t word = 0;
    assert_ok(rp_device_open(spec, NULL, &lost));
    make_faulty(lost);
    calls_left = 0;
    faulty.wait = wait_and_lose;
    assert_fails(count_to_three(lost, &word), RP_ERROR_DEVICE_LOST, "");
    assert_fails(rp_device_wait(lost, 60), RP_ERROR_DEVICE_LOST, "open it again");
    lost->driver = real;
    assert_fails(count_to_three(lost, &word), RP_ERROR_DEVICE_LOST, "open it again");

    assert_ok(rp_device_open(spec, NULL, &fresh));
    assert_ok(count_to_three(fresh, &word));
    assert_int_equal(word, 3);
    rp_device_release(lost);
    rp_device_release(fresh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_at_each_call_in_turn_leaves_the_device_working),
        cmocka_unit_test(a_lost_device_fails_all_later_work_and_opens_afresh),
    };
    return run_device_tests(tests, NULL);
}
