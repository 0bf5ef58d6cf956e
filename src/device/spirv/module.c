#include "device/spirv/module.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

#define malformed(...) rp_fail(RP_ERROR_FORMAT, "malformed SPIR-V: " __VA_ARGS__)

bool rp_spirv_next(const rp_spirv_module *module, size_t *position, rp_spirv_instruction *out)
{
    size_t at = SPIRV_HEADER_WORDS + *position;
    uint32_t length = at < module->word_count ? module->words[at] >> 16 : 0;
    if (!length || length > module->word_count - at)
        return false;
    *out = (rp_spirv_instruction){module->words[at] & 0xffff, length - 1, &module->words[at + 1]};
    *position += length;
    return true;
}

bool rp_spirv_imports_glsl(rp_spirv_instruction instruction)
{
    static const char name[] = "GLSL.std.450";
    return instruction.op == OP_EXT_INST_IMPORT &&
           instruction.count * sizeof(uint32_t) >= sizeof(uint32_t) + sizeof name &&
           memcmp(&instruction.operands[1], name, sizeof name) == 0;
}

static rp_status read_header(rp_spirv_module *module, const rp_kernel_code *code, rp_spirv *spirv)
{
    if ((uintptr_t)code->spirv % sizeof(uint32_t))
        return rp_fail(RP_ERROR_ARGUMENT, "the SPIR-V is not aligned to a word");
    module->words = code->spirv;
    module->word_count = code->spirv_size / sizeof(uint32_t);
    if (module->word_count && module->words[0] != SPIRV_MAGIC)
        return malformed("it starts with 0x%08x, not 0x%08x; is it still source code?",
                         module->words[0], SPIRV_MAGIC);
    if (code->spirv_size % sizeof(uint32_t) || module->word_count < SPIRV_HEADER_WORDS)
        return malformed("%zu bytes are not a header and whole words", code->spirv_size);
    if ((module->words[1] & 0xffff00ff) != 0x10000)
        return malformed("its version is 0x%08x", module->words[1]);
    spirv->minor = module->words[1] >> 8 & 0xff;
    module->bound = module->words[3];
    if (!module->bound || module->bound > SPIRV_MAX_BOUND)
        return malformed("it claims %u ids", module->bound);
    module->ids = rp_alloc(module->bound, sizeof *module->ids);
    return module->ids ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status writable_id(rp_spirv_module *module, uint32_t id, rp_spirv_id **out_id)
{
    if (!id || id >= module->bound)
        return malformed("id %u is outside its bound of %u", id, module->bound);
    *out_id = &module->ids[id];
    return RP_OK;
}

// Which operand holds the result of an instruction that the reader follows, or -1.
static int result_operand(uint32_t op)
{
    if (op >= OP_TYPE_VOID && op <= OP_TYPE_POINTER)
        return 0;
    bool is_constant = op >= OP_CONSTANT_TRUE && op <= OP_SPEC_CONSTANT_OP;
    return is_constant || op == OP_FUNCTION || op == OP_VARIABLE ? 1 : -1;
}

static rp_status define(rp_spirv_module *module, rp_spirv_instruction instruction)
{
    int result = result_operand(instruction.op);
    if (result < 0)
        return RP_OK;
    uint32_t number = rp_spirv_operand(instruction, (uint32_t)result);
    rp_spirv_id *id;
    RP_TRY(writable_id(module, number, &id));
    if (id->definition.op)
        return malformed("id %u is defined twice", number);
    id->definition = instruction;
    return RP_OK;
}

static rp_status decorate(rp_spirv_module *module, rp_spirv_instruction instruction)
{
    uint32_t target = rp_spirv_operand(instruction, 0);
    rp_spirv_id *id;
    RP_TRY(writable_id(module, target, &id));
    uint32_t first = instruction.op == OP_MEMBER_DECORATE ? 2 : 1;
    uint32_t value = rp_spirv_operand(instruction, first + 1);
    switch (rp_spirv_operand(instruction, first)) {
    case DECORATION_BUFFER_BLOCK: id->is_buffer_block = true; break;
    case DECORATION_ARRAY_STRIDE: id->stride = value; break;
    case DECORATION_NON_WRITABLE: id->non_writable++; break;
    case DECORATION_NON_READABLE: id->non_readable++; break;
    case DECORATION_DESCRIPTOR_SET: id->set = value; break;
    case DECORATION_SPEC_ID:
        id->has_spec_id = true;
        id->spec_id = value;
        break;
    case DECORATION_BINDING:
        id->has_binding = true;
        id->binding = value;
        break;
    case DECORATION_BUILT_IN:
        if (value == BUILT_IN_WORKGROUP_SIZE)
            module->size_constant = target;
        break;
    case DECORATION_OFFSET:
        id->has_offsets = true;
        if (value >= id->last_offset) {
            id->last_offset = value;
            id->last_member = rp_spirv_operand(instruction, 1);
        }
        break;
    default: break;
    }
    return RP_OK;
}

static rp_status offer_entry(rp_spirv_module *module, rp_spirv_instruction instruction,
                             const char *wanted, rp_spirv *spirv)
{
    if (instruction.count < 3 ||
        !memchr(instruction.operands + 2, 0, (instruction.count - 2) * sizeof(uint32_t)))
        return malformed("an entry point has no name");
    const char *name = (const char *)(instruction.operands + 2);
    if (instruction.operands[0] != MODEL_GL_COMPUTE || (wanted && strcmp(name, wanted) != 0))
        return RP_OK;
    if (spirv->entry)
        return rp_fail(RP_ERROR_ARGUMENT, "it has the entry points %s and %s: name one",
                       spirv->entry, name);
    spirv->entry = name;
    module->entry = instruction.operands[1];
    return RP_OK;
}

static rp_status index_instruction(rp_spirv_module *module, rp_spirv_instruction instruction,
                                   const rp_kernel_code *code, rp_spirv *spirv)
{
    uint32_t mode = rp_spirv_operand(instruction, 1);
    switch (instruction.op) {
    case OP_CAPABILITY:
        if (spirv->capability_count == RP_SPIRV_MAX_CAPABILITIES)
            return malformed("it has more than %d capabilities", RP_SPIRV_MAX_CAPABILITIES);
        spirv->capabilities[spirv->capability_count++] = rp_spirv_operand(instruction, 0);
        return RP_OK;
    case OP_ENTRY_POINT: return offer_entry(module, instruction, code->entry, spirv);
    case OP_EXECUTION_MODE:
    case OP_EXECUTION_MODE_ID:
        if (rp_spirv_operand(instruction, 0) == module->entry &&
            (mode == MODE_LOCAL_SIZE || mode == MODE_LOCAL_SIZE_ID))
            module->size_mode = instruction;
        return RP_OK;
    case OP_DECORATE:
    case OP_MEMBER_DECORATE: return decorate(module, instruction);
    default: return define(module, instruction);
    }
}

// This check catches a module that was cut short between two instructions.
static rp_status check_functions(const rp_spirv_module *module)
{
    bool inside = false;
    bool has_memory_model = false;
    rp_spirv_instruction instruction;
    for (size_t position = 0; rp_spirv_next(module, &position, &instruction);) {
        has_memory_model |= instruction.op == OP_MEMORY_MODEL;
        if (instruction.op == (inside ? OP_FUNCTION : OP_FUNCTION_END))
            return malformed("its functions do not begin and end in turn");
        inside ^= instruction.op == OP_FUNCTION || instruction.op == OP_FUNCTION_END;

        bool calls = instruction.op == OP_FUNCTION_CALL;
        if ((calls || instruction.op == OP_ENTRY_POINT) &&
            rp_spirv_operand_id(module, instruction, calls ? 2 : 1)->definition.op != OP_FUNCTION)
            return malformed("a function that it names is missing");
    }
    if (inside)
        return malformed("it ends inside a function");
    return has_memory_model ? RP_OK : malformed("it has no memory model");
}

rp_status rp_spirv_index(rp_spirv_module *module, const rp_kernel_code *code, rp_spirv *spirv)
{
    RP_TRY(read_header(module, code, spirv));
    size_t position = 0;
    rp_spirv_instruction instruction;
    while (rp_spirv_next(module, &position, &instruction))
        RP_TRY(index_instruction(module, instruction, code, spirv));
    if (SPIRV_HEADER_WORDS + position != module->word_count)
        return malformed("the instruction at word %zu has an impossible length",
                         SPIRV_HEADER_WORDS + position);
    RP_TRY(check_functions(module));
    if (!spirv->entry)
        return rp_fail(RP_ERROR_FORMAT, "it has no compute entry point%s%s",
                       code->entry ? " named " : "", code->entry ? code->entry : "");
    return RP_OK;
}

bool rp_spirv_apply(uint32_t op, const uint32_t in[3], uint32_t *out)
{
    int64_t a = (int32_t)in[0];
    int64_t b = (int32_t)in[1];
    if (!b && op >= OP_UDIV && op <= OP_SMOD)
        return false;
    switch (op) {
    case OP_BITCAST: *out = in[0]; break;
    case OP_NOT: *out = ~in[0]; break;
    case OP_SNEGATE: *out = 0 - in[0]; break;
    case OP_IADD: *out = in[0] + in[1]; break;
    case OP_ISUB: *out = in[0] - in[1]; break;
    case OP_IMUL: *out = in[0] * in[1]; break;
    case OP_UDIV: *out = in[0] / in[1]; break;
    case OP_SDIV: *out = (uint32_t)(a / b); break;
    case OP_UMOD: *out = in[0] % in[1]; break;
    case OP_SMOD: *out = (uint32_t)((a % b + b) % b); break;
    case OP_LOGICAL_EQUAL: *out = !a == !b; break;
    case OP_LOGICAL_NOT_EQUAL: *out = !a != !b; break;
    case OP_LOGICAL_OR: *out = a || b; break;
    case OP_LOGICAL_AND: *out = a && b; break;
    case OP_LOGICAL_NOT: *out = !a; break;
    case OP_SELECT: *out = a ? in[1] : in[2]; break;
    case OP_IEQUAL: *out = a == b; break;
    case OP_INOT_EQUAL: *out = a != b; break;
    case OP_UGREATER: *out = in[0] > in[1]; break;
    case OP_SGREATER: *out = a > b; break;
    case OP_UGREATER_EQUAL: *out = in[0] >= in[1]; break;
    case OP_SGREATER_EQUAL: *out = a >= b; break;
    case OP_ULESS: *out = in[0] < in[1]; break;
    case OP_SLESS: *out = a < b; break;
    case OP_ULESS_EQUAL: *out = in[0] <= in[1]; break;
    case OP_SLESS_EQUAL: *out = a <= b; break;
    case OP_SHIFT_RIGHT_LOGICAL: *out = in[0] >> (b & 31); break;
    case OP_SHIFT_RIGHT_ARITHMETIC: *out = (uint32_t)(a >> (b & 31)); break;
    case OP_SHIFT_LEFT: *out = in[0] << (b & 31); break;
    case OP_BITWISE_OR: *out = in[0] | in[1]; break;
    case OP_BITWISE_XOR: *out = in[0] ^ in[1]; break;
    case OP_BITWISE_AND: *out = in[0] & in[1]; break;
    default: return false;
    }
    return true;
}

static void evaluate_operation(const rp_spirv_module *module, rp_spirv_id *id)
{
    rp_spirv_instruction definition = id->definition;
    uint32_t op = rp_spirv_operand(definition, 2);
    if (op == OP_COMPOSITE_EXTRACT) {
        rp_spirv_instruction whole = rp_spirv_operand_id(module, definition, 3)->definition;
        const rp_spirv_id *part =
            rp_spirv_operand_id(module, whole, 2 + rp_spirv_operand(definition, 4));
        id->is_known = whole.op != OP_SPEC_CONSTANT_OP && part->is_known;
        id->value = part->value;
        return;
    }
    uint32_t in[3] = {0};
    for (uint32_t i = 0; i < RP_COUNT_OF(in) && 3 + i < definition.count; i++) {
        const rp_spirv_id *operand = rp_spirv_operand_id(module, definition, 3 + i);
        if (!operand->is_known)
            return;
        in[i] = operand->value;
    }
    id->is_known = rp_spirv_apply(op, in, &id->value);
}

static void evaluate_literal(const rp_spirv *spirv, rp_spirv_id *id)
{
    uint32_t op = id->definition.op;
    id->is_known = true;
    id->value = op == OP_CONSTANT_TRUE || op == OP_SPEC_CONSTANT_TRUE
                    ? 1
                    : rp_spirv_operand(id->definition, 2);
    for (uint32_t i = 0; id->has_spec_id && i < spirv->constant_count; i++) {
        if (spirv->constants[i].id == id->spec_id)
            id->value = spirv->constants[i].value;
    }
}

static uint32_t saturated(uint64_t size)
{
    return (uint32_t)RP_MIN(size, UINT32_MAX);
}

static void measure_struct(const rp_spirv_module *module, rp_spirv_id *id)
{
    uint64_t size = 0;
    for (uint32_t i = 1; i < id->definition.count; i++) {
        const rp_spirv_id *member = rp_spirv_operand_id(module, id->definition, i);
        size += member->size;
        id->alignment = RP_MAX(id->alignment, member->alignment);
    }
    if (id->has_offsets)
        size = (uint64_t)id->last_offset +
               rp_spirv_operand_id(module, id->definition, 1 + id->last_member)->size;
    id->size = saturated(size);
}

rp_dtype rp_spirv_scalar_type(const rp_spirv_module *module, rp_spirv_instruction type)
{
    static const rp_dtype floats[] = {[2] = RP_FLOAT16, [4] = RP_FLOAT32, [8] = RP_FLOAT64};
    static const rp_dtype integers[][2] = {[1] = {RP_UINT8, RP_INT8},
                                           [2] = {RP_UINT16, RP_INT16},
                                           [4] = {RP_UINT32, RP_INT32},
                                           [8] = {RP_UINT64, RP_INT64}};
    uint32_t bytes = rp_spirv_operand(type, 1) / 8;
    bytes = bytes < RP_COUNT_OF(floats) ? bytes : 0;
    switch (type.op) {
    case OP_TYPE_BOOL: return RP_UINT32;
    case OP_TYPE_INT: return integers[bytes][rp_spirv_operand(type, 2) != 0];
    case OP_TYPE_FLOAT: // A further operand names an encoding that is not IEEE's.
        return type.count > 2 ? RP_DTYPE_UNKNOWN : floats[bytes];
    case OP_TYPE_VECTOR:
    case OP_TYPE_MATRIX:
    case OP_TYPE_ARRAY:
    case OP_TYPE_RUNTIME_ARRAY: return rp_spirv_operand_id(module, type, 1)->scalar;
    default: return RP_DTYPE_UNKNOWN;
    }
}

static rp_status evaluate(const rp_spirv_module *module, const rp_spirv *spirv, rp_spirv_id *id)
{
    rp_spirv_instruction definition = id->definition;
    const rp_spirv_id *element = rp_spirv_operand_id(module, definition, 1);
    const rp_spirv_id *length = rp_spirv_operand_id(module, definition, 2);
    uint64_t count = rp_spirv_operand(definition, 2);
    id->scalar = rp_spirv_scalar_type(module, definition);
    switch (definition.op) {
    case OP_TYPE_BOOL: id->size = id->alignment = sizeof(uint32_t); break;
    case OP_TYPE_INT:
    case OP_TYPE_FLOAT: id->size = id->alignment = rp_spirv_operand(definition, 1) / 8; break;
    case OP_TYPE_VECTOR:
        id->size = saturated(count * element->size);
        id->alignment = element->alignment;
        break;
    case OP_TYPE_MATRIX: // A column of three takes the room of four.
        id->size = saturated(count * RP_ROUND_UP(element->size, RP_MAX(2 * element->alignment, 1)));
        id->alignment = element->alignment;
        break;
    case OP_TYPE_ARRAY:
        if (length->is_known && (int32_t)length->value < 1)
            return rp_fail(RP_ERROR_ARGUMENT, "an array has %d elements", (int32_t)length->value);
        id->size = saturated((uint64_t)length->value * (id->stride ? id->stride : element->size));
        id->alignment = element->alignment;
        break;
    case OP_TYPE_STRUCT: measure_struct(module, id); break;
    case OP_CONSTANT_TRUE:
    case OP_CONSTANT_FALSE:
    case OP_CONSTANT:
    case OP_SPEC_CONSTANT_TRUE:
    case OP_SPEC_CONSTANT_FALSE:
    case OP_SPEC_CONSTANT: evaluate_literal(spirv, id); break;
    case OP_SPEC_CONSTANT_OP: evaluate_operation(module, id); break;
    default: break;
    }
    return RP_OK;
}

// A type or constant is defined before it is used, so one pass needs no recursion.
rp_status rp_spirv_evaluate(rp_spirv_module *module, const rp_spirv *spirv)
{
    rp_spirv_instruction instruction;
    for (size_t position = 0; rp_spirv_next(module, &position, &instruction);) {
        int result = result_operand(instruction.op);
        if (result >= 0)
            RP_TRY(evaluate(module, spirv, &module->ids[instruction.operands[result]]));
    }
    return RP_OK;
}
