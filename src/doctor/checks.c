// Recording the outcome of a check: in the diagnosis, or in a probe by sending it to the parent.
#include "base/numbers.h"
#include "doctor/probe.h"

void rp_doctor_add(rp_diagnosis *d, rp_check_outcome outcome, const char *code, const char *subject,
                   const char *message, const char *remedy)
{
    if (d->is_probe) {
        const char *texts[] = {rp_check_outcome_name(outcome), code, subject, message,
                               remedy ? remedy : ""};
        rp_probe_send(RP_RECORD_CHECK, texts, RP_COUNT_OF(texts));
    } else if (rp_reserve(&d->checks, &d->check_capacity, d->check_count + 1, sizeof(rp_check))) {
        subject = rp_doctor_format(d, "%s", subject);
        d->checks[d->check_count++] = (rp_check){outcome, d->part, code, subject, message, remedy};
    } else {
        d->status = RP_ERROR_MEMORY;
    }
}

void rp_doctor_pass(rp_diagnosis *d, const char *code, const char *subject, const char *message)
{
    rp_doctor_add(d, RP_CHECK_PASSED, code, subject, message, NULL);
}

bool rp_doctor_has_failed(const rp_diagnosis *d, size_t first)
{
    for (size_t i = first; i < d->check_count; i++) {
        if (d->checks[i].outcome == RP_CHECK_FAILED)
            return true;
    }
    return false;
}
