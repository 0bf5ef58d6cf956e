// The specialiser's work on a whole module. specialiser.h explains it.
#include "base/memory.h"
#include "device/spirv/specialiser.h"

enum {
    GENERATOR_GLSLANG = 8,
    CAPABILITY_COOPERATIVE_MATRIX = 6022,
};

// A GPU with cooperative matrices has a compiler that unrolls in time. NVIDIA's also schedules a
// matrix kernel better, by up to a tenth, if it is given the loops.
static bool is_worth_unrolling(const rp_spirv *spirv)
{
    for (uint32_t i = 0; i < spirv->capability_count; i++) {
        if (spirv->capabilities[i] == CAPABILITY_COOPERATIVE_MATRIX)
            return false;
    }
    return !spirv->keeps_loops;
}

static void survey_local(rp_spirv_specialiser *s, rp_spirv_instruction instruction, size_t position)
{
    bool is_label = instruction.op == OP_LABEL;
    if (!is_label && !rp_spirv_has_result(instruction.op))
        return;
    const rp_spirv_id *type = rp_spirv_operand_id(&s->module, instruction, 0);
    bool is_parameter = instruction.op == OP_FUNCTION_PARAMETER;
    *rp_spirv_binding_of(s, rp_spirv_operand(instruction, !is_label)) = (rp_spirv_binding){
        .is_local = true,
        .position = position,
        .type = rp_spirv_operand(instruction, 0),
        .is_variable = instruction.op == OP_VARIABLE ||
                       (is_parameter && type->definition.op == OP_TYPE_POINTER),
        .is_parameter = is_parameter,
    };
}

// Finds where each id is defined, and which are known from the start.
static bool survey_ids(rp_spirv_specialiser *s)
{
    for (uint32_t id = 1; id < s->module.bound; id++) {
        const rp_spirv_id *global = &s->module.ids[id];
        // Constants are worked out in 32 bits.
        if (global->definition.op == OP_TYPE_INT && global->size != sizeof(uint32_t))
            return false;
        const rp_spirv_id *type = rp_spirv_operand_id(&s->module, global->definition, 0);
        s->bindings[id].copy = id;
        if (global->is_known && rp_spirv_is_number(type)) {
            bool is_bool = type->definition.op == OP_TYPE_BOOL;
            s->bindings[id].number =
                (rp_spirv_number){true, is_bool ? global->value != 0 : global->value};
        }
    }

    bool is_local = false;
    rp_spirv_instruction instruction;
    for (size_t start = 0, end = 0; rp_spirv_next(&s->module, &end, &instruction); start = end) {
        is_local |= instruction.op == OP_FUNCTION;
        if (is_local)
            survey_local(s, instruction, start);
    }
    return true;
}

// Reads the part of the module before its functions.
static bool survey_declarations(rp_spirv_specialiser *s)
{
    rp_spirv_instruction instruction;
    for (size_t position = 0;
         rp_spirv_next(&s->module, &position, &instruction) && instruction.op != OP_FUNCTION;) {
        rp_spirv_binding *target = rp_spirv_binding_of(s, rp_spirv_operand(instruction, 0));
        if (instruction.op == OP_EXT_INST || // Debug information, which names functions.
            (instruction.op == OP_ENTRY_POINT &&
             rp_spirv_operand(instruction, 1) != s->module.entry))
            return false;
        if (rp_spirv_imports_glsl(instruction))
            s->glsl = instruction.operands[0];
        if (instruction.op == OP_DECORATE && target->is_local) {
            if (instruction.count != 2 || instruction.operands[1] >= 64)
                return false;
            target->decorations |= (uint64_t)1 << instruction.operands[1];
        }
    }
    return true;
}

