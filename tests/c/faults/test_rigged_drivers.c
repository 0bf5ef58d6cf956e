// Sessions whose GPU driver fails, hangs, or is left behind by a fork.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rigging/rigging.h"
#include "support/models.h"

typedef struct fixture {
    const char *gpu, *gpu_then_cpu, *wait_call, *allocation_call;
    rp_model *model;
    rp_tensor *picture, *expected;
    long blocks, handles; // That were alive before the test.
} fixture;

static atomic_int warnings;

static void count_warning(void *unused, rp_log_level level, const char *message)
{
    (void)unused, (void)level, (void)message;
    warnings++;
}

static int set_up(void **state)
{
    fixture *f = *state;
    f->model = small_cnn(5);
    f->picture = random_picture(9, 7);
    f->expected = reference_result(f->model, f->picture);
    f->blocks = rigged_host.live_blocks;
    f->handles = rigged_drivers.live_handles;
    warnings = 0;
    return 0;
}

static bool all_is_freed(const fixture *f)
{
    // Work that was abandoned frees itself when it ends.
    for (int tries = 0; tries < 10000; tries++, usleep(1000)) {
        if (rigged_host.live_blocks == f->blocks && rigged_drivers.live_handles == f->handles)
            return true;
    }
    print_error("%ld blocks and %ld handles leaked\n", rigged_host.live_blocks - f->blocks,
                rigged_drivers.live_handles - f->handles);
    return false;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    mend_drivers();
    bool is_clean = all_is_freed(f);
    rp_tensor_release(f->expected);
    rp_tensor_release(f->picture);
    rp_model_release(f->model);
    return !is_clean;
}

static void assert_runs_on(const fixture *f, rp_session *session, const char *device)
{
    assert_ok(run_with(session, f->picture));
    assert_true(is_close(rp_session_get_output(session, 0), f->expected));
    assert_memory_equal(rp_session_get_info(session)->device, device, strlen(device));
}

// Opens, plans, replays and profiles. Any answer that it gets must be right.
static rp_status use_session(const fixture *f, const char *devices)
{
    rp_session_options options = {sizeof options, devices, .threads = 1};
    rp_session *session;
    rp_status status = rp_session_create(f->model, &options, &session);
    for (int run = 0; run < 3 && status == RP_OK; run++) {
        status = run < 2 ? run_with(session, f->picture) : rp_session_profile(session);
        assert_true(status != RP_OK || is_close(rp_session_get_output(session, 0), f->expected));
    }
    rp_session_release(session);
    return status;
}

static void fail_each_call(const fixture *f, const char *devices, driver_fault fault, long step)
{
    long call = step, noticed = 0;
    for (;; call += step) {
        fail_driver_call(call, NULL, fault);
        warnings = 0;
        rp_status status = use_session(f, devices);
        const char *victim = rigged_drivers.victim;
        mend_drivers();
        bool may_fail = victim && devices == f->gpu && *rp_last_error();
        if ((status != RP_OK && !may_fail) || !all_is_freed(f))
            fail_msg("when call %ld, to %s, failed: %s", call, victim, rp_last_error());
        if (!victim)
            break;
        noticed += status != RP_OK || warnings > 0;
    }
    print_message("%s: of %ld calls, failed one in %ld; %ld mattered\n", devices, call - 1, step,
                  noticed);
    assert_true(noticed > call / step / 2);
}

static void a_failure_of_each_call_in_turn_is_survived(void **state)
{
    const fixture *f = *state;
    bool is_exhaustive = getenv("REDPOLL_EXHAUSTIVE");
    fail_each_call(f, f->gpu_then_cpu, FAULT_LOST, is_exhaustive ? 1 : 3);
    fail_each_call(f, f->gpu_then_cpu, FAULT_NO_MEMORY, is_exhaustive ? 1 : 7);
    fail_each_call(f, f->gpu, FAULT_LOST, is_exhaustive ? 1 : 13);
    fail_each_call(f, f->gpu, FAULT_NO_MEMORY, is_exhaustive ? 1 : 11);
}

