// Events, and the order of submissions across sequences, queues and threads.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "device/opencl/opencl.h"
#include "support/devices.h"

// A tensor, and on each queue a sequence that adds 1 to it.
typedef struct counter {
    rp_tensor *value;
    rp_sequence *on_queue[3];
} counter;

static counter make_counter(const rig *r, rp_memory memory)
{
    counter c = {make_words(r, memory, 1, (uint32_t[]){0})};
    rp_tensor *zero = make_words(r, RP_MEMORY_DEVICE, 1, (uint32_t[]){0});
    for (uint32_t i = 0; i < 3; i++) {
        assert_ok(rp_sequence_create(r->device, i, &c.on_queue[i]));
        record_mix(r, c.on_queue[i], (rp_range){zero}, (rp_range){c.value},
                   (mix_parameters){1, 1, 1});
    }
    rp_tensor_release(zero);
    return c;
}

static void release_counter(counter c)
{
    rp_tensor_release(c.value);
    for (int i = 0; i < 3; i++)
        rp_sequence_release(c.on_queue[i]);
}

static rp_event *make_gate(void)
{
    rp_event *gate;
    assert_ok(rp_event_create(&gate));
    return gate;
}

static rp_event *submit_after(rp_sequence *sequence, rp_event *after)
{
    rp_event *event;
    assert_ok(rp_sequence_submit(sequence, &after, after != NULL, &event));
    return event;
}

static void a_gate_holds_back_only_what_depends_on_it(void **state)
{
    counter gated = make_counter(*state, RP_MEMORY_READBACK);
    counter other = make_counter(*state, RP_MEMORY_DEVICE);
    rp_event *gate = make_gate();
    rp_event *first = submit_after(gated.on_queue[0], gate);
    rp_event *second = submit_after(gated.on_queue[1], NULL); // It shares the first's tensor.

    assert_ok(rp_sequence_run(other.on_queue[0]));
    assert_int_equal(first_word(other.value), 1);
    assert_fails(rp_event_wait(second, 0.02), RP_ERROR_TIMEOUT, "after 0.02 s");
    assert_fails(rp_device_wait(((rig *)*state)->device, 0), RP_ERROR_TIMEOUT, "not finished");
    assert_false(rp_event_is_finished(first));

    assert_ok(rp_event_signal(gate, RP_OK, NULL));
    assert_int_equal(first_word(gated.value), 2);
    assert_ok(rp_event_wait(second, 60));
    assert_true(rp_event_is_finished(first));
    assert_fails(rp_event_signal(gate, RP_OK, NULL), RP_ERROR_ARGUMENT, "already");
    assert_fails(rp_event_signal(first, RP_OK, NULL), RP_ERROR_ARGUMENT, "rp_event_create");
    rp_event_release(gate);
    rp_event_release(first);
    rp_event_release(second);
    release_counter(gated);
    release_counter(other);
}

static void a_failure_passes_to_every_dependent(void **state)
{
    counter a = make_counter(*state, RP_MEMORY_DEVICE);
    counter b = make_counter(*state, RP_MEMORY_DEVICE);
    rp_event *gate = make_gate();
    rp_event *events[5] = {submit_after(a.on_queue[0], gate)};
    events[1] = submit_after(a.on_queue[1], NULL);
    events[2] = submit_after(b.on_queue[2], events[1]);
    assert_ok(rp_event_join(events, 3, &events[3]));
    assert_ok(rp_event_signal(gate, RP_ERROR_IO, "the camera is gone"));
    assert_fails(rp_event_wait(events[3], RP_FOREVER), RP_ERROR_IO, "the camera is gone");
    events[4] = submit_after(b.on_queue[0], gate);

    for (int i = 0; i < 5; i++) {
        assert_fails(rp_event_wait(events[i], RP_FOREVER), RP_ERROR_IO, "the camera is gone");
        rp_event_release(events[i]);
    }
    assert_int_equal(first_word(a.value) + first_word(b.value), 0);
    assert_ok(rp_sequence_run(a.on_queue[0]));
    assert_int_equal(first_word(a.value), 1);
    rp_event_release(gate);
    release_counter(a);
    release_counter(b);
}

