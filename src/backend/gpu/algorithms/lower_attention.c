// The algorithms for attention and rotate: see kernels/attention.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/window.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    // A subgroup holds at most this many matrices of results, and an invocation this many vec4s for
    // each query.
    MOST_RESULTS = 8,
    MOST_BOARD_RESULTS = 2, // With more vec4s than this, a Pi spills the kernel for single queries.
    // An invocation prefetches at most this many vec4s or octets of the keys, and as many of the
    // values.
    MOST_HELD = 16,
    // The tiled kernel needs about this many registers besides its sums, if it does not prefetch.
    WORKING_REGISTERS = 40,
    MOST_SINGLE_QUERIES = 16, // With more in a matrix, the queries had better share their loads.
    FEWEST_SPLIT_KEYS = 16,
    SMALL_GROUP_SIZE = 64,
};

// These costs are fitted to the times on a Hopper GPU.
typedef struct costs {
    double score;              // The operations for each score.
    double block_waits, waits; // The waits for memory in each block, and outside the blocks.
} costs;

static const costs shared_costs = {14, 2, 1}, fragment_costs = {10, 1, 5};

// A block is what a group works on at once. The sizes count elements.
typedef struct block {
    uint32_t group_size;
    int64_t queries, keys;
    int64_t key_size, value_size; // These include the padding.
    int64_t width;                // The elements that one load fetches.
    int64_t shared_bytes;
} block;

static int64_t size_of(const rp_gpu_job *job, rp_attention_operand operand)
{
    return job->node->inputs[operand].shape.dims[3];
}

static double fetches_of(const block *b, int64_t size)
{
    return ceil((double)(b->keys * size) / (double)(b->width * b->group_size));
}

static bool has_mask(const rp_gpu_job *job)
{
    return job->node->inputs[RP_ATTENTION_MASK].value;
}

static bool can_read_mask(const rp_gpu_job *job)
{
    const rp_view *mask = &job->node->inputs[RP_ATTENTION_MASK];
    return !mask->value || (job->traits->bindings >= MOST_BINDINGS &&
                            rp_dtype_size(rp_gpu_job_dtype(job, mask)) <= sizeof(uint32_t));
}

static bool fits(const rp_gpu_job *job, const block *b)
{
    return can_read_mask(job) && b->group_size <= job->traits->group_size &&
           b->shared_bytes <= job->traits->shared_bytes &&
           fetches_of(b, RP_MAX(b->key_size, b->value_size)) <= MOST_HELD;
}

// The kernels on cooperative matrices have the mask's binding even where there is no mask.
static bool has_matrices(const rp_gpu_job *job)
{
    return job->traits->matrix.m && job->traits->bindings >= MOST_BINDINGS;
}

static uint32_t alignment_of(const rp_view *view)
{
    return rp_gpu_alignment_of(view, view->shape.dims[3]);
}

static rp_gpu_launch begin_attention(rp_gpu_job *job, const rp_gpu_code *kernel, const block *b)
{
    const rp_node *node = job->node;
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, b->group_size);
    const rp_view *queries = &node->inputs[RP_ATTENTION_QUERIES];
    const rp_view *keys = &node->inputs[RP_ATTENTION_KEYS];
    const rp_view *values = &node->inputs[RP_ATTENTION_VALUES];
    const rp_view *mask = &node->inputs[RP_ATTENTION_MASK];

    rp_gpu_attention_push *push = &launch.push.attention;
    push->heads = (int)node->output.shape.dims[1];
    push->query_count = (int)node->output.shape.dims[2];
    push->key_count = (int)keys->shape.dims[2];
    push->query_view = rp_gpu_job_bind_strided(job, &launch, BINDING_QUERIES, queries);
    push->key_view = rp_gpu_job_bind_strided(job, &launch, BINDING_KEYS, keys);
    push->value_view = rp_gpu_job_bind_strided(job, &launch, BINDING_VALUES, values);
    push->mask_view = rp_gpu_job_bind_strided(job, &launch, BINDING_MASK, mask);
    push->result_view = rp_gpu_job_bind_strided(job, &launch, BINDING_OUTPUT, &node->output);

    // Queries with ranges are never halves, so they need only be whole vec4s.
    uint32_t query_alignment = alignment_of(queries);
    if (rp_attention_has_ranges(node) && query_alignment == 4)
        query_alignment = 8;
    rp_gpu_attention_constants *constants = &launch.variant.constants.attention;
    *constants = (rp_gpu_attention_constants){
        .tile = job->tile,
        .key_size = (uint32_t)keys->shape.dims[3],
        .value_size = (uint32_t)values->shape.dims[3],
        .mask_step = (uint32_t)rp_gpu_stride(mask, 3),
        .alignment = RP_MIN(query_alignment, RP_MIN(alignment_of(keys), alignment_of(values))),
        .whole_vec4s = alignment_of(&node->output) > 1,
        .zeroes_nan = node->zeroes_nan,
        .has_ranges = rp_attention_has_ranges(node),
    };
    rp_gpu_job_set_program(job, &node->program, &constants->program, push->scalars);
    return launch;
}