static void a_limit_that_the_driver_withholds_is_no_limit_of_zero(void **state)
{
    const fixture *f = *state;
    for (long call = 1; call == 1 || rigged_drivers.victim; call++) {
        fail_driver_call(call, "clGetDeviceInfo", FAULT_NO_MEMORY);
        rp_device *device;
        if (rp_device_open(f->gpu, NULL, &device) == RP_OK) {
            const rp_device_limits *limits = &rp_device_get_info(device)->limits;
            assert_true(limits->group_invocations && limits->group_size[0] && limits->tensor_bytes);
        }
        rp_device_release(device);
    }
}

static void a_session_leaves_a_lost_gpu_and_says_so(void **state)
{
    const fixture *f = *state;
    rp_session *session = session_on(f->model, f->gpu_then_cpu);
    assert_runs_on(f, session, f->gpu);
    assert_null(rp_session_get_info(session)->fallback);
    fail_driver_call(1, f->wait_call, FAULT_LOST);
    assert_runs_on(f, session, "cpu");
    assert_runs_on(f, session, "cpu");
    assert_non_null(strstr(rp_session_get_info(session)->fallback, f->gpu));
    assert_int_equal(warnings, 1);
    rp_session_release(session);
}

static void with_no_other_device_the_next_run_opens_it_afresh(void **state)
{
    const fixture *f = *state;
    rp_session *session = session_on(f->model, f->gpu);
    assert_runs_on(f, session, f->gpu);
    fail_driver_call(1, f->wait_call, FAULT_LOST);
    assert_fails(rp_session_run(session), RP_ERROR_DEVICE_LOST, f->gpu);
    assert_null(rp_session_get_output(session, 0));
    assert_int_not_equal(rp_session_run(session), RP_OK);
    mend_drivers();
    assert_runs_on(f, session, f->gpu);
    rp_session_release(session);
}

static void a_gpu_that_is_too_small_for_one_input_serves_the_next(void **state)
{
    const fixture *f = *state;
    rp_session *session = session_on(f->model, f->gpu_then_cpu);
    rp_tensor *large = random_picture(700, 700);
    assert_runs_on(f, session, f->gpu);
    fail_driver_call(1, f->allocation_call, FAULT_NO_MEMORY);
    assert_ok(run_with(session, large));
    assert_string_equal(rp_session_get_info(session)->device, "cpu");
    assert_non_null(strstr(rp_session_get_info(session)->fallback, "memory"));
    assert_runs_on(f, session, f->gpu);
    rp_tensor_release(large);
    rp_session_release(session);
}

static void an_input_that_is_overwritten_is_never_run_twice(void **state)
{
    const fixture *f = *state;
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    rp_model *model = finish_network(network, rp_network_apply(network, "Add", x, x));
    rp_session *session = session_on(model, f->gpu_then_cpu);
    rp_device *device;
    rp_tensor *counter;
    assert_ok(rp_device_open(f->gpu, NULL, &device));
    assert_ok(rp_device_create_tensor(device, RP_MEMORY_DEVICE, RP_FLOAT32, 1, (int64_t[]){1},
                                      (float[]){1}, &counter));
    assert_ok(rp_session_set_output(session, 0, counter));
    assert_ok(run_with(session, counter));
    // On OpenCL, the commands before this call have run.
    fail_driver_call(1, f->gpu[0] == 'v' ? "vkQueueSubmit" : "clFlush", FAULT_NO_MEMORY);
    assert_fails(rp_session_run(session), RP_ERROR_MEMORY, f->gpu);
    rp_tensor_release(counter);
    rp_device_release(device);
    rp_session_release(session);
    rp_model_release(model);
}

