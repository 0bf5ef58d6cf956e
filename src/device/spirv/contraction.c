// glslang marks `precise` sums and products with NoContraction, but not a `precise` fma, and Mesa
// then regroups it with its neighbours. Nothing in the module tells which fma was `precise`, so all
// are marked. That also gives fma one meaning in the dialect: OpenCL never regroups it.
#include <string.h>

#include "base/memory.h"
#include "device/spirv/module.h"

enum {
    DECORATION_NO_CONTRACTION = 42,
    GLSL_FMA = 50,
    FMA_OPERANDS = 7,
    DECORATE_WORDS = 3,
};

typedef struct id_facts {
    bool is_glsl, is_marked, is_fma;
} id_facts;

// Gives the place of the first type, in words, which is where the decorations end.
static size_t survey(const rp_spirv_module *module, id_facts *facts)
{
    size_t first_type = 0;
    rp_spirv_instruction instruction;
    for (size_t position = 0; rp_spirv_next(module, &position, &instruction);) {
        uint32_t op = instruction.op;
        if (!first_type && op >= OP_TYPE_VOID && op <= OP_TYPE_POINTER)
            first_type = (size_t)(instruction.operands - 1 - module->words);
        uint32_t id = rp_spirv_operand(instruction, op == OP_EXT_INST);
        if (id >= module->bound)
            continue;
        if (rp_spirv_imports_glsl(instruction)) {
            facts[id].is_glsl = true;
        } else if (op == OP_DECORATE) {
            facts[id].is_marked |= rp_spirv_operand(instruction, 1) == DECORATION_NO_CONTRACTION;
        } else if (op == OP_EXT_INST && instruction.count == FMA_OPERANDS) {
            uint32_t set = instruction.operands[2];
            facts[id].is_fma = first_type && set < module->bound && facts[set].is_glsl &&
                               instruction.operands[3] == GLSL_FMA;
        }
    }
    return first_type;
}

rp_status rp_spirv_protect_fma(uint32_t *words, size_t *size)
{
    rp_spirv_module module = {words, *size / sizeof *words, .bound = words[3]};
    id_facts *facts = rp_alloc(module.bound, sizeof *facts);
    if (!facts)
        return RP_ERROR_MEMORY;
    size_t place = survey(&module, facts), added = 0;
    for (uint32_t id = 0; id < module.bound; id++)
        added += facts[id].is_fma && !facts[id].is_marked ? DECORATE_WORDS : 0;

    memmove(&words[place + added], &words[place], (module.word_count - place) * sizeof *words);
    for (uint32_t id = 0; id < module.bound; id++) {
        if (facts[id].is_fma && !facts[id].is_marked) {
            words[place++] = DECORATE_WORDS << 16 | OP_DECORATE;
            words[place++] = id;
            words[place++] = DECORATION_NO_CONTRACTION;
        }
    }
    *size += added * sizeof *words;
    rp_free(facts);
    return RP_OK;
}