// Adds the launch. `work` is what an invocation does to multiply one block.
static void add_blocks(rp_gpu_job *job, rp_gpu_launch *launch, const block *b, const costs *c,
                       rp_gpu_work work)
{
    const rp_view *keys = &job->node->inputs[RP_ATTENTION_KEYS];
    double blocks = ceil((double)keys->shape.dims[2] / (double)b->keys);
    double fetches = fetches_of(b, b->key_size) + fetches_of(b, b->value_size);
    double scores = (double)(b->queries * b->keys) / b->group_size;
    work.operations = 2 * SETUP_OPERATIONS +
                      blocks * (work.operations + fetches * FETCH_OPERATIONS + scores * c->score);
    work.matrix_operations *= blocks;
    work.bytes =
        blocks * fetches * (double)(b->width * (int64_t)rp_dtype_size(rp_gpu_job_dtype(job, keys)));
    work.shared_bytes = blocks * (work.shared_bytes + fetches * RP_GPU_VEC4_BYTES);
    work.waits = c->block_waits * blocks + c->waits;
    work.registers += 4 * fetches + scores;
    work.loops = blocks * (work.loops + 2 * fetches + scores);

    const int64_t *dims = job->node->output.shape.dims;
    rp_gpu_job_add(job, launch, dims[0] * dims[1] * RP_DIV_UP(dims[2], b->queries), work);
}

bool rp_gpu_lower_attention_tiled(rp_gpu_job *job)
{
    const rp_gpu_tile *tile = &job->tile;
    int64_t key_vec4s = RP_DIV_UP(size_of(job, RP_ATTENTION_KEYS), 4);
    int64_t value_vec4s = RP_DIV_UP(size_of(job, RP_ATTENTION_VALUES), 4);
    int64_t own_vec4s = RP_DIV_UP(value_vec4s, tile->across);
    block b = {
        .group_size = tile->across * tile->down,
        .queries = (int64_t)tile->down * tile->own_rows,
        .keys = 4 * (int64_t)tile->across,
        .key_size = 4 * key_vec4s,
        .value_size = 4 * value_vec4s,
        .width = 4,
    };
    int64_t vec4s = b.queries * ((key_vec4s | 1) + (tile->across | 1)) +
                    b.keys * RP_MAX(key_vec4s | 1, value_vec4s);
    b.shared_bytes = vec4s * RP_GPU_VEC4_BYTES + b.queries * b.keys;
    bool spills =
        rp_gpu_has_few_registers(job->traits) &&
        WORKING_REGISTERS + 4 * own_vec4s * tile->own_rows > job->traits->budget.registers;
    if (own_vec4s > MOST_RESULTS || spills || !fits(job, &b))
        return false;

    rp_gpu_launch launch = begin_attention(
        job, has_mask(job) ? &rp_gpu_attention_tiled_code : &rp_gpu_unmasked_tiled_code, &b);
    double turns = (double)(key_vec4s + own_vec4s * tile->across), rows = tile->own_rows;
    rp_gpu_work work = {
        .operations = turns * (22 * rows + 8) + 2 * rows * tile->across,
        .shared_bytes = turns * (4 + rows) * RP_GPU_VEC4_BYTES,
        .registers = 16 + 4 * rows * (double)own_vec4s,
        .loops = turns * (5 + rows),
    };
    add_blocks(job, &launch, &b, &shared_costs, work);
    return true;
}

