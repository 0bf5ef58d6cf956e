#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "device/driver.h"

// A library is never closed: drivers leave threads and exit handlers behind.
rp_status rp_library_open(const char *const *names, void **out_library)
{
    char reasons[RP_MESSAGE_CAPACITY / 2] = "";
    size_t absent = 0;
    for (size_t i = 0; names[i]; i++) {
        *out_library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
        if (*out_library)
            return RP_OK;

        // Of the fallbacks that are simply not there, a count says enough.
        const char *reason = dlerror();
        size_t length = strlen(reasons);
        if (i && strstr(reason, names[i]) && strstr(reason, "No such file"))
            absent++;
        else
            snprintf(reasons + length, sizeof reasons - length, "%s%s", i ? "; " : "", reason);
    }
    if (absent)
        return rp_fail(RP_ERROR_NO_DEVICE, "cannot load its library (%s), nor under %zu other %s",
                       reasons, absent, absent == 1 ? "name" : "names");
    return rp_fail(RP_ERROR_NO_DEVICE, "cannot load its library (%s)", reasons);
}
