// The algorithms for conv and matmul: see kernels/include/product.kernel.
#include <float.h>
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/product.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    // Staging a slab of coded weights waits in turn for several loads. This fits an H100's times.
    WAITS_FOR_CODES = 4
};

// Whether the kernels that compute in floats can read the operands.
static bool has_float_operands(const rp_gpu_job *job, const rp_gpu_product *p)
{
    rp_dtype weights = rp_gpu_job_dtype(job, &job->node->inputs[RP_PRODUCT_WEIGHTS]);
    return p->is_real &&
           (p->kind == WEIGHTS_PACKED || weights == RP_FLOAT32 || weights == RP_FLOAT16);
}

// Whether a kernel that multiplies floats can take the product, with `turns` turns in each part.
static bool sums_in_floats(const rp_gpu_job *job, const rp_gpu_product *p, int64_t turns)
{
    if (p->is_quantised)
        return job->parts == 1;
    return has_float_operands(job, p) && p->kind != WEIGHTS_CODED && turns > 0;
}

// Narrows the tile to the product's columns, and sets its `down` to fill a group. Gives the group's
// size.
static uint32_t fill_group(rp_gpu_job *job, const rp_gpu_product *p)
{
    rp_gpu_tile *tile = &job->tile;
    uint32_t group_size = RP_MIN(SMALL_GROUP, job->traits->group_size);
    tile->across = RP_MIN(tile->across, group_size);
    while (p->kind != WEIGHTS_STRIDED && tile->across / 2 * tile->own_columns * 4 >= p->columns)
        tile->across /= 2;
    tile->down = group_size / tile->across;
    return group_size;
}

// One of the builds of gemm_compact: see kernels/matmul/tallies.kernel.
typedef struct arithmetic {
    const rp_gpu_code *kernel;
    double tally_registers; // The registers for four running sums.
    double products;        // Those of one instruction. If that is one, operands become floats.
} arithmetic;

static const arithmetic floats = {&rp_gpu_gemm_compact_code, 4, 1},
                        halves = {&rp_gpu_half_gemm_compact_code, 6, 2},
                        whole_floats = {&rp_gpu_quantised_gemm_compact_code, 5, 1},
                        dots = {&rp_gpu_dot_gemm_compact_code, 4, DOT_DEPTH};

static bool has_byte_weights(const rp_gpu_product *p)
{
    return p->is_quantised && p->weight_size == 1;
}

// Counts the registers that gemm_compact needs for its running sums and its operands.
static double compact_registers(const rp_gpu_job *job, const rp_gpu_product *p, const arithmetic *a)
{
    const rp_gpu_tile *tile = &job->tile;
    double rows = tile->own_rows, columns = 4.0 * tile->own_columns, depth = tile->own_depth;
    double sums = rows * (tile->own_columns * a->tally_registers + has_byte_weights(p));
    double inputs = rows * ceil(depth * p->input_size / 4);
    double weights = columns * depth * (p->kind == WEIGHTS_PACKED ? p->weight_size / 4 : 2);
    double wide_weights = columns, wide_inputs = rows * depth / 2;
    if (job->traits->budget.loads_late && p->kind == WEIGHTS_PACKED) {
        weights = has_byte_weights(p) && a != &dots ? columns : 4;
        inputs += 2 * rows; // Each row's address and mask.
        wide_weights = 4;
        wide_inputs = tile->own_columns > 1 ? rows : 1;
    } else if (p->input_size == 4) {
        wide_weights *= 2; // Without this margin, a Pi 5 spills when only the weights are halves.
    }
    double widened =
        (p->weight_size < 4 ? wide_weights : 0) + (p->input_size < 4 ? wide_inputs : 0);
    return sums + inputs + weights + (a->products == 1 ? widened : 0);
}

