// A SPIR-V module, indexed by id, with its constants worked out.
#ifndef RP_DEVICE_SPIRV_MODULE_H
#define RP_DEVICE_SPIRV_MODULE_H

#include "device/spirv/codes.h"
#include "device/spirv/spirv.h"

typedef struct rp_spirv_instruction {
    uint32_t op;
    uint32_t count; // The number of operands.
    const uint32_t *operands;
} rp_spirv_instruction;

// What is known of one id.
typedef struct rp_spirv_id {
    // The instruction that defines the id. Its op is 0 unless the id is a type, constant, variable
    // or function.
    rp_spirv_instruction definition;

    // The id's decorations. For a struct, the two counts are of members.
    bool has_spec_id;
    bool has_binding;
    bool is_buffer_block;
    uint32_t spec_id;
    uint32_t binding;
    uint32_t set;
    uint32_t stride;
    uint32_t non_writable;
    uint32_t non_readable;
    bool has_offsets;
    uint32_t last_member; // The member with the greatest offset.
    uint32_t last_offset;

    // A type's bytes and largest scalar, or a constant's value.
    uint32_t size;
    uint32_t alignment;
    bool is_known;
    uint32_t value;
    // The element type, if the id is a scalar type or a vector, matrix or array of scalars.
    rp_dtype scalar;
} rp_spirv_id;

typedef struct rp_spirv_module {
    const uint32_t *words;
    size_t word_count;
    rp_spirv_id *ids;
    uint32_t bound;
    uint32_t entry;                 // The id of the entry point's function.
    rp_spirv_instruction size_mode; // Its LocalSize or LocalSizeId.
    uint32_t size_constant;         // The constant that is decorated WorkgroupSize, or 0.
} rp_spirv_module;

// Checks the structure, finds the entry point and gathers the decorations. The caller frees `ids`.
rp_status rp_spirv_index(rp_spirv_module *module, const rp_kernel_code *code, rp_spirv *spirv);

// Works out the constants under `spirv->constants`, and the sizes of the types.
rp_status rp_spirv_evaluate(rp_spirv_module *module, const rp_spirv *spirv);

// Gives what rp_spirv_id.scalar will be for a type. For a scalar type, the module need not have
// been evaluated.
rp_dtype rp_spirv_scalar_type(const rp_spirv_module *module, rp_spirv_instruction type);

// Evaluates an operation on 32-bit integers and booleans. Returns false for any other operation.
bool rp_spirv_apply(uint32_t op, const uint32_t in[3], uint32_t *out);

// Whether a type is a scalar integer or a boolean.
static inline bool rp_spirv_is_number(const rp_spirv_id *type)
{
    return type->definition.op == OP_TYPE_INT || type->definition.op == OP_TYPE_BOOL;
}

// Whether an instruction imports GLSL's extended instructions.
bool rp_spirv_imports_glsl(rp_spirv_instruction instruction);

// Steps through an indexed module. `*position` starts at 0.
bool rp_spirv_next(const rp_spirv_module *module, size_t *position, rp_spirv_instruction *out);

// A missing operand reads as 0, and an id that is out of range as id 0, of which nothing is known.
static inline uint32_t rp_spirv_operand(rp_spirv_instruction instruction, uint32_t index)
{
    return index < instruction.count ? instruction.operands[index] : 0;
}

static inline const rp_spirv_id *
rp_spirv_operand_id(const rp_spirv_module *module, rp_spirv_instruction instruction, uint32_t index)
{
    uint32_t id = rp_spirv_operand(instruction, index);
    return &module->ids[id < module->bound ? id : 0];
}

#endif