static void a_failure_passes_over_only_what_replaces_all_that_it_reads(void **state)
{
    rig *r = *state;
    rp_tensor *words = make_words(r, RP_MEMORY_DEVICE, 2, (uint32_t[]){1, 2});
    rp_range result = {make_words(r, RP_MEMORY_DEVICE, 2, NULL)};
    for (size_t replaced = 1; replaced <= 2; replaced++) {
        rp_event *gate = make_gate();
        assert_ok(rp_sequence_fill(r->sequence, (rp_range){words}, 3));
        assert_ok(rp_sequence_submit(r->sequence, &gate, 1, NULL));
        rp_sequence_clear(r->sequence);
        assert_ok(rp_sequence_fill(r->sequence, (rp_range){words, 0, replaced * 4}, 4));
        assert_ok(rp_sequence_copy(r->sequence, (rp_range){words}, result));
        rp_event *reader = submit_after(r->sequence, NULL);
        rp_sequence_clear(r->sequence);
        rp_event_release(gate);
        assert_int_equal(rp_event_wait(reader, 60), replaced == 2 ? RP_OK : RP_ERROR_CANCELLED);
        rp_event_release(reader);
    }
    rp_tensor_release(words);
    rp_tensor_release(result.tensor);
}

static void the_child_of_a_fork_waits_for_none_of_its_parents_work(void **state)
{
    rig *r = *state;
    counter c = make_counter(r, RP_MEMORY_READBACK);
    rp_event *gate = make_gate();
    rp_event *event = submit_after(c.on_queue[0], gate);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        uint32_t word;
        const rp_status lost = RP_ERROR_DEVICE_LOST;
        _exit(rp_sequence_run(r->sequence) != lost ||
              rp_sequence_submit(c.on_queue[0], NULL, 0, NULL) != lost ||
              rp_tensor_read(c.value, 0, &word, sizeof word) != lost ||
              rp_event_signal(gate, RP_OK, NULL) != RP_OK ||
              rp_event_wait(event, RP_FOREVER) != lost ||
              rp_device_wait(r->device, RP_FOREVER) != lost);
    }
    int outcome = -1;
    waitpid(child, &outcome, 0);
    assert_ok(rp_event_signal(gate, RP_OK, NULL));
    assert_int_equal(first_word(c.value), 1);
    rp_event_release(gate);
    rp_event_release(event);
    release_counter(c);
    assert_int_equal(outcome, 0);
}

static void an_abandoned_gate_cancels(void **state)
{
    counter c = make_counter(*state, RP_MEMORY_DEVICE);
    rp_event *gate = make_gate();
    rp_event *event = submit_after(c.on_queue[0], gate);
    rp_event_release(gate);
    assert_fails(rp_event_wait(event, 60), RP_ERROR_CANCELLED, "released before");
    rp_event_release(event);
    release_counter(c);
}

static void work_in_flight_keeps_what_it_uses(void **state)
{
    rig *r = *state;
    counter c = make_counter(r, RP_MEMORY_DEVICE);
    rp_tensor *result = make_words(r, RP_MEMORY_READBACK, 1, NULL);
    rp_event *gate = make_gate();
    for (uint32_t add = 1; add <= 40; add++) { // Each submission has its own parameters.
        mix_parameters parameters = {1, 1, add};
        assert_ok(rp_sequence_set_parameters(c.on_queue[0], 0, &parameters, sizeof parameters));
        assert_ok(rp_sequence_submit(c.on_queue[0], &gate, 1, NULL));
    }
    assert_ok(rp_sequence_copy(r->sequence, (rp_range){c.value}, (rp_range){result}));
    assert_ok(rp_sequence_submit(r->sequence, NULL, 0, NULL));
    rp_sequence_clear(r->sequence);
    release_counter(c);

    assert_ok(rp_event_signal(gate, RP_OK, NULL));
    assert_int_equal(first_word(result), 40 * 41 / 2);
    rp_event_release(gate);
    rp_tensor_release(result);
}