// Sets the tile's depth to the longest turn that one load can fetch, that each part has a whole
// number of, and for which there are registers. Returns false if there is none.
static bool fit_turn(rp_gpu_job *job, const rp_gpu_product *p, const arithmetic *a)
{
    const rp_gpu_budget *budget = &job->traits->budget;
    double most_registers = a == &whole_floats ? budget->quantised_registers : budget->registers;
    uint32_t longest = p->kind != WEIGHTS_PACKED ? 1 : p->input_size == 4 ? 4 : a == &dots ? 16 : 8;
    uint32_t shortest = has_byte_weights(p) ? DOT_DEPTH : 1;
    for (uint32_t depth = longest; depth >= shortest; depth /= 2) {
        job->tile.own_depth = depth;
        if (!rp_gpu_is_aligned(&p->input, p->channels, depth) ||
            p->channels % ((int64_t)depth * job->parts) != 0)
            continue;
        if (!rp_gpu_has_few_registers(job->traits) ||
            compact_registers(job, p, a) <= most_registers)
            return true;
        // A smaller tile is better than a turn of one channel.
        shortest = RP_MAX(shortest, 2);
    }
    return false;
}

static rp_gpu_work compact_work(const rp_gpu_job *job, const rp_gpu_product *p, const arithmetic *a)
{
    const rp_gpu_tile *tile = &job->tile;
    double depth = (double)p->depth / job->parts, turns = depth / tile->own_depth;
    double rows = tile->own_rows, sums = rows * tile->own_columns;
    double weight_loads = p->kind != WEIGHTS_PACKED ? 4
                          : has_byte_weights(p)     ? (double)tile->own_columns / DOT_DEPTH
                                                    : ceil(tile->own_columns * p->weight_size / 4);
    double widening = (p->weight_size < 4 ? 6.0 * tile->own_columns : 0) +
                      (p->input_size < 4 ? 3 / p->input_size * rows : 0);
    double products = 4 * sums + (has_byte_weights(p) ? rows : 0);
    double loads = turns * rows + depth * weight_loads;
    return (rp_gpu_work){
        .operations = 2 * SETUP_OPERATIONS + sums * FINISH_OPERATIONS +
                      (double)p->taps * rows * FETCH_OPERATIONS + 3 * loads +
                      depth * (products / a->products + (a->products == 1 ? widening : 0)),
        // Neighbouring invocations load the same elements, which halves the cost of a load.
        .bytes = RP_GPU_VEC4_BYTES * (sums + loads / 2),
        .waits = turns + 1,
        .registers = compact_registers(job, p, a),
        .loops = turns + (double)p->taps + depth / 32 + sums,
    };
}

static bool lower_compact(rp_gpu_job *job, const rp_gpu_product *p, const arithmetic *a)
{
    const rp_gpu_tile *tile = &job->tile;
    if (!sums_in_floats(job, p, p->channels) ||
        (p->kind != WEIGHTS_PACKED && tile->own_columns > 1) || !fit_turn(job, p, a))
        return false;

    rp_gpu_launch launch = rp_gpu_begin_product(job, p, a->kernel, fill_group(job, p));
    rp_gpu_join_lines(job, p, &launch);
    rp_gpu_product_constants *constants = &launch.variant.constants.product;
    constants->window.alignment = 1; // The turn takes its place, so more layers share a pipeline.
    if (a == &whole_floats && job->traits->budget.has_free_halves)
        constants->shortcuts |= FREE_HALVES;

    int64_t width = launch.push.product.window.output_width;
    int64_t runs = p->rows / width * RP_DIV_UP(width, tile->own_rows);
    int64_t panels = RP_DIV_UP(p->columns, 4 * (int64_t)tile->across * tile->own_columns);
    rp_gpu_add_parts(job, p, &launch, p->batches * RP_DIV_UP(runs, tile->down) * panels,
                     compact_work(job, p, a));
    return true;
}

// Whether to multiply in halves, which a GPU does at twice the rate. V3D, which widens them for
// nothing, has no room for the second set of sums.
static bool multiplies_halves(const rp_gpu_job *job, const rp_gpu_product *p)
{
    const rp_gpu_traits *traits = job->traits;
    return traits->multiplies_halves && traits->uses_halves && !traits->budget.has_free_halves &&
           p->kind == WEIGHTS_PACKED && p->input_size == 2 && !job->node->needs_exact_sums;
}

bool rp_gpu_lower_compact(rp_gpu_job *job)
{
    if (!rp_gpu_has_few_registers(job->traits))
        return false;
    rp_gpu_product p = rp_gpu_product_of(job);
    if (!p.is_quantised)
        return lower_compact(job, &p, multiplies_halves(job, &p) ? &halves : &floats);

    // Bytes take half the loads of halves, but a float must then hold the sum of a row's inputs.
    if (!job->traits->budget.has_free_halves && p.depth <= (1 << FLT_MANT_DIG) / UINT8_MAX &&
        rp_gpu_is_aligned(&p.input, p.channels, DOT_DEPTH))
        p.weight_size = 1;
    return lower_compact(job, &p, &whole_floats);
}

