// Some drivers inline every call before they look at the specialisation constants, and spend most
// of their time on code that cannot run. Only the calls go: the control flow stays as it is.
#include <string.h>

#include "base/memory.h"
#include "device/spirv/module.h"

enum {
    OP_UNDEF = 1,
    OP_LABEL = 248,
    OP_BRANCH = 249,
    OP_BRANCH_CONDITIONAL = 250,
    OP_SWITCH = 251,
    UNDEF_WORDS = 3,
};

// Constants are worked out in 32 bits, so a module that has other integers is left alone.
static bool has_only_plain_integers(const rp_spirv_module *module)
{
    for (uint32_t id = 0; id < module->bound; id++) {
        if (module->ids[id].definition.op == OP_TYPE_INT &&
            module->ids[id].size != sizeof(uint32_t))
            return false;
    }
    return true;
}

// Marks a block as reached, and returns true if it was not marked before.
static bool reach(const rp_spirv_module *module, uint32_t label, bool *reached)
{
    if (label >= module->bound || reached[label])
        return false;
    return reached[label] = true;
}

static bool follow_branch(const rp_spirv_module *module, rp_spirv_instruction branch, bool *reached)
{
    const rp_spirv_id *condition = rp_spirv_operand_id(module, branch, 0);
    bool is_new = false;
    if (branch.op == OP_BRANCH)
        is_new = reach(module, rp_spirv_operand(branch, 0), reached);
    for (uint32_t i = 1; branch.op == OP_BRANCH_CONDITIONAL && i <= 2; i++) {
        if (!condition->is_known || (condition->value != 0) == (i == 1))
            is_new |= reach(module, rp_spirv_operand(branch, i), reached);
    }
    for (uint32_t i = 1; branch.op == OP_SWITCH && i < branch.count; i += 2)
        is_new |= reach(module, branch.operands[i], reached);
    return is_new;
}

// Makes one sweep over the blocks, marking those that a marked block leads to. Blocks mostly follow
// those that lead to them, so the second sweep usually finds nothing new.
static bool mark_blocks(const rp_spirv_module *module, bool *reached)
{
    bool is_new = false, is_first_block = false, is_live = false;
    rp_spirv_instruction instruction;
    for (size_t position = 0; rp_spirv_next(module, &position, &instruction);) {
        uint32_t label = rp_spirv_operand(instruction, 0);
        if (instruction.op == OP_FUNCTION) {
            is_first_block = true;
        } else if (instruction.op == OP_LABEL) {
            is_new |= is_first_block && reach(module, label, reached);
            is_live = label < module->bound && reached[label];
            is_first_block = false;
        } else if (is_live) {
            is_new |= follow_branch(module, instruction, reached);
        }
    }
    return is_new;
}

static size_t copy_live_calls(const rp_spirv_module *module, const bool *reached, uint32_t *words)
{
    size_t count = SPIRV_HEADER_WORDS;
    memcpy(words, module->words, count * sizeof *words);
    bool is_live = true;
    rp_spirv_instruction instruction;
    for (size_t position = 0; rp_spirv_next(module, &position, &instruction);) {
        uint32_t first = rp_spirv_operand(instruction, 0);
        uint32_t type = rp_spirv_operand_id(module, instruction, 0)->definition.op;
        if (instruction.op == OP_LABEL)
            is_live = first >= module->bound || reached[first];
        bool is_dead = !is_live && instruction.op == OP_FUNCTION_CALL &&
                       instruction.count >= UNDEF_WORDS && type != OP_TYPE_POINTER;
        if (is_dead && type == OP_TYPE_VOID)
            continue;
        uint32_t length = is_dead ? UNDEF_WORDS : instruction.count + 1;
        words[count] = length << 16 | (is_dead ? OP_UNDEF : instruction.op);
        memcpy(&words[count + 1], instruction.operands, (length - 1) * sizeof *words);
        count += length;
    }
    return count;
}

static rp_status prune(const rp_spirv_module *module, uint32_t *words, size_t *out_size)
{
    bool *reached = rp_alloc(module->bound, sizeof *reached);
    if (!reached)
        return RP_ERROR_MEMORY;
    if (!has_only_plain_integers(module))
        memset(reached, true, module->bound);
    while (mark_blocks(module, reached))
        continue;
    *out_size = copy_live_calls(module, reached, words) * sizeof *words;
    rp_free(reached);
    return RP_OK;
}

rp_status rp_spirv_prune(const rp_kernel_code *code, const rp_spirv *spirv, uint32_t *words,
                         size_t *out_size)
{
    rp_spirv_module module = {0};
    rp_spirv *again = rp_alloc(1, sizeof *again);
    rp_status status = again ? rp_spirv_index(&module, code, again) : RP_ERROR_MEMORY;
    if (status == RP_OK)
        status = rp_spirv_evaluate(&module, spirv);
    if (status == RP_OK)
        status = prune(&module, words, out_size);
    rp_free(module.ids);
    rp_free(again);
    return status;
}
