// The algorithms for attention: see kernels/attention.kernel.
#include <math.h>

#include "backend/gpu/algorithms/algorithms.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    MOST_RESULTS = 8, // Matrices across a subgroup's head, or quads of an invocation's row.
    MOST_HELD = 16,   // Quads or octets of the keys, or of the values, on their way.
};

// Fitted to a Hopper GPU.
typedef struct costs {
    double score;              // Operations.
    double block_waits, waits; // For each block, and once.
} costs;

static const costs shared_costs = {14, 2, 1}, fragment_costs = {10, 1, 5};

// What a group works on, in elements.
typedef struct block {
    uint32_t group_size;
    int64_t queries, keys;
    int64_t key_size, value_size; // With their padding.
    int64_t width;                // Of one fetch.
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

static rp_gpu_launch begin_attention(rp_gpu_job *job, rp_gpu_kernel kernel, const block *b)
{
    const rp_node *node = job->node;
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, b->group_size);
    uint32_t *constants = launch.variant.constants;
    constants[ID_ALIGNMENT] = UINT32_MAX;
    for (int i = RP_ATTENTION_QUERIES; i <= RP_ATTENTION_MASK; i++) {
        const rp_view *view = &node->inputs[i];
        rp_gpu_job_bind_strided(job, &launch, BINDING_QUERIES + i, WORD_QUERIES + 4 * i, view);
        uint32_t alignment = rp_gpu_alignment_of(view, view->shape.dims[3]);
        if (i != RP_ATTENTION_MASK)
            constants[ID_ALIGNMENT] = RP_MIN(constants[ID_ALIGNMENT], alignment);
    }
    rp_gpu_job_bind_strided(job, &launch, BINDING_OUTPUT, WORD_RESULTS, &node->output);
    launch.words[WORD_HEADS] = (int32_t)node->output.shape.dims[1];
    launch.words[WORD_QUERY_COUNT] = (int32_t)node->output.shape.dims[2];
    launch.words[WORD_KEY_COUNT] = (int32_t)node->inputs[RP_ATTENTION_KEYS].shape.dims[2];

    constants[ID_WHOLE_QUADS] = rp_gpu_alignment_of(&node->output, node->output.shape.dims[3]) > 1;
    constants[ID_KIND] = node->zeroes_nan;
    constants[ID_KEY_SIZE] = (uint32_t)size_of(job, RP_ATTENTION_KEYS);
    constants[ID_VALUE_SIZE] = (uint32_t)size_of(job, RP_ATTENTION_VALUES);
    constants[ID_MASK_STEP] = (uint32_t)rp_gpu_stride(&node->inputs[RP_ATTENTION_MASK], 3);
    rp_gpu_job_set_tile(job, &launch);
    rp_gpu_job_set_program(job, &launch, &node->program);
    return launch;
}

// `work` holds what an invocation does to multiply one block.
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
    work.shared_bytes = blocks * (work.shared_bytes + fetches * RP_GPU_QUAD_BYTES);
    work.waits = c->block_waits * blocks + c->waits;
    work.registers += 4 * fetches + scores;
    work.loops = blocks * (work.loops + 2 * fetches + scores);

    const int64_t *dims = job->node->output.shape.dims;
    rp_gpu_job_add(job, launch, dims[0] * dims[1] * RP_DIV_UP(dims[2], b->queries), work);
}

bool rp_gpu_lower_attention_tiled(rp_gpu_job *job)
{
    const rp_gpu_tile *tile = &job->tile;
    int64_t key_quads = RP_DIV_UP(size_of(job, RP_ATTENTION_KEYS), 4);
    int64_t value_quads = RP_DIV_UP(size_of(job, RP_ATTENTION_VALUES), 4);
    int64_t own_quads = RP_DIV_UP(value_quads, tile->across);
    block b = {
        .group_size = tile->across * tile->down,
        .queries = (int64_t)tile->down * tile->own_rows,
        .keys = 4 * (int64_t)tile->across,
        .key_size = 4 * key_quads,
        .value_size = 4 * value_quads,
        .width = 4,
    };
    int64_t quads = b.queries * ((key_quads | 1) + (tile->across | 1)) +
                    b.keys * RP_MAX(key_quads | 1, value_quads);
    b.shared_bytes = quads * RP_GPU_QUAD_BYTES + b.queries * b.keys;
    if (own_quads > MOST_RESULTS || !fits(job, &b))
        return false;

    rp_gpu_launch launch = begin_attention(job, RP_GPU_ATTENTION_TILED, &b);
    double turns = (double)(key_quads + own_quads * tile->across), rows = tile->own_rows;
    rp_gpu_work work = {
        .operations = turns * (22 * rows + 8) + 2 * rows * tile->across,
        .shared_bytes = turns * (4 + rows) * RP_GPU_QUAD_BYTES,
        .registers = 16 + 4 * rows * (double)own_quads,
        .loops = turns * (5 + rows),
    };
    add_blocks(job, &launch, &b, &shared_costs, work);
    return true;
}

// The block of a kernel on cooperative matrices, but for its shared memory.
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

// The octets that a block's keys and values take in shared memory.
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
    b.shared_bytes = octets * RP_GPU_QUAD_BYTES + b.queries * (int64_t)sizeof(float);
    int64_t results = RP_DIV_UP(b.value_size / matrix->n, tile->across);
    int64_t sharers = b.group_size / b.queries; // Of a row, which must be in one subgroup.
    if (results > MOST_RESULTS || sharers == 0 || sharers > lanes || b.keys % (8 * sharers) != 0 ||
        b.keys % matrix->k != 0 || !fits(job, &b))
        return false;

    rp_gpu_launch launch = begin_attention(job, RP_GPU_ATTENTION_MATRIX, &b);
    rp_gpu_set_matrix_shape(&launch.variant, *matrix, lanes);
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
    b.shared_bytes = octets * RP_GPU_QUAD_BYTES + matrix->n * (int64_t)sizeof(float);
    int64_t results = b.value_size / matrix->n;
    if (RP_MAX(results, b.key_size / matrix->k) > MOST_RESULTS || !fits(job, &b))
        return false;

    rp_gpu_launch launch = begin_attention(job, RP_GPU_ATTENTION_FRAGMENTS, &b);
    rp_gpu_set_matrix_shape(&launch.variant, *matrix, job->traits->subgroup_size);
    launch.variant.constants[ID_FRAGMENT_RUN] = fragments->run;
    launch.variant.constants[ID_SUM_ORDER] = fragments->sum_order;
    double sums = (double)(RP_GPU_FRAGMENT_SIZE * results);
    double depth = (double)(tile->own_columns * (b.key_size + b.value_size));
    rp_gpu_work work = {
        .operations = sums,
        .matrix_operations = RP_GPU_FRAGMENT_SIZE * depth,
        .shared_bytes = RP_GPU_QUAD_BYTES * depth / matrix->k,
        .registers = sums,
        .loops = depth / matrix->k,
        .most_groups = floor(job->traits->shared_bytes / (double)b.shared_bytes),
    };
    add_blocks(job, &launch, &b, &fragment_costs, work);
    return true;
}