bool rp_gpu_lower_dot(rp_gpu_job *job)
{
    if (!job->traits->has_dot_products || !rp_node_is_quantised(job->graph, job->node))
        return false;
    rp_gpu_product p = rp_gpu_product_of(job);
    p.weight_size = 1;
    return lower_compact(job, &p, &dots);
}

bool rp_gpu_lower_direct(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    int64_t vec4s = rp_gpu_slabs_per_part(job, p.channels, 4);
    if (rp_gpu_has_few_registers(job->traits) || !sums_in_floats(job, &p, vec4s))
        return false;

    rp_gpu_tile *tile = &job->tile;
    uint32_t group_size = fill_group(job, &p);
    rp_gpu_launch launch = rp_gpu_begin_product(
        job, &p, p.is_quantised ? &rp_gpu_quantised_gemm_direct_code : &rp_gpu_gemm_direct_code,
        group_size);

    double turns = (double)(p.taps * vec4s), rows = tile->own_rows, sums = rows * tile->own_columns;
    double loads = 4.0 * tile->own_columns + rows;
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + rows * ROW_OPERATIONS + sums * FINISH_OPERATIONS +
                      turns * (16 * sums + loads + rows * rp_gpu_fetch_operations(&launch, &p, 4)),
        // Neighbouring invocations load the same elements, which is as cheap as shared memory.
        .bytes = RP_GPU_VEC4_BYTES * (sums + turns * rows / tile->across) +
                 16 * p.weight_size * turns * tile->own_columns / tile->down,
        .shared_bytes = RP_GPU_VEC4_BYTES * turns * loads * job->traits->speeds.shared_bytes /
                        job->traits->speeds.cache_bytes / 2,
        .waits = turns + 1,
        .registers = 4 * (sums + loads),
        .loops = turns + (double)p.taps,
    };
    rp_gpu_add_tiles(job, &p, &launch, (int64_t)tile->down * tile->own_rows,
                     4 * (int64_t)tile->across * tile->own_columns, work);
    return true;
}

// The tile of a kernel that stages its slabs in shared memory. The sizes count elements.
typedef struct staging {
    uint32_t group_size;
    int64_t rows, columns, depth;
    uint32_t width;       // The elements that one load fetches.
    int64_t shared_vec4s; // The shared memory that the kernel declares.
} staging;

static bool staging_fits(const rp_gpu_job *job, const rp_gpu_product *p, const staging *s)
{
    return has_float_operands(job, p) && rp_gpu_slabs_per_part(job, p->depth, s->depth) > 0 &&
           s->group_size <= job->traits->group_size && s->depth / s->width <= s->group_size &&
           s->columns / 4 <= s->group_size &&
           s->shared_vec4s * RP_GPU_VEC4_BYTES <= job->traits->shared_bytes;
}

// Adds the launch. `work` is what an invocation does to multiply one slab.
static void add_staged(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch,
                       const staging *s, rp_gpu_work work)
{
    double slabs = (double)rp_gpu_slabs_per_part(job, p->depth, s->depth);
    double inputs = ceil((double)(s->rows * s->depth) / s->width / s->group_size);
    double weights = ceil((double)(s->columns * s->depth) / s->width / s->group_size);
    double results = ceil((double)(s->rows * s->columns) / 4 / s->group_size);
    double fetching =
        inputs * rp_gpu_fetch_operations(launch, p, s->width) + weights * FETCH_OPERATIONS / 2;
    if (p->kind == WEIGHTS_CODED)
        fetching += weights * s->width * FETCH_OPERATIONS / 2;
    double filled = (double)p->depth / job->parts / (slabs * (double)s->depth);

    work.operations = SETUP_OPERATIONS + inputs * ROW_OPERATIONS + (slabs + 1) * fetching +
                      slabs * (work.operations + FINISH_OPERATIONS) +
                      results * (FINISH_OPERATIONS + ROW_OPERATIONS + 5.0 * job->tile.slices);
    work.matrix_operations *= slabs;
    work.bytes = slabs * filled * s->width * (inputs * p->input_size + weights * p->weight_size) +
                 results * RP_GPU_VEC4_BYTES;
    work.shared_bytes = slabs * (work.shared_bytes + (inputs + weights) * RP_GPU_VEC4_BYTES);
    work.waits = slabs * (p->kind == WEIGHTS_CODED ? WAITS_FOR_CODES : 1) + 1;
    work.registers += 7 * inputs + 4 * weights;
    work.loops = slabs * (1 + job->tile.own_depth * (1.0 + job->tile.own_rows));
    rp_gpu_add_tiles(job, p, launch, s->rows, s->columns, work);
}