// Gives how many loads an invocation has in flight, where it has `loads` to make in each turn.
static uint32_t loads_in_flight(const rp_gpu_job *job, uint32_t most, int64_t loads)
{
    uint32_t count = RP_MIN(most, rp_gpu_has_few_registers(job->traits) ? 2 : MOST_HELD);
    while (count > 1 && count * loads > MOST_HELD)
        count /= 2;
    return count;
}

// Makes `launch` write its parts to scratch memory, and gives the launch that joins them.
static rp_gpu_launch divert_to_parts(rp_gpu_job *job, rp_gpu_launch *launch, int64_t lines)
{
    const rp_gpu_attention_constants *constants = &launch->variant.constants.attention;
    int64_t part_size = RP_ROUND_UP(constants->value_size, 4) + 4;
    rp_view parts = rp_gpu_job_add_scratch(job, RP_FLOAT32, RP_SHAPE(lines, job->parts, part_size));

    rp_gpu_launch join = rp_gpu_job_begin(job, &rp_gpu_attention_join_code, SMALL_GROUP_SIZE);
    rp_gpu_attention_push *push = &join.push.attention;
    *push = launch->push.attention;
    push->key_count = (int)lines;
    push->query_view = rp_gpu_job_bind_strided(job, &join, BINDING_PARTS, &parts);
    push->result_view = rp_gpu_job_bind_strided(job, &join, BINDING_OUTPUT, &job->node->output);
    join.variant.constants.attention = (rp_gpu_attention_constants){
        .tile = {.slices = (uint32_t)job->parts,
                 .own_depth = loads_in_flight(job, (uint32_t)job->parts, 2)},
        .value_size = constants->value_size,
        .whole_vec4s = constants->whole_vec4s,
        .zeroes_nan = constants->zeroes_nan,
        .has_ranges = constants->has_ranges,
    };
    launch->push.attention.result_view =
        rp_gpu_job_bind_strided(job, launch, BINDING_OUTPUT, &parts);
    return join;
}

static void add_join(rp_gpu_job *job, rp_gpu_launch *join, int64_t invocations)
{
    double parts = job->parts, turns = parts / join->variant.constants.attention.tile.own_depth;
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + FINISH_OPERATIONS + 40 * parts,
        .bytes = 2 * parts * RP_GPU_VEC4_BYTES,
        .waits = turns,
        .loops = turns,
    };
    rp_gpu_job_add(job, join, RP_DIV_UP(invocations, join->variant.group_size), work);
}

