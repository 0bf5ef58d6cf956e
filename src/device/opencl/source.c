// Puts a kernel's source together, and builds it.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/opencl/opencl.h"

#define WRAPPER "rp_wrapper"

// Room for the text that one constant or argument needs, and for the rest.
enum {
    DEFINITION_BYTES = 128,
    ARGUMENT_BYTES = 3 * RP_OPENCL_MAX_NAME,
    FIXED_BYTES = 2048,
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

// An integer constant that was given a fraction is defined as this name, which means nothing.
#define NOT_WHOLE "rp_constant_is_not_whole"

// The source says only by the name that it uses whether it wants an int or a float, so both are
// defined. The float is written in hexadecimal with no point, which is exact in every locale.
static char *write_constant(char *end, size_t id, const rp_kernel_options *options)
{
    uint32_t word;
    if (rp_kernel_convert_constant(options, id, RP_INT32, &word))
        end += sprintf(end, "#define RP_CONSTANT_%zu ((int)0x%xu)\n", id, word);
    else
        end += sprintf(end, "#define RP_CONSTANT_%zu " NOT_WHOLE "\n", id);

    float real;
    rp_kernel_convert_constant(options, id, RP_FLOAT32, &word);
    memcpy(&real, &word, sizeof real);
    end += sprintf(end, "#define RP_FLOAT_CONSTANT_%zu ", id);
    const char *sign = signbit(real) ? "-" : "";
    if (!isfinite(real))
        return end + sprintf(end, "(%s%s)\n", sign, isnan(real) ? "NAN" : "INFINITY");
    int exponent;
    float fraction = frexpf(fabsf(real), &exponent);
    return end +
           sprintf(end, "(%s0x%xp%df)\n", sign, (uint32_t)(fraction * 0x1p24F), exponent - 24);
}

// Writes the definitions that go before a kernel's source. Returns NULL if memory ran out.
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
        end = write_constant(end, i, options);
    for (size_t i = 0; i < RP_COUNT_OF(poisons); i++) {
        if (!(device->info.features & poisons[i].feature))
            end = write_poison(end, &poisons[i]);
    }
    // Some compilers announce every extension that Clang knows, and then cannot link its functions.
    if (!(device->info.features & RP_FEATURE_DOT_PRODUCT))
        stpcpy(end, "#undef cl_arm_integer_dot_product_int8\n"
                    "#undef cl_arm_integer_dot_product_accumulate_int8\n");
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
    if (strstr(log, NOT_WHOLE))
        return rp_fail(RP_ERROR_ARGUMENT, "an integer constant needs a whole number that fits:\n%s",
                       log);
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
    // OpenCL C regroups nothing, but may fuse a product with a sum. No declaration can forbid that.
    bool is_precise = !code->opencl && strstr(code->portable, "RP_PRECISE");
    const char *parts[] = {definitions,
                           code->opencl ? "\n" : rp_kernel_prelude(RP_API_OPENCL),
                           is_precise ? "#pragma OPENCL FP_CONTRACT OFF\n#line 1\n" : "#line 1\n",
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

static bool is_buffer(const rp_opencl_argument *argument)
{
    return argument->kind == RP_ARGUMENT_BUFFER;
}

static void write_wrapper(char *end, const rp_opencl_signature *signature)
{
    const rp_opencl_argument *arguments = signature->arguments;
    const uint32_t *size = signature->info.group_size;
    end +=
        sprintf(end, "__kernel __attribute__((reqd_work_group_size(%u, %u, %u))) void " WRAPPER "(",
                size[0], size[1], size[2]);
    for (uint32_t i = 0; i < signature->argument_count; i++)
        end += sprintf(end, "%s%s %srp_a%u", i ? ", " : "", arguments[i].type,
                       is_buffer(&arguments[i]) ? "char *" : "", i);
    for (uint32_t i = 0; i < signature->argument_count; i++) {
        if (is_buffer(&arguments[i]))
            end += sprintf(end, ", uint rp_o%u", i);
    }
    end += sprintf(end, ")\n{ %s(", signature->entry);
    for (uint32_t i = 0; i < signature->argument_count; i++) {
        end += sprintf(end, "%s", i ? ", " : "");
        if (is_buffer(&arguments[i]))
            end += sprintf(end, "(%s void *)(rp_a%u + (size_t)rp_o%u * %u)", arguments[i].type, i,
                           i, signature->offset_unit);
        else
            end += sprintf(end, "%srp_a%u",
                           arguments[i].kind == RP_ARGUMENT_LOCAL ? "(__local void *)" : "", i);
    }
    sprintf(end, "); }\n");
}

rp_status rp_opencl_build_wrapped(const rp_opencl_device *device, const rp_compilation *compilation,
                                  rp_opencl_signature *signature, cl_program *out_program)
{
    char *wrapper = rp_alloc(FIXED_BYTES + signature->argument_count * ARGUMENT_BYTES, 1);
    if (!wrapper)
        return RP_ERROR_MEMORY;
    signature->offset_unit = device->base.info.limits.binding_alignment;
    write_wrapper(wrapper, signature);
    rp_status status = rp_opencl_build(device, compilation, wrapper, out_program);
    rp_free(wrapper);
    memcpy(signature->entry, WRAPPER, sizeof WRAPPER);
    return status;
}
