#include "device/opencl/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

// What the probe writes: two values of the type, in which every scalar is 1 and -1.
typedef struct probe_result {
    cl_uint size;
    cl_uint alignment;
    uint8_t ones[RP_MAX_PARAMETER_BYTES];
    uint8_t minus_ones[RP_MAX_PARAMETER_BYTES];
} probe_result;

#define PROBE_SOURCE                                                                            \
    "typedef %s rp_probed;\n"                                                                   \
    "typedef struct { char first; rp_probed value; } rp_padded;\n"                              \
    "typedef struct { rp_probed value; char rest[256]; } rp_filled;\n"                          \
    "#define RP_4_OF(x) x, x, x, x\n"                                                           \
    "#define RP_16_OF(x) RP_4_OF(x), RP_4_OF(x), RP_4_OF(x), RP_4_OF(x)\n"                      \
    "#define RP_64_OF(x) RP_16_OF(x), RP_16_OF(x), RP_16_OF(x), RP_16_OF(x)\n"                  \
    "#define RP_256_OF(x) RP_64_OF(x), RP_64_OF(x), RP_64_OF(x), RP_64_OF(x)\n"                 \
    "__constant %s;\n"                                                                          \
    "__kernel void rp_probe(__global uint *out)\n"                                              \
    "{\n"                                                                                       \
    "    out[0] = sizeof(rp_probed);\n"                                                         \
    "    out[1] = sizeof(rp_padded) - out[0];\n"                                                \
    "    for (int i = 0; i < 512; i++)\n"                                                       \
    "        ((__global uchar *)out)[8 + i] = ((__constant uchar *)&rp_samples[i / 256])[i %% " \
    "256];\n"                                                                                   \
    "}\n"
_Static_assert(RP_MAX_PARAMETER_BYTES == 256, "the probe's source has this number");

// An initialiser with no inner braces sets each scalar in turn, and `rest` takes what is left over.
#define FILLED_SAMPLES "rp_filled rp_samples[2] = {{RP_256_OF(1)}, {RP_256_OF(-1)}}"
#define BLANK_SAMPLES "uchar rp_samples[2][256] = {{0}}"

// Gives the scalar type of a built-in type, and its number of lanes, which is 1 for a scalar.
static rp_dtype parse_builtin(const char *type, cl_uint *out_lanes)
{
    static const struct {
        const char *name;
        rp_dtype dtype;
        rp_dtype unsigned_dtype;
    } scalars[] = {{"char", RP_INT8, RP_UINT8},  {"short", RP_INT16, RP_UINT16},
                   {"int", RP_INT32, RP_UINT32}, {"long", RP_INT64, RP_UINT64},
                   {"half", RP_FLOAT16},         {"float", RP_FLOAT32},
                   {"double", RP_FLOAT64}};
    bool is_unsigned = type[0] == 'u';
    type +=
        strncmp(type, "unsigned ", strlen("unsigned ")) == 0 ? strlen("unsigned ") : is_unsigned;

    for (size_t i = 0; i < RP_COUNT_OF(scalars); i++) {
        size_t length = strlen(scalars[i].name);
        if (strncmp(type, scalars[i].name, length) != 0)
            continue;
        char *end;
        unsigned long lanes = strtoul(type + length, &end, 10);
        *out_lanes = (cl_uint)RP_MAX(lanes, 1);
        if (!end[strspn(end, " *")] && lanes <= 16)
            return is_unsigned ? scalars[i].unsigned_dtype : scalars[i].dtype;
    }
    return RP_DTYPE_UNKNOWN;
}

rp_dtype rp_opencl_scalar_type(const char *type)
{
    cl_uint lanes;
    return parse_builtin(type, &lanes);
}

