// OpenCL's functions, found at run time.
#ifndef RP_DEVICE_OPENCL_API_H
#define RP_DEVICE_OPENCL_API_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include "base/error.h"

// Khronos's table of every function. Only those that the driver calls are filled in.
typedef cl_icd_dispatch rp_opencl_api;

extern const struct rp_library_search rp_opencl_library;

// Loads the library at `path`, or the usual one if that is NULL, and finds its functions.
rp_status rp_opencl_load(const char *path, rp_opencl_api *cl);

// Turns what `call` returned into a status.
rp_status rp_opencl_check(cl_int error, const char *call);

// Calls a function that returns an error code.
#define CL_CALL(cl, function, ...) rp_opencl_check((cl)->function(__VA_ARGS__), #function)

#endif
