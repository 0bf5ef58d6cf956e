#include "base/environment.h"

#include <stdio.h>
#include <stdlib.h>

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
