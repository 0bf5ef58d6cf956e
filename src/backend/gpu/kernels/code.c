#include "backend/gpu/kernels/code.h"

#include <string.h>

enum {
    INSTRUCTION_MARK = 0x8000,
    WHOLE_WORD_MARK = 0xffff,
};

static size_t unpack_words(const rp_gpu_code *code, uint32_t *words)
{
    size_t count = 0;
    for (const uint16_t *next = code->units; next < code->units + code->unit_count;) {
        uint32_t unit = *next++;
        if (unit == WHOLE_WORD_MARK) {
            words[count++] = (uint32_t)next[0] << 16 | next[1];
            next += 2;
        } else {
            words[count++] = unit & INSTRUCTION_MARK ? (unit & 0xf00) << 8 | (unit & 0xff) : unit;
        }
    }
    return count;
}

rp_status rp_gpu_code_unpack(const rp_gpu_code *code, rp_memory_pool *pool,
                             rp_kernel_code *out_code)
{
    size_t length = 0;
    for (const char *const *piece = code->pieces; *piece; piece++)
        length += strlen(*piece);
    uint32_t *words = rp_pool_alloc(pool, code->unit_count, sizeof *words);
    char *source = rp_pool_alloc(pool, length + 1, 1);
    if (!words || !source)
        return RP_ERROR_MEMORY;

    char *end = source;
    for (const char *const *piece = code->pieces; *piece; piece++)
        end = stpcpy(end, *piece);
    *out_code = (rp_kernel_code){
        .size = sizeof *out_code,
        .name = code->name,
        .spirv = words,
        .spirv_size = unpack_words(code, words) * sizeof *words,
        .portable = length ? source : NULL,
    };
    return RP_OK;
}
