#include "device/spirv/spirv.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/spirv/module.h"
#include "device/spirv/parameters.h"

// The dialect's prelude repeats the group size in three constants that can size arrays.
enum {
    DIALECT_GROUP_SIZE = RP_FIRST_RESERVED_CONSTANT + 3
};

// This table is indexed by SPIR-V's number for the format. The gaps are formats that no image of
// ours can have.
static const rp_pixel_format pixel_formats[] = {
    [1] = {RP_FLOAT32, 4},       [2] = {RP_FLOAT16, 4},      [3] = {RP_FLOAT32, 1},
    [4] = {RP_UINT8, 4, true},   [5] = {RP_INT8, 4, true},   [6] = {RP_FLOAT32, 2},
    [7] = {RP_FLOAT16, 2},       [9] = {RP_FLOAT16, 1},      [10] = {RP_UINT16, 4, true},
    [12] = {RP_UINT16, 2, true}, [13] = {RP_UINT8, 2, true}, [14] = {RP_UINT16, 1, true},
    [15] = {RP_UINT8, 1, true},  [16] = {RP_INT16, 4, true}, [17] = {RP_INT16, 2, true},
    [18] = {RP_INT8, 2, true},   [19] = {RP_INT16, 1, true}, [20] = {RP_INT8, 1, true},
    [21] = {RP_INT32, 4},        [22] = {RP_INT16, 4},       [23] = {RP_INT8, 4},
    [24] = {RP_INT32, 1},        [25] = {RP_INT32, 2},       [26] = {RP_INT16, 2},
    [27] = {RP_INT8, 2},         [28] = {RP_INT16, 1},       [29] = {RP_INT8, 1},
    [30] = {RP_UINT32, 4},       [31] = {RP_UINT16, 4},      [32] = {RP_UINT8, 4},
    [33] = {RP_UINT32, 1},       [35] = {RP_UINT32, 2},      [36] = {RP_UINT16, 2},
    [37] = {RP_UINT8, 2},        [38] = {RP_UINT16, 1},      [39] = {RP_UINT8, 1},
};

static void specialise(rp_spirv *spirv, rp_spirv_constant constant)
{
    uint32_t i = 0;
    while (i < spirv->constant_count && spirv->constants[i].id != constant.id)
        i++;
    spirv->constants[i] = constant;
    spirv->constant_count = RP_MAX(spirv->constant_count, i + 1);
}

// The constant that gives the group's size on an axis, or NULL if that is a literal.
static const rp_spirv_id *group_constant(const rp_spirv_module *module, uint32_t axis)
{
    if (module->size_constant)
        return rp_spirv_operand_id(module, module->ids[module->size_constant].definition, 2 + axis);
    if (module->size_mode.op == OP_EXECUTION_MODE_ID)
        return rp_spirv_operand_id(module, module->size_mode, 2 + axis);
    return NULL;
}

static bool is_dialect(const rp_spirv_module *module)
{
    const rp_spirv_id *x = group_constant(module, 0);
    return x && x->has_spec_id && x->spec_id == RP_FIRST_RESERVED_CONSTANT;
}

static rp_status set_constants(const rp_spirv_module *module, const rp_kernel_options *options,
                               rp_spirv *spirv)
{
    for (uint32_t i = 0; i < module->bound; i++) {
        const rp_spirv_id *id = &module->ids[i];
        if (!id->has_spec_id || id->spec_id >= RP_FIRST_RESERVED_CONSTANT)
            continue;
        if (id->spec_id >= options->constant_count) {
            // The dialect's constants have no defaults, as OpenCL could not follow them.
            if (is_dialect(module))
                return rp_fail(RP_ERROR_ARGUMENT, "it has a constant %u, but %zu were given",
                               id->spec_id, options->constant_count);
            continue;
        }
        rp_spirv_instruction type = rp_spirv_operand_id(module, id->definition, 0)->definition;
        uint32_t bits = type.op == OP_TYPE_BOOL ? 32 : rp_spirv_operand(type, 1);
        if (bits > 32)
            return rp_fail(RP_ERROR_UNSUPPORTED,
                           "constant %u has %u bits, but can be given only 32", id->spec_id, bits);
        rp_spirv_constant constant = {.id = id->spec_id, .size = bits / 8};
        rp_dtype declared = rp_spirv_scalar_type(module, type);
        if (!rp_kernel_convert_constant(options, id->spec_id, declared, &constant.value))
            return rp_fail(RP_ERROR_ARGUMENT,
                           "constant %u is declared as %s, so it needs a whole number that fits",
                           id->spec_id, rp_dtype_name(declared));
        specialise(spirv, constant);
    }
    return RP_OK;
}

