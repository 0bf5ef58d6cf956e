// Sessions on many threads at once. CI also runs this under ThreadSanitizer.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/models.h"

enum {
    THREADS = 8,
    SESSIONS_EACH = 3,
};

typedef struct runner {
    rp_model *model;
    const char *device;
    rp_tensor *picture, *expected;
    int runs, mismatches;
} runner;

// Sessions come and go, so that weights are packed and freed while others use them.
static void *run_repeatedly(void *argument)
{
    runner *r = argument;
    for (int i = 0; i < SESSIONS_EACH; i++) {
        rp_session_options options = {sizeof options, r->device, .threads = 2};
        rp_session *session;
        r->mismatches += rp_session_create(r->model, &options, &session) != RP_OK;
        rp_session_set_timeout(session, i % 2 ? 600 : 0);
        for (int run = 0; session && run <= r->runs / SESSIONS_EACH; run++)
            r->mismatches +=
                run_with(session, r->picture) != RP_OK ||
                memcmp(rp_tensor_data(rp_session_get_output(session, 0)),
                       rp_tensor_data(r->expected), rp_tensor_byte_size(r->expected)) != 0;
        rp_session_release(session);
    }
    return NULL;
}

static void eight_threads_give_the_serial_results(void **state)
{
    skip_unless_built_for(*state);
    const int runs = getenv("REDPOLL_EXHAUSTIVE") ? 10000 : 60;
    rp_model *model = small_cnn(24);
    runner runners[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        rp_session *session = session_on(model, *state);
        rp_tensor *picture = random_picture(9 + i, 9);
        runners[i] = (runner){model, *state, picture, result_of(session, picture), runs};
        rp_session_release(session);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_repeatedly, &runners[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(runners[i].mismatches, 0);
        rp_tensor_release(runners[i].picture);
        rp_tensor_release(runners[i].expected);
    }
    rp_model_release(model);
}

typedef struct canceller {
    rp_session *session;
    atomic_bool is_done;
} canceller;

static void *keep_cancelling(void *argument)
{
    for (canceller *c = argument; !c->is_done; usleep(100))
        rp_session_cancel(c->session);
    return NULL;
}

static void another_thread_cancels_one_run(void **state)
{
    rp_model *model = small_cnn(24);
    rp_session *session = session_on(model, *state);
    rp_tensor *small = random_picture(9, 9), *large = random_picture(200, 200);
    rp_tensor *expected = reference_result(model, small);
    assert_false(rp_session_cancel(session));

    canceller other = {session};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_cancelling, &other), 0);
    rp_status status = RP_OK;
    for (int tries = 0; status == RP_OK && tries < 10000; tries++)
        status = run_with(session, large);
    other.is_done = true;
    pthread_join(thread, NULL);
    assert_fails(status, RP_ERROR_CANCELLED, "cancelled");
    assert_ok(run_with(session, small));
    assert_true(is_close(rp_session_get_output(session, 0), expected));

    rp_tensor_release(small);
    rp_tensor_release(large);
    rp_tensor_release(expected);
    rp_session_release(session);
    rp_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(eight_threads_give_the_serial_results, "cpu"),
        cmocka_unit_test_prestate(eight_threads_give_the_serial_results, "vulkan"),
        cmocka_unit_test_prestate(eight_threads_give_the_serial_results, "opencl"),
        cmocka_unit_test_prestate(another_thread_cancels_one_run, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
