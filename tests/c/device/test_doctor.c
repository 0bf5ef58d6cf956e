// The doctor in an awkward host program. tests/python/devices/test_doctor.py has what it finds.
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "redpoll/doctor.h"
#include "support/testing.h"

static bool has_check(const rp_diagnosis *diagnosis, const char *part, const char *code)
{
    const rp_check *check;
    for (size_t i = 0; (check = rp_diagnosis_get_check(diagnosis, i)); i++) {
        if (strcmp(check->part, part) == 0 && strcmp(check->code, code) == 0)
            return true;
    }
    return false;
}

static int lowest_free_descriptor(void)
{
    int descriptor = open("/", O_RDONLY);
    close(descriptor);
    return descriptor;
}

static void *examine(void *unused)
{
    (void)unused;
    rp_diagnosis *diagnosis;
    return rp_diagnosis_create(NULL, &diagnosis) == RP_OK ? diagnosis : NULL;
}

static void expect_working_cpu(rp_diagnosis *diagnosis)
{
    assert_non_null(diagnosis);
    assert_true(has_check(diagnosis, "cpu", "self-test"));
    assert_null(rp_diagnosis_get_device(diagnosis, 0));
    if (HAS_GPU_SUPPORT) {
        assert_true(has_check(diagnosis, "vulkan", "variable-points-nowhere"));
        assert_non_null(strstr(rp_diagnosis_get_text(diagnosis), "unset OCL_ICD_VENDORS"));
    }
    rp_diagnosis_release(diagnosis);
}

static void threads_examine_at_once_and_leave_nothing_open(void **state)
{
    (void)state;
    int lowest = lowest_free_descriptor();
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, examine, NULL), 0);
    for (int i = 0; i < 3; i++) {
        void *diagnosis;
        pthread_join(threads[i], &diagnosis);
        expect_working_cpu(diagnosis);
    }
    assert_int_equal(lowest_free_descriptor(), lowest);
}

static void a_daemon_has_no_input_and_ignores_its_children(void **state)
{
    (void)state;
    int input = dup(STDIN_FILENO);
    close(STDIN_FILENO);
    signal(SIGCHLD, SIG_IGN);
    rp_diagnosis *diagnosis = examine(NULL);
    signal(SIGCHLD, SIG_DFL);
    dup2(input, STDIN_FILENO);
    close(input);
    expect_working_cpu(diagnosis);
}

static void to_start_no_process_is_a_finding(void **state)
{
    (void)state;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){(rlim_t)lowest_free_descriptor() + 2, usual.rlim_max});
    rp_diagnosis *diagnosis = examine(NULL);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_non_null(diagnosis);
    assert_true(has_check(diagnosis, "system", "machine"));
    assert_true(has_check(diagnosis, HAS_GPU_SUPPORT ? "vulkan" : "cpu", "probe-failed"));
    rp_diagnosis_release(diagnosis);
}

static void wrong_calls_are_refused(void **state)
{
    (void)state;
    rp_diagnosis *diagnosis;
    rp_diagnosis_options options = {sizeof options, .timeout = NAN};
    assert_fails(rp_diagnosis_create(&options, &diagnosis), RP_ERROR_ARGUMENT, "nan seconds");
    assert_null(diagnosis);
    assert_fails(rp_diagnosis_create(NULL, NULL), RP_ERROR_ARGUMENT, "out_diagnosis");
}

int main(void)
{
    // A probe that reached main() would start the tests again.
    if (getenv("TEST_DOCTOR_HAS_BEGUN"))
        return EXIT_FAILURE;
    setenv("TEST_DOCTOR_HAS_BEGUN", "1", 1);
    setenv("VK_DRIVER_FILES", "/nowhere", 1);
    setenv("OCL_ICD_VENDORS", "/nowhere", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_examine_at_once_and_leave_nothing_open),
        cmocka_unit_test(a_daemon_has_no_input_and_ignores_its_children),
        cmocka_unit_test(to_start_no_process_is_a_finding),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
