// Creating kernels, and sharing those that are alive.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "device/kernel_cache.h"

enum {
    DEFAULT_GROUP_SIZE = 64
};

// The build makes these from the files in include/redpoll/dialect.
extern const unsigned char rp_prelude_glsl[];
extern const unsigned char rp_prelude_cl[];

const char *rp_kernel_prelude(rp_api api)
{
    switch (api) {
    case RP_API_VULKAN: return (const char *)rp_prelude_glsl;
    case RP_API_OPENCL: return (const char *)rp_prelude_cl;
    }
    return NULL;
}

bool rp_kernel_asks_for_group(const rp_kernel_options *options)
{
    return options->group_size[0] || options->group_size[1] || options->group_size[2];
}

void rp_kernel_choose_group(const rp_device *device, const rp_kernel_options *options,
                            uint32_t group_size[3])
{
    const rp_device_limits *limits = &device->info.limits;
    for (int axis = 0; axis < 3; axis++)
        group_size[axis] = RP_MAX(options->group_size[axis], 1);
    if (!rp_kernel_asks_for_group(options))
        group_size[0] =
            RP_MIN(DEFAULT_GROUP_SIZE, RP_MIN(limits->group_size[0], limits->group_invocations));
}

rp_status rp_kernel_fix_group(const rp_kernel_options *options, const uint32_t declared[3],
                              uint32_t group_size[3])
{
    size_t size = sizeof options->group_size;
    if (rp_kernel_asks_for_group(options) && memcmp(declared, group_size, size) != 0)
        return rp_fail(RP_ERROR_ARGUMENT, "its workgroup is fixed at %ux%ux%u, not %ux%ux%u",
                       declared[0], declared[1], declared[2], group_size[0], group_size[1],
                       group_size[2]);
    memcpy(group_size, declared, size);
    return RP_OK;
}

bool rp_kernel_convert_constant(const rp_kernel_options *options, size_t id, rp_dtype declared,
                                uint32_t *out_word)
{
    union {
        uint32_t bits;
        int32_t integer;
        float real;
    } word;
    memcpy(&word, (const char *)options->constants + id * sizeof word, sizeof word);
    *out_word = word.bits;
    rp_dtype given = options->constant_types ? options->constant_types[id] : RP_DTYPE_UNKNOWN;
    if (!given || !declared || given == declared)
        return true;

    double value = given == RP_FLOAT32 ? (double)word.real
                   : given == RP_INT32 ? (double)word.integer
                                       : (double)word.bits;
    if (declared == RP_FLOAT32 || declared == RP_FLOAT16) {
        word.real = (float)value;
        *out_word = declared == RP_FLOAT32 ? word.bits : rp_float_to_half(word.real);
        return true;
    }
    // As in C, an integer may be written with or without its sign: -1 is a mask of all bits.
    double range = ldexp(1, 8 * (int)rp_dtype_size(declared));
    if (value != rint(value) || value < -range / 2 || value >= range)
        return false;
    *out_word = (uint32_t)(int64_t)value;
    return true;
}

static rp_status check_limit(uint32_t needed, uint32_t limit, const char *what)
{
    if (needed > limit)
        return rp_fail(RP_ERROR_LIMIT, "it has %u %s, but the device allows %u", needed, what,
                       limit);
    return RP_OK;
}

rp_status rp_kernel_check_limits(const rp_device *device, const rp_kernel_info *info)
{
    const rp_device_limits *limits = &device->info.limits;
    const uint32_t *size = info->group_size;
    bool fits = (double)size[0] * size[1] * size[2] <= limits->group_invocations;
    for (int axis = 0; axis < 3; axis++)
        fits &= size[axis] >= 1 && size[axis] <= limits->group_size[axis];
    if (!fits)
        return rp_fail(RP_ERROR_LIMIT,
                       "its workgroup is %ux%ux%u, but the device allows %ux%ux%u and %u "
                       "invocations in all",
                       size[0], size[1], size[2], limits->group_size[0], limits->group_size[1],
                       limits->group_size[2], limits->group_invocations);
    RP_TRY(check_limit(info->shared_bytes, limits->shared_bytes, "bytes of shared memory"));
    RP_TRY(check_limit(info->parameter_bytes, limits->parameter_bytes, "bytes of parameters"));
    return check_limit(info->binding_count, limits->bindings, "bindings");
}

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

// A new reference to the kernel with `key`, or NULL.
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

rp_status rp_kernel_create(rp_device *device, const rp_kernel_code *code,
                           const rp_kernel_options *options, rp_kernel **out_kernel)
{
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
    return status == RP_OK ? RP_OK : rp_fail_within(status, "%s on %s", name, device->info.spec);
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
