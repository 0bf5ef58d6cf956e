// The one call of doctor.h that works even in a build without the doctor.
#include "redpoll/doctor.h"

const char *rp_check_outcome_name(rp_check_outcome outcome)
{
    switch (outcome) {
    case RP_CHECK_PASSED: return "passed";
    case RP_CHECK_WARNING: return "warning";
    default: return "failed";
    }
}
