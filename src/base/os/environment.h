// The settings that the library takes from its process's environment.
#ifndef RP_BASE_OS_ENVIRONMENT_H
#define RP_BASE_OS_ENVIRONMENT_H

#include <stdbool.h>
#include <stddef.h>

// A variable's value, or NULL if it is not set. A setuid program sees no variables, since they name
// code to load and files to write.
const char *rp_environment(const char *name);

// Writes the path of `name` in the user's cache for Redpoll. Returns false if there is no cache.
bool rp_user_cache_path(const char *name, char *path, size_t capacity);

#endif