// Its state doubles in each run.
static rp_session *open_doubler(const char *device)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    rp_model *model = finish_network(network, rp_network_apply(network, "Add", x, x));
    rp_session_options options = {sizeof options,
                                  device,
                                  .outputs = (const char *[]){"y"},
                                  1,
                                  .states = &(rp_state_pair){"x", "y"},
                                  1};
    rp_session *session;
    assert_ok(rp_session_create(model, &options, &session));
    rp_model_release(model);
    return session;
}

static void write_one(rp_session *session)
{
    rp_tensor *one;
    assert_ok(rp_tensor_wrap(RP_FLOAT32, 1, (int64_t[]){1}, &(float){1}, sizeof(float), &one));
    assert_ok(rp_session_write_state(session, "x", one));
    rp_tensor_release(one);
}

static void assert_doubles_to(rp_session *session, float expected)
{
    assert_ok(rp_session_run(session));
    assert_true(*(float *)rp_tensor_data(rp_session_get_output(session, 0)) == expected);
}

static void state_goes_on_after_a_gpu_fails_or_times_out(void **state)
{
    const fixture *f = *state;
    rp_session *session = open_doubler(f->gpu_then_cpu);
    write_one(session);
    assert_doubles_to(session, 2);
    rigged_drivers.hangs = true;
    assert_ok(rp_session_set_timeout(session, 0.05));
    assert_fails(rp_session_run(session), RP_ERROR_TIMEOUT, "0.05 s");
    rigged_drivers.hangs = false;
    assert_ok(rp_session_set_timeout(session, 0));
    assert_doubles_to(session, 4);
    fail_driver_call(1, f->gpu[0] == 'v' ? "vkQueueSubmit" : "clFlush", FAULT_NO_MEMORY);
    assert_doubles_to(session, 8);
    assert_string_equal(rp_session_get_info(session)->device, "cpu");
    assert_doubles_to(session, 16);
    rp_session_release(session);
}

static void state_that_is_lost_fails_runs_until_it_is_written(void **state)
{
    const fixture *f = *state;
    const char *const devices[] = {f->gpu, f->gpu_then_cpu};
    for (int i = 0; i < 2; i++) {
        rp_session *session = open_doubler(devices[i]);
        write_one(session);
        assert_doubles_to(session, 2);
        fail_driver_call(1, f->wait_call, FAULT_LOST);
        assert_fails(rp_session_run(session), RP_ERROR_DEVICE_LOST, f->gpu);
        mend_drivers();
        rp_tensor *value;
        assert_fails(rp_session_read_state(session, "x", &value), RP_ERROR_DEVICE_LOST, "'x'");
        assert_fails(rp_session_run(session), RP_ERROR_DEVICE_LOST, "'x' was lost");
        write_one(session);
        assert_doubles_to(session, 2);
        assert_doubles_to(session, 4);
        rp_session_release(session);
    }
}

static void a_gpu_that_hangs_times_out_and_is_then_left(void **state)
{
    const fixture *f = *state;
    rp_session *session = session_on(f->model, f->gpu_then_cpu);
    assert_runs_on(f, session, f->gpu);
    rigged_drivers.hangs = true;
    assert_ok(rp_session_set_timeout(session, 0.5));
    assert_fails(rp_session_run(session), RP_ERROR_TIMEOUT, "0.5 s");
    assert_ok(rp_session_set_timeout(session, 600));
    assert_runs_on(f, session, "cpu");
    assert_non_null(strstr(rp_session_get_info(session)->fallback, "hangs"));
    rp_session_release(session);
}

static void a_gpu_that_was_only_slow_is_kept(void **state)
{
    const fixture *f = *state;
    rp_session *session = session_on(f->model, f->gpu_then_cpu);
    assert_runs_on(f, session, f->gpu);
    rigged_drivers.hangs = true;
    assert_ok(rp_session_set_timeout(session, 0.05));
    assert_fails(rp_session_run(session), RP_ERROR_TIMEOUT, "0.05 s");
    rigged_drivers.hangs = false;
    assert_ok(rp_session_set_timeout(session, 0));
    assert_runs_on(f, session, f->gpu);
    assert_ok(rp_session_set_timeout(session, 600));
    assert_runs_on(f, session, f->gpu);
    rp_session_release(session);
}

