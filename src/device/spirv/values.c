// The specialiser's work within a block: it folds what is known, and renumbers the rest.
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/spirv/specialiser.h"

enum {
    GLSL_UMIN = 38,
    GLSL_SMIN = 39,
    GLSL_UMAX = 41,
    GLSL_SMAX = 42,
    RESULT_OPERANDS = 2, // The result's type and id.
    FIRST_ARGUMENT = 3,
};

// The operands of a range of opcodes. Each is an id, unless its bit is set in `literals`.
typedef struct operand_layout {
    uint16_t first, last;
    bool has_result;
    uint32_t literals;
} operand_layout;

#define ONLY(operand) (1u << (operand))
#define FROM(operand) (~0u << (operand))

static const operand_layout layouts[] = {
    {OP_UNDEF, OP_UNDEF, true},
    {OP_EXT_INST, OP_EXT_INST, true, ONLY(3)},
    {OP_FUNCTION, OP_FUNCTION, true, ONLY(2)},
    {OP_FUNCTION_PARAMETER, OP_FUNCTION_PARAMETER, true},
    {OP_FUNCTION_CALL, OP_FUNCTION_CALL, true},
    {OP_VARIABLE, OP_VARIABLE, true, ONLY(2)},
    {OP_LOAD, OP_LOAD, true, FROM(3)},
    {OP_STORE, OP_STORE, false, FROM(2)},
    {65, 66, true},           // Access chains
    {68, 68, true, FROM(3)},  // ArrayLength
    {77, 78, true},           // A vector's element, by a variable index
    {79, 79, true, FROM(4)},  // VectorShuffle
    {80, 80, true},           // CompositeConstruct
    {81, 81, true, FROM(3)},  // CompositeExtract
    {82, 82, true, FROM(4)},  // CompositeInsert
    {83, 84, true},           // CopyObject and Transpose
    {98, 98, true, ONLY(4)},  // ImageRead
    {99, 99, false, ONLY(3)}, // ImageWrite
    {104, 104, true},         // ImageQuerySize
    {109, 122, true},         // Conversions
    {124, 205, true},         // Arithmetic, comparisons and bits
    {224, 225, false},        // Barriers
    {227, 227, true},         // AtomicLoad
    {228, 228, false},        // AtomicStore
    {229, 242, true},         // The other atomics
    {OP_PHI, OP_PHI, true},
    {333, 341, true},             // Subgroups' votes and ballots
    {342, 342, true, ONLY(3)},    // GroupNonUniformBallotBitCount
    {343, 348, true},             // Subgroups' shuffles
    {349, 364, true, ONLY(3)},    // Subgroups' arithmetic
    {4450, 4452, true, FROM(4)},  // Integer dot products
    {4453, 4455, true, FROM(5)},  // Integer dot products that accumulate
    {4457, 4457, true, FROM(5)},  // CooperativeMatrixLoadKHR
    {4458, 4458, false, FROM(4)}, // CooperativeMatrixStoreKHR
    {4459, 4459, true, FROM(5)},  // CooperativeMatrixMulAddKHR
    {4460, 4460, true},           // CooperativeMatrixLengthKHR
};

void rp_spirv_append(rp_spirv_specialiser *s, rp_spirv_words *to, const uint32_t *words,
                     size_t count)
{
    if (!count)
        return;
    if (!rp_reserve(&to->words, &to->capacity, to->count + count, sizeof *words)) {
        s->is_out_of_memory = true;
        return;
    }
    memcpy(&to->words[to->count], words, count * sizeof *words);
    to->count += count;
}

void rp_spirv_emit(rp_spirv_specialiser *s, rp_spirv_words *to, uint32_t op,
                   const uint32_t *operands, uint32_t count)
{
    uint32_t first = (count + 1) << 16 | op;
    rp_spirv_append(s, to, &first, 1);
    rp_spirv_append(s, to, operands, count);
}

void rp_spirv_emit_constant(rp_spirv_specialiser *s, rp_spirv_words *to, uint32_t type, uint32_t id,
                            uint32_t value)
{
    if (type < s->module.bound && s->module.ids[type].definition.op == OP_TYPE_BOOL)
        RP_SPIRV_EMIT(s, to, value ? OP_CONSTANT_TRUE : OP_CONSTANT_FALSE, type, id);
    else
        RP_SPIRV_EMIT(s, to, OP_CONSTANT, type, id, value);
}

static const operand_layout *layout_of(uint32_t op)
{
    for (size_t i = 0; i < RP_COUNT_OF(layouts); i++) {
        if (op >= layouts[i].first && op <= layouts[i].last)
            return &layouts[i];
    }
    return NULL;
}

bool rp_spirv_has_result(uint32_t op)
{
    const operand_layout *layout = layout_of(op);
    return layout && layout->has_result;
}

