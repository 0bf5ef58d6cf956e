// Reads a built kernel's arguments as bindings and parameters.
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/opencl/layout.h"
#include "device/spirv/spirv.h"

#define DIALECT_ENTRY "rp_main"

enum {
    MOST_NAME_BYTES = 4096, // For the names of all of a program's kernels.
};

typedef struct reader {
    const rp_opencl_device *device;
    const rp_compilation *compilation;
    rp_opencl_signature *signature;
    cl_kernel kernel;
} reader;

static rp_opencl_argument *add_argument(rp_opencl_signature *signature,
                                        rp_opencl_argument_kind kind, const char *type)
{
    rp_opencl_argument *argument = &signature->arguments[signature->argument_count++];
    argument->kind = kind;
    snprintf(argument->type, sizeof argument->type, "%s", type);
    return argument;
}

static void add_parameter(rp_opencl_signature *signature, rp_opencl_argument_kind kind,
                          const char *type, const rp_opencl_layout *value)
{
    uint32_t alignment = RP_MAX(value->alignment, 1);
    rp_opencl_argument *argument = add_argument(signature, kind, type);
    argument->offset = RP_ROUND_UP(signature->info.parameter_bytes, alignment);
    argument->size = value->size;
    signature->info.parameter_bytes = argument->offset + value->size;
    if (argument->offset < RP_MAX_PARAMETER_BYTES)
        memcpy(&signature->info.parameter_types[argument->offset], value->types,
               RP_MAX_PARAMETER_BYTES - argument->offset);
    signature->parameter_alignment = RP_MAX(signature->parameter_alignment, alignment);
}

// `space` is the address space, if the binding is a buffer. With no access, the binding is a gap
// that takes no argument.
static rp_status add_binding(rp_opencl_signature *signature, uint8_t access, const char *space,
                             rp_dtype scalar)
{
    static const char *const image_types[] = {
        [RP_ACCESS_READ] = "__read_only image2d_t",
        [RP_ACCESS_WRITE] = "__write_only image2d_t",
        [RP_ACCESS_READ | RP_ACCESS_WRITE] = "__read_write image2d_t",
    };
    uint32_t binding = signature->info.binding_count;
    if (binding == RP_MAX_BINDINGS)
        return rp_fail(RP_ERROR_LIMIT, "a kernel may have %d bindings", RP_MAX_BINDINGS);
    signature->info.binding_types[binding] = (uint8_t)scalar;
    signature->info.access[signature->info.binding_count++] = access;
    if (access & RP_ACCESS_IMAGE)
        add_argument(signature, RP_ARGUMENT_IMAGE, image_types[access & ~RP_ACCESS_IMAGE])
            ->binding = binding;
    else if (access)
        add_argument(signature, RP_ARGUMENT_BUFFER, space)->binding = binding;
    return RP_OK;
}

rp_status rp_opencl_signature_from_spirv(rp_opencl_kernel *kernel,
                                         const rp_compilation *compilation)
{
    rp_kernel twin = {.device = kernel->base.device};
    rp_spirv *spirv = rp_alloc(1, sizeof *spirv);
    rp_status status = spirv ? rp_spirv_read(compilation, &twin, spirv) : RP_ERROR_MEMORY;
    rp_free(spirv);
    RP_TRY(status);

    rp_opencl_signature *signature = &kernel->signature;
    *signature = (rp_opencl_signature){.entry = DIALECT_ENTRY};
    rp_opencl_layout parameters = {twin.info.parameter_bytes, twin.parameter_alignment};
    memcpy(parameters.types, twin.info.parameter_types, sizeof parameters.types);
    if (parameters.size) {
        parameters.size = RP_ROUND_UP(parameters.size, parameters.alignment);
        add_parameter(signature, RP_ARGUMENT_VALUE, "rp_parameters", &parameters);
    } else {
        add_argument(signature, RP_ARGUMENT_UNUSED, "int");
    }
    for (uint32_t i = 0; i < twin.info.binding_count; i++)
        RP_TRY(add_binding(signature, twin.info.access[i], "__global", twin.info.binding_types[i]));
    signature->info.shared_bytes = twin.info.shared_bytes;
    memcpy(signature->info.group_size, twin.info.group_size, sizeof twin.info.group_size);
    memcpy(signature->formats, twin.formats, sizeof twin.formats);
    return rp_kernel_check_limits(twin.device, &signature->info);
}

static rp_status ask(const reader *r, cl_uint index, cl_kernel_arg_info what, void *answer,
                     size_t size)
{
    return CL_CALL(r->device->cl, clGetKernelArgInfo, r->kernel, index, what, size, answer, NULL);
}

static rp_status read_image(const reader *r, cl_uint index, const char *type)
{
    if (strcmp(type, "image2d_t") != 0)
        return rp_fail(RP_ERROR_UNSUPPORTED, "only an image2d_t can be bound, not an %s", type);
    cl_kernel_arg_access_qualifier access;
    RP_TRY(ask(r, index, CL_KERNEL_ARG_ACCESS_QUALIFIER, &access, sizeof access));
    return add_binding(r->signature,
                       RP_ACCESS_IMAGE |
                           (access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY ? 0 : RP_ACCESS_READ) |
                           (access == CL_KERNEL_ARG_ACCESS_READ_ONLY ? 0 : RP_ACCESS_WRITE),
                       NULL, RP_DTYPE_UNKNOWN);
}