// The input and the output of such a run are both large enough to be staged.
static rp_tensor *large_picture(void)
{
    return random_picture(80, 75);
}

// Submits four runs. Any answer that they give must be right.
static rp_status submit_four(rp_session *session, rp_tensor *picture, const rp_tensor *expected)
{
    rp_event *events[4] = {0};
    rp_status status = rp_session_set_input(session, NULL, picture);
    for (int i = 0; i < 4 && status == RP_OK; i++)
        status = rp_session_submit(session, NULL, 0, &events[i]);
    for (int i = 0; i < 4 && events[i]; i++) {
        rp_tensor *output;
        (void)rp_event_wait(events[i], RP_FOREVER);
        rp_status outcome = rp_event_get_output(events[i], 0, &output);
        assert_true(outcome != RP_OK || is_close(output, expected));
        status = status == RP_OK ? outcome : status;
        rp_event_release(events[i]);
    }
    return status;
}

// With three queues, the call that fails may be part of an upload, a run or a download.
static void submitted_runs_survive_a_lost_gpu(void **state)
{
    const fixture *f = *state;
    rp_tensor *picture = large_picture();
    rp_session *cpu = session_on(f->model, "cpu");
    rp_tensor *expected = result_of(cpu, picture);
    for (long call = 1; call <= 6; call++) {
        rp_device *device;
        rp_device_options options = {sizeof options, .queue_count = call < 6 ? 3 : 1};
        assert_ok(rp_device_open(f->gpu, &options, &device));
        char devices[64];
        snprintf(devices, sizeof devices, "%s,cpu", rp_device_get_info(device)->spec);
        rp_session *session = session_on(f->model, devices);
        assert_ok(submit_four(session, picture, expected));
        fail_driver_call(call < 6 ? 2 * call - 1 : 2, f->wait_call, FAULT_LOST);
        assert_ok(submit_four(session, picture, expected));
        assert_non_null(rigged_drivers.victim);
        assert_ok(submit_four(session, picture, expected));
        assert_string_equal(rp_session_get_info(session)->device, "cpu");
        rp_session_release(session);
        rp_device_release(device);
        mend_drivers();
    }
    rp_session_release(cpu);
    rp_tensor_release(expected);
    rp_tensor_release(picture);
}

static void uploads_go_on_while_a_run_hangs_and_times_out(void **state)
{
    const fixture *f = *state;
    rp_device *device;
    assert_ok(rp_device_open(f->gpu, NULL, &device));
    rp_session *session = session_on(f->model, f->gpu);
    rp_tensor *picture = large_picture(), *output;
    rp_event *events[3];
    assert_ok(rp_session_set_input(session, NULL, picture));
    for (int i = 0; i < 2; i++) { // The second of these is the first to be staged.
        assert_ok(rp_session_submit(session, NULL, 0, NULL));
        assert_non_null(rp_session_get_info(session));
    }

    uint64_t enough =
        rp_device_get_counter(device, RP_COUNTER_TENSOR_BYTES) + 2 * rp_tensor_byte_size(picture);
    rigged_drivers.hangs = true;
    for (int i = 0; i < 3; i++)
        assert_ok(rp_session_submit(session, NULL, 0, &events[i]));
    for (int tries = 0; rp_device_get_counter(device, RP_COUNTER_TENSOR_BYTES) < enough; tries++) {
        assert_true(tries < 60000);
        usleep(1000);
    }
    assert_false(rp_event_is_finished(events[0]));
    rigged_drivers.hangs = false;
    for (int i = 0; i < 3; i++) {
        assert_ok(rp_event_wait(events[i], RP_FOREVER));
        rp_event_release(events[i]);
    }

    assert_ok(rp_session_set_timeout(session, 0.05));
    rigged_drivers.hangs = true;
    assert_ok(rp_session_submit(session, NULL, 0, &events[0]));
    assert_fails(rp_event_wait(events[0], RP_FOREVER), RP_ERROR_CANCELLED, "timeout of 0.05 s");
    assert_fails(rp_event_get_output(events[0], 0, &output), RP_ERROR_TIMEOUT, "0.05 s");
    rigged_drivers.hangs = false;
    rp_event_release(events[0]);
    rp_tensor_release(picture);
    rp_session_release(session);
    rp_device_release(device);
}

