// The algorithms for attention: see kernels/attention.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/window.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    // A subgroup holds at most this many matrices of results, and an invocation this many vec4s for
    // each query.
    MOST_RESULTS = 8,
    // An invocation prefetches at most this many vec4s or octets of the keys, and as many of the
    // values.
    MOST_HELD = 16,
    // The tiled kernel needs about this many registers besides its sums, if it does not prefetch.
    WORKING_REGISTERS = 40,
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

static bool fits(const rp_gpu_job *job, const block *b)
{
    const rp_view *mask = &job->node->inputs[RP_ATTENTION_MASK];
    return job->traits->bindings >= MOST_BINDINGS && b->group_size <= job->traits->group_size &&
           b->shared_bytes <= job->traits->shared_bytes &&
           fetches_of(b, RP_MAX(b->key_size, b->value_size)) <= MOST_HELD &&
           (!mask->value || rp_dtype_size(rp_gpu_job_dtype(job, mask)) <= sizeof(uint32_t));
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

    rp_gpu_attention_constants *constants = &launch.variant.constants.attention;
    *constants = (rp_gpu_attention_constants){
        .tile = job->tile,
        .key_size = (uint32_t)keys->shape.dims[3],
        .value_size = (uint32_t)values->shape.dims[3],
        .mask_step = (uint32_t)rp_gpu_stride(mask, 3),
        .alignment =
            RP_MIN(alignment_of(queries), RP_MIN(alignment_of(keys), alignment_of(values))),
        .whole_vec4s = alignment_of(&node->output) > 1,
        .zeroes_nan = node->zeroes_nan,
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

    rp_gpu_launch launch = begin_attention(job, &rp_gpu_attention_tiled_code, &b);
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
    if (!matrix->m)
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
    if (!matrix->m || !fragments->sum_order)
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