typedef struct witness {
    rp_tensor *tensor;
    uint32_t value;
    int calls;
    rp_status status;
    bool saw_message;
} witness;

static void observe(void *user_data, rp_status status)
{
    witness *w = user_data;
    w->calls++;
    w->status = status;
    w->saw_message = status != RP_OK && strstr(rp_last_error(), "no luck");
    if (w->tensor)
        w->status = rp_tensor_read(w->tensor, 0, &w->value, sizeof w->value);
}

static void callbacks_run_once_and_may_call_the_library(void **state)
{
    counter c = make_counter(*state, RP_MEMORY_DEVICE);
    witness reader = {c.value};
    witness mourner = {0};
    rp_event *gate = make_gate();
    rp_event *event = submit_after(c.on_queue[0], gate);
    assert_ok(rp_event_add_callback(event, observe, &reader));
    assert_ok(rp_event_signal(gate, RP_OK, NULL));
    assert_ok(rp_event_wait(event, RP_FOREVER));
    assert_true(reader.calls == 1 && reader.status == RP_OK && reader.value == 1);

    rp_event *failed = make_gate();
    assert_ok(rp_event_signal(failed, RP_ERROR_FORMAT, "no luck"));
    assert_ok(rp_event_add_callback(failed, observe, &mourner));
    assert_fails(rp_event_wait(failed, RP_FOREVER), RP_ERROR_FORMAT, "no luck");
    assert_true(mourner.calls == 1 && mourner.status == RP_ERROR_FORMAT && mourner.saw_message);
    rp_event_release(failed);
    rp_event_release(gate);
    rp_event_release(event);
    release_counter(c);
}

enum {
    LONG_CHAIN = 100000
};

static void signal_next(void *next, rp_status status)
{
    rp_event_signal(next, status, NULL);
    rp_event_release(next);
}

// Either chain would overflow the stack if finishing an event recursed.
static void long_chains_on_the_host_need_no_recursion(void **state)
{
    (void)state;
    rp_event *gate = make_gate();
    rp_event *last = rp_event_retain(gate);
    for (int i = 0; i < 2 * LONG_CHAIN; i++) {
        rp_event *next;
        if (i < LONG_CHAIN) {
            assert_ok(rp_event_join(&last, 1, &next));
        } else {
            next = make_gate();
            assert_ok(rp_event_add_callback(last, signal_next, rp_event_retain(next)));
        }
        rp_event_release(last);
        last = next;
    }
    assert_ok(rp_event_signal(gate, RP_ERROR_LIMIT, NULL));
    assert_fails(rp_event_wait(last, 60), RP_ERROR_LIMIT, "limit");
    rp_event_release(gate);
    rp_event_release(last);
}

// Nearly every link reuses an earlier one's memory. With REDPOLL_TEST_CHAIN unset, the chain is
// shorter, since a software driver takes long over each link.
static void a_long_chain_on_the_device_runs_in_flat_memory(void **state)
{
    const char *setting = getenv("REDPOLL_TEST_CHAIN");
    long length = setting ? strtol(setting, NULL, 10) : 3000;
    counter c = make_counter(*state, RP_MEMORY_DEVICE);
    size_t allocations = rp_allocation_count();
    rp_event *last = NULL;
    for (long i = 0; i < length; i++) {
        rp_event *next = submit_after(c.on_queue[i / 100 % 3], last);
        rp_event_release(last);
        last = next;
    }
    assert_ok(rp_event_wait(last, RP_FOREVER));
    assert_in_range(rp_allocation_count() - allocations, 1, 2500);
    assert_int_equal(first_word(c.value), length);
    rp_event_release(last);
    release_counter(c);
}

