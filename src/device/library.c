#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/os/dynlib.h"
#include "base/os/environment.h"
#include "device/driver.h"

// A library is never closed: drivers leave threads and exit handlers behind.
static rp_status open_first(const rp_library_search *search, const char *const *names,
                            void **out_library)
{
    char reasons[RP_MESSAGE_CAPACITY / 2] = "";
    size_t absent = 0;
    for (size_t i = 0; names[i]; i++) {
        *out_library = rp_dynlib_open(names[i]);
        const char *reason = *out_library ? search->find_missing(*out_library) : rp_dynlib_error();
        if (!reason)
            return RP_OK;

        // Of the fallbacks that are simply not there, a count says enough.
        size_t length = strlen(reasons);
        if (*out_library)
            snprintf(reasons + length, sizeof reasons - length, "%s%s lacks %s", i ? "; " : "",
                     names[i], reason);
        else if (i && strstr(reason, names[i]) && strstr(reason, "No such file"))
            absent++;
        else
            snprintf(reasons + length, sizeof reasons - length, "%s%s", i ? "; " : "", reason);
    }
    if (absent)
        return rp_fail(RP_ERROR_NO_DEVICE, "cannot load its library (%s), nor under %zu other %s",
                       reasons, absent, absent == 1 ? "name" : "names");
    return rp_fail(RP_ERROR_NO_DEVICE, "cannot load its library (%s)", reasons);
}

rp_status rp_library_open(const rp_library_search *search, const char *path, void **out_library)
{
    // In such a program glibc's dlopen() brings in a second C library, and drivers crash in it.
    if (rp_program_is_static())
        return rp_fail(RP_ERROR_NO_DEVICE,
                       "a program that is linked with -static cannot load a GPU's driver");
    const char *named[] = {path ? path : rp_environment(search->variable), NULL};
    if (named[0] && *named[0])
        return open_first(search, named, out_library);
    *out_library = rp_dynlib_program();
    if (search->prefers_linked && !search->find_missing(*out_library))
        return RP_OK;
    return open_first(search, search->names, out_library);
}

rp_status rp_library_fail_no_driver(const char *api, const char *const *variables)
{
    char settings[RP_MESSAGE_CAPACITY / 2] = "";
    for (; *variables; variables++) {
        const char *value = rp_environment(*variables);
        size_t length = strlen(settings);
        if (value && *value)
            snprintf(settings + length, sizeof settings - length, " %s=%s", *variables, value);
    }
    if (*settings)
        return rp_fail(RP_ERROR_NO_DEVICE, "no %s driver was found with%s", api, settings);
    return rp_fail(RP_ERROR_NO_DEVICE, "no %s driver is installed", api);
}
