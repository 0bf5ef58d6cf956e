#include <dlfcn.h>
#include <limits.h>
#include <link.h>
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

typedef struct library_cursor {
    size_t to_skip;
    char path[PATH_MAX];
} library_cursor;

static int copy_path(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    library_cursor *cursor = data;
    if (cursor->to_skip--)
        return 0;
    snprintf(cursor->path, sizeof cursor->path, "%s", info->dlpi_name ? info->dlpi_name : "");
    return 1;
}

// One library at a time, since dlopen() may not be called from within the iteration.
void rp_library_keep_loaded(const char *symbol)
{
    library_cursor cursor = {0};
    for (size_t i = 1; dl_iterate_phdr(copy_path, &cursor); cursor.to_skip = i++) {
        void *library = cursor.path[0] ? dlopen(cursor.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (library && !dlsym(library, symbol))
            dlclose(library);
    }
}
