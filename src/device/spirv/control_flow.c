// The specialiser's work on branches, loops and calls. Each function that copies a construct gives,
// in
// `*label`, the original block at which to go on, or 0 if control does not get there.
#include <string.h>

#include "base/memory.h"
#include "device/spirv/specialiser.h"

enum {
    LOOP_UNROLL = 1,
    MOST_TRIPS = 256,
    MOST_DEPTH = 64,
    MOST_COPIES = 4096, // Of all functions together.
    MOST_STEPS = 1 << 21,
};

#define EMIT(op, ...) RP_SPIRV_EMIT(s, &s->function->code, op, __VA_ARGS__)

// A block's last instruction, with the merge instruction before it if it has one.
typedef struct ending {
    uint32_t block;
    rp_spirv_instruction merge, branch;
} ending;

// Copies the blocks from `label` on, until control leaves the scope.
static bool copy_scope(rp_spirv_specialiser *s, rp_spirv_scope scope, uint32_t label);

static void start_block(rp_spirv_specialiser *s, uint32_t label)
{
    EMIT(OP_LABEL, label);
    s->function->block = label;
}

static rp_spirv_exit kept_exit(rp_spirv_specialiser *s, uint32_t label)
{
    return (rp_spirv_exit){label, s->bound++};
}

// Finds the exit that a label is, and whether a region ends on the way to it.
static rp_spirv_exit *find_exit(const rp_spirv_specialiser *s, uint32_t label, bool *ends_region)
{
    *ends_region = false;
    for (rp_spirv_scope *scope = s->function->scope; scope; scope = scope->outer) {
        *ends_region |= scope->region != 0;
        if (scope->merge && scope->merge->label == label)
            return scope->merge;
        if (scope->next && scope->next->label == label)
            return scope->next;
    }
    return NULL;
}

// Notes, for phis, that control goes from the last original block to a kept exit.
static void reach(rp_spirv_specialiser *s, rp_spirv_exit *exit)
{
    rp_spirv_binding *from = rp_spirv_binding_of(s, s->function->predecessor);
    from->left_from = from->went_to == exit->copy ? 0 : s->function->block;
    from->went_to = exit->copy;
    exit->is_reached = true;
}

// Starts the block at which a kept construct merges.
static uint32_t resume_at(rp_spirv_specialiser *s, const rp_spirv_exit *merge)
{
    start_block(s, merge->copy);
    s->function->predecessor = 0;
    s->function->has_effects = true;
    if (!merge->is_reached)
        rp_spirv_emit(s, &s->function->code, OP_UNREACHABLE, NULL, 0);
    return merge->is_reached ? merge->label : 0;
}

// Gives the arm that a conditional branch or a switch takes.
static uint32_t arm_for(rp_spirv_instruction branch, uint32_t value)
{
    if (branch.op == OP_BRANCH_CONDITIONAL)
        return rp_spirv_operand(branch, value ? 1 : 2);
    for (uint32_t i = 2; i + 1 < branch.count; i += 2) {
        if (branch.operands[i] == value)
            return branch.operands[i + 1];
    }
    return rp_spirv_operand(branch, 1);
}

// Each arm gets a block of its own, so a case that falls through gets a copy of the next one.
static bool keep_selection(rp_spirv_specialiser *s, const ending *end, uint32_t *label)
{
    rp_spirv_instruction branch = end->branch;
    rp_spirv_words *code = &s->function->code;
    rp_spirv_exit merge = kept_exit(s, rp_spirv_operand(end->merge, 0));
    uint32_t selector = rp_spirv_use(s, rp_spirv_operand(branch, 0));
    uint32_t stride = branch.op == OP_SWITCH ? 2 : 1;
    EMIT(OP_SELECTION_MERGE, merge.copy, rp_spirv_operand(end->merge, 1));
    size_t start = code->count + 1;
    rp_spirv_emit(s, code, branch.op, branch.operands, branch.count);
    if (s->is_out_of_memory || !selector || (stride == 1 && branch.count != 3))
        return false;
    code->words[start] = selector;

    for (uint32_t i = 1; i < branch.count; i += stride) {
        rp_spirv_scope arm = {.region = s->bound++, .merge = &merge};
        code->words[start + i] = arm.region;
        start_block(s, arm.region);
        s->function->predecessor = end->block;
        if (!copy_scope(s, arm, branch.operands[i]))
            return false;
    }
    *label = resume_at(s, &merge);
    return true;
}

