// Reads a SPIR-V module's interface and rewrites it, as is done before a driver sees it.
#include <stdlib.h>
#include <string.h>

#include "device/spirv/spirv.h"
#include "support.h"

static void read_module(const rp_kernel_code *code, rp_kernel_options options, uint32_t *pruned)
{
    static rp_device device = {
        .info.limits = {.group_invocations = 128, .group_size = {128, 128, 64}}};
    rp_spirv spirv = {0};
    size_t size;
    if (rp_spirv_read(&(rp_compilation){code, options}, &(rp_kernel){.device = &device}, &spirv) !=
            RP_OK ||
        rp_spirv_prune(code, &spirv, pruned, &size) != RP_OK)
        return;
    promise(size <= code->spirv_size, "pruning adds nothing");
    if (rp_spirv_protect_fma(pruned, &size) == RP_OK)
        promise(size < 2 * code->spirv_size, "decorations fit in the room for them");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t constants[] = {3, 0, UINT32_MAX, 1U << 31};
    // Aligned, and with no slack to hide an overrun.
    uint32_t *words = malloc(size ? size : 1), *pruned = malloc(size ? 2 * size : 1);
    if (words && pruned) {
        rp_kernel_code code = {sizeof code, .spirv = memcpy(words, data, size), .spirv_size = size};
        read_module(&code, (rp_kernel_options){0}, pruned);
        read_module(&code, (rp_kernel_options){0, {8, 2}, constants, 1 + size / 4 % 4}, pruned);
    }
    free(words);
    free(pruned);
    return 0;
}
