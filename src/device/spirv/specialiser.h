// The specialiser rewrites a module for one set of constants. Starting at the entry point, it
// copies the code that can run, and works out each integer and boolean that depends on constants
// alone. A branch on such a value becomes its one live arm, a loop that asks to be unrolled is
// unrolled, and a function is copied once for each set of known arguments.
//
// Drivers could do all this themselves, but do it too late. V3DV moves an array to memory if a loop
// indexes it, before it unrolls the loop. Others inline every call before they fold anything, and
// so spend most of their time on code that cannot run.
//
// It reads the unoptimised output of glslang, in which every variable is loaded and stored. On
// meeting anything else it gives up, and the driver gets the original module.
//
//     specialise.c    The module as a whole
//     control_flow.c  Blocks, branches, loops and calls
//     values.c        The instructions within a block
#ifndef RP_DEVICE_SPIRV_SPECIALISER_H
#define RP_DEVICE_SPIRV_SPECIALISER_H

#include "device/spirv/module.h"

enum {
    RP_SPIRV_MAX_ARGUMENTS = 32,
    RP_SPIRV_RECENT_CONSTANTS = 251,
};

typedef struct rp_spirv_words {
    uint32_t *words;
    size_t count, capacity;
} rp_spirv_words;

// An integer or a boolean, if it is known.
typedef struct rp_spirv_number {
    uint32_t is_known;
    uint32_t value;
} rp_spirv_number;

// What an id of the original module stands for, at the point that the copy has reached.
typedef struct rp_spirv_binding {
    bool is_local;        // The id is defined within a function.
    uint64_t decorations; // A bit for each of a local id's decorations.
    size_t position;      // Where a local id is defined, for rp_spirv_next().
    uint32_t type;

    uint32_t copy;   // The id in the new module. A known number needs none.
    uint32_t region; // The region in which a local id was defined.
    rp_spirv_number number;

    // A local variable holds `content` until the region in which that was stored ends.
    bool is_variable, is_parameter;
    uint32_t content, stored_in;

    // A block's copy ended in the new block `left_from`, with a branch to the new block `went_to`.
    uint32_t left_from, went_to;
} rp_spirv_binding;

// A block by which control leaves a construct.
typedef struct rp_spirv_exit {
    uint32_t label;
    uint32_t copy; // 0 if the construct is dissolved.
    bool is_reached;
} rp_spirv_exit;

// An arm of a branch, or a part of a loop, that is being copied. Its construct is either *kept*, or
// *dissolved* into straight code. A scope that is kept is a *region*, named by its first new label.
typedef struct rp_spirv_scope {
    struct rp_spirv_scope *outer;
    uint32_t region; // 0 if the construct is dissolved.
    rp_spirv_exit *merge;
    rp_spirv_exit *next; // Where a loop goes on after this part, or NULL.
    bool has_continue;   // A loop's body has a `continue` statement.
} rp_spirv_scope;

// The copy of a function that is being made.
typedef struct rp_spirv_function {
    rp_spirv_words code, decorations;
    rp_spirv_scope *scope;
    uint32_t block;       // The new block that is being written.
    uint32_t predecessor; // The last original block, or 0 if several lead to this point.
    bool has_effects;     // It may do more than return a number.
    uint32_t return_count;
    rp_spirv_number result;
} rp_spirv_function;

// A function with the arguments that are known, and the copy that was made for them.
typedef struct rp_spirv_call {
    uint32_t callee;
    rp_spirv_number arguments[RP_SPIRV_MAX_ARGUMENTS];
    uint32_t copy; // 0 if the function does nothing but return `result`.
    rp_spirv_number result;
} rp_spirv_call;

typedef struct rp_spirv_specialiser {
    rp_spirv_module module;
    rp_spirv_binding *bindings;
    uint32_t glsl;       // The id of GLSL's extended instructions.
    uint32_t bound;      // The next new id.
    bool unrolls;        // Otherwise each loop keeps its request, for the driver to honour.
    bool drops_requests; // Whether the driver is not to unroll either.
    rp_spirv_function *function;
    rp_spirv_words decorations, constants, functions; // What the new module gains.
    struct {
        uint32_t type, value, id;
    } recent_constants[RP_SPIRV_RECENT_CONSTANTS];
    rp_spirv_call *calls;
    size_t call_count, call_capacity;
    uint32_t depth, steps; // These bound the stack and the time.
    bool is_out_of_memory;
} rp_spirv_specialiser;

// An id that is out of range gives the binding of id 0.
static inline rp_spirv_binding *rp_spirv_binding_of(const rp_spirv_specialiser *s, uint32_t id)
{
    return &s->bindings[id < s->module.bound ? id : 0];
}

// The functions that return a bool return false to give up.

void rp_spirv_append(rp_spirv_specialiser *s, rp_spirv_words *to, const uint32_t *words,
                     size_t count);
void rp_spirv_emit(rp_spirv_specialiser *s, rp_spirv_words *to, uint32_t op,
                   const uint32_t *operands, uint32_t count);
#define RP_SPIRV_EMIT(s, to, op, ...)                         \
    rp_spirv_emit(s, to, op, (const uint32_t[]){__VA_ARGS__}, \
                  sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))
void rp_spirv_emit_constant(rp_spirv_specialiser *s, rp_spirv_words *to, uint32_t type, uint32_t id,
                            uint32_t value);

// Fills in a call's `copy` and `result`.
bool rp_spirv_copy_function(rp_spirv_specialiser *s, rp_spirv_call *call);

// These two come before and after the copying of a callee. glslang passes each argument in a
// variable of its own, so no two parameters are aliases.
bool rp_spirv_read_call(const rp_spirv_specialiser *s, rp_spirv_instruction instruction,
                        rp_spirv_call *out_call);
bool rp_spirv_write_call(rp_spirv_specialiser *s, rp_spirv_instruction instruction,
                         const rp_spirv_call *call);

// Copies an instruction that is not a call, and neither starts nor ends a block.
bool rp_spirv_copy_instruction(rp_spirv_specialiser *s, rp_spirv_instruction instruction);

// Whether an instruction of a function has a type and a result, as its first two operands.
bool rp_spirv_has_result(uint32_t op);

// Gives a new id to the result of an instruction.
uint32_t rp_spirv_define(rp_spirv_specialiser *s, uint32_t id);

// Gives the new id of an operand, or 0 if its definition no longer dominates this point.
uint32_t rp_spirv_use(rp_spirv_specialiser *s, uint32_t id);

// Gives the id of a new constant.
uint32_t rp_spirv_constant_id(rp_spirv_specialiser *s, uint32_t type, uint32_t value);

#endif
