// The library's version, and reading the structs of a program that was built with another.
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define QUOTE(text) #text
#define VERSION_TEXT(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *rp_version(void)
{
    return VERSION_TEXT(RP_VERSION_MAJOR, RP_VERSION_MINOR, RP_VERSION_PATCH);
}

rp_status rp_options_read(const void *given, void *options, size_t size, const char *type_name)
{
    enum {
        LARGEST_PLAUSIBLE_SIZE = 4096
    };

    memset(options, 0, size);
    if (!given)
        return RP_OK;

    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > LARGEST_PLAUSIBLE_SIZE)
        return rp_fail(RP_ERROR_ARGUMENT, "%s.size is %zu: set it to sizeof(%s)", type_name,
                       given_size, type_name);
    for (size_t i = size; i < given_size; i++) {
        if (((const unsigned char *)given)[i])
            return rp_fail(RP_ERROR_UNSUPPORTED, "%s sets a field that Redpoll %s does not have",
                           type_name, rp_version());
    }
    memcpy(options, given, RP_MIN(size, given_size));
    return RP_OK;
}