bool rp_gpu_lower_attention_single(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    rp_gpu_tile *tile = &job->tile;
    block b = {.group_size = RP_MIN(tile->across * tile->down, job->traits->group_size)};
    int64_t key_vec4s = RP_DIV_UP(size_of(job, RP_ATTENTION_KEYS), 4);
    int64_t value_vec4s = RP_DIV_UP(size_of(job, RP_ATTENTION_VALUES), 4);
    int64_t most_own = rp_gpu_has_few_registers(job->traits) ? MOST_BOARD_RESULTS : MOST_RESULTS;
    while (tile->across * most_own < value_vec4s && tile->across < b.group_size)
        tile->across *= 2;
    tile->across = RP_MIN(tile->across, b.group_size);
    tile->down = b.group_size / tile->across;
    tile->slices = (uint32_t)job->parts;
    int64_t own_vec4s = RP_DIV_UP(value_vec4s, tile->across);
    tile->own_depth = loads_in_flight(job, tile->across, own_vec4s);
    int64_t keys = RP_DIV_UP(node->inputs[RP_ATTENTION_KEYS].shape.dims[2], job->parts);
    // Where the queries are many, this is only the last resort for a node with ranges.
    bool has_few_queries = node->output.shape.dims[2] <= MOST_SINGLE_QUERIES;
    if (!can_read_mask(job) || !(has_few_queries || rp_attention_has_ranges(node)) ||
        own_vec4s > most_own ||
        (key_vec4s + 2 * (int64_t)b.group_size) * RP_GPU_VEC4_BYTES > job->traits->shared_bytes ||
        (job->parts > 1 && (!has_few_queries || keys < FEWEST_SPLIT_KEYS)))
        return false;

    rp_gpu_launch launch = begin_attention(
        job, has_mask(job) ? &rp_gpu_attention_single_code : &rp_gpu_unmasked_single_code, &b);
    int64_t lines = rp_shape_product(&node->output.shape, 0, 3);
    rp_gpu_launch join = job->parts > 1 ? divert_to_parts(job, &launch, lines) : launch;

    double blocks = ceil((double)keys / b.group_size), share = (double)keys / b.group_size;
    double loads = (double)(key_vec4s + own_vec4s * tile->across);
    double turns = ceil(((double)key_vec4s + tile->across) / tile->own_depth);
    rp_gpu_work work = {
        .operations = 2 * SETUP_OPERATIONS + (double)(tile->down * (16 + 5 * own_vec4s)) +
                      blocks * 30 + share * (loads * (FETCH_OPERATIONS + 4) + 12 * tile->across),
        .bytes = share * loads * RP_GPU_VEC4_BYTES,
        .shared_bytes = share * (double)key_vec4s * RP_GPU_VEC4_BYTES,
        .waits = 2 + blocks * turns,
        .registers = 4 * (double)(own_vec4s * (1 + tile->own_depth)),
        .loops = blocks * (turns + 1) + (double)(tile->down * (2 + own_vec4s)),
    };
    rp_gpu_job_add(job, &launch, lines * job->parts, work);
    if (job->parts > 1)
        add_join(job, &join, lines * value_vec4s);
    return true;
}

bool rp_gpu_lower_rotate(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *input = &node->inputs[RP_ROTATE_INPUT],
                  *angles = &node->inputs[RP_ROTATE_ANGLES];
    const int64_t *dims = input->shape.dims;
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_rotate_code, SMALL_GROUP_SIZE);
    rp_gpu_rotate_push *push = &launch.push.rotate;
    push->matrices = (int)(dims[0] * dims[1]);
    push->heads = (int)dims[1];
    push->row_count = (int)dims[2];
    push->output_rows = (int)node->output.shape.dims[2];
    push->input_view = rp_gpu_job_bind_strided(job, &launch, BINDING_INPUT, input);
    push->angle_view = rp_gpu_job_bind_strided(job, &launch, BINDING_ANGLES, angles);
    push->row_view =
        rp_gpu_job_bind_strided(job, &launch, BINDING_ROWS, &node->inputs[RP_ROTATE_ROWS]);
    push->output_view = rp_gpu_job_bind_strided(job, &launch, BINDING_OUTPUT, &node->output);
    launch.variant.constants.rotate = (rp_gpu_rotate_constants){
        (uint32_t)dims[3], angles->value ? (uint32_t)angles->shape.dims[3] / 2 : 0,
        node->interleaves};

    int64_t invocations = rp_shape_product(&input->shape, 0, 3) * RP_DIV_UP(dims[3], 4);
    rp_gpu_work work = {
        .operations = 2 * SETUP_OPERATIONS, .bytes = 4 * RP_GPU_VEC4_BYTES, .waits = 1};
    rp_gpu_job_add(job, &launch, RP_DIV_UP(invocations, launch.variant.group_size), work);
    return true;
}

// Describes the block of a kernel on cooperative matrices, except for its shared memory.
static block matrix_block(const rp_gpu_job *job)
{
    const rp_gpu_tile *tile = &job->tile;
    const rp_matrix_shape *matrix = &job->traits->matrix;
    return (block){
        .group_size = tile->across * tile->down * job->traits->subgroup_size,
        .queries = (int64_t)tile->down * matrix->m,
        .keys = (int64_t)tile->across * tile->own_columns * matrix->n,
        .key_size = RP_ROUND_UP(size_of(job, RP_ATTENTION_KEYS), matrix->k),
        .value_size = RP_ROUND_UP(size_of(job, RP_ATTENTION_VALUES), matrix->n),
        .width = 8,
    };
}

