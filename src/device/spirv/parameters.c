#include "device/spirv/parameters.h"

// A damaged module's types may contain themselves. No sound one comes near these limits.
enum {
    MOST_DEPTH = 16,
    MOST_VISITS = 4 * RP_MAX_PARAMETER_BYTES,
};

typedef struct walk {
    const rp_spirv_module *module;
    uint8_t *types;
    uint32_t visits;
} walk;

static void visit(walk *w, const rp_spirv_id *type, uint64_t offset, uint32_t depth);

static void visit_members(walk *w, rp_spirv_instruction type, uint64_t offset, uint32_t depth)
{
    rp_spirv_instruction each;
    for (size_t at = 0; rp_spirv_next(w->module, &at, &each) && each.operands < type.operands;) {
        if (each.op == OP_MEMBER_DECORATE && rp_spirv_operand(each, 0) == type.operands[0] &&
            rp_spirv_operand(each, 2) == DECORATION_OFFSET)
            visit(w, rp_spirv_operand_id(w->module, type, 1 + rp_spirv_operand(each, 1)),
                  offset + rp_spirv_operand(each, 3), depth);
    }
}

static void visit(walk *w, const rp_spirv_id *type, uint64_t offset, uint32_t depth)
{
    if (offset >= RP_MAX_PARAMETER_BYTES || depth == MOST_DEPTH || ++w->visits > MOST_VISITS)
        return;
    rp_spirv_instruction definition = type->definition;
    uint32_t count = rp_spirv_operand(definition, 2);
    switch (definition.op) {
    case OP_TYPE_STRUCT: visit_members(w, definition, offset, depth + 1); return;
    case OP_TYPE_ARRAY: count = rp_spirv_operand_id(w->module, definition, 2)->value; break;
    case OP_TYPE_VECTOR:
    case OP_TYPE_MATRIX: break;
    default: w->types[offset] = (uint8_t)type->scalar; return;
    }
    for (uint64_t i = 0; i < count && i < RP_MAX_PARAMETER_BYTES; i++)
        visit(w, rp_spirv_operand_id(w->module, definition, 1), offset + i * (type->size / count),
              depth + 1);
}

void rp_spirv_list_parameters(const rp_spirv_module *module, const rp_spirv_id *block,
                              uint8_t types[RP_MAX_PARAMETER_BYTES])
{
    visit(&(walk){module, types}, block, 0, 0);
}