static bool runs_on_cpu(const fixture *f, rp_session *session)
{
    return run_with(session, f->picture) == RP_OK &&
           is_close(rp_session_get_output(session, 0), f->expected) &&
           strcmp(rp_session_get_info(session)->device, "cpu") == 0;
}

static void the_child_of_a_fork_never_calls_the_driver(void **state)
{
    const fixture *f = *state;
    const char *const devices[] = {f->gpu, f->gpu_then_cpu, "cpu"};
    rp_session *sessions[3];
    for (int i = 0; i < 3; i++) {
        sessions[i] = session_on(f->model, devices[i]);
        assert_ok(rp_session_set_timeout(sessions[i], 600)); // Which starts a worker.
        assert_ok(run_with(sessions[i], f->picture));
    }
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        fail_driver_call(1, NULL, FAULT_LOST);
        long handles = rigged_drivers.live_handles;
        rp_status first = rp_session_run(sessions[0]);
        bool is_right = first == RP_ERROR_DEVICE_LOST &&
                        rp_session_run(sessions[0]) == RP_ERROR_NO_DEVICE &&
                        strstr(rp_last_error(), "fork") && runs_on_cpu(f, sessions[1]) &&
                        runs_on_cpu(f, sessions[2]);
        for (int i = 0; i < 3; i++)
            rp_session_release(sessions[i]);
        _exit(!is_right || rigged_drivers.victim || rigged_drivers.live_handles != handles);
    }
    int outcome = -1;
    waitpid(child, &outcome, 0);
    assert_int_equal(outcome, 0);
    assert_runs_on(f, sessions[1], f->gpu);
    for (int i = 0; i < 3; i++)
        rp_session_release(sessions[i]);
}

static int run_on(fixture *f)
{
    const struct CMUnitTest tests[] = {
#define TEST(name) cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, f)
        TEST(a_limit_that_the_driver_withholds_is_no_limit_of_zero),
        TEST(a_session_leaves_a_lost_gpu_and_says_so),
        TEST(with_no_other_device_the_next_run_opens_it_afresh),
        TEST(a_gpu_that_is_too_small_for_one_input_serves_the_next),
        TEST(an_input_that_is_overwritten_is_never_run_twice),
        TEST(state_goes_on_after_a_gpu_fails_or_times_out),
        TEST(state_that_is_lost_fails_runs_until_it_is_written),
        TEST(a_gpu_that_hangs_times_out_and_is_then_left),
        TEST(a_gpu_that_was_only_slow_is_kept),
        TEST(submitted_runs_survive_a_lost_gpu),
        TEST(uploads_go_on_while_a_run_hangs_and_times_out),
        TEST(the_child_of_a_fork_never_calls_the_driver),
        TEST(a_failure_of_each_call_in_turn_is_survived),
    };
    const char *only = getenv("REDPOLL_TEST_DEVICE");
    return only && strcmp(only, f->gpu) != 0
               ? 0
               : cmocka_run_group_tests_name(f->gpu, tests, NULL, NULL);
}

int main(void)
{
    // The validation layer would object to how a driver that we fake behaves.
    setenv("REDPOLL_VALIDATE", "0", true);
    setenv("REDPOLL_CACHE_DIR", "", true);
    rp_log_set_callback(count_warning, NULL, RP_LOG_WARNING);
    return run_on(&(fixture){"vulkan", "vulkan,cpu", "vkWaitForFences", "vkCreateBuffer"}) +
           run_on(&(fixture){"opencl", "opencl,cpu", "clWaitForEvents", "clCreateBuffer"});
}