static void set_group(const rp_spirv_module *module, const uint32_t size[3], rp_spirv *spirv)
{
    for (uint32_t axis = 0; axis < 3; axis++) {
        const rp_spirv_id *id = group_constant(module, axis);
        if (id && id->has_spec_id)
            specialise(spirv, (rp_spirv_constant){id->spec_id, sizeof *size, size[axis]});
        if (is_dialect(module))
            specialise(spirv,
                       (rp_spirv_constant){DIALECT_GROUP_SIZE + axis, sizeof *size, size[axis]});
    }
}

static uint8_t declared_access(const rp_spirv_id *variable, const rp_spirv_id *type)
{
    uint32_t members = type->definition.op == OP_TYPE_STRUCT ? type->definition.count - 1 : 1;
    if (variable->non_writable || type->non_writable >= members)
        return RP_ACCESS_READ;
    if (variable->non_readable || type->non_readable >= members)
        return RP_ACCESS_WRITE;
    return RP_ACCESS_READ | RP_ACCESS_WRITE;
}

static rp_status read_image(rp_spirv_instruction type, rp_pixel_format *out_format)
{
    if (rp_spirv_operand(type, 2) != DIM_2D || rp_spirv_operand(type, 4) ||
        rp_spirv_operand(type, 5) || rp_spirv_operand(type, 6) != IMAGE_IS_STORAGE)
        return rp_fail(RP_ERROR_UNSUPPORTED, "only plain 2-D storage images can be bound");
    uint32_t format = rp_spirv_operand(type, 7);
    if (format >= RP_COUNT_OF(pixel_formats) || (format && !pixel_formats[format].dtype))
        return rp_fail(RP_ERROR_UNSUPPORTED, "no image has SPIR-V's format %u", format);
    *out_format = pixel_formats[format];
    return RP_OK;
}

// Gives the scalar type of a block whose only member is made of one type, as a plain array is.
static rp_dtype buffer_type(const rp_spirv_module *module, rp_spirv_instruction block)
{
    bool is_plain = block.op == OP_TYPE_STRUCT && block.count == 2;
    return is_plain ? rp_spirv_operand_id(module, block, 1)->scalar : RP_DTYPE_UNKNOWN;
}

static rp_status add_binding(const rp_spirv_module *module, const rp_spirv_id *variable,
                             const rp_spirv_id *type, uint32_t storage, rp_kernel *kernel)
{
    uint32_t binding = variable->binding;
    if (variable->set)
        return rp_fail(RP_ERROR_UNSUPPORTED, "it is in set %u, but must be in set 0",
                       variable->set);
    if (binding >= RP_MAX_BINDINGS)
        return rp_fail(RP_ERROR_LIMIT, "a kernel may have %d bindings", RP_MAX_BINDINGS);

    uint8_t access = declared_access(variable, type);
    if (type->definition.op == OP_TYPE_IMAGE) {
        RP_TRY(read_image(type->definition, &kernel->formats[binding]));
        access |= RP_ACCESS_IMAGE;
    } else if (type->definition.op != OP_TYPE_STRUCT ||
               (storage != STORAGE_STORAGE_BUFFER && !type->is_buffer_block)) {
        return rp_fail(RP_ERROR_UNSUPPORTED, "it must be one storage buffer or storage image, not "
                                             "a uniform block, a sampler or an array");
    }

    uint8_t *known = &kernel->info.access[binding];
    if (*known && (*known ^ access) & RP_ACCESS_IMAGE)
        return rp_fail(RP_ERROR_FORMAT, "it is declared as both a buffer and an image");
    uint8_t *scalar = &kernel->info.binding_types[binding];
    rp_dtype declared = buffer_type(module, type->definition);
    *scalar = !*known || *scalar == declared ? declared : RP_DTYPE_UNKNOWN;
    *known |= access;
    kernel->info.binding_count = RP_MAX(kernel->info.binding_count, binding + 1);
    return RP_OK;
}

