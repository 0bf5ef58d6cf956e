// The doctor's public calls in a build with REDPOLL_DOCTOR=OFF.
#include "redpoll/doctor.h"
#include "support/testing.h"

static void a_diagnosis_is_refused_with_the_name_of_the_option(void **state)
{
    rp_diagnosis *diagnosis = (rp_diagnosis *)state;
    assert_fails(rp_diagnosis_create(NULL, &diagnosis), RP_ERROR_UNSUPPORTED, "REDPOLL_DOCTOR=ON");
    assert_null(diagnosis);
    rp_diagnosis_release(diagnosis);
    assert_fails(rp_diagnosis_create(NULL, NULL), RP_ERROR_ARGUMENT, "out_diagnosis");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_diagnosis_is_refused_with_the_name_of_the_option)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
