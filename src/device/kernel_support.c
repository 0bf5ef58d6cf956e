// What every driver needs when it creates a kernel: the dialect's prelude, the workgroup's size,
// the values of specialisation constants, and a check against the device's limits.
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/numbers.h"
#include "device/driver.h"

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