bool rp_gpu_lower_tiled(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    const rp_gpu_tile *tile = &job->tile;
    staging s = {
        .group_size = tile->across * tile->down * tile->slices,
        .rows = (int64_t)tile->down * tile->own_rows,
        .columns = 4 * (int64_t)tile->across * tile->own_columns,
        .depth = 4 * (int64_t)tile->slices * tile->own_depth,
        .width = 4,
    };
    s.shared_vec4s = RP_MAX(s.rows * (s.depth / 4 | 1) + s.depth * s.columns / 4,
                            tile->slices > 1 ? tile->slices * s.rows * s.columns / 4 : 0);
    if (rp_gpu_has_few_registers(job->traits) || !staging_fits(job, &p, &s))
        return false;

    rp_gpu_launch launch = rp_gpu_begin_product(job, &p, &rp_gpu_gemm_tiled_code, s.group_size);
    double sums = tile->own_rows * tile->own_columns,
           loads = 4 * tile->own_columns + tile->own_rows;
    rp_gpu_work work = {
        .operations = tile->own_depth * (16 * sums + loads),
        .shared_bytes = tile->own_depth * loads * RP_GPU_VEC4_BYTES,
        .registers = 4 * (sums + loads),
    };
    add_staged(job, &p, &launch, &s, work);
    return true;
}

bool rp_gpu_lower_matrix(rp_gpu_job *job)
{
    rp_gpu_matrix_tile m;
    if (!rp_gpu_matrix_tile_of(job, &m))
        return false;
    rp_gpu_product p = rp_gpu_product_of(job);
    const rp_matrix_shape *matrix = &job->traits->matrix;
    const rp_gpu_tile *tile = &job->tile;
    uint32_t lanes = job->traits->subgroup_size;
    staging s = {
        .group_size = m.group_size,
        .rows = m.rows,
        .columns = m.columns,
        .depth = (int64_t)tile->slices * tile->own_depth * matrix->k,
        .width = 8,
    };
    s.shared_vec4s = s.rows * (s.depth / 8 | 1) + s.depth * (s.columns / 8 | 1);
    if (!staging_fits(job, &p, &s))
        return false;

    rp_gpu_launch launch = rp_gpu_begin_matrix_product(job, &p, &rp_gpu_gemm_matrix_code, &m);
    double sums = (double)(tile->own_rows * matrix->m * tile->own_columns * matrix->n) / lanes;
    double operands =
        (double)(tile->own_rows * matrix->m + tile->own_columns * matrix->n) * matrix->k / lanes;
    rp_gpu_work work = {
        .operations = tile->own_depth * (sums + operands) / 4,
        .matrix_operations = tile->own_depth * sums * matrix->k,
        .shared_bytes = tile->own_depth * operands * 4,
        .registers = sums + operands / 2,
    };
    add_staged(job, &p, &launch, &s, work);
    return true;
}

bool rp_gpu_lower_integer(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    if (p.is_quantised || rp_dtype_is_float(rp_gpu_job_dtype(job, &job->node->output)))
        return false;

    uint32_t group_size = RP_MIN(SMALL_GROUP, job->traits->group_size);
    job->tile.across = RP_MIN(16, group_size);
    job->tile.down = group_size / job->tile.across;
    rp_gpu_launch launch = rp_gpu_begin_product(job, &p, &rp_gpu_gemm_integer_code, group_size);
    double depth = (double)p.depth;
    rp_gpu_work work = {
        .operations = 30 * depth, .bytes = 4 * depth, .waits = depth, .loops = depth};
    rp_gpu_add_tiles(job, &p, &launch, job->tile.down, job->tile.across, work);
    return true;
}