static bool copy_selection(rp_spirv_specialiser *s, const ending *end, uint32_t *label)
{
    rp_spirv_number selector = rp_spirv_binding_of(s, rp_spirv_operand(end->branch, 0))->number;
    if (!selector.is_known)
        return keep_selection(s, end, label);
    rp_spirv_exit merge = {rp_spirv_operand(end->merge, 0)};
    bool is_copied =
        copy_scope(s, (rp_spirv_scope){.merge = &merge}, arm_for(end->branch, selector.value));
    *label = merge.is_reached ? merge.label : 0;
    return is_copied;
}

// In an unrolled loop, `continue` becomes a break from a switch that has only a default.
static bool copy_skippable_body(rp_spirv_specialiser *s, uint32_t body, uint32_t *label)
{
    uint32_t type = 0;
    while (type < s->module.bound && s->module.ids[type].definition.op != OP_TYPE_INT)
        type++;
    rp_spirv_exit merge = kept_exit(s, s->function->scope->next->label);
    rp_spirv_scope scope = {.region = s->bound++, .merge = &merge};
    uint32_t zero = rp_spirv_constant_id(s, type, 0);
    EMIT(OP_SELECTION_MERGE, merge.copy, 0);
    EMIT(OP_SWITCH, zero, scope.region);
    start_block(s, scope.region);
    bool is_copied = type < s->module.bound && copy_scope(s, scope, body);
    *label = resume_at(s, &merge);
    return is_copied;
}

// A conditional branch with no merge instruction is a loop's test.
static bool copy_test(rp_spirv_specialiser *s, rp_spirv_instruction branch, uint32_t *label)
{
    const rp_spirv_scope *scope = s->function->scope;
    rp_spirv_number condition = rp_spirv_binding_of(s, rp_spirv_operand(branch, 0))->number;
    if (!scope->region) {
        *label = arm_for(branch, condition.value);
        if (condition.is_known && scope->has_continue && *label != scope->merge->label)
            return copy_skippable_body(s, *label, label);
        return condition.is_known;
    }

    uint32_t targets[2], body = 0;
    for (uint32_t i = 0; i < 2; i++) {
        bool ends_region;
        rp_spirv_exit *exit = find_exit(s, rp_spirv_operand(branch, 1 + i), &ends_region);
        if (exit ? !exit->copy : body != 0)
            return false;
        if (exit) {
            reach(s, exit);
            targets[i] = exit->copy;
        } else {
            *label = rp_spirv_operand(branch, 1 + i);
            targets[i] = body = s->bound++;
        }
    }
    uint32_t test = rp_spirv_use(s, rp_spirv_operand(branch, 0));
    EMIT(OP_BRANCH_CONDITIONAL, test, targets[0], targets[1]);
    if (body)
        start_block(s, body);
    return test != 0;
}

// Steps through a loop, whose blocks glslang puts between its header and its merge block.
static bool next_in_loop(rp_spirv_specialiser *s, const ending *loop, size_t *position,
                         rp_spirv_instruction *out)
{
    return *position < rp_spirv_binding_of(s, rp_spirv_operand(loop->merge, 0))->position &&
           ++s->steps < MOST_STEPS && rp_spirv_next(&s->module, position, out);
}

static bool has_continue(rp_spirv_specialiser *s, const ending *loop)
{
    uint32_t count = 0, next = rp_spirv_operand(loop->merge, 1);
    size_t position = rp_spirv_binding_of(s, loop->block)->position;
    for (rp_spirv_instruction instruction; next_in_loop(s, loop, &position, &instruction);)
        count += instruction.op == OP_BRANCH && rp_spirv_operand(instruction, 0) == next;
    return count > 1;
}

