// The specialiser's work on a whole module, and on each function. specialiser.h explains it.
#include <string.h>

#include "base/memory.h"
#include "device/spirv/specialiser.h"

enum {
    GENERATOR_GLSLANG = 8,
    MOST_COPIES = 4096, // Of all functions together.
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

static void bind_parameter(rp_spirv_specialiser *s, rp_spirv_instruction parameter,
                           rp_spirv_number argument)
{
    uint32_t id = rp_spirv_operand(parameter, 1), copy = rp_spirv_define(s, id);
    RP_SPIRV_EMIT(s, &s->function->code, parameter.op, rp_spirv_operand(parameter, 0), copy);
    rp_spirv_binding *binding = rp_spirv_binding_of(s, id);
    if (!binding->is_variable) {
        binding->number = argument;
    } else if (argument.is_known) {
        binding->content = argument.value;
        binding->stored_in = binding->region;
    }
}

static bool copy_definition(rp_spirv_specialiser *s, rp_spirv_call *call)
{
    rp_spirv_function *function = s->function;
    size_t position = rp_spirv_binding_of(s, call->callee)->position;
    rp_spirv_instruction instruction;
    if (!rp_spirv_next(&s->module, &position, &instruction) || instruction.op != OP_FUNCTION ||
        instruction.count != 4)
        return false;
    call->copy = call->callee == s->module.entry ? call->callee : rp_spirv_define(s, call->callee);
    RP_SPIRV_EMIT(s, &function->code, OP_FUNCTION, instruction.operands[0], call->copy,
                  instruction.operands[2], instruction.operands[3]);

    uint32_t count = 0;
    while (rp_spirv_next(&s->module, &position, &instruction) && instruction.op != OP_LABEL) {
        if (instruction.op == OP_FUNCTION_PARAMETER && count < RP_SPIRV_MAX_ARGUMENTS)
            bind_parameter(s, instruction, call->arguments[count++]);
        else if (instruction.op != OP_LINE)
            return false;
    }
    RP_SPIRV_EMIT(s, &function->code, OP_LABEL, function->block);
    bool is_copied = rp_spirv_copy_scope(s, *function->scope, rp_spirv_operand(instruction, 0));
    rp_spirv_emit(s, &function->code, OP_FUNCTION_END, NULL, 0);
    return is_copied;
}

static void add_function(rp_spirv_specialiser *s, const rp_spirv_function *function,
                         rp_spirv_call *call)
{
    if (function->return_count == 1)
        call->result = function->result;
    if (call->result.is_known && !function->has_effects) {
        call->copy = 0;
    } else {
        rp_spirv_append(s, &s->functions, function->code.words, function->code.count);
        rp_spirv_append(s, &s->decorations, function->decorations.words,
                        function->decorations.count);
    }
    if (rp_reserve(&s->calls, &s->call_capacity, s->call_count + 1, sizeof *call))
        s->calls[s->call_count++] = *call;
    else
        s->is_out_of_memory = true;
}

bool rp_spirv_copy_function(rp_spirv_specialiser *s, rp_spirv_call *call)
{
    for (size_t i = 0; i < s->call_count; i++) {
        if (s->calls[i].callee == call->callee &&
            memcmp(s->calls[i].arguments, call->arguments, sizeof call->arguments) == 0) {
            *call = s->calls[i];
            return true;
        }
    }

    rp_spirv_scope whole = {.region = s->bound++};
    rp_spirv_function function = {.scope = &whole, .block = whole.region}, *caller = s->function;
    s->function = &function;
    bool is_copied = s->call_count < MOST_COPIES && copy_definition(s, call);
    s->function = caller;
    if (is_copied)
        add_function(s, &function, call);
    rp_free(function.code.words);
    rp_free(function.decorations.words);
    return is_copied;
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
        if ((op != OP_NAME && op != OP_DECORATE) ||
            !rp_spirv_binding_of(s, rp_spirv_operand(instruction, 0))->is_local)
            rp_spirv_emit(s, out, op, instruction.operands, instruction.count);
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
    if (status == RP_OK)
        status = specialise(s, &out);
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
