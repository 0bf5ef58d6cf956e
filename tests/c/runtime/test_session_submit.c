// Submitted runs, and sessions that share their threads. CI also runs this under ThreadSanitizer.
#include <stdatomic.h>
#include <stdlib.h>

#include "support/models.h"

enum {
    RUNS = 12,
    COUNT = 20001, // This many floats are enough to be staged, and end in the middle of a vec4.
};

static atomic_int complaints;

static void complain(void *unused, rp_log_level level, const char *message)
{
    (void)unused, (void)level;
    print_error("%s\n", message);
    complaints++;
}

// Its output is twice its input.
static rp_model *doubler(void)
{
    rp_term x;
    rp_network *network = begin_network(RP_LAYOUT_NCHW, 1, &x);
    return finish_network(network, rp_network_apply(network, "Add", x, x));
}

static rp_session *open_doubler(const char *device, bool keeps_state)
{
    skip_unless_built_for(device);
    rp_model *model = doubler();
    rp_session_options options = {sizeof options,
                                  device,
                                  .outputs = (const char *[]){"y"},
                                  .output_count = 1,
                                  .states = &(rp_state_pair){"x", "y"},
                                  .state_count = keeps_state};
    rp_session *session;
    assert_ok(rp_session_create(model, &options, &session));
    rp_model_release(model);
    return session;
}

static rp_tensor *filled(int64_t count, float value)
{
    rp_tensor *tensor;
    assert_ok(rp_tensor_create(RP_FLOAT32, 1, &count, &tensor));
    for (int64_t i = 0; i < count; i++)
        ((float *)rp_tensor_data(tensor))[i] = value;
    return tensor;
}

// `gate` may be NULL, and so may `input` if the session needs none.
static rp_event *submit(rp_session *session, rp_tensor *input, rp_event *gate)
{
    rp_event *event;
    if (input)
        assert_ok(rp_session_set_input(session, NULL, input));
    assert_ok(rp_session_submit(session, &gate, gate != NULL, &event));
    return event;
}

static rp_tensor *output_of(rp_event *event)
{
    rp_tensor *output;
    assert_ok(rp_event_wait(event, RP_FOREVER));
    assert_ok(rp_event_get_output(event, 0, &output));
    return output;
}

// Checks that a run gave `value` everywhere, and releases its event.
static void assert_gave(rp_event *event, float value)
{
    rp_tensor *output = output_of(event);
    for (size_t i = 0; i < rp_tensor_element_count(output); i++)
        assert_true(((float *)rp_tensor_data(output))[i] == value);
    rp_event_release(event);
}

static void assert_failed(rp_event *event, rp_status status, const char *text)
{
    rp_tensor *output;
    assert_fails(rp_event_wait(event, RP_FOREVER), status, text);
    assert_fails(rp_event_get_output(event, 0, &output), status, text);
    rp_event_release(event);
}

// The lengths vary, so that staging memory grows and transfers are recorded again.
static void compare_with_blocking_runs(const char *device)
{
    rp_session *session = open_doubler(device, false);
    rp_tensor *expected[RUNS], *inputs[RUNS];
    rp_event *events[RUNS];
    for (int i = 0; i < RUNS; i++) {
        inputs[i] = random_tensor((uint64_t)i, 1, (int64_t[]){COUNT + i % 5 / 3 * 9000});
        expected[i] = result_of(session, inputs[i]);
    }
    for (int i = 0; i < RUNS; i++) {
        events[i] = submit(session, inputs[i], NULL);
        rp_tensor_release(inputs[i]);
    }
    rp_session_release(session);
    assert_ok(rp_event_wait(events[RUNS - 1], RP_FOREVER));
    for (int i = 0; i < RUNS; i++) {
        assert_true(rp_event_is_finished(events[i]));
        rp_tensor *output = output_of(events[i]);
        assert_int_equal(rp_tensor_byte_size(output), rp_tensor_byte_size(expected[i]));
        assert_memory_equal(rp_tensor_data(output), rp_tensor_data(expected[i]),
                            rp_tensor_byte_size(output));
        rp_event_release(events[i]);
        rp_tensor_release(expected[i]);
    }
}

