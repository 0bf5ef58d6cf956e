// The pool of threads.
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/os/thread.h"
#include "base/threads.h"
#include "support/testing.h"

enum {
    THREADS = 7,
    MAX_ITEMS = 300
};

typedef struct tally {
    int visits[MAX_ITEMS];
    atomic_int busy[THREADS];
    atomic_int clashes;
} tally;

static void visit(void *context, size_t first, size_t end, uint32_t thread)
{
    tally *counts = context;
    counts->clashes += counts->busy[thread]++;
    for (size_t i = first; i < end; i++)
        counts->visits[i]++;
    counts->busy[thread]--;
}

static bool visits_each_once(rp_threads *threads, size_t count, size_t grain)
{
    tally counts = {0};
    rp_threads_run(threads, visit, &counts, count, grain);
    for (size_t i = 0; i < MAX_ITEMS; i++)
        if (counts.visits[i] != (i < count))
            return false;
    return counts.clashes == 0;
}

static void every_item_is_done_once(void **state)
{
    (void)state;
    rp_threads *threads;
    assert_ok(rp_threads_create(THREADS, &threads));
    random_source source = {1};
    for (int job = 0; job < 3000; job++) {
        size_t count = (size_t)random_integer(&source, 0, MAX_ITEMS);
        assert_true(visits_each_once(threads, count, (size_t)random_integer(&source, 1, 9)));
        if (job % 16 == 0)
            rp_threads_rest(threads);
    }
    rp_threads_destroy(threads);
}

typedef struct nested {
    rp_threads *threads;
    atomic_int mistakes;
} nested;

static void run_another_job(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)end, (void)thread;
    nested *outer = context;
    outer->mistakes += !visits_each_once(outer->threads, MAX_ITEMS - first, first + 1);
    rp_threads_rest(outer->threads);
}

static void a_shared_pool_serves_callers_that_find_it_taken(void **state)
{
    (void)state;
    rp_threads *pools[4];
    assert_ok(rp_threads_share(THREADS, &(rp_core_set){{3}}, &pools[0]));
    assert_ok(rp_threads_share(THREADS, &(rp_core_set){{3}}, &pools[1]));
    assert_ok(rp_threads_share(THREADS, &(rp_core_set){{1}}, &pools[2]));
    assert_ok(rp_threads_share(2, &(rp_core_set){{3}}, &pools[3]));
    assert_true(pools[0] == pools[1] && pools[0] != pools[2] && pools[0] != pools[3]);
    rp_threads_destroy(pools[0]);

    nested outer = {pools[1]};
    rp_threads_run(pools[1], run_another_job, &outer, 20, 1);
    assert_int_equal(outer.mistakes, 0);
    for (int i = 1; i < 4; i++)
        rp_threads_destroy(pools[i]);
}

static void add_up(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    for (size_t i = first; i < end; i++)
        *(atomic_size_t *)context += i % 1000;
}

static void a_job_may_have_more_pieces_than_a_share_can_count(void **state)
{
    (void)state;
    rp_threads *threads;
    assert_ok(rp_threads_create(2, &threads));
    atomic_size_t total = 0;
    rp_threads_run(threads, add_up, &total, 300000, 1);
    assert_int_equal(total, 300 * (999 * 1000 / 2));
    rp_threads_destroy(threads);
}

// Returns only when every thread is in it.
static void meet(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    atomic_size_t *arrived = context;
    *arrived += end - first;
    while (*arrived < THREADS)
        sched_yield();
}

static void sleeping_threads_come_back(void **state)
{
    (void)state;
    rp_threads *threads;
    assert_ok(rp_threads_create(THREADS, &threads));
    for (int job = 0; job < 5; job++) {
        atomic_size_t arrived = 0;
        rp_threads_run(threads, meet, &arrived, THREADS, 1);
        assert_int_equal(arrived, THREADS);
        rp_threads_rest(threads);
        usleep(2000);
    }
    rp_threads_destroy(threads);
}

static double processor_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void threads_stop_spinning_after_a_burst_of_runs(void **state)
{
    (void)state;
    rp_threads *threads;
    assert_ok(rp_threads_create(THREADS, &threads));
    for (int run = 0; run < 20; run++) {
        assert_true(visits_each_once(threads, THREADS, 1));
        rp_threads_rest(threads);
    }
    double start = processor_seconds();
    usleep(200000);
    assert_true(processor_seconds() - start < 0.02);
    rp_threads_destroy(threads);
}

static void the_child_of_a_fork_works_alone(void **state)
{
    (void)state;
    rp_threads *threads;
    assert_ok(rp_threads_create(THREADS, &threads));
    assert_true(visits_each_once(threads, MAX_ITEMS, 1));
    pid_t child = fork();
    if (child == 0) {
        bool is_right = visits_each_once(threads, MAX_ITEMS, 1);
        rp_threads_destroy(threads);
        _exit(!is_right);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    rp_threads_destroy(threads);
}

static void too_many_threads_are_refused(void **state)
{
    (void)state;
    rp_threads *threads;
    assert_fails(rp_threads_create(5000, &threads), RP_ERROR_ARGUMENT, "got 5000");
}

static void *use_a_mebibyte_of_stack(void *out_sum)
{
    volatile unsigned char bytes[1 << 20];
    for (size_t i = sizeof bytes; i-- > 0;)
        bytes[i] = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        *(size_t *)out_sum += bytes[i];
    return NULL;
}

// With musl's default stack, this would crash.
static void a_thread_has_a_large_stack(void **state)
{
    (void)state;
    size_t sum = 0;
    rp_thread thread;
    assert_int_equal(rp_thread_start(use_a_mebibyte_of_stack, &sum, &thread), 0);
    rp_thread_join(thread);
    assert_int_equal(sum, 1 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_done_once),
        cmocka_unit_test(a_shared_pool_serves_callers_that_find_it_taken),
        cmocka_unit_test(a_job_may_have_more_pieces_than_a_share_can_count),
        cmocka_unit_test(sleeping_threads_come_back),
        cmocka_unit_test(threads_stop_spinning_after_a_burst_of_runs),
        cmocka_unit_test(the_child_of_a_fork_works_alone),
        cmocka_unit_test(too_many_threads_are_refused),
        cmocka_unit_test(a_thread_has_a_large_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
