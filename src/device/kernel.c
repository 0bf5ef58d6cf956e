// Creating kernels, and sharing those that are alive.
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "device/kernel_cache.h"

static rp_status check_request(const rp_device_info *info, const rp_kernel_code *code,
                               const rp_kernel_options *options)
{
    if (info->api == RP_API_VULKAN && !code->spirv)
        return rp_fail(RP_ERROR_UNSUPPORTED, "Vulkan needs SPIR-V, and the code has none");
    if (info->api == RP_API_OPENCL && !code->portable && !code->opencl)
        return rp_fail(RP_ERROR_UNSUPPORTED,
                       "OpenCL needs OpenCL C or the portable dialect, and the code has neither");
    if (options->constant_count && !options->constants)
        return rp_fail(RP_ERROR_ARGUMENT, "the constants are NULL");
    if (options->constant_count > RP_FIRST_RESERVED_CONSTANT)
        return rp_fail(RP_ERROR_LIMIT, "a kernel may have %d constants, not %zu",
                       RP_FIRST_RESERVED_CONSTANT, options->constant_count);
    for (size_t i = 0; options->constant_types && i < options->constant_count; i++) {
        rp_dtype type = options->constant_types[i];
        if (type && rp_dtype_size(type) != sizeof(uint32_t))
            return rp_fail(RP_ERROR_ARGUMENT, "constant %zu is given as %s, but must have 32 bits",
                           i, rp_dtype_name(type));
    }

    uint32_t size = options->subgroup_size;
    if (size && !(info->features & RP_FEATURE_SUBGROUP_SIZE_CONTROL))
        return rp_fail(RP_ERROR_UNSUPPORTED, "the device cannot set the size of subgroups");
    if (size &&
        (size & (size - 1) || size < info->min_subgroup_size || size > info->max_subgroup_size))
        return rp_fail(RP_ERROR_LIMIT, "a subgroup is a power of two from %u to %u, not %u",
                       info->min_subgroup_size, info->max_subgroup_size, size);
    return RP_OK;
}

static rp_hash make_key(rp_api api, const rp_kernel_code *code, const rp_kernel_options *options)
{
    rp_hash key = {0};
    if (api == RP_API_VULKAN)
        rp_hash_bytes(&key, code->spirv, code->spirv_size);
    else
        rp_hash_text(&key, code->opencl ? code->opencl : code->portable);
    rp_hash_number(&key, code->opencl != NULL);
    rp_hash_text(&key, code->entry ? code->entry : "");
    rp_hash_bytes(&key, options->group_size, sizeof options->group_size);
    if (options->constant_count)
        rp_hash_bytes(&key, options->constants, options->constant_count * sizeof(uint32_t));
    if (options->constant_types)
        rp_hash_bytes(&key, options->constant_types, options->constant_count * sizeof(rp_dtype));
    rp_hash_number(&key, options->subgroup_size);
    return key;
}

// Returns a new reference to the kernel with `key`, or NULL if no such kernel is alive.
static rp_kernel *find_alive(rp_device *device, rp_hash key)
{
    rp_mutex_lock(&device->lock);
    rp_kernel *kernel = device->kernels;
    while (kernel && !(rp_hash_equal(kernel->key, key) && rp_refcount_add_if_alive(&kernel->refs)))
        kernel = kernel->next;
    rp_mutex_unlock(&device->lock);
    return kernel;
}

static void destroy(rp_kernel *kernel)
{
    rp_device *device = kernel->device;
    device->driver->destroy_kernel(kernel);
    rp_free(kernel);
    rp_device_release(device);
}

static rp_status create(rp_device *device, const char *name, rp_compilation *compilation,
                        rp_kernel **out_kernel)
{
    RP_TRY(check_request(&device->info, compilation->code, &compilation->options));
    rp_hash key = make_key(device->info.api, compilation->code, &compilation->options);
    *out_kernel = find_alive(device, key);
    if (*out_kernel)
        return RP_OK;

    rp_kernel *kernel = rp_alloc(1, device->driver->kernel_size);
    if (!kernel)
        return RP_ERROR_MEMORY;
    rp_refcount_init(&kernel->refs);
    kernel->device = rp_device_retain(device);
    kernel->key = key;
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    rp_status status = rp_kernel_compile(kernel, compilation);
    if (status != RP_OK) {
        destroy(kernel);
        return status;
    }

    rp_mutex_lock(&device->lock);
    kernel->next = device->kernels;
    device->kernels = kernel;
    rp_mutex_unlock(&device->lock);
    *out_kernel = kernel;
    return RP_OK;
}

// Where the caller left the workgroup's size to us, one that the driver refuses is made smaller.
static rp_status create_smaller(rp_device *device, const char *name, const rp_compilation *refused,
                                rp_kernel **out_kernel)
{
    char refusal[RP_MESSAGE_CAPACITY];
    snprintf(refusal, sizeof refusal, "%s", rp_last_error());
    rp_compilation compilation = {refused->code, refused->options};
    uint32_t *size = compilation.options.group_size;
    for (size[0] = 1; 2 * size[0] <= refused->group_limit;)
        size[0] *= 2;
    rp_status status = create(device, name, &compilation, out_kernel);
    // That is the failure of code that declares its own size.
    return status == RP_ERROR_ARGUMENT ? rp_fail(RP_ERROR_LIMIT, "%s", refusal) : status;
}

rp_status rp_kernel_create_or_limit(rp_device *device, const rp_kernel_code *code,
                                    const rp_kernel_options *options, rp_kernel **out_kernel,
                                    uint32_t *out_group_limit)
{
    *out_group_limit = 0;
    if (!out_kernel)
        return rp_fail(RP_ERROR_ARGUMENT, "out_kernel is NULL");
    *out_kernel = NULL;
    if (!device || !code)
        return rp_fail(RP_ERROR_ARGUMENT, "the %s is NULL", device ? "code" : "device");
    rp_kernel_code whole;
    RP_TRY(rp_options_read(code, &whole, sizeof whole, "rp_kernel_code"));
    rp_compilation compilation = {.code = &whole};
    RP_TRY(rp_options_read(options, &compilation.options, sizeof *options, "rp_kernel_options"));

    const char *name = whole.name ? whole.name : "kernel";
    rp_status status = create(device, name, &compilation, out_kernel);
    if (compilation.group_limit && !rp_kernel_asks_for_group(&compilation.options))
        status = create_smaller(device, name, &compilation, out_kernel);
    else
        *out_group_limit = compilation.group_limit;
    return status == RP_OK ? RP_OK : rp_fail_within(status, "%s on %s", name, device->info.spec);
}

rp_status rp_kernel_create(rp_device *device, const rp_kernel_code *code,
                           const rp_kernel_options *options, rp_kernel **out_kernel)
{
    return rp_kernel_create_or_limit(device, code, options, out_kernel, &(uint32_t){0});
}

rp_kernel *rp_kernel_retain(rp_kernel *kernel)
{
    if (kernel)
        rp_refcount_add(&kernel->refs);
    return kernel;
}

void rp_kernel_release(rp_kernel *kernel)
{
    if (!kernel || !rp_refcount_drop(&kernel->refs))
        return;
    rp_mutex_lock(&kernel->device->lock);
    rp_kernel **link = &kernel->device->kernels;
    while (*link != kernel)
        link = &(*link)->next;
    *link = kernel->next;
    rp_mutex_unlock(&kernel->device->lock);
    destroy(kernel);
}

const rp_kernel_info *rp_kernel_get_info(const rp_kernel *kernel)
{
    return &kernel->info;
}
