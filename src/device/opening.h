// How sessions open their devices.
#ifndef RP_DEVICE_OPENING_H
#define RP_DEVICE_OPENING_H

#include "redpoll/device.h"

// This ends the error message for a device that cannot be opened.
#define RP_DOCTOR_ADVICE ". Run 'redpoll doctor' for the cause and its remedy"

// These are the session's options of the same names.
typedef struct rp_device_terms {
    const char *device_profile;
    bool allow_denied;
    bool preview;
} rp_device_terms;

rp_status rp_device_terms_check(const rp_device_terms *terms);

// False if any driver that loads could only be software. Such a driver takes some 80 MB to say so.
bool rp_device_may_exist(void);

// Opens a device as rp_device_open() does with no options, so all who ask for it with the same
// profile share its context. For a preview, the device stands in for the profile's GPU, and runs
// nothing.
rp_status rp_device_open_on_terms(const char *spec, const rp_device_terms *terms,
                                  rp_device **out_device);

// Whether a device failed to open for a reason of its own, so that another might serve. A fault in
// the call or in the user's settings would fail them all.
static inline bool rp_is_drivers_failure(rp_status status)
{
    return status != RP_OK && status != RP_ERROR_ARGUMENT && status != RP_ERROR_FORMAT &&
           status != RP_ERROR_IO;
}

#endif