static rp_status read_argument(const reader *r, cl_uint index)
{
    rp_opencl_signature *signature = r->signature;
    char type[RP_OPENCL_MAX_NAME];
    cl_kernel_arg_address_qualifier space;
    cl_kernel_arg_type_qualifier qualifiers;
    RP_TRY(ask(r, index, CL_KERNEL_ARG_TYPE_NAME, type, sizeof type));
    RP_TRY(ask(r, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, &space, sizeof space));
    RP_TRY(ask(r, index, CL_KERNEL_ARG_TYPE_QUALIFIER, &qualifiers, sizeof qualifiers));

    if (strncmp(type, "image", strlen("image")) == 0 && strstr(type, "_t") && !strchr(type, '*'))
        return read_image(r, index, type);
    if (space == CL_KERNEL_ARG_ADDRESS_CONSTANT)
        return add_binding(signature, RP_ACCESS_READ, "__constant", rp_opencl_scalar_type(type));
    if (space == CL_KERNEL_ARG_ADDRESS_GLOBAL)
        return add_binding(signature,
                           RP_ACCESS_READ |
                               (qualifiers & CL_KERNEL_ARG_TYPE_CONST ? 0 : RP_ACCESS_WRITE),
                           "__global", rp_opencl_scalar_type(type));

    rp_opencl_layout value = {sizeof(cl_uint), sizeof(cl_uint), {RP_UINT32}};
    if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
        add_parameter(signature, RP_ARGUMENT_LOCAL, "__local float4 *", &value);
    } else if (!r->compilation->code->opencl && strcmp(type, "int") == 0) {
        add_argument(signature, RP_ARGUMENT_UNUSED, type);
    } else {
        RP_TRY(rp_opencl_find_layout(r->device, r->compilation, type, &value));
        add_parameter(signature, RP_ARGUMENT_VALUE, type, &value);
    }
    return RP_OK;
}

static rp_status ask_group(const reader *r, cl_kernel_work_group_info what, void *answer,
                           size_t size)
{
    return CL_CALL(r->device->cl, clGetKernelWorkGroupInfo, r->kernel, r->device->id, what, size,
                   answer, NULL);
}

static rp_status read_group(const reader *r)
{
    rp_kernel_info *info = &r->signature->info;
    const rp_kernel_options *options = &r->compilation->options;
    size_t fixed[3];
    cl_ulong shared;
    RP_TRY(ask_group(r, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, fixed, sizeof fixed));
    RP_TRY(ask_group(r, CL_KERNEL_LOCAL_MEM_SIZE, &shared, sizeof shared));
    info->shared_bytes = (uint32_t)RP_MIN(shared, UINT32_MAX);

    uint32_t *size = info->group_size;
    rp_kernel_choose_group(&r->device->base, options, size);
    if (fixed[0])
        RP_TRY(rp_kernel_fix_group(options, (uint32_t[]){fixed[0], fixed[1], fixed[2]}, size));
    return rp_kernel_check_limits(&r->device->base, info);
}

static rp_status read_kernel(const reader *r)
{
    cl_uint count;
    RP_TRY(CL_CALL(r->device->cl, clGetKernelInfo, r->kernel, CL_KERNEL_NUM_ARGS, sizeof count,
                   &count, NULL));
    if (count > RP_OPENCL_MAX_ARGUMENTS)
        return rp_fail(RP_ERROR_LIMIT, "it has %u arguments, but may have %d", count,
                       RP_OPENCL_MAX_ARGUMENTS);
    for (cl_uint i = 0; i < count; i++) {
        rp_status status = read_argument(r, i);
        if (status != RP_OK)
            return rp_fail_within(status, "argument %u", i);
    }
    return read_group(r);
}

rp_status rp_opencl_signature_from_program(rp_opencl_kernel *kernel,
                                           const rp_compilation *compilation)
{
    reader r = {(const rp_opencl_device *)kernel->base.device, compilation, &kernel->signature};
    const rp_opencl_api *cl = r.device->cl;
    char names[MOST_NAME_BYTES] = "";
    cl->clGetProgramInfo(kernel->program, CL_PROGRAM_KERNEL_NAMES, sizeof names, names, NULL);
    const char *entry = compilation->code->opencl ? compilation->code->entry : DIALECT_ENTRY;
    if (!entry && strchr(names, ';'))
        return rp_fail(RP_ERROR_ARGUMENT, "it has the entry points %s: name one", names);
    if (!entry)
        entry = names;
    snprintf(r.signature->entry, sizeof r.signature->entry, "%.*s", RP_OPENCL_MAX_NAME - 1, entry);

    cl_int error;
    r.kernel = cl->clCreateKernel(kernel->program, r.signature->entry, &error);
    if (error == CL_INVALID_KERNEL_NAME || !*entry)
        return rp_fail(RP_ERROR_FORMAT, "it has no compute entry point%s%s",
                       *entry ? " named " : "", entry);
    RP_TRY(rp_opencl_check(error, "clCreateKernel"));
    rp_status status = read_kernel(&r);
    cl->clReleaseKernel(r.kernel);
    return status;
}
