// Applies a user's rows of the quirk table, which holds the deny list, to a device.
#include <stdlib.h>
#include <string.h>

#include "device/quirks/quirks.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const rp_device_info before = {.name = "Mali-G52",
                                   .driver = "panvk 24.1",
                                   .api = size % 2 ? RP_API_VULKAN : RP_API_OPENCL,
                                   .api_major = 1,
                                   .vendor_id = 0x13b5,
                                   .features = RP_FEATURE_FLOAT16};
    rp_device_info info = before;
    uint32_t quirks = 0;
    setenv("REDPOLL_QUIRKS", as_file(data, size), 0);
    rp_status status = rp_quirk_files_apply(&info, &quirks);
    promise(status == RP_OK || status == RP_ERROR_FORMAT, "a file is read or malformed");
    promise(!(info.features & ~before.features), "a row adds no feature");
    promise(memchr(info.denial, 0, sizeof info.denial) &&
                memchr(info.known_faults, 0, sizeof info.known_faults),
            "reasons end");
    promise(!(quirks & RP_QUIRK_DENY) == !*info.denial, "a denial has a reason");
    return 0;
}