// Counts the octets that a block's keys and values take up in shared memory.
static int64_t staged_octets(const block *b)
{
    return b->keys * ((b->key_size / 8 | 1) + (b->value_size / 8 | 1));
}

bool rp_gpu_lower_attention_matrix(rp_gpu_job *job)
{
    const rp_gpu_tile *tile = &job->tile;
    const rp_matrix_shape *matrix = &job->traits->matrix;
    uint32_t lanes = job->traits->subgroup_size;
    if (!has_matrices(job))
        return false;
    block b = matrix_block(job);
    int64_t octets = staged_octets(&b) +
                     b.queries * ((b.key_size / 8 | 1) + (RP_MAX(b.keys, b.value_size) / 4 | 1));
    b.shared_bytes = octets * RP_GPU_VEC4_BYTES + b.queries * (int64_t)sizeof(float);
    int64_t results = RP_DIV_UP(b.value_size / matrix->n, tile->across);
    // The lanes that share a query must be in one subgroup.
    int64_t sharers = b.group_size / b.queries;
    if (results > MOST_RESULTS || sharers == 0 || sharers > lanes || b.keys % (8 * sharers) != 0 ||
        b.keys % matrix->k != 0 || !fits(job, &b))
        return false;

    rp_gpu_launch launch = begin_attention(job, &rp_gpu_attention_matrix_code, &b);
    launch.variant.subgroup_size = lanes;
    launch.variant.constants.attention.matrix = rp_gpu_matrix_constants_of(*matrix);
    double sums = (double)(matrix->m * matrix->n) / lanes;
    double depth = (double)(tile->own_columns * b.key_size + results * b.keys);
    rp_gpu_work work = {
        .operations = 60 + 4 * depth / matrix->k,
        .matrix_operations = sums * depth,
        .shared_bytes = 2 * (sums * depth / matrix->k + 6 * sums * tile->own_columns),
        .registers = sums * (double)(results + tile->own_columns),
        .loops = depth / matrix->k,
        .most_groups = floor(job->traits->shared_bytes / (double)b.shared_bytes),
    };
    add_blocks(job, &launch, &b, &shared_costs, work);
    return true;
}

bool rp_gpu_lower_attention_fragments(rp_gpu_job *job)
{
    const rp_gpu_tile *tile = &job->tile;
    const rp_gpu_fragments *fragments = &job->traits->fragments;
    const rp_matrix_shape *matrix = &job->traits->matrix;
    if (!has_matrices(job) || !fragments->sum_order)
        return false;
    block b = matrix_block(job);
    int64_t octets =
        RP_MAX(staged_octets(&b), b.queries * (RP_MAX(b.key_size / 8, matrix->n / 4) | 1));
    b.shared_bytes = octets * RP_GPU_VEC4_BYTES + matrix->n * (int64_t)sizeof(float);
    int64_t results = b.value_size / matrix->n;
    if (RP_MAX(results, b.key_size / matrix->k) > MOST_RESULTS || !fits(job, &b))
        return false;

    rp_gpu_launch launch = begin_attention(job, &rp_gpu_attention_fragments_code, &b);
    launch.variant.subgroup_size = job->traits->subgroup_size;
    launch.variant.constants.attention.matrix = rp_gpu_matrix_constants_of(*matrix);
    launch.variant.constants.attention.run = fragments->run;
    launch.variant.constants.attention.sum_order = fragments->sum_order;
    double sums = (double)(RP_GPU_FRAGMENT_SIZE * results);
    double depth = (double)(tile->own_columns * (b.key_size + b.value_size));
    rp_gpu_work work = {
        .operations = sums,
        .matrix_operations = RP_GPU_FRAGMENT_SIZE * depth,
        .shared_bytes = RP_GPU_VEC4_BYTES * depth / matrix->k,
        .registers = sums,
        .loops = depth / matrix->k,
        .most_groups = floor(job->traits->shared_bytes / (double)b.shared_bytes),
    };
    add_blocks(job, &launch, &b, &fragment_costs, work);
    return true;
}