// Forgets the content of each variable that the loop may change.
static void forget_variables(rp_spirv_specialiser *s, const ending *loop)
{
    size_t position = rp_spirv_binding_of(s, loop->block)->position;
    for (rp_spirv_instruction instruction; next_in_loop(s, loop, &position, &instruction);) {
        for (uint32_t i = 0; instruction.op != OP_LOAD && i < instruction.count; i++)
            rp_spirv_binding_of(s, instruction.operands[i])->stored_in = 0;
    }
}

static bool unroll_loop(rp_spirv_specialiser *s, const ending *loop, uint32_t *label)
{
    bool skips = has_continue(s, loop);
    for (uint32_t trip = 0; trip <= MOST_TRIPS; trip++) {
        rp_spirv_exit merge = {rp_spirv_operand(loop->merge, 0)}, header = {loop->block};
        rp_spirv_exit next = {rp_spirv_operand(loop->merge, 1)};
        rp_spirv_scope body = {.merge = &merge, .next = &next, .has_continue = skips};
        rp_spirv_scope step = {.merge = &merge, .next = &header};
        if (!copy_scope(s, body, rp_spirv_operand(loop->branch, 0)) ||
            (next.is_reached && !copy_scope(s, step, next.label)))
            return false;
        if (!header.is_reached) {
            *label = merge.is_reached ? merge.label : 0;
            return true;
        }
    }
    return false;
}

static bool keep_loop(rp_spirv_specialiser *s, const ending *loop, uint32_t *label)
{
    rp_spirv_exit merge = kept_exit(s, rp_spirv_operand(loop->merge, 0));
    rp_spirv_exit next = kept_exit(s, rp_spirv_operand(loop->merge, 1));
    rp_spirv_exit header = kept_exit(s, loop->block);
    rp_spirv_scope body = {.region = s->bound++, .merge = &merge, .next = &next};
    rp_spirv_scope step = {.region = next.copy, .merge = &merge, .next = &header};
    forget_variables(s, loop);

    EMIT(OP_BRANCH, header.copy);
    start_block(s, header.copy);
    uint32_t control = rp_spirv_operand(loop->merge, 2);
    EMIT(OP_LOOP_MERGE, merge.copy, next.copy,
         s->drops_requests ? control & ~LOOP_UNROLL : control);
    EMIT(OP_BRANCH, body.region);
    start_block(s, body.region);
    if (!copy_scope(s, body, rp_spirv_operand(loop->branch, 0)))
        return false;

    start_block(s, next.copy);
    s->function->predecessor = 0;
    if (!next.is_reached)
        EMIT(OP_BRANCH, header.copy);
    else if (!copy_scope(s, step, next.label))
        return false;
    *label = resume_at(s, &merge);
    return true;
}

// A loop is kept after all if its test, or a `break`, depends on something unknown.
static bool copy_loop(rp_spirv_specialiser *s, const ending *loop, uint32_t *label)
{
    rp_spirv_function *function = s->function;
    size_t code = function->code.count, decorations = function->decorations.count;
    uint32_t block = function->block;
    if (loop->branch.op != OP_BRANCH || loop->merge.count != 3)
        return false;
    if (s->unrolls && loop->merge.operands[2] & LOOP_UNROLL && unroll_loop(s, loop, label))
        return true;
    function->code.count = code;
    function->decorations.count = decorations;
    function->block = block;
    return keep_loop(s, loop, label);
}

static bool copy_return(rp_spirv_specialiser *s, rp_spirv_instruction instruction)
{
    uint32_t id = rp_spirv_operand(instruction, 0), value = rp_spirv_use(s, id);
    bool has_value = instruction.op == OP_RETURN_VALUE;
    rp_spirv_emit(s, &s->function->code, instruction.op, &value, has_value);
    s->function->return_count++;
    s->function->result = has_value ? rp_spirv_binding_of(s, id)->number : (rp_spirv_number){0};
    return value || !has_value;
}