static void the_last_submission_may_close_the_device(void **state)
{
    rig own = {0};
    const char *spec = is_vulkan(*state) ? "vulkan" : "opencl";
    assert_ok(
        rp_device_open(spec, &(rp_device_options){sizeof(rp_device_options), 3}, &own.device));
    assert_ok(rp_kernel_create(own.device, &mix_kernel, NULL, &own.mix));
    counter c = make_counter(&own, RP_MEMORY_DEVICE);
    rp_event *gate = make_gate();
    rp_event *event = submit_after(c.on_queue[1], gate);
    release_counter(c);
    rp_kernel_release(own.mix);
    rp_device_release(own.device);

    assert_ok(rp_event_signal(gate, RP_OK, NULL));
    assert_ok(rp_event_wait(event, 60));
    rp_event_release(gate);
    rp_event_release(event);
}

typedef struct queue_hold {
    const rp_opencl_api *cl;
    cl_event until;
} queue_hold;

static void hold_queue(void *user_data, void *queue)
{
    queue_hold *hold = user_data;
    hold->cl->clEnqueueMarkerWithWaitList(queue, 1, &hold->until, NULL);
}

static void no_opencl_queue_uploads_a_mirror_that_another_is_reading(void **state)
{
    rig *r = *state;
    if (is_vulkan(r))
        return;
    const rp_opencl_device *device = (const rp_opencl_device *)r->device;
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    rp_opencl_api cl = *device->cl;
    *(void **)&cl.clCreateUserEvent = dlsym(library, "clCreateUserEvent");
    *(void **)&cl.clSetUserEventStatus = dlsym(library, "clSetUserEventStatus");
    queue_hold hold = {&cl, cl.clCreateUserEvent(device->context, NULL)};

    rp_range source = {make_words(r, RP_MEMORY_UPLOAD, 1, (uint32_t[]){5})};
    rp_range targets[2];
    rp_sequence *readers[2];
    rp_event *done[2];
    for (uint32_t i = 0; i < 2; i++) {
        targets[i] = (rp_range){make_words(r, RP_MEMORY_DEVICE, 1, (uint32_t[]){0})};
        assert_ok(rp_sequence_create(r->device, i, &readers[i]));
        assert_ok(rp_sequence_copy(readers[i], source, targets[i]));
    }
    rp_native_command command = {sizeof command, hold_queue, &hold, &source, 1};
    assert_ok(rp_sequence_native(readers[0], &command));
    for (size_t i = 0; i < 2; i++)
        assert_ok(rp_sequence_submit(readers[i], NULL, 0, &done[i]));
    rp_status while_held = rp_event_wait(done[1], 0.2);
    cl.clSetUserEventStatus(hold.until, CL_COMPLETE);
    assert_int_equal(while_held, RP_ERROR_TIMEOUT);

    for (size_t i = 0; i < 2; i++) {
        assert_ok(rp_event_wait(done[i], 60));
        assert_int_equal(first_word(targets[i].tensor), 5);
        rp_event_release(done[i]);
        rp_sequence_release(readers[i]);
        rp_tensor_release(targets[i].tensor);
    }
    rp_tensor_release(source.tensor);
    cl.clReleaseEvent(hold.until);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gate_holds_back_only_what_depends_on_it),
        cmocka_unit_test(a_failure_passes_to_every_dependent),
        cmocka_unit_test(a_failure_passes_over_only_what_replaces_all_that_it_reads),
        cmocka_unit_test(the_child_of_a_fork_waits_for_none_of_its_parents_work),
        cmocka_unit_test(an_abandoned_gate_cancels),
        cmocka_unit_test(work_in_flight_keeps_what_it_uses),
        cmocka_unit_test(callbacks_run_once_and_may_call_the_library),
        cmocka_unit_test(long_chains_on_the_host_need_no_recursion),
        cmocka_unit_test(a_long_chain_on_the_device_runs_in_flat_memory),
        cmocka_unit_test(no_opencl_queue_uploads_a_mirror_that_another_is_reading),
        cmocka_unit_test(the_last_submission_may_close_the_device),
    };
    return run_device_tests(tests, NULL);
}
