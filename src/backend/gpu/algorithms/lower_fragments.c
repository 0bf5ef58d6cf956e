// Conv and matmul on cooperative matrices that are filled straight from memory: see
// kernels/gemm_fragments.kernel.
#include <math.h>

#include "backend/gpu/algorithms/product.h"
#include "base/numbers.h"

enum {
    MOST_WINDOW = 15, // That can overhang: the kernel has a bit for each row and column.
};

// What an invocation does for one slab, beside multiplying.
typedef struct fetching {
    int64_t depth; // Of the slab.
    double inputs, weights;
    int64_t shared_quads;
} fetching;

static bool is_aligned(const rp_gpu_product *p)
{
    return rp_gpu_alignment_of(&p->input, p->channels) >= 4;
}

static bool has_large_window(const rp_gpu_product *p)
{
    return RP_MAX(p->window.size[0], p->window.size[1]) > MOST_WINDOW;
}

static bool stays_inside(const rp_gpu_job *job, const rp_gpu_product *p, int axis)
{
    const rp_window *window = &p->window;
    int64_t end = (job->node->output.shape.dims[1 + axis] - 1) * window->stride[axis] +
                  rp_window_reach(window, axis);
    return window->pad_before[axis] == 0 && end <= p->input.shape.dims[1 + axis];
}

static bool applies(const rp_gpu_job *job, const rp_gpu_product *p)
{
    const rp_gpu_fragments *fragments = &job->traits->fragments;
    return fragments->run && p->is_real && p->kind == WEIGHTS_PACKED &&
           (is_aligned(p) || (p->groups == 1 && !job->outer.job)) &&
           (!has_large_window(p) || (stays_inside(job, p, 0) && stays_inside(job, p, 1))) &&
           (p->groups == 1 || p->depth % fragments->chunk == 0);
}

// Gives the product a copy of its input that is in whole quads, as a picture's three colours are
// not.
static void widen(rp_gpu_job *job, rp_gpu_product *p)
{
    rp_view narrow = p->input;
    rp_shape shape = narrow.shape;
    shape.dims[3] = p->channels;
    p->input = rp_gpu_job_add_scratch(job, RP_FLOAT16, shape);

    rp_gpu_launch launch = rp_gpu_job_begin(job, RP_GPU_WIDEN, 4 * SMALL_GROUP);
    rp_gpu_job_bind(job, &launch, BINDING_OUTPUT, &p->input);
    rp_gpu_job_bind_strided(job, &launch, BINDING_INPUT, WORD_INPUT, &narrow);
    launch.words[WORD_ROWS] = (int32_t)rp_shape_product(&shape, 0, 3);
    launch.words[WORD_COLUMNS] = (int32_t)narrow.shape.dims[3];
    launch.words[WORD_OUTPUT_SIZE] = (int32_t)shape.dims[1];
    launch.words[WORD_OUTPUT_SIZE + 1] = (int32_t)shape.dims[2];
    rp_gpu_work work = {.operations = SETUP_OPERATIONS, .bytes = RP_GPU_QUAD_BYTES, .waits = 1};
    rp_gpu_job_add(job, &launch, RP_DIV_UP(rp_shape_count(&shape) / 4, launch.variant.group_size),
                   work);
}

static fetching fetching_of(const rp_gpu_job *job, const rp_gpu_matrix_tile *m, bool is_streamed)
{
    const rp_gpu_tile *tile = &job->tile;
    const rp_gpu_fragments *fragments = &job->traits->fragments;
    uint32_t steps = fragments->chunk / fragments->shape.k;
    fetching f = {
        .depth = (int64_t)tile->slices * tile->own_depth * fragments->chunk,
        .inputs = tile->own_rows * tile->own_depth * steps,
        .weights = tile->own_columns * tile->own_depth * steps,
    };
    if (!is_streamed) {
        f.inputs = ceil((double)(m->rows * f.depth) / RP_GPU_FRAGMENT_SIZE / m->group_size);
        f.shared_quads = 2 * m->rows * (f.depth / RP_GPU_FRAGMENT_SIZE | 1);
    }
    return f;
}

