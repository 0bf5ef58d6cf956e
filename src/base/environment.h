// The settings that the library takes from its process.
#ifndef RP_BASE_ENVIRONMENT_H
#define RP_BASE_ENVIRONMENT_H

#include <stdbool.h>
#include <stddef.h>

// A variable's value, or NULL if it is not set. A setuid program sees none, since they name code to
// load and files to write.
const char *rp_environment(const char *name);

// The path of `name` in the user's cache for Redpoll. False if there is no cache.
bool rp_user_cache_path(const char *name, char *path, size_t capacity);

// Whether the program has no dynamic linker, as after `cc -static`.
bool rp_program_is_static(void);

#endif
