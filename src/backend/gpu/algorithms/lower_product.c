// The algorithms for conv and matmul: see kernels/include/product.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/product.h"
#include "base/dtype.h"
#include "base/numbers.h"

// Compilers copy the running sums from one loop to the next, so they may take only this share of a
// board's budget of registers.
static const double TALLY_SHARE = 0.625;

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

// Whether gemm_compact may multiply in halves, which it does at twice the rate.
static bool multiplies_halves(const rp_gpu_job *job, const rp_gpu_product *p)
{
    return job->traits->multiplies_halves && job->traits->uses_halves && p->is_real &&
           p->kind == WEIGHTS_PACKED && p->input_size == 2 && !job->node->needs_exact_sums;
}

// Counts the registers that gemm_compact needs for its running sums.
static double tally_registers(const rp_gpu_product *p, const rp_gpu_tile *tile, bool in_halves)
{
    return tile->own_rows * tile->own_columns * (in_halves ? 6.0 : p->is_quantised ? 5 : 4);
}

// Counts the registers that gemm_compact needs for its tallies, and for all the operands of a turn,
// which compilers load at once. Narrow operands also need room to be widened.
static double compact_registers(const rp_gpu_product *p, const rp_gpu_tile *tile, bool in_halves)
{
    double rows = tile->own_rows, columns = 4.0 * tile->own_columns, depth = tile->own_depth;
    double inputs = rows * ceil(depth * p->input_size / 4);
    double weights = columns * depth * (p->kind == WEIGHTS_PACKED ? p->weight_size / 4 : 2);
    double widened =
        (p->weight_size < 4 ? columns : 0) + (p->input_size < 4 ? rows * depth / 2 : 0);
    return tally_registers(p, tile, in_halves) + inputs + weights + (in_halves ? 0 : widened);
}

bool rp_gpu_lower_compact(rp_gpu_job *job)
{
    if (!rp_gpu_has_few_registers(job->traits))
        return false;
    rp_gpu_product p = rp_gpu_product_of(job);
    rp_gpu_tile *tile = &job->tile;
    bool is_packed = p.kind == WEIGHTS_PACKED, in_halves = multiplies_halves(job, &p);
    uint32_t alignment = is_packed ? rp_gpu_alignment_of(&p.input, p.channels) : 1;
    tile->own_depth = RP_MIN(alignment, p.input_size == 4 ? 4 : 8);
    const rp_gpu_budget *budget = &job->traits->budget;
    double most_registers = p.is_quantised ? budget->quantised_registers : budget->registers;
    while (tile->own_depth > 2 && compact_registers(&p, tile, in_halves) > most_registers)
        tile->own_depth /= 2;
    int64_t tap_turns = p.channels / tile->own_depth / job->parts;
    double registers = compact_registers(&p, tile, in_halves);
    if (!sums_in_floats(job, &p, tap_turns) || (!is_packed && tile->own_columns > 1) ||
        tap_turns * tile->own_depth * job->parts != p.channels || registers > most_registers ||
        tally_registers(&p, tile, in_halves) > TALLY_SHARE * most_registers)
        return false;

    uint32_t group_size = fill_group(job, &p);
    const rp_gpu_code *kernel = p.is_quantised ? &rp_gpu_quantised_gemm_compact_code
                                : in_halves    ? &rp_gpu_half_gemm_compact_code
                                               : &rp_gpu_gemm_compact_code;
    rp_gpu_launch launch = rp_gpu_begin_product(job, &p, kernel, group_size);
    rp_gpu_join_lines(job, &p, &launch);

    double turns = (double)(p.taps * tap_turns), depth = turns * tile->own_depth;
    double rows = tile->own_rows, sums = rows * tile->own_columns;
    double weight_loads = is_packed ? ceil(tile->own_columns * p.weight_size / 4) : 4;
    double widening = in_halves ? 0
                                : (p.weight_size < 4 ? 6.0 * tile->own_columns : 0) +
                                      (p.input_size < 4 ? 3 / p.input_size * rows : 0);
    double loads = turns * rows + depth * weight_loads;
    rp_gpu_work work = {
        .operations = 2 * SETUP_OPERATIONS + sums * FINISH_OPERATIONS +
                      (double)p.taps * rows * FETCH_OPERATIONS +
                      depth * (in_halves ? 2 : 4) * sums + 3 * loads + depth * widening,
        // Neighbouring invocations load the same elements, which halves the cost of a load.
        .bytes = RP_GPU_VEC4_BYTES * (sums + loads / 2),
        .waits = turns + 1,
        .registers = registers,
        .loops = turns + (double)p.taps + depth / 32 + sums,
    };
    int64_t width = launch.push.product.window.output_width;
    int64_t runs = p.rows / width * RP_DIV_UP(width, tile->own_rows);
    int64_t panels = RP_DIV_UP(p.columns, 4 * (int64_t)tile->across * tile->own_columns);
    rp_gpu_add_parts(job, &p, &launch, p.batches * RP_DIV_UP(runs, tile->down) * panels, work);
    return true;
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
    work.waits = slabs + 1;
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