// A specialisation constant that is a known number becomes a plain constant. SPIRV-Tools, which
// some drivers and layers run, cannot split an array of unknown length into its elements. Its
// version 2023.1 then crashes if all the indices are constants.
static void copy_declaration(rp_spirv_specialiser *s, rp_spirv_words *out,
                             rp_spirv_instruction instruction)
{
    uint32_t op = instruction.op;
    uint32_t first = rp_spirv_operand(instruction, 0), second = rp_spirv_operand(instruction, 1);
    const rp_spirv_binding *target = rp_spirv_binding_of(s, first);
    rp_spirv_number number = rp_spirv_binding_of(s, second)->number;
    bool is_local = (op == OP_NAME || op == OP_DECORATE) && target->is_local;
    bool is_spec_id = op == OP_DECORATE && second == DECORATION_SPEC_ID;
    if (op >= OP_SPEC_CONSTANT_TRUE && op <= OP_SPEC_CONSTANT_OP && number.is_known)
        rp_spirv_emit_constant(s, out, first, second, number.value);
    else if (!is_local && !(is_spec_id && target->number.is_known))
        rp_spirv_emit(s, out, op, instruction.operands, instruction.count);
}

// The new module has the old declarations, less those that name a local id, and then the new code.
static void assemble(rp_spirv_specialiser *s, rp_spirv_words *out)
{
    const uint32_t *old = s->module.words;
    const uint32_t header[SPIRV_HEADER_WORDS] = {old[0], old[1], old[2], s->bound, old[4]};
    rp_spirv_append(s, out, header, SPIRV_HEADER_WORDS);
    rp_spirv_instruction instruction;
    for (size_t position = 0;
         rp_spirv_next(&s->module, &position, &instruction) && instruction.op != OP_FUNCTION;) {
        uint32_t op = instruction.op;
        if (op >= OP_TYPE_VOID && op <= OP_TYPE_POINTER) { // The first type ends the decorations.
            rp_spirv_append(s, out, s->decorations.words, s->decorations.count);
            s->decorations.count = 0;
        }
        copy_declaration(s, out, instruction);
    }
    rp_spirv_append(s, out, s->constants.words, s->constants.count);
    rp_spirv_append(s, out, s->functions.words, s->functions.count);
}

static rp_status specialise(rp_spirv_specialiser *s, rp_spirv_words *out)
{
    s->bound = s->module.bound;
    s->bindings = rp_alloc(s->module.bound, sizeof *s->bindings);
    if (!s->bindings)
        return RP_ERROR_MEMORY;
    rp_spirv_call entry = {.callee = s->module.entry};
    if (s->module.words[2] >> 16 == GENERATOR_GLSLANG && survey_ids(s) && survey_declarations(s) &&
        rp_spirv_copy_function(s, &entry) && s->bound <= SPIRV_MAX_BOUND)
        assemble(s, out);
    else
        rp_spirv_append(s, out, s->module.words, s->module.word_count);
    return s->is_out_of_memory ? RP_ERROR_MEMORY : RP_OK;
}

rp_status rp_spirv_specialise(const rp_kernel_code *code, const rp_spirv *spirv,
                              uint32_t **out_words, size_t *out_size)
{
    rp_spirv_specialiser *s = rp_alloc(1, sizeof *s);
    rp_spirv *again = rp_alloc(1, sizeof *again);
    rp_spirv_words out = {0};
    rp_status status = s && again ? rp_spirv_index(&s->module, code, again) : RP_ERROR_MEMORY;
    if (status == RP_OK)
        status = rp_spirv_evaluate(&s->module, spirv);
    if (status == RP_OK) {
        s->unrolls = is_worth_unrolling(spirv);
        s->drops_requests = spirv->keeps_loops;
        status = specialise(s, &out);
    }
    if (s) {
        rp_free(s->module.ids);
        rp_free(s->bindings);
        rp_free(s->calls);
        rp_free(s->decorations.words);
        rp_free(s->constants.words);
        rp_free(s->functions.words);
    }
    rp_free(s);
    rp_free(again);
    *out_words = out.words;
    *out_size = out.count * sizeof *out.words;
    return status;
}