static uint32_t current_region(const rp_spirv_specialiser *s)
{
    const rp_spirv_scope *scope = s->function->scope;
    while (!scope->region)
        scope = scope->outer;
    return scope->region;
}

static bool is_open(const rp_spirv_specialiser *s, uint32_t region)
{
    for (const rp_spirv_scope *scope = s->function->scope; region && scope; scope = scope->outer) {
        if (scope->region == region)
            return true;
    }
    return false;
}

static rp_spirv_binding *operand(const rp_spirv_specialiser *s, rp_spirv_instruction instruction,
                                 uint32_t index)
{
    return rp_spirv_binding_of(s, rp_spirv_operand(instruction, index));
}

// SPIR-V allows a constant to be defined twice, so a small cache is enough.
uint32_t rp_spirv_constant_id(rp_spirv_specialiser *s, uint32_t type, uint32_t value)
{
    uint32_t slot = (value + 97 * type) % RP_SPIRV_RECENT_CONSTANTS;
    if (s->recent_constants[slot].type == type && s->recent_constants[slot].value == value)
        return s->recent_constants[slot].id;
    uint32_t id = s->bound++;
    rp_spirv_emit_constant(s, &s->constants, type, id, value);
    s->recent_constants[slot].type = type;
    s->recent_constants[slot].value = value;
    return s->recent_constants[slot].id = id;
}

static uint32_t new_id_of(rp_spirv_specialiser *s, const rp_spirv_binding *binding)
{
    return binding->is_local && binding->number.is_known
               ? rp_spirv_constant_id(s, binding->type, binding->number.value)
               : binding->copy;
}

uint32_t rp_spirv_use(rp_spirv_specialiser *s, uint32_t id)
{
    const rp_spirv_binding *binding = rp_spirv_binding_of(s, id);
    return !binding->is_local || is_open(s, binding->region) ? new_id_of(s, binding) : 0;
}

static void bind(rp_spirv_specialiser *s, rp_spirv_binding *binding, uint32_t copy,
                 rp_spirv_number number)
{
    binding->copy = copy;
    binding->number = number;
    binding->region = current_region(s);
    binding->stored_in = 0;
}

uint32_t rp_spirv_define(rp_spirv_specialiser *s, uint32_t id)
{
    rp_spirv_binding *binding = rp_spirv_binding_of(s, id);
    bind(s, binding, s->bound++, (rp_spirv_number){0});
    uint32_t decoration = 0;
    for (uint64_t rest = binding->decorations; rest; rest >>= 1, decoration++) {
        if (rest & 1)
            RP_SPIRV_EMIT(s, &s->function->decorations, OP_DECORATE, binding->copy, decoration);
    }
    return binding->copy;
}

// Gives what a variable holds, or what any other id is.
static rp_spirv_number number_in(const rp_spirv_specialiser *s, const rp_spirv_binding *binding)
{
    if (is_open(s, binding->stored_in))
        return (rp_spirv_number){true, binding->content};
    return binding->number.is_known ? binding->number : (rp_spirv_number){0};
}

static rp_spirv_number fold_extended(const rp_spirv_specialiser *s,
                                     rp_spirv_instruction instruction)
{
    rp_spirv_number a = operand(s, instruction, 4)->number, b = operand(s, instruction, 5)->number;
    if (rp_spirv_operand(instruction, 2) != s->glsl || !a.is_known || !b.is_known)
        return (rp_spirv_number){0};
    switch (rp_spirv_operand(instruction, 3)) {
    case GLSL_UMIN: return a.value < b.value ? a : b;
    case GLSL_UMAX: return a.value > b.value ? a : b;
    case GLSL_SMIN: return (int32_t)a.value < (int32_t)b.value ? a : b;
    case GLSL_SMAX: return (int32_t)a.value > (int32_t)b.value ? a : b;
    default: return (rp_spirv_number){0};
    }
}

static rp_spirv_number fold(const rp_spirv_specialiser *s, rp_spirv_instruction instruction)
{
    uint32_t op = instruction.op, in[3] = {0};
    if (!rp_spirv_is_number(rp_spirv_operand_id(&s->module, instruction, 0)))
        return (rp_spirv_number){0};
    if (op == OP_LOAD)
        return number_in(s, operand(s, instruction, 2));
    if (op == OP_EXT_INST)
        return fold_extended(s, instruction);

    bool are_known = true;
    for (uint32_t i = 0; i < RP_COUNT_OF(in) && RESULT_OPERANDS + i < instruction.count; i++) {
        rp_spirv_number number = operand(s, instruction, RESULT_OPERANDS + i)->number;
        if (number.is_known && op == (number.value ? OP_LOGICAL_OR : OP_LOGICAL_AND))
            return number;
        are_known &= number.is_known;
        in[i] = number.value;
    }
    rp_spirv_number result = {0};
    result.is_known = are_known && rp_spirv_apply(op, in, &result.value);
    return result;
}

