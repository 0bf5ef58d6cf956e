// A chain of maps from one or two bytes to a byte, run as a lookup in a table of every answer. A
// quantised model's sums, products and activations are such chains, and would otherwise take many
// steps.
#include <stdalign.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/ops/map_integer.h"
#include "backend/cpu/support/epilogue.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/tiles.h"

enum {
    MOST_MEMBERS = 8,
    MOST_SOURCES = 2,
    BYTES = 256,
    TILE_CAPACITY = 8192,
    RUNS_TO_REPAY = 32, // Filling the table may take as long as this many runs without it.
};

_Static_assert((int)RP_INTEGER_SLOT_LENGTH >= BYTES, "a row of the table is one sweep");

static const double lookup_cycles = 1.5;

// Where each member's inputs come from. An origin below MOST_SOURCES is one of the group's own
// inputs, its sources; origin MOST_SOURCES + i is the output of member i.
typedef struct wiring {
    rp_view sources[MOST_SOURCES];
    int source_count;
    int8_t origins[MOST_MEMBERS][RP_PROGRAM_MAX_INPUTS];
} wiring;

static bool is_byte(const rp_host_step *step, const rp_view *view)
{
    return rp_step_dtype(step, view) == RP_INT8 || rp_step_dtype(step, view) == RP_UINT8;
}

// Returns the origin of a member's input, and adds it to the sources if it is new. Returns -1 if it
// is only a part of what a member wrote, or is a source that is not bytes or is one too many.
static int origin_of(wiring *wires, const rp_host_step *members, size_t count, const rp_view *view)
{
    for (size_t i = count; i-- > 0;) {
        if (members[i].node->output.value == view->value)
            return rp_view_equal(&members[i].node->output, view) ? MOST_SOURCES + (int)i : -1;
    }
    int i = 0;
    while (i < wires->source_count && !rp_view_equal(&wires->sources[i], view))
        i++;
    if (i == MOST_SOURCES || !is_byte(members, view))
        return -1;
    wires->sources[i] = *view;
    wires->source_count = RP_MAX(wires->source_count, i + 1);
    return i;
}

static bool wire_member(wiring *wires, const rp_host_step *members, size_t index)
{
    const rp_node *node = members[index].node;
    const rp_host_algorithm *algorithm = members[index].algorithm;
    if ((algorithm != &rp_cpu_map_float && algorithm != &rp_cpu_map_integer) ||
        !rp_shape_equal(&node->output.shape, &members->node->output.shape))
        return false;
    for (int i = 0; i < rp_map_input_count(node); i++) {
        wires->origins[index][i] = (int8_t)origin_of(wires, members, index, &node->inputs[i]);
        if (wires->origins[index][i] < 0)
            return false;
    }
    return true;
}

static double element_cycles(const rp_host_step *step)
{
    const rp_program *program = &step->node->program;
    double sweeps = program->step_count + 2 * (rp_map_input_count(step->node) + 1);
    return sweeps * (program->domain == RP_DOMAIN_INTEGER ? 4 : 1.25) /
           (double)rp_cpu_of(step)->simd->lanes;
}

static size_t table_size(const wiring *wires)
{
    return wires->source_count == 2 ? BYTES * BYTES : BYTES;
}

static size_t take(rp_host_step *first, size_t most)
{
    wiring wires = {0};
    size_t taken = 0, needed_until = 0;
    double cycles = 0;
    for (size_t i = 0; i < RP_MIN(most, MOST_MEMBERS) && wire_member(&wires, first, i); i++) {
        const rp_view *output = &first[i].node->output;
        cycles += element_cycles(&first[i]);
        if (needed_until <= i && is_byte(first, output) && cycles > lookup_cycles &&
            wires.source_count &&
            rp_view_count(output) >= (int64_t)table_size(&wires) / RUNS_TO_REPAY)
            taken = i + 1;
        if (first[i].reach >= MOST_MEMBERS)
            break;
        needed_until = RP_MAX(needed_until, i + first[i].reach);
    }
    return taken;
}

// For each origin, 256 elements of any type.
typedef struct workspace {
    alignas(int64_t) uint8_t values[MOST_SOURCES + MOST_MEMBERS][BYTES * sizeof(int64_t)];
    float floats[RP_PROGRAM_MAX_INPUTS][BYTES];
    rp_integer_slots integers;
} workspace;