static rp_status run_probe(const rp_opencl_device *device, cl_kernel kernel,
                           probe_result *out_result)
{
    const rp_opencl_api *cl = device->cl;
    cl_int error;
    cl_mem memory =
        cl->clCreateBuffer(device->context, CL_MEM_WRITE_ONLY, sizeof *out_result, NULL, &error);
    RP_TRY(rp_opencl_check(error, "clCreateBuffer"));
    size_t one = 1;
    error = cl->clSetKernelArg(kernel, 0, sizeof(cl_mem), &memory);
    if (!error)
        error = cl->clEnqueueNDRangeKernel(device->service_queue, kernel, 1, NULL, &one, &one, 0,
                                           NULL, NULL);
    if (!error)
        error = cl->clEnqueueReadBuffer(device->service_queue, memory, CL_TRUE, 0,
                                        sizeof *out_result, out_result, 0, NULL, NULL);
    cl->clReleaseMemObject(memory);
    return rp_opencl_check(error, "measuring a struct");
}

// OpenCL tells a struct's name and nothing else, so a second kernel is built to ask the compiler.
static rp_status probe(const rp_opencl_device *device, const rp_compilation *compilation,
                       const char *type, const char *samples, probe_result *out_result)
{
    const rp_opencl_api *cl = device->cl;
    char source[sizeof PROBE_SOURCE + RP_OPENCL_MAX_NAME + sizeof FILLED_SAMPLES];
    snprintf(source, sizeof source, PROBE_SOURCE, type, samples);
    cl_program program = NULL;
    rp_status status = rp_opencl_build(device, compilation, source, &program);
    if (status == RP_OK) {
        cl_int error;
        cl_kernel kernel = cl->clCreateKernel(program, "rp_probe", &error);
        status = error ? rp_opencl_check(error, "clCreateKernel")
                       : run_probe(device, kernel, out_result);
        if (kernel)
            cl->clReleaseKernel(kernel);
    }
    if (program)
        cl->clReleaseProgram(program);
    return status;
}

// Gives the type whose 1 and -1 lie at `offset` in the probe's values. Padding is 0 in both.
static rp_dtype recognise(const probe_result *found, size_t offset)
{
    // Wider types come first, since a wide 1 starts like a narrow one.
    static const struct {
        rp_dtype dtype;
        uint64_t one;
        uint64_t minus_one;
    } patterns[] = {
        {RP_FLOAT64, 0x3ff0000000000000, 0xbff0000000000000},
        {RP_INT64, 1, UINT64_MAX},
        {RP_FLOAT32, 0x3f800000, 0xbf800000},
        {RP_INT32, 1, UINT32_MAX},
        {RP_FLOAT16, 0x3c00, 0xbc00},
        {RP_INT16, 1, UINT16_MAX},
        {RP_INT8, 1, UINT8_MAX},
    };
    for (size_t i = 0; i < RP_COUNT_OF(patterns); i++) {
        size_t size = rp_dtype_size(patterns[i].dtype);
        if (offset % size == 0 && offset + size <= found->size &&
            memcmp(found->ones + offset, &patterns[i].one, size) == 0 &&
            memcmp(found->minus_ones + offset, &patterns[i].minus_one, size) == 0)
            return patterns[i].dtype;
    }
    return RP_DTYPE_UNKNOWN;
}

rp_status rp_opencl_find_layout(const rp_opencl_device *device, const rp_compilation *compilation,
                                const char *type, rp_opencl_layout *out_layout)
{
    cl_uint lanes;
    rp_dtype scalar = parse_builtin(type, &lanes);
    if (scalar) {
        cl_uint step = (cl_uint)rp_dtype_size(scalar), size = step * (lanes == 3 ? 4 : lanes);
        *out_layout = (rp_opencl_layout){size, size};
        for (cl_uint i = 0; i < lanes; i++)
            out_layout->types[i * step] = (uint8_t)scalar;
        return RP_OK;
    }
    if (strcmp(type, "sampler_t") == 0)
        return rp_fail(RP_ERROR_UNSUPPORTED, "declare the sampler as a constant in the source");

    probe_result found = {0};
    rp_status status = probe(device, compilation, type, FILLED_SAMPLES, &found);
    if (status ==
        RP_ERROR_FORMAT) // A member cannot be set from a number, so only the size is known.
        status = probe(device, compilation, type, BLANK_SAMPLES, &found);
    *out_layout = (rp_opencl_layout){found.size, found.alignment};
    for (size_t at = 0; at < RP_MAX_PARAMETER_BYTES; at += RP_MAX(rp_dtype_size(scalar), 1))
        out_layout->types[at] = (uint8_t)(scalar = recognise(&found, at));
    return status;
}
