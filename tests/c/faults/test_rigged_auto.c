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
static atomic_int gpu_plans;
static atomic_bool is_gpu_wrong, is_gpu_stuck;
static char tuning_file[64], warning[512];

// Runs of this length pay for a trial at once.
enum {
    LONG_RUN_US = 600000
};

static void keep_warning(void *unused, rp_log_level level, const char *message)
{
    (void)unused, (void)level;
    snprintf(warning, sizeof warning, "%s", message);
}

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
    gpu_plans++;
    while (is_gpu_stuck) // As a driver's compiler is, this is deaf to the budget.
        usleep(1000);
    memcpy(&launch->parameters[1], &(float){is_gpu_wrong ? 0.8F : 1}, sizeof(float));
    return RP_OK;
}

static int make_folder(void **state)
{
    (void)state;
    cpu_runs = cpu_delay_us = gpu_plans = 0;
    is_gpu_wrong = false;
    warning[0] = '\0';
    rigged_drivers.wait_delay_us = 0;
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

static rp_session *open_with_state(const char *device, size_t state_count)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    rp_model *model = finish_network(network, rp_network_apply(network, "RiggedAdd", x, x));
    rp_session_options options = {sizeof options,
                                  device,
                                  .tuning_file = tuning_file,
                                  .outputs = (const char *[]){"y"},
                                  1,
                                  .states = &(rp_state_pair){"x", "y"},
                                  state_count};
    rp_session *session;
    assert_ok(rp_session_create(model, &options, &session));
    rp_model_release(model);
    return session;
}