// Fitted to the times of 42 layers on a Hopper GPU, with the weights out of its cache.
typedef struct costs {
    double setup, input, result, slice; // Operations: once, for an octet, and for a quad.
    double operand_bytes, result_bytes; // Over those that a group needs.
    double waits;                       // For a slab.
} costs;

static const costs streamed_costs = {100, 8, 30, 50, 0.42, 1.2, 1.4};
static const costs staged_costs = {440, 61, 86, 0, 0.3, 0.66, 0.73};

// These kernels come nearer the peak than those to which the device's rate was fitted.
static const double MATRIX_SHARE = 0.55;

static rp_gpu_work work_of(const rp_gpu_job *job, const rp_gpu_product *p,
                           const rp_gpu_matrix_tile *m, const fetching *f, const costs *c)
{
    const rp_gpu_tile *tile = &job->tile;
    double slabs = (double)rp_gpu_slabs_per_part(job, p->depth, f->depth);
    double results = (double)(m->rows * m->columns) / 4 / m->group_size;
    double slice_bytes =
        (double)RP_MIN(m->rows, p->rows) * p->input_size + (double)m->columns * p->weight_size;
    double products = slabs * f->weights * tile->own_rows;
    bool has_octets = p->input_size == 2 && rp_gpu_alignment_of(&p->input, p->channels) == 8;
    double second_load = has_octets ? 0 : 16;
    return (rp_gpu_work){
        .operations = c->setup + slabs * ((c->input + second_load) * f->inputs + f->weights) +
                      results * (c->result + c->slice * tile->slices),
        .matrix_operations = MATRIX_SHARE * products * RP_GPU_FRAGMENT_SIZE * job->traits->matrix.k,
        .bytes = c->operand_bytes * slice_bytes * (double)p->depth / job->parts / m->group_size +
                 c->result_bytes * results * RP_GPU_QUAD_BYTES,
        .waits = c->waits * slabs + 0.5,
        .registers = RP_GPU_FRAGMENT_SIZE * tile->own_rows * tile->own_columns +
                     3 * (f->inputs * p->input_size / 2 + f->weights),
        .loops = slabs * (1 + 2 * f->inputs + 3 * f->weights),
    };
}

static bool lower(rp_gpu_job *job, bool is_streamed)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    rp_gpu_matrix_tile m;
    if (!applies(job, &p) || !rp_gpu_matrix_tile_of(job, &m))
        return false;
    bool widens = !is_aligned(&p);
    p.order = (rp_gpu_fragment_order){&job->traits->fragments, is_streamed, p.channels,
                                      RP_ROUND_UP(p.channels, 4)};
    p.channels = p.order.padded_channels;
    p.depth = p.taps * p.channels;
    p.input_size = widens ? 2 : p.input_size;
    fetching f = fetching_of(job, &m, is_streamed);
    int64_t slabs = rp_gpu_slabs_per_part(job, p.depth, f.depth);
    if (slabs == 0 || f.shared_quads * RP_GPU_QUAD_BYTES > job->traits->shared_bytes ||
        (!is_streamed && f.depth / RP_GPU_FRAGMENT_SIZE > job->traits->subgroup_size))
        return false;

    if (widens)
        widen(job, &p);
    rp_gpu_launch launch = rp_gpu_begin_matrix_product(
        job, &p, is_streamed ? RP_GPU_GEMM_STREAMED : RP_GPU_GEMM_STAGED, &m);
    launch.variant.constants[ID_FRAGMENT_RUN] = job->traits->fragments.run;
    launch.variant.constants[ID_PADDED] &= !has_large_window(&p);
    if (p.depth % (f.depth / job->tile.slices) == 0)
        launch.variant.constants[ID_SHORTCUTS] |= WHOLE_SLABS;
    rp_gpu_add_tiles(job, &p, &launch, m.rows, m.columns,
                     work_of(job, &p, &m, &f, is_streamed ? &streamed_costs : &staged_costs));
    return true;
}

bool rp_gpu_lower_streamed(rp_gpu_job *job)
{
    return lower(job, true);
}

bool rp_gpu_lower_staged(rp_gpu_job *job)
{
    return lower(job, false);
}
