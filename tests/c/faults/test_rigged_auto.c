// "auto", with lavapipe posing as a real GPU. Which side is the slower is rigged too, by a wide
// margin: an operator whose CPU function sleeps, or a driver that does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rigging/rigging.h"
#include "support/models.h"

extern const rp_kernel_code axpy_kernel;

static atomic_int cpu_runs, cpu_delay_us;
static char tuning_file[64];

static rp_status add_on_cpu(const rp_operator_call *call, const rp_operator_tensor *output)
{
    cpu_runs++;
    usleep((useconds_t)cpu_delay_us);
    const float *x = call->inputs[0].data, *y = call->inputs[1].data;
    for (size_t i = 0; i < output->element_count; i++)
        ((float *)output->data)[i] = x[i] + y[i];
    return RP_OK;
}

static rp_status launch_add(const rp_operator_call *call, const rp_operator_tensor *output,
                            rp_operator_launch *launch)
{
    (void)call, (void)output;
    memcpy(&launch->parameters[1], &(float){1}, sizeof(float));
    return RP_OK;
}

static int make_folder(void **state)
{
    (void)state;
    char folder[] = "redpoll-auto-XXXXXX";
    if (!mkdtemp(folder))
        return -1;
    snprintf(tuning_file, sizeof tuning_file, "%s/tuning.txt", folder);
    return 0;
}

static int remove_folder(void **state)
{
    (void)state;
    remove(tuning_file);
    *strchr(tuning_file, '/') = '\0';
    return rmdir(tuning_file);
}

static rp_session *open_doubler(const char *device)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    rp_model *model = finish_network(network, rp_network_apply(network, "RiggedAdd", x, x));
    rp_session_options options = {sizeof options, device, .tuning_file = tuning_file};
    rp_session *session;
    assert_ok(rp_session_create(model, &options, &session));
    rp_model_release(model);
    return session;
}

// The tensor is both input and output, so a trial that touched it would show.
static const char *device_that_doubles(rp_session *session, int64_t count)
{
    rp_tensor *x = random_tensor(1, 1, &count);
    float first = *(float *)rp_tensor_data(x);
    assert_ok(rp_session_set_output(session, 0, x));
    assert_ok(run_with(session, x));
    assert_true(*(float *)rp_tensor_data(x) == 2 * first);
    rp_tensor_release(x);
    return rp_session_get_info(session)->device;
}

static void it_takes_the_faster_and_remembers(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    rigged_drivers.wait_delay_us = 100000;
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    assert_non_null(strstr(rp_session_get_info(session)->fallback, "measured faster"));

    rigged_drivers.wait_delay_us = 0;
    cpu_delay_us = 700000;
    assert_string_equal(device_that_doubles(session, 5000), "vulkan:0");
    assert_null(rp_session_get_info(session)->fallback);
    rp_session_release(session);

    // A later session measures nothing, even at sizes that are only alike, or in other words.
    cpu_runs = cpu_delay_us = 0;
    session = open_doubler(" auto, cpu");
    assert_string_equal(device_that_doubles(session, 6), "cpu");
    assert_string_equal(device_that_doubles(session, 5001), "vulkan:0");
    assert_int_equal(cpu_runs, 1);
    rp_session_release(session);
}

static void a_gpu_that_fails_its_trial_wins_nothing(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    fail_driver_call(1, "vkQueueSubmit", FAULT_LOST);
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    mend_drivers();
    assert_int_not_equal(access(tuning_file, F_OK), 0);
    rp_session_release(session);
}

static void trials_that_time_out_are_held_again(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    rigged_drivers.wait_delay_us = 100000;
    rp_tensor *x = random_tensor(1, 1, &(int64_t){5});
    assert_ok(rp_session_set_timeout(session, 0.01));
    assert_fails(run_with(session, x), RP_ERROR_TIMEOUT, "timeout");
    assert_ok(rp_session_set_timeout(session, 0));
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    rigged_drivers.wait_delay_us = 0;
    rp_tensor_release(x);
    rp_session_release(session);
}

int main(void)
{
    setenv("REDPOLL_VALIDATE", "0", true);
    rigged_drivers.poses_as_hardware = true;
    rp_operator adder = {sizeof adder, .name = "RiggedAdd", .compute = add_on_cpu,
                         .kernel = &axpy_kernel, .launch = launch_add};
    if (rp_operator_register(&adder) != RP_OK)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_takes_the_faster_and_remembers, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_gpu_that_fails_its_trial_wins_nothing, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(trials_that_time_out_are_held_again, make_folder,
                                        remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