// Writes an instruction with new ids. Any use of a variable but a load may change it.
static bool renumber(rp_spirv_specialiser *s, rp_spirv_instruction instruction,
                     const operand_layout *layout)
{
    rp_spirv_words *code = &s->function->code;
    size_t start = code->count + 1;
    rp_spirv_emit(s, code, instruction.op, instruction.operands, instruction.count);
    if (s->is_out_of_memory)
        return false;
    for (uint32_t i = layout->has_result ? RESULT_OPERANDS : 0; i < instruction.count; i++) {
        if (layout->literals >> RP_MIN(i, 31) & 1)
            continue;
        code->words[start + i] = rp_spirv_use(s, instruction.operands[i]);
        if (!code->words[start + i])
            return false;
        if (instruction.op != OP_LOAD)
            operand(s, instruction, i)->stored_in = 0;
    }
    if (layout->has_result)
        code->words[start + 1] = rp_spirv_define(s, instruction.operands[1]);
    return true;
}

static bool copy_store(rp_spirv_specialiser *s, rp_spirv_instruction store)
{
    rp_spirv_binding *target = operand(s, store, 0);
    rp_spirv_number number = operand(s, store, 1)->number;
    if (!renumber(s, store, layout_of(OP_STORE)))
        return false;
    s->function->has_effects |= !target->is_variable || target->is_parameter;
    if (target->is_variable && number.is_known) {
        target->content = number.value;
        target->stored_in = current_region(s);
    }
    return true;
}

// glslang passes an argument in a variable of its own, so no two parameters are aliases.
bool rp_spirv_read_call(const rp_spirv_specialiser *s, rp_spirv_instruction instruction,
                        rp_spirv_call *out_call)
{
    if (instruction.count > FIRST_ARGUMENT + RP_SPIRV_MAX_ARGUMENTS)
        return false;
    *out_call = (rp_spirv_call){.callee = rp_spirv_operand(instruction, 2)};
    for (uint32_t i = FIRST_ARGUMENT; i < instruction.count; i++)
        out_call->arguments[i - FIRST_ARGUMENT] = number_in(s, operand(s, instruction, i));
    return instruction.count >= FIRST_ARGUMENT;
}

bool rp_spirv_write_call(rp_spirv_specialiser *s, rp_spirv_instruction instruction,
                         const rp_spirv_call *call)
{
    if (call->copy) {
        bind(s, operand(s, instruction, 2), call->copy, (rp_spirv_number){0});
        s->function->has_effects = true;
        if (!renumber(s, instruction, layout_of(OP_FUNCTION_CALL)))
            return false;
    }
    if (call->result.is_known)
        bind(s, operand(s, instruction, 1), 0, call->result);
    return true;
}

// A phi's operands are pairs of a value and the block from which it comes.
static bool copy_phi(rp_spirv_specialiser *s, rp_spirv_instruction phi)
{
    rp_spirv_function *function = s->function;
    uint32_t operands[RESULT_OPERANDS + 4] = {phi.operands[0]}, count = RESULT_OPERANDS;
    for (uint32_t i = RESULT_OPERANDS; i + 1 < phi.count; i += 2) {
        const rp_spirv_binding *value = operand(s, phi, i), *block = operand(s, phi, i + 1);
        if (phi.operands[i + 1] == function->predecessor) {
            bind(s, operand(s, phi, 1), rp_spirv_use(s, phi.operands[i]), value->number);
            return true;
        }
        if (function->predecessor || block->went_to != function->block)
            continue;
        if (count == RP_COUNT_OF(operands) || !block->left_from)
            return false;
        operands[count++] = new_id_of(s, value);
        operands[count++] = block->left_from;
    }
    operands[1] = rp_spirv_define(s, phi.operands[1]);
    rp_spirv_emit(s, &function->code, OP_PHI, operands, count);
    return count > RESULT_OPERANDS;
}

bool rp_spirv_copy_instruction(rp_spirv_specialiser *s, rp_spirv_instruction instruction)
{
    const operand_layout *layout = layout_of(instruction.op);
    if (!layout || (layout->has_result && instruction.count < RESULT_OPERANDS))
        return false;
    switch (instruction.op) {
    case OP_STORE: return copy_store(s, instruction);
    case OP_PHI: return copy_phi(s, instruction);
    case OP_VARIABLE: return renumber(s, instruction, layout);
    default: break;
    }
    rp_spirv_number number = layout->has_result ? fold(s, instruction) : (rp_spirv_number){0};
    if (number.is_known) {
        bind(s, operand(s, instruction, 1), 0, number);
        return true;
    }
    s->function->has_effects = true;
    return renumber(s, instruction, layout);
}