static bool copy_ending(rp_spirv_specialiser *s, const ending *end, uint32_t *label)
{
    s->function->predecessor = end->block;
    *label = 0;
    if (end->merge.op == OP_LOOP_MERGE)
        return copy_loop(s, end, label);
    switch (end->branch.op) {
    case OP_BRANCH: return (*label = rp_spirv_operand(end->branch, 0)) != 0;
    case OP_BRANCH_CONDITIONAL:
        return end->merge.op ? copy_selection(s, end, label) : copy_test(s, end->branch, label);
    case OP_SWITCH: return end->merge.op && copy_selection(s, end, label);
    default: return copy_return(s, end->branch);
    }
}

static bool copy_instruction(rp_spirv_specialiser *s, rp_spirv_instruction instruction)
{
    if (instruction.op != OP_FUNCTION_CALL)
        return rp_spirv_copy_instruction(s, instruction);
    rp_spirv_call call;
    return rp_spirv_read_call(s, instruction, &call) && rp_spirv_copy_function(s, &call) &&
           rp_spirv_write_call(s, instruction, &call);
}

static bool copy_block(rp_spirv_specialiser *s, uint32_t *label)
{
    ending end = {*label};
    size_t position = rp_spirv_binding_of(s, *label)->position;
    rp_spirv_instruction instruction;
    if (!rp_spirv_next(&s->module, &position, &instruction) || instruction.op != OP_LABEL)
        return false;

    bool is_empty = true;
    while (++s->steps < MOST_STEPS && rp_spirv_next(&s->module, &position, &instruction)) {
        uint32_t op = instruction.op;
        if (op >= OP_BRANCH && op <= OP_UNREACHABLE) {
            end.branch = instruction;
            // Only an optimiser puts code in a loop's header.
            return (is_empty || end.merge.op != OP_LOOP_MERGE) && copy_ending(s, &end, label);
        }
        if (op == OP_LOOP_MERGE || op == OP_SELECTION_MERGE) {
            end.merge = instruction;
        } else if (op != OP_LINE) {
            is_empty = false;
            if (!copy_instruction(s, instruction))
                return false;
        }
    }
    return false;
}

static bool copy_blocks(rp_spirv_specialiser *s, uint32_t label)
{
    while (label) {
        bool ends_region;
        rp_spirv_exit *exit = find_exit(s, label, &ends_region);
        if (exit && exit->copy) {
            reach(s, exit);
            EMIT(OP_BRANCH, exit->copy);
            return true;
        }
        if (exit) // Straight code cannot jump out of a region.
            return exit->is_reached = !ends_region;
        if (!copy_block(s, &label))
            return false;
    }
    return true;
}

static bool copy_scope(rp_spirv_specialiser *s, rp_spirv_scope scope, uint32_t label)
{
    rp_spirv_function *function = s->function;
    scope.outer = function->scope;
    function->scope = &scope;
    bool is_copied = ++s->depth < MOST_DEPTH && copy_blocks(s, label);
    s->depth--;
    function->scope = scope.outer;
    return is_copied && !s->is_out_of_memory;
}

static void bind_parameter(rp_spirv_specialiser *s, rp_spirv_instruction parameter,
                           rp_spirv_number argument)
{
    uint32_t id = rp_spirv_operand(parameter, 1), copy = rp_spirv_define(s, id);
    EMIT(parameter.op, rp_spirv_operand(parameter, 0), copy);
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
    EMIT(OP_FUNCTION, instruction.operands[0], call->copy, instruction.operands[2],
         instruction.operands[3]);

    uint32_t count = 0;
    while (rp_spirv_next(&s->module, &position, &instruction) && instruction.op != OP_LABEL) {
        if (instruction.op == OP_FUNCTION_PARAMETER && count < RP_SPIRV_MAX_ARGUMENTS)
            bind_parameter(s, instruction, call->arguments[count++]);
        else if (instruction.op != OP_LINE)
            return false;
    }
    EMIT(OP_LABEL, function->block);
    bool is_copied = copy_scope(s, *function->scope, rp_spirv_operand(instruction, 0));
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