static void runs_in_flight_give_the_blocking_results(void **state)
{
    compare_with_blocking_runs(*state);
}

static void transfers_may_have_queues_of_their_own(void **state)
{
    skip_unless_built_for(*state);
    rp_device *device;
    rp_device_options options = {sizeof options, .queue_count = 3};
    assert_ok(rp_device_open(*state, &options, &device));
    compare_with_blocking_runs(rp_device_get_info(device)->spec);
    assert_int_equal(rp_device_get_counter(device, RP_COUNTER_TENSOR_BYTES), 0);
    rp_device_release(device);
}

// Each run overwrites the input of the one before, and reads its output.
static void a_run_sees_what_earlier_runs_write(void **state)
{
    rp_session *session = open_doubler(*state, false);
    rp_tensor *pair[] = {filled(COUNT, 1), filled(COUNT, 0)};
    for (int i = 0; i < RUNS; i++) {
        assert_ok(rp_session_set_output(session, 0, pair[(i + 1) % 2]));
        rp_event_release(submit(session, pair[i % 2], NULL));
    }
    // A blocking run waits for those, and has the bindings that were made meanwhile.
    assert_ok(rp_session_set_output(session, 0, NULL));
    assert_ok(run_with(session, pair[RUNS % 2]));
    assert_true(((float *)rp_tensor_data(rp_session_get_output(session, 0)))[COUNT - 1] ==
                2 << RUNS);
    rp_session_release(session);
    rp_tensor_release(pair[0]);
    rp_tensor_release(pair[1]);
}

static void a_run_waits_for_its_events_and_fails_with_them(void **state)
{
    rp_session *session = open_doubler(*state, false);
    rp_tensor *input = filled(COUNT, 1), *between = filled(COUNT, 0), *output;
    rp_event *open, *broken;
    assert_ok(rp_event_create(&open));
    assert_ok(rp_event_create(&broken));
    rp_event *first = submit(session, input, open);
    assert_ok(rp_session_set_output(session, 0, between));
    rp_event *writer = submit(session, input, broken);
    assert_ok(rp_session_set_output(session, 0, NULL));
    rp_event *reader = submit(session, between, NULL), *last = submit(session, input, NULL);

    assert_fails(rp_event_wait(last, 0.01), RP_ERROR_TIMEOUT, "");
    assert_fails(rp_event_get_output(first, 0, &output), RP_ERROR_ARGUMENT, "not finished");
    for (int i = 0; i < COUNT; i++)
        ((float *)rp_tensor_data(input))[i] = 7;
    assert_ok(rp_event_signal(open, RP_OK, NULL));
    assert_ok(rp_event_signal(broken, RP_ERROR_IO, "the camera is gone"));
    assert_ok(rp_event_wait(last, RP_FOREVER));
    assert_fails(rp_event_get_output(last, 1, &output), RP_ERROR_ARGUMENT, "no output 1");
    assert_fails(rp_event_get_output(open, 0, &output), RP_ERROR_ARGUMENT, "rp_session_submit");
    assert_gave(first, 14);
    assert_failed(writer, RP_ERROR_IO, "the camera is gone");
    assert_failed(reader, RP_ERROR_IO, "the camera is gone");
    assert_gave(last, 14);

    assert_ok(rp_session_set_input(session, NULL, NULL));
    assert_fails(rp_session_submit(session, NULL, 0, NULL), RP_ERROR_ARGUMENT, "input 'x'");
    rp_event_release(open);
    rp_event_release(broken);
    rp_tensor_release(input);
    rp_tensor_release(between);
    rp_session_release(session);
}

static void cancelling_stops_the_submitted_runs_and_spares_the_state(void **state)
{
    rp_session *session = open_doubler(*state, true);
    rp_tensor *one = filled(COUNT, 1);
    assert_ok(rp_session_write_state(session, "x", one));
    assert_gave(submit(session, NULL, NULL), 2);
    assert_false(rp_session_cancel(session));

    rp_event *never;
    assert_ok(rp_event_create(&never));
    rp_event *gated = submit(session, NULL, never), *queued = submit(session, NULL, NULL);
    assert_true(rp_session_cancel(session));
    rp_event *later = submit(session, NULL, NULL);
    assert_failed(gated, RP_ERROR_CANCELLED, "cancelled");
    assert_failed(queued, RP_ERROR_CANCELLED, "cancelled");
    assert_gave(later, 4);
    rp_event_release(never);
    rp_tensor_release(one);
    rp_session_release(session);
}

