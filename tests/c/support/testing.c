#include "support/testing.h"

#include <string.h>

void check_status(rp_status actual, rp_status expected, const char *text, const char *file,
                  int line)
{
    if (actual == expected && (actual == RP_OK || strstr(rp_last_error(), text)))
        return;
    print_error("expected %s \"%s\", got %s \"%s\"\n", rp_status_name(expected), text,
                rp_status_name(actual), actual == RP_OK ? "" : rp_last_error());
    _fail(file, line);
}

void skip_unless_built_for(const char *device)
{
    if (!HAS_GPU_SUPPORT && (strstr(device, "vulkan") || strstr(device, "opencl")))
        skip();
}

static uint32_t next_bits(random_source *source)
{
    source->state = source->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(source->state >> 32);
}

int64_t random_integer(random_source *source, int64_t low, int64_t high)
{
    return low + (int64_t)(next_bits(source) % (uint64_t)(high - low + 1));
}

float random_float(random_source *source)
{
    return (float)(next_bits(source) >> 8) * 0x1p-23F - 1.0F;
}
