// Callbacks that use the library, and sessions of one model that plan at the same time.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/weights/weight_cache.h"
#include "base/budget.h"
#include "support/models.h"

enum {
    DEADLOCK_SECONDS = 600
};

typedef struct scene {
    const char *device;
    rp_model *model;
    rp_tensor *input, *expected;
    rp_session *bystander;
    int calls;
} scene;

// Builds a model of one layer, for which every back end has a choice of algorithms.
static rp_model *tunable_model(void)
{
    rp_term x;
    rp_network *n = begin_network(RP_LAYOUT_NHWC, 4, &x);
    rp_term filters = random_weight(n, "filters", 4, (int64_t[]){16, 3, 3, 16});
    return finish_network(n, rp_network_conv(n, x, filters, 0, NULL));
}

static scene open_scene(const char *device)
{
    scene s = {device, tunable_model(), random_tensor(1, 4, (int64_t[]){1, 14, 14, 16})};
    s.expected = reference_result(s.model, s.input);
    s.bystander = session_on(s.model, device);
    assert_ok(run_with(s.bystander, s.input));
    return s;
}

static void close_scene(scene *s)
{
    rp_session_release(s->bystander);
    rp_tensor_release(s->input);
    rp_tensor_release(s->expected);
    rp_model_release(s->model);
}

static void check_run(const scene *s, rp_session *session)
{
    assert_ok(run_with(session, s->input));
    assert_true(is_close(rp_session_get_output(session, 0), s->expected));
}

static void replace_bystander(scene *s)
{
    if (s->calls++)
        return;
    rp_session_release(s->bystander);
    s->bystander = session_on(s->model, s->device);
    check_run(s, s->bystander);
}

static bool on_progress(void *user_data, size_t done, size_t total)
{
    (void)done, (void)total;
    replace_bystander(user_data);
    return false;
}

static void on_message(void *user_data, rp_log_level level, const char *message)
{
    (void)level, (void)message;
    replace_bystander(user_data);
}

static void tune(scene *s, rp_progress_callback progress)
{
    char file[64];
    snprintf(file, sizeof file, "callbacks-%ld.txt", (long)getpid());
    rp_session_options options = {sizeof options,
                                  s->device,
                                  .tuning_file = file,
                                  .tuning_seconds = 1e-6,
                                  .tuning_progress = progress,
                                  .tuning_user_data = s};
    rp_session *session;
    assert_ok(rp_session_create(s->model, &options, &session));
    check_run(s, session);
    rp_session_release(session);
    remove(file);
    assert_int_not_equal(s->calls, 0);
}

static void progress_may_release_create_and_run_other_sessions(void **state)
{
    skip_unless_built_for(*state);
    scene s = open_scene(*state);
    tune(&s, on_progress);
    close_scene(&s);
}

static void the_log_may_release_create_and_run_other_sessions(void **state)
{
    (void)state;
    scene s = open_scene("cpu");
    rp_log_set_callback(on_message, &s, RP_LOG_DEBUG);
    tune(&s, NULL);
    rp_log_set_callback(NULL, NULL, RP_LOG_ERROR);
    close_scene(&s);
}

static void release_device(void *user_data, rp_log_level level, const char *message)
{
    (void)level, (void)message;
    rp_device **device = user_data;
    rp_device_release(*device);
    *device = NULL;
}

static void the_log_may_close_a_device_while_another_opens(void **state)
{
    skip_unless_built_for(*state);
    rp_device_options own = {sizeof own};
    rp_device *first, *second;
    assert_ok(rp_device_open(*state, &own, &first));
    rp_log_set_callback(release_device, &first, RP_LOG_INFO);
    assert_ok(rp_device_open(*state, &own, &second));
    rp_log_set_callback(NULL, NULL, RP_LOG_ERROR);
    assert_null(first);
    rp_device_release(second);
}

typedef struct waiter {
    rp_weight_cache *cache;
    rp_budget budget;
    rp_status status;
    void *object;
} waiter;

static const rp_hash key = {1, 2};

static void *wait_for_key(void *argument)
{
    waiter *w = argument;
    rp_budget_begin(&w->budget);
    w->status = rp_budget_end(&w->budget, rp_weight_cache_acquire(w->cache, key, &w->object));
    return NULL;
}

static void count_down(void *weight)
{
    --*(int *)weight;
}

static void a_weight_is_made_once_and_waits_for_it_keep_to_the_budget(void **state)
{
    (void)state;
    rp_weight_cache *cache;
    void *object;
    assert_ok(rp_weight_cache_open(NULL, key, count_down, &cache));
    assert_ok(rp_weight_cache_acquire(cache, key, &object));
    assert_null(object);

    atomic_bool is_cancelled = false;
    waiter waiters[] = {
        {cache, {.seconds = 0.01}}, {cache, {.is_cancelled = &is_cancelled}}, {cache}};
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, wait_for_key, &waiters[i]), 0);
    pthread_join(threads[0], NULL);
    is_cancelled = true;
    pthread_join(threads[1], NULL);
    int weight = 1;
    assert_ok(rp_weight_cache_publish(cache, key, &weight, sizeof weight, false));
    pthread_join(threads[2], NULL);

    assert_int_equal(waiters[0].status, RP_ERROR_TIMEOUT);
    assert_int_equal(waiters[1].status, RP_ERROR_CANCELLED);
    assert_ptr_equal(waiters[2].object, &weight);
    rp_weight_cache_release(cache, &weight);
    assert_int_equal(weight, 1);
    rp_weight_cache_release(cache, &weight);
    assert_int_equal(weight, 0);
    rp_weight_cache_close(cache);
}

int main(void)
{
    alarm(DEADLOCK_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(progress_may_release_create_and_run_other_sessions, "cpu"),
        cmocka_unit_test(the_log_may_release_create_and_run_other_sessions),
        cmocka_unit_test(a_weight_is_made_once_and_waits_for_it_keep_to_the_budget),
        cmocka_unit_test_prestate(progress_may_release_create_and_run_other_sessions, "vulkan"),
        cmocka_unit_test_prestate(the_log_may_close_a_device_while_another_opens, "vulkan"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
