// The algorithms for conv and matmul whose cooperative matrices are filled straight from memory:
// see kernels/matmul/gemm_fragments.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/product.h"
#include "base/numbers.h"

enum {
    // A window that overhangs the input may have sides of up to this size, since the kernel has a
    // bit for each of its rows and columns.
    MOST_WINDOW = 15,
};

// What an invocation fetches for one slab. The members that are doubles count octets.
typedef struct fetching {
    int64_t depth; // The slab's depth.
    double inputs, weights;
    double relayed; // Those of both that pass through shared memory on their own.
    int64_t shared_vec4s;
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

// Gives the product a copy of its input whose channels fill whole vec4s. A picture with three
// colours needs that.
static void widen(rp_gpu_job *job, rp_gpu_product *p)
{
    rp_view narrow = p->input;
    rp_shape shape = narrow.shape;
    shape.dims[3] = p->channels;
    p->input = rp_gpu_job_add_scratch(job, RP_FLOAT16, shape);

    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_widen_code, 4 * SMALL_GROUP);
    rp_gpu_job_bind(job, &launch, BINDING_OUTPUT, &p->input);
    launch.push.product.window = (rp_gpu_window_push){
        .rows = (int)rp_shape_product(&shape, 0, 3),
        .columns = (int)narrow.shape.dims[3],
        .output_height = (int)shape.dims[1],
        .output_width = (int)shape.dims[2],
        .input_view = rp_gpu_job_bind_strided(job, &launch, BINDING_INPUT, &narrow),
    };
    rp_gpu_work work = {.operations = SETUP_OPERATIONS, .bytes = RP_GPU_VEC4_BYTES, .waits = 1};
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
        f.shared_vec4s = 2 * m->rows * (f.depth / RP_GPU_FRAGMENT_SIZE | 1);
    }
    if (fragments->are_relayed) {
        f.relayed = f.weights + (is_streamed ? f.inputs : 0);
        f.shared_vec4s += m->group_size;
    }
    return f;
}

// These costs are fitted to the times of 42 layers on a Hopper GPU, with the weights out of its
// cache.
typedef struct costs {
    // The operations to set up, to fetch an octet of inputs, to finish a vec4, and to add each
    // slice to that vec4.
    double setup, input, result, slice;
    double operand_bytes, result_bytes; // Factors on the bytes that a group reads and writes.
    double waits;                       // The waits for memory in each slab.
} costs;

static const costs streamed_costs = {100, 8, 30, 50, 0.42, 1.2, 1.4};
static const costs staged_costs = {440, 61, 86, 0, 0.3, 0.66, 0.73};

// These kernels come nearer to the peak rate than do those to which the device's rate was fitted,
// so their multiply-adds count for less.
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
                 c->result_bytes * results * RP_GPU_VEC4_BYTES,
        // A relayed octet is written once, and RDNA 3 reads it in two lanes.
        .shared_bytes = slabs * f->relayed * 3 * RP_GPU_VEC4_BYTES,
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
    if (slabs == 0 || f.shared_vec4s * RP_GPU_VEC4_BYTES > job->traits->shared_bytes ||
        (!is_streamed && f.depth / RP_GPU_FRAGMENT_SIZE > job->traits->subgroup_size))
        return false;

    if (widens)
        widen(job, &p);
    rp_gpu_launch launch = rp_gpu_begin_matrix_product(
        job, &p, is_streamed ? &rp_gpu_gemm_streamed_code : &rp_gpu_gemm_staged_code, &m);
    rp_gpu_product_constants *constants = &launch.variant.constants.product;
    constants->run = job->traits->fragments.run;
    bool are_relayed = job->traits->fragments.are_relayed;
    if (!are_relayed)
        constants->shortcuts |= OWN_FRAGMENTS;
    constants->window.padded &= !has_large_window(&p);
    if (p.depth % (are_relayed ? f.depth : f.depth / job->tile.slices) == 0)
        constants->shortcuts |= WHOLE_SLABS;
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
