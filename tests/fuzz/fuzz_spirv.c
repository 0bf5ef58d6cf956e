// Reads a SPIR-V module's interface and rewrites it, as is done before a driver sees it.
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/spirv/spirv.h"
#include "support.h"

static void read_module(const rp_kernel_code *code, rp_kernel_options options, uint32_t *room)
{
    static rp_device device = {
        .info.limits = {.group_invocations = 128, .group_size = {128, 128, 64}}};
    rp_spirv spirv = {0};
    if (rp_spirv_read(&(rp_compilation){code, options}, &(rp_kernel){.device = &device}, &spirv) !=
        RP_OK)
        return;
    rp_kernel_code protected = *code;
    protected.spirv = memcpy(room, code->spirv, code->spirv_size);
    if (rp_spirv_protect_fma(room, &protected.spirv_size) != RP_OK)
        return;
    promise(protected.spirv_size < 2 * code->spirv_size, "decorations fit in the room for them");

    uint32_t *specialised;
    size_t size;
    if (rp_spirv_specialise(&protected, &spirv, &specialised, &size) == RP_OK)
        promise(size && specialised[0] == code->spirv[0], "the result is a module");
    rp_free(specialised);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t constants[] = {3, 0, UINT32_MAX, 1U << 31};
    // Aligned, and with no slack to hide an overrun.
    uint32_t *words = malloc(size ? size : 1), *room = malloc(size ? 2 * size : 1);
    if (words && room) {
        rp_kernel_code code = {sizeof code, .spirv = memcpy(words, data, size), .spirv_size = size};
        read_module(&code, (rp_kernel_options){0}, room);
        read_module(&code, (rp_kernel_options){0, {8, 2}, constants, 1 + size / 4 % 4}, room);
    }
    free(words);
    free(room);
    return 0;
}