static void evaluate(const rp_host_step *step, const void *const *inputs, void *out,
                     workspace *space)
{
    const rp_node *node = step->node;
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    int count = rp_map_input_count(node);
    rp_dtype dtypes[RP_TILING_MAX_OPERANDS] = {rp_step_dtype(step, &node->output)};
    for (int i = 0; i < count; i++)
        dtypes[i + 1] = rp_step_dtype(step, &node->inputs[i]);
    if (node->program.domain == RP_DOMAIN_INTEGER) {
        rp_integer_slots_fill(&space->integers, &node->program, BYTES);
        for (int i = 0; i < count; i++)
            cpu->integer->widen(dtypes[i + 1], inputs[i], space->integers.slots[i], BYTES);
        cpu->integer->narrow(
            dtypes[0], rp_integer_slots_run(&space->integers, cpu->integer, &node->program, BYTES),
            out, BYTES);
        return;
    }
    for (int i = 0; i < count; i++)
        cpu->simd->to_float(dtypes[i + 1], inputs[i], space->floats[i], BYTES);
    rp_vector_program program = rp_vector_program_of(&node->program, count);
    const float *floats[] = {space->floats[0], space->floats[1], space->floats[2]};
    cpu->simd->evaluate(&program, floats, space->floats[0], BYTES);
    cpu->simd->from_float(dtypes[0], space->floats[0], out, BYTES);
}

// The table's index is the first source's byte, plus 256 times the second's.
static void fill_table(const rp_host_step *group, const wiring *wires, workspace *space)
{
    for (size_t i = 0; i < BYTES; i++)
        space->values[0][i] = (uint8_t)i;
    for (size_t row = 0; row < table_size(wires) / BYTES; row++) {
        memset(space->values[1], (int)row, BYTES);
        for (size_t m = 0; m < group->member_count; m++) {
            const int8_t *origins = wires->origins[m];
            const void *inputs[] = {space->values[origins[0]], space->values[origins[1]],
                                    space->values[origins[2]]};
            evaluate(&group->members[m], inputs, space->values[MOST_SOURCES + m], space);
        }
        memcpy((uint8_t *)group->packed + row * BYTES,
               space->values[MOST_SOURCES + group->member_count - 1], BYTES);
    }
}

static rp_hash key_of(const rp_host_step *group, const wiring *wires)
{
    rp_hash key = {0};
    rp_hash_text(&key, group->algorithm->name);
    rp_hash_bytes(&key, wires->origins, sizeof wires->origins);
    for (int i = 0; i < wires->source_count; i++)
        rp_hash_number(&key, rp_step_dtype(group, &wires->sources[i]));
    for (size_t m = 0; m < group->member_count; m++) {
        const rp_node *node = group->members[m].node;
        rp_hash_bytes(&key, &node->program, sizeof node->program);
        rp_hash_number(&key, rp_step_dtype(group, &node->output));
    }
    return key;
}

typedef struct lookup_plan {
    rp_tiling tiling;
    rp_node node; // One map that stands for the group.
} lookup_plan;

static rp_status share_table(rp_host_step *group, const wiring *wires)
{
    workspace *space = rp_alloc(1, sizeof *space);
    if (!space)
        return RP_ERROR_MEMORY;
    bool is_new;
    rp_status status =
        rp_host_share_packed(group, key_of(group, wires), table_size(wires), &is_new);
    if (status == RP_OK && is_new)
        fill_table(group, wires, space);
    rp_free(space);
    return status;
}

static rp_status prepare(rp_host_step *group)
{
    wiring wires = {0};
    for (size_t m = 0; m < group->member_count; m++)
        wire_member(&wires, group->members, m);
    lookup_plan *plan = group->state = rp_alloc(1, sizeof *plan);
    if (!plan)
        return RP_ERROR_MEMORY;
    plan->node = (rp_node){RP_PRIMITIVE_MAP, group->node->origin, .output = group->node->output};
    memcpy(plan->node.inputs, wires.sources, sizeof wires.sources);
    group->node = &plan->node;
    rp_tiling_cut(group, TILE_CAPACITY);
    plan->tiling.workspace = rp_scratch_private(group, (size_t)(MOST_SOURCES + 1) * TILE_CAPACITY);
    return share_table(group, &wires);
}

static void look_up_tiles(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *group = context;
    const rp_tiling *tiling = group->state;
    uint8_t(*buffers)[TILE_CAPACITY] = rp_scratch_at(group, tiling->workspace, thread);
    for (size_t index = first; index < end; index++) {
        rp_cpu_tile tile = rp_cpu_tile_at(group, index);
        const uint8_t *sources[MOST_SOURCES] = {NULL};
        for (int i = 1; i < tiling->operand_count; i++)
            sources[i - 1] = rp_cpu_tile_read(tiling, &tile, i, buffers[i]);
        uint8_t *out = rp_cpu_tile_target(tiling, &tile, buffers[0]);
        rp_cpu_of(group)->integer->look_up(group->packed, sources[0], sources[1], out, tile.count);
        rp_cpu_tile_write(tiling, &tile, out);
    }
}

static rp_status run(const rp_host_step *group)
{
    const lookup_plan *plan = group->state;
    rp_step_share(group, look_up_tiles, plan->tiling.count, TILE_CAPACITY * lookup_cycles);
    return RP_OK;
}

const rp_host_grouping rp_cpu_lookup = {take, {.name = "lookup", .prepare = prepare, .run = run}};