static rp_status add_variable(const rp_spirv_module *module, const rp_spirv_id *variable,
                              rp_kernel *kernel)
{
    rp_kernel_info *info = &kernel->info;
    rp_spirv_instruction pointer = rp_spirv_operand_id(module, variable->definition, 0)->definition;
    if (pointer.op != OP_TYPE_POINTER)
        return rp_fail(RP_ERROR_FORMAT, "malformed SPIR-V: a variable's type is not a pointer");
    const rp_spirv_id *type = rp_spirv_operand_id(module, pointer, 2);
    uint32_t storage = rp_spirv_operand(variable->definition, 2);

    if (storage == STORAGE_WORKGROUP) {
        info->shared_bytes += RP_MIN(type->size, UINT32_MAX - info->shared_bytes);
    } else if (storage == STORAGE_PUSH_CONSTANT) {
        info->parameter_bytes = RP_MAX(info->parameter_bytes, type->size);
        kernel->parameter_alignment = RP_MAX(type->alignment, RP_WORD_BYTES);
        rp_spirv_list_parameters(module, type, info->parameter_types);
    } else if (storage == STORAGE_UNIFORM_CONSTANT || storage == STORAGE_UNIFORM ||
               storage == STORAGE_STORAGE_BUFFER) {
        if (!variable->has_binding)
            return rp_fail(RP_ERROR_FORMAT, "malformed SPIR-V: a resource has no binding");
        rp_status status = add_binding(module, variable, type, storage, kernel);
        if (status != RP_OK)
            return rp_fail_within(status, "binding %u", variable->binding);
    }
    return RP_OK;
}

static rp_status read_interface(rp_spirv_module *module, const rp_kernel_options *options,
                                rp_kernel *kernel, rp_spirv *spirv)
{
    uint32_t *group_size = kernel->info.group_size;
    rp_kernel_choose_group(kernel->device, options, group_size);
    RP_TRY(set_constants(module, options, spirv));
    if (rp_kernel_asks_for_group(options) || is_dialect(module))
        set_group(module, group_size, spirv);
    RP_TRY(rp_spirv_evaluate(module, spirv));

    uint32_t declared[3];
    for (uint32_t axis = 0; axis < 3; axis++) {
        const rp_spirv_id *id = group_constant(module, axis);
        declared[axis] = id ? id->value : rp_spirv_operand(module->size_mode, 2 + axis);
    }
    RP_TRY(rp_kernel_fix_group(options, declared, group_size));

    for (uint32_t i = 0; i < module->bound; i++) {
        if (module->ids[i].definition.op == OP_VARIABLE)
            RP_TRY(add_variable(module, &module->ids[i], kernel));
    }
    return RP_OK;
}

rp_status rp_spirv_read(const rp_compilation *compilation, rp_kernel *kernel, rp_spirv *spirv)
{
    rp_spirv_module module = {0};
    rp_status status = rp_spirv_index(&module, compilation->code, spirv);
    if (status == RP_OK)
        status = read_interface(&module, &compilation->options, kernel, spirv);
    rp_free(module.ids);
    return status;
}
