#include "base/environment.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

const char *rp_environment(const char *name)
{
    return secure_getenv(name);
}

bool rp_user_cache_path(const char *name, char *path, size_t capacity)
{
    const char *root = rp_environment("REDPOLL_CACHE_DIR"), *below = "";
    if (!root) {
        const char *shared = rp_environment("XDG_CACHE_HOME");
        bool is_shared = shared && *shared == '/';
        root = is_shared ? shared : rp_environment("HOME");
        below = is_shared ? "/redpoll" : "/.cache/redpoll";
    }
    return root && *root &&
           (size_t)snprintf(path, capacity, "%s%s/%s", root, below, name) < capacity;
}

// Any result but 0 ends the iteration, so this sees only the first object, which is the program.
static int has_interpreter(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size, (void)data;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_INTERP)
            return 1;
    }
    return -1;
}

// AT_BASE alone would not do: it is also 0 in a program that was started as "ld.so PROGRAM".
bool rp_program_is_static(void)
{
    return !getauxval(AT_BASE) && dl_iterate_phdr(has_interpreter, NULL) != 1;
}
