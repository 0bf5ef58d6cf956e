// What stands in for the doctor in a build with REDPOLL_DOCTOR=OFF. No diagnosis can exist there.
#include "base/error.h"
#include "redpoll/doctor.h"

rp_status rp_diagnosis_create(const rp_diagnosis_options *options, rp_diagnosis **out_diagnosis)
{
    (void)options;
    if (!out_diagnosis)
        return rp_fail(RP_ERROR_ARGUMENT, "out_diagnosis is NULL");
    *out_diagnosis = NULL;
    return rp_fail(RP_ERROR_UNSUPPORTED,
                   "this build of Redpoll has no doctor: build it with -DREDPOLL_DOCTOR=ON");
}

void rp_diagnosis_release(rp_diagnosis *diagnosis)
{
    (void)diagnosis;
}

const char *rp_diagnosis_get_text(const rp_diagnosis *diagnosis)
{
    (void)diagnosis;
    return "";
}

const rp_check *rp_diagnosis_get_check(const rp_diagnosis *diagnosis, size_t index)
{
    (void)diagnosis, (void)index;
    return NULL;
}

const rp_examined_device *rp_diagnosis_get_device(const rp_diagnosis *diagnosis, size_t index)
{
    (void)diagnosis, (void)index;
    return NULL;
}