static rp_session *open_doubler(const char *device)
{
    return open_with_state(device, 0);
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

static rp_status choose_for(rp_session *session, int64_t count)
{
    rp_tensor *x = random_tensor(1, 1, &count);
    assert_ok(rp_session_set_input(session, NULL, x));
    rp_tensor_release(x);
    return rp_session_choose_device(session);
}

static void assert_fallback(const rp_session *session, const char *text)
{
    assert_non_null(rp_session_get_info(session)->fallback);
    assert_non_null(strstr(rp_session_get_info(session)->fallback, text));
}

static void a_short_job_loads_no_driver(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    assert_fallback(session, "not tried");
    assert_int_equal(cpu_runs, 1);
    assert_int_equal(rigged_drivers.live_handles, 0);
    rp_session_release(session);
}

static void it_takes_the_faster_and_remembers(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    cpu_delay_us = 5000;
    rigged_drivers.wait_delay_us = 100000;
    assert_ok(choose_for(session, 5));
    assert_true(gpu_plans > 0);
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    assert_fallback(session, "CPU faster");

    rigged_drivers.wait_delay_us = 0;
    cpu_delay_us = LONG_RUN_US;
    assert_ok(choose_for(session, 5000));
    assert_string_equal(device_that_doubles(session, 5000), "vulkan:0");
    assert_null(rp_session_get_info(session)->fallback);
    rp_session_release(session);

    // A later session measures nothing, even at sizes that are only alike, or in other words.
    cpu_runs = cpu_delay_us = 0;
    session = open_doubler(" auto, cpu");
    assert_string_equal(device_that_doubles(session, 6), "cpu");
    assert_int_equal(rigged_drivers.live_handles, 0);
    assert_string_equal(device_that_doubles(session, 5001), "vulkan:0");
    assert_int_equal(cpu_runs, 1);
    rp_session_release(session);
    assert_string_equal(warning, "");
}

static void it_moves_to_a_faster_gpu_by_itself(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    rp_tensor *x = random_tensor(1, 1, &(int64_t){5});
    cpu_delay_us = LONG_RUN_US;
    int runs = 0;
    for (; runs < 100 && strcmp(rp_session_get_info(session)->device, "cpu") == 0; runs++)
        assert_ok(run_with(session, x));
    assert_in_range(runs, 2, 99);
    assert_string_equal(device_that_doubles(session, 5), "vulkan:0");
    rp_tensor_release(x);
    rp_session_release(session);
}

static void state_moves_to_the_gpu_and_no_trial_advances_it(void **state)
{
    (void)state;
    rp_session *session = open_with_state(NULL, 1);
    rp_tensor *x = random_tensor(1, 1, &(int64_t){5});
    float expected = *(float *)rp_tensor_data(x);
    assert_ok(rp_session_write_state(session, "x", x));
    cpu_delay_us = LONG_RUN_US;
    for (int runs = 0; runs < 100 && !strcmp(rp_session_get_info(session)->device, "cpu"); runs++) {
        assert_ok(rp_session_run(session));
        expected *= 2;
        assert_true(*(float *)rp_tensor_data(rp_session_get_output(session, 0)) == expected);
    }
    assert_string_equal(rp_session_get_info(session)->device, "vulkan:0");
    rp_tensor_release(x);
    rp_session_release(session);
}

// The file has a heading, the choice and its hint. A file may lack the hint.
static void a_choice_needs_no_hint(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    cpu_delay_us = LONG_RUN_US;
    assert_ok(choose_for(session, 5));
    rp_session_release(session);
    cpu_delay_us = 0;
    char lines[3][128];
    FILE *file = fopen(tuning_file, "r");
    for (int i = 0; i < 3; i++)
        assert_non_null(fgets(lines[i], sizeof *lines, file));
    fclose(file);

    int gpu_count = 0;
    for (int kept = 1; kept < 3; kept++) {
        file = fopen(tuning_file, "w");
        fprintf(file, "%s%s", lines[0], lines[kept]);
        fclose(file);
        session = open_doubler(NULL);
        gpu_count += strcmp(device_that_doubles(session, 5), "vulkan:0") == 0;
        rp_session_release(session);
    }
    assert_int_equal(gpu_count, 1);
}

static void a_gpu_that_is_fast_and_wrong_is_dropped(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    cpu_delay_us = LONG_RUN_US;
    is_gpu_wrong = true;
    assert_ok(choose_for(session, 5));
    assert_non_null(strstr(warning, "differs from the CPU's"));
    cpu_delay_us = 0;
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    assert_string_equal(device_that_doubles(session, 5000), "cpu");
    assert_fallback(session, "results differ");
    rp_session_release(session);
}

static void outputs_of_zero_prove_nothing(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    rp_tensor *x = random_tensor(1, 1, &(int64_t){5});
    memset(rp_tensor_data(x), 0, rp_tensor_byte_size(x));
    cpu_delay_us = LONG_RUN_US;
    assert_ok(rp_session_set_input(session, NULL, x));
    assert_ok(rp_session_choose_device(session));
    cpu_delay_us = 0;
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    assert_fallback(session, "not tried");
    rp_tensor_release(x);
    rp_session_release(session);
}

static void a_run_does_not_wait_for_a_slow_compiler(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    rp_tensor *x = random_tensor(1, 1, &(int64_t){5});
    cpu_delay_us = LONG_RUN_US;
    is_gpu_stuck = true;
    for (int runs = 0; runs < 100 && gpu_plans == 0; runs++)
        assert_ok(run_with(session, x));
    assert_int_equal(gpu_plans, 1);
    cpu_delay_us = 0;
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    is_gpu_stuck = false;
    rp_tensor_release(x);
    rp_session_release(session);
}

static void a_gpu_that_fails_its_trial_wins_nothing(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    cpu_delay_us = 5000;
    fail_driver_call(1, "vkQueueSubmit", FAULT_LOST);
    assert_ok(choose_for(session, 5));
    mend_drivers();
    assert_string_equal(device_that_doubles(session, 5), "cpu");
    assert_fallback(session, "failed");
    assert_int_not_equal(access(tuning_file, F_OK), 0);
    rp_session_release(session);
}

static void trials_that_time_out_are_held_again(void **state)
{
    (void)state;
    rp_session *session = open_doubler(NULL);
    cpu_delay_us = LONG_RUN_US;
    assert_ok(rp_session_set_timeout(session, 0.01));
    assert_fails(choose_for(session, 5), RP_ERROR_TIMEOUT, "timeout");
    assert_ok(rp_session_set_timeout(session, 0));
    assert_ok(choose_for(session, 5));
    assert_string_equal(device_that_doubles(session, 5), "vulkan:0");
    rp_session_release(session);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, make_folder, remove_folder)

int main(void)
{
    setenv("REDPOLL_VALIDATE", "0", true);
    setenv("REDPOLL_VULKAN_LIBRARY", "libvulkan.so.1", false); // There may be no device node.
    rp_log_set_callback(keep_warning, NULL, RP_LOG_WARNING);
    rigged_drivers.poses_as_hardware = true;
    rp_operator adder = {sizeof adder, .name = "RiggedAdd", .compute = add_on_cpu,
                         .kernel = &axpy_kernel, .launch = launch_add};
    if (rp_operator_register(&adder) != RP_OK)
        return 1;
    const struct CMUnitTest tests[] = {
        TEST(a_short_job_loads_no_driver),
        TEST(it_takes_the_faster_and_remembers),
        TEST(it_moves_to_a_faster_gpu_by_itself),
        TEST(state_moves_to_the_gpu_and_no_trial_advances_it),
        TEST(a_choice_needs_no_hint),
        TEST(a_gpu_that_is_fast_and_wrong_is_dropped),
        TEST(outputs_of_zero_prove_nothing),
        TEST(a_run_does_not_wait_for_a_slow_compiler),
        TEST(a_gpu_that_fails_its_trial_wins_nothing),
        TEST(trials_that_time_out_are_held_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
