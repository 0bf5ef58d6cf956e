// The device of the libraries that stand in for other runtimes, whose interfaces cannot name one.
#ifndef FRONTENDS_CHOSEN_DEVICE_H
#define FRONTENDS_CHOSEN_DEVICE_H

#include <stdlib.h>

// The result is in the syntax of rp_session_options.device.
static inline const char *chosen_device(void)
{
    const char *device = secure_getenv("REDPOLL_DEVICE");
    return device && *device ? device : "auto";
}

#endif
