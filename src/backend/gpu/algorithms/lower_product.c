// The algorithms for conv and matmul: see kernels/include/product.kernel.
#include <math.h>

#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/product.h"
#include "base/dtype.h"
#include "base/numbers.h"

// Whether the kernels that compute in floats can read the operands.
static bool has_float_operands(const rp_gpu_job *job, const rp_gpu_product *p)
{
    rp_dtype weights = rp_gpu_job_dtype(job, &job->node->inputs[RP_PRODUCT_WEIGHTS]);
    return p->is_real &&
           (p->kind == WEIGHTS_PACKED || weights == RP_FLOAT32 || weights == RP_FLOAT16);
}

bool rp_gpu_lower_direct(rp_gpu_job *job)
{
    rp_gpu_product p = rp_gpu_product_of(job);
    int64_t vec4s = rp_gpu_slabs_per_part(job, p.channels, 4);
    if (p.is_quantised ? job->parts > 1 : !has_float_operands(job, &p) || !vec4s)
        return false;

    rp_gpu_tile *tile = &job->tile;
    uint32_t group_size = RP_MIN(SMALL_GROUP, job->traits->group_size);
    tile->across = RP_MIN(tile->across, group_size);
    while (p.kind != WEIGHTS_STRIDED && tile->across / 2 * tile->own_columns * 4 >= p.columns)
        tile->across /= 2;
    tile->down = group_size / tile->across;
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
    if (!staging_fits(job, &p, &s))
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
