// Shared libraries that are loaded at run time, such as a GPU's driver.
#ifndef RP_BASE_OS_DYNLIB_H
#define RP_BASE_OS_DYNLIB_H

#include <stdbool.h>

// Loads a library by its name or path, for the life of the process. If that fails, it returns NULL
// and rp_dynlib_error() gives the system's reason.
void *rp_dynlib_open(const char *name);
const char *rp_dynlib_error(void);

// A handle that stands for the program and the libraries that it is linked with. It may be NULL.
void *rp_dynlib_program(void);

// The address of a library's symbol, or NULL.
void *rp_dynlib_find(void *library, const char *symbol);

// Keeps each loaded library that exports `symbol` for the life of the process, whoever loaded it.
void rp_dynlib_keep_loaded(const char *symbol);

// Whether the program has no dynamic linker, as after `cc -static`.
bool rp_program_is_static(void);

#endif
