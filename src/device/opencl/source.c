// Puts a kernel's source together, and builds it.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/opencl/opencl.h"

enum {
    DEFINITION_BYTES = 128, // Room for what one constant defines.
    FIXED_BYTES = 2048,     // And for the rest.
};

// Some compilers take a type that their device lacks and quietly use a narrower one. So each such
// type is defined as a name that means nothing, and that names the feature in the log.
static const struct poison {
    rp_feature feature;
    const char *marker;
    const char *name;
    const char *types[2];
} poisons[] = {
    {RP_FEATURE_FLOAT64, "rp_lacks_float64", "Float64", {"double"}},
    {RP_FEATURE_INT64, "rp_lacks_int64", "Int64", {"long", "ulong"}},
};

// Each of these writes at `end` and returns the new end.

static char *write_poison(char *end, const struct poison *poison)
{
    static const char *const widths[] = {"", "2", "3", "4", "8", "16"};
    for (size_t i = 0; i < RP_COUNT_OF(poison->types) && poison->types[i]; i++) {
        for (size_t j = 0; j < RP_COUNT_OF(widths); j++)
            end += sprintf(end, "#define %s%s %s\n", poison->types[i], widths[j], poison->marker);
    }
    return end;
}

// The float is written in hexadecimal with no point, which is exact in every locale.
static char *write_constant(char *end, size_t id, const char *word)
{
    int32_t integer;
    float real;
    memcpy(&integer, word, sizeof integer);
    memcpy(&real, word, sizeof real);
    end += sprintf(end, "#define RP_CONSTANT_%zu ((int)0x%xu)\n#define RP_FLOAT_CONSTANT_%zu ", id,
                   (uint32_t)integer, id);
    const char *sign = integer < 0 ? "-" : "";
    if (!isfinite(real))
        return end + sprintf(end, "(%s%s)\n", sign, isnan(real) ? "NAN" : "INFINITY");
    int exponent;
    float fraction = frexpf(fabsf(real), &exponent);
    return end +
           sprintf(end, "(%s0x%xp%df)\n", sign, (uint32_t)(fraction * 0x1p24F), exponent - 24);
}

// NULL if memory ran out.
static char *write_definitions(const rp_device *device, const rp_kernel_options *options)
{
    char *text = rp_alloc(FIXED_BYTES + options->constant_count * DEFINITION_BYTES, 1);
    if (!text)
        return NULL;
    uint32_t size[3];
    rp_kernel_choose_group(device, options, size);
    char *end = text;
    for (int axis = 0; axis < 3; axis++)
        end += sprintf(end, "#define RP_GROUP_SIZE_%c %u\n", "XYZ"[axis], size[axis]);
    for (size_t i = 0; i < options->constant_count; i++)
        end = write_constant(end, i, (const char *)options->constants + i * sizeof(uint32_t));
    for (size_t i = 0; i < RP_COUNT_OF(poisons); i++) {
        if (!(device->info.features & poisons[i].feature))
            end = write_poison(end, &poisons[i]);
    }
    return text;
}

static rp_status explain_log(const rp_device *device, const char *log)
{
    for (size_t i = 0; i < RP_COUNT_OF(poisons); i++) {
        if (strstr(log, poisons[i].marker))
            return rp_fail(RP_ERROR_UNSUPPORTED, "it needs %s, which the device lacks",
                           poisons[i].name);
    }
    if (strstr(log, "cl_khr_fp16") && !(device->info.features & RP_FEATURE_FLOAT16))
        return rp_fail(RP_ERROR_UNSUPPORTED, "it needs Float16, which the device lacks:\n%s", log);
    if (strstr(log, "undeclared identifier 'RP_CONSTANT_") ||
        strstr(log, "undeclared identifier 'RP_FLOAT_CONSTANT_"))
        return rp_fail(RP_ERROR_ARGUMENT, "it has a constant that was not given:\n%s", log);
    return rp_fail(RP_ERROR_FORMAT, "it does not compile:\n%s", log);
}

static rp_status explain_failure(const rp_opencl_device *device, cl_program program)
{
    size_t size = 0;
    device->cl->clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = rp_alloc(size + 1, 1);
    if (!log)
        return RP_ERROR_MEMORY;
    device->cl->clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    rp_status status = explain_log(&device->base, log);
    rp_free(log);
    return status;
}

rp_status rp_opencl_build(const rp_opencl_device *device, const rp_compilation *compilation,
                          const char *suffix, cl_program *out_program)
{
    const rp_kernel_code *code = compilation->code;
    char *definitions = write_definitions(&device->base, &compilation->options);
    if (!definitions)
        return RP_ERROR_MEMORY;
    const char *parts[] = {definitions,
                           code->opencl ? "\n" : rp_kernel_prelude(RP_API_OPENCL),
                           "#line 1 \"kernel\"\n",
                           code->opencl ? code->opencl : code->portable,
                           "\n",
                           suffix};
    cl_int error;
    *out_program = device->cl->clCreateProgramWithSource(device->context, RP_COUNT_OF(parts), parts,
                                                         NULL, &error);
    rp_free(definitions);
    RP_TRY(rp_opencl_check(error, "clCreateProgramWithSource"));

    // Some drivers print their warnings.
    error = device->cl->clBuildProgram(*out_program, 1, &device->id, "-w -cl-kernel-arg-info", NULL,
                                       NULL);
    if (error == CL_BUILD_PROGRAM_FAILURE)
        return explain_failure(device, *out_program);
    return rp_opencl_check(error, "clBuildProgram");
}
