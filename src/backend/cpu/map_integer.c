// Maps in the integer domain: masks, indices and casts.
#include <string.h>

#include "backend/cpu/tiles.h"
#include "backend/reference/reference.h"
#include "base/dtype.h"

enum {
    TILE_CAPACITY = 256
};

typedef struct workspace {
    int64_t slots[RP_PROGRAM_REGISTERS + RP_PROGRAM_MAX_CONSTANTS][TILE_CAPACITY];
    int64_t raw[TILE_CAPACITY];
} workspace;

#define EACH(expression)               \
    for (size_t i = 0; i < count; i++) \
        (expression);                  \
    break

static void widen(rp_dtype dtype, const void *in, int64_t *out, size_t count)
{
    switch (dtype) {
    case RP_BOOL:
    case RP_UINT8: EACH(out[i] = ((const uint8_t *)in)[i]);
    case RP_INT8: EACH(out[i] = (int64_t)((const int8_t *)in)[i]);
    case RP_INT32: EACH(out[i] = ((const int32_t *)in)[i]);
    case RP_INT64: memcpy(out, in, count * sizeof *out); break;
    default: EACH(out[i] = rp_load_integer(dtype, in, (int64_t)i));
    }
}

static void narrow(rp_dtype dtype, const int64_t *in, void *out, size_t count)
{
    switch (dtype) {
    case RP_BOOL: EACH(((uint8_t *)out)[i] = in[i] != 0);
    case RP_INT8:
    case RP_UINT8: EACH(((uint8_t *)out)[i] = (uint8_t)in[i]);
    case RP_INT32: EACH(((uint32_t *)out)[i] = (uint32_t)in[i]);
    case RP_INT64: memcpy(out, in, count * sizeof *in); break;
    case RP_FLOAT32: EACH(((float *)out)[i] = (float)in[i]);
    default: EACH(rp_store_integer(dtype, out, (int64_t)i, in[i]));
    }
}

static void sweep(const rp_step *step, workspace *space, size_t count)
{
    int arity = rp_op_arity(step->op);
    const int64_t *a = space->slots[step->operands[0]];
    const int64_t *b = arity > 1 ? space->slots[step->operands[1]] : a;
    const int64_t *c = arity > 2 ? space->slots[step->operands[2]] : a;
    int64_t *out = space->slots[step->target];
    switch (step->op) {
    case RP_OP_MOVE: EACH(out[i] = a[i]);
    case RP_OP_NOT: EACH(out[i] = !a[i]);
    case RP_OP_ADD: EACH(out[i] = (int64_t)((uint64_t)a[i] + (uint64_t)b[i]));
    case RP_OP_SUB: EACH(out[i] = (int64_t)((uint64_t)a[i] - (uint64_t)b[i]));
    case RP_OP_MUL: EACH(out[i] = (int64_t)((uint64_t)a[i] * (uint64_t)b[i]));
    case RP_OP_MIN: EACH(out[i] = RP_MIN(a[i], b[i]));
    case RP_OP_MAX: EACH(out[i] = RP_MAX(a[i], b[i]));
    case RP_OP_EQUAL: EACH(out[i] = a[i] == b[i]);
    case RP_OP_LESS: EACH(out[i] = a[i] < b[i]);
    case RP_OP_LESS_EQUAL: EACH(out[i] = a[i] <= b[i]);
    case RP_OP_BIT_AND: EACH(out[i] = a[i] & b[i]);
    case RP_OP_BIT_OR: EACH(out[i] = a[i] | b[i]);
    case RP_OP_CLAMP: EACH(out[i] = RP_CLAMP(a[i], b[i], c[i]));
    case RP_OP_SELECT: EACH(out[i] = a[i] ? b[i] : c[i]);
    default: EACH(out[i] = rp_reference_integer_op(step->op, a[i], b[i], c[i]));
    }
}

static void map_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_tiling *tiling = step->state;
    const rp_program *program = &step->node->program;
    workspace *space = (workspace *)step->scratch + thread;
    for (int c = 0; c < program->constant_count; c++)
        for (size_t i = 0; i < tiling->box[0] * tiling->box[1] * tiling->box[2]; i++)
            space->slots[RP_PROGRAM_REGISTERS + c][i] = program->constants[c].integer;

    for (size_t index = first; index < end; index++) {
        rp_tile tile = rp_tiling_at(tiling, step, index);
        for (int i = 1; i < tiling->operand_count; i++)
            widen(tiling->dtypes[i], rp_tile_read(tiling, &tile, i, space->raw),
                  space->slots[i - 1], tile.count);
        for (int i = 0; i < program->step_count; i++)
            sweep(&program->steps[i], space, tile.count);
        narrow(tiling->dtypes[0], space->slots[rp_program_result(program)], space->raw, tile.count);
        rp_tile_write(tiling, &tile, space->raw);
    }
}

static bool applies(const rp_host_step *step)
{
    return step->node->program.domain == RP_DOMAIN_INTEGER;
}

static rp_status prepare(rp_host_step *step)
{
    rp_scratch_private(step, sizeof(workspace));
    return rp_tiling_prepare(step, TILE_CAPACITY);
}

static rp_status run(const rp_host_step *step)
{
    const rp_tiling *tiling = step->state;
    rp_step_share(step, map_tiles, tiling->count,
                  TILE_CAPACITY * (2.0 + step->node->program.step_count));
    return RP_OK;
}

const rp_host_kernel rp_cpu_map_integer = {"map_integer", RP_PRIMITIVE_MAP, applies,
                                           NULL,          prepare,          run};