static void sessions_that_share_a_state_run_in_order(void **state)
{
    rp_session *sessions[] = {open_doubler(*state, true), open_doubler("cpu", true)};
    rp_tensor *one = filled(COUNT, 1), *value;
    assert_ok(rp_session_share_state(sessions[1], sessions[0]));
    assert_ok(rp_session_write_state(sessions[0], "x", one));
    rp_event *events[RUNS];
    for (int i = 0; i < RUNS; i++)
        events[i] = submit(sessions[i / 3 % 2], NULL, NULL);
    assert_ok(rp_session_read_state(sessions[0], "x", &value));
    assert_true(*(float *)rp_tensor_data(value) == 1 << RUNS);
    for (int i = 0; i < RUNS; i++)
        assert_gave(events[i], (float)(2 << i));
    rp_tensor_release(value);
    rp_tensor_release(one);
    rp_session_release(sessions[0]);
    rp_session_release(sessions[1]);
}

static void a_submitter_cannot_run_far_ahead(void **state)
{
    rp_session *session = open_doubler(*state, false);
    rp_tensor *input = filled(3, 1);
    rp_event *first = submit(session, input, NULL);
    for (int i = 0; i < 300; i++)
        assert_ok(rp_session_submit(session, NULL, 0, NULL));
    assert_true(rp_event_is_finished(first));
    assert_gave(submit(session, input, NULL), 2);
    rp_event_release(first);
    rp_tensor_release(input);
    rp_session_release(session);
}

static void sessions_that_share_threads_run_at_once(void **state)
{
    rp_model *model = small_cnn(24);
    rp_tensor *picture = random_picture(40, 37);
    rp_session_options options = {sizeof options, *state, .threads = 3};
    rp_session *alone, *sharers[3];
    assert_ok(rp_session_create(model, &options, &alone));
    rp_tensor *expected = result_of(alone, picture);
    options.share_threads = true;
    for (int i = 0; i < 3; i++)
        assert_ok(rp_session_create(model, &options, &sharers[i]));

    rp_event *events[3 * RUNS];
    for (int i = 0; i < 3 * RUNS; i++)
        events[i] = submit(sharers[i % 3], picture, NULL);
    for (int i = 0; i < 3; i++)
        rp_session_release(sharers[i]);
    for (int i = 0; i < 3 * RUNS; i++) {
        assert_memory_equal(rp_tensor_data(output_of(events[i])), rp_tensor_data(expected),
                            rp_tensor_byte_size(expected));
        rp_event_release(events[i]);
    }
    rp_tensor_release(expected);
    rp_tensor_release(picture);
    rp_session_release(alone);
    rp_model_release(model);
}

// clang-format off
#define ON(test, device) {#test " on " device, test, .initial_state = (device)}
// clang-format on
#define ON_GPUS(test) ON(test, "vulkan"), ON(test, "opencl")
#define ON_ALL(test) ON(test, "cpu"), ON_GPUS(test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_ALL(runs_in_flight_give_the_blocking_results),
        ON_GPUS(transfers_may_have_queues_of_their_own),
        ON_ALL(a_run_sees_what_earlier_runs_write),
        ON_ALL(a_run_waits_for_its_events_and_fails_with_them),
        ON_ALL(cancelling_stops_the_submitted_runs_and_spares_the_state),
        ON_ALL(sessions_that_share_a_state_run_in_order),
        ON(a_submitter_cannot_run_far_ahead, "cpu"),
        ON(sessions_that_share_threads_run_at_once, "cpu"),
    };
    setenv("REDPOLL_VALIDATE", "1", 0);
    rp_log_set_callback(complain, NULL, RP_LOG_WARNING);
    return cmocka_run_group_tests(tests, NULL, NULL) + complaints;
}
