#include "backend/gpu/algorithms/support/product.h"

#include <math.h>

#include "backend/gpu/algorithms/support/packing.h"
#include "backend/gpu/algorithms/support/walk.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    // An invocation finishes this many vec4s at once, unless one row of matrices has more.
    BAND_VEC4S = 4,
};

rp_gpu_product rp_gpu_product_of(const rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *input = &node->inputs[RP_PRODUCT_INPUT];
    bool is_conv = node->primitive == RP_PRIMITIVE_CONV;
    rp_gpu_product p = {
        .kind = rp_node_has_shared_weights(job->graph, node) ? WEIGHTS_PACKED : WEIGHTS_STRIDED,
        .input = *input,
        .window = is_conv ? node->conv.window : (rp_window){{1, 1}, {1, 1}, {1, 1}},
        .groups = is_conv ? node->conv.groups : 1,
        .is_real = rp_graph_value(job->graph, input)->dtype == RP_FLOAT32,
        .is_quantised = rp_node_is_quantised(job->graph, node),
        .input_size = (double)rp_dtype_size(rp_gpu_job_dtype(job, input)),
    };
    if (!p.is_real && !p.is_quantised)
        p.kind = WEIGHTS_STRIDED;
    if (is_conv && p.kind == WEIGHTS_STRIDED)
        p.kind = WEIGHTS_FILTERS;

    int first_row_axis = p.kind == WEIGHTS_STRIDED ? 2 : 0;
    p.batches = p.groups * rp_shape_product(&node->output.shape, 0, first_row_axis);
    p.rows = rp_shape_product(&node->output.shape, first_row_axis, 3);
    p.columns = node->output.shape.dims[3] / p.groups;
    p.channels = input->shape.dims[3] / p.groups;
    p.taps = p.window.size[0] * p.window.size[1];
    p.depth = p.taps * p.channels;
    p.weight_size = job->traits->uses_halves || p.is_quantised ? 2 : 4;
    if (rp_gpu_coded_layout(job->graph, node, &p.coded)) {
        p.kind = WEIGHTS_CODED;
        p.weight_size = (double)p.coded.block_size / (double)(p.coded.block_depth * PANEL_COLUMNS);
    }
    return p;
}

static void describe_codes(rp_gpu_launch *launch, const rp_narrow_layout *layout)
{
    rp_gpu_product_push *push = &launch->push.product;
    CODED_PANEL_SIZE(*push) = (int)(layout->panel_size / RP_GPU_VEC4_BYTES);
    CODED_BLOCK_SIZE(*push) = (int)(layout->block_size / RP_GPU_VEC4_BYTES);
    CODED_BLOCK_SHIFT(*push) = 0;
    while ((size_t)1 << CODED_BLOCK_SHIFT(*push) < layout->block_depth)
        CODED_BLOCK_SHIFT(*push)++;
    launch->variant.constants.product.code_bits = (uint32_t)layout->bits;
    launch->variant.constants.product.zero_size = (uint32_t)layout->zero_size;
}

static void bind_weights(rp_gpu_job *job, rp_gpu_launch *launch, const rp_gpu_product *p)
{
    rp_view weights = job->node->inputs[RP_PRODUCT_WEIGHTS];
    if (p->kind == WEIGHTS_PACKED) {
        rp_gpu_extra packed = {
            .dtype = p->weight_size == 1   ? RP_UINT8
                     : p->weight_size == 2 ? RP_FLOAT16
                                           : RP_FLOAT32,
            .product = *job->node,
            .groups = p->groups,
            .order = p->order,
        };
        weights = rp_gpu_job_add_packed(job, &packed);
    } else if (p->kind == WEIGHTS_CODED) {
        weights =
            rp_gpu_job_add_packed(job, &(rp_gpu_extra){.dtype = RP_FLOAT32, .product = *job->node});
        describe_codes(launch, &p->coded);
    } else if (p->kind == WEIGHTS_FILTERS && !rp_view_is_dense(&weights)) {
        rp_view dense = rp_gpu_job_add_scratch(job, rp_gpu_job_dtype(job, &weights), weights.shape);
        rp_gpu_add_copy(job, &weights, &dense);
        weights = dense;
    }
    rp_gpu_product_push *push = &launch->push.product;
    push->weights_offset = rp_gpu_job_bind(job, launch, BINDING_WEIGHTS, &weights);
    if (p->kind == WEIGHTS_STRIDED) {
        WEIGHTS_OUTER_STRIDE(*push) = rp_gpu_stride(&weights, 0);
        WEIGHTS_INNER_STRIDE(*push) = rp_gpu_stride(&weights, 1);
        WEIGHTS_DEPTH_STRIDE(*push) = rp_gpu_stride(&weights, 2);
        WEIGHTS_COLUMN_STRIDE(*push) = rp_gpu_stride(&weights, 3);
    }
}

_Static_assert(offsetof(rp_gpu_integer_product_push, input_zero) ==
                   offsetof(rp_gpu_product_push, epilogue),
               "rp_gpu_begin_product() sets the first members of both structs as one");

rp_gpu_launch rp_gpu_begin_product(rp_gpu_job *job, const rp_gpu_product *p,
                                   const rp_gpu_code *kernel, uint32_t group_size)
{
    static const int32_t roundings[] = {
        [RP_ROUNDING_FLOAT] = ROUNDING_FLOAT,
        [RP_ROUNDING_FIXED_POINT] = ROUNDING_FIXED_POINT,
        [RP_ROUNDING_FIXED_POINT_ONCE] = ROUNDING_FIXED_POINT_ONCE,
    };

    const rp_node *node = job->node;
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, group_size);
    rp_gpu_product_push *push = &launch.push.product;
    rp_gpu_product_constants *constants = &launch.variant.constants.product;
    rp_gpu_set_window(job, &launch, &p->input, &p->window, p->groups, &push->window,
                      &constants->window);
    constants->tile = job->tile;
    constants->layout = p->kind;
    push->window.rows = (int)p->rows;
    push->channels = (int)p->channels;
    push->parts = job->parts;
    bind_weights(job, &launch, p);
    rp_gpu_set_epilogue(job, &launch, p->columns, &push->epilogue, &constants->epilogue);

    // In a product of two activations, the alignment changes with their size. A new size should
    // need no new pipeline, so the kernel tests the alignment as it goes.
    if (p->kind == WEIGHTS_STRIDED) {
        constants->window.alignment = 1;
        constants->epilogue.whole_vec4s = false;
    }
    if (p->is_quantised) {
        rp_gpu_integer_product_push *integers = &launch.push.integer_product;
        integers->input_zero = node->quantised.input_zero;
        integers->output_zero = node->quantised.output_zero;
        integers->output_min = node->quantised.output_min;
        integers->output_max = node->quantised.output_max;
        integers->rounding = roundings[node->quantised.rounding];
    }
    return launch;
}

// Adds the launch that finishes the sums which `gemm` left in `partial`. It takes only the
// constants that it needs, so that all tiles share one pipeline.
static void add_sum_parts(rp_gpu_job *job, const rp_gpu_product *p, const rp_gpu_launch *gemm,
                          const rp_view *partial)
{
    rp_gpu_launch launch = *gemm;
    launch.variant = rp_gpu_job_begin(job, &rp_gpu_sum_parts_code, 2 * SMALL_GROUP).variant;
    const rp_gpu_product_constants *all = &gemm->variant.constants.product;
    launch.variant.constants.common = gemm->variant.constants.common;
    launch.variant.constants.product = (rp_gpu_product_constants){
        .window = {all->window.window_y, all->window.window_x},
        .epilogue = all->epilogue,
        .layout = all->layout,
    };
    rp_gpu_job_bind(job, &launch, BINDING_INPUT, partial);

    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + FINISH_OPERATIONS + 10.0 * job->parts,
        .bytes = RP_GPU_VEC4_BYTES * (job->parts + 1.0),
        .waits = ceil((double)job->parts / PARTS_BATCH),
    };
    int64_t items = p->rows * RP_DIV_UP(p->columns, 4);
    rp_gpu_job_add(job, &launch, p->batches * RP_DIV_UP(items, launch.variant.group_size), work);
}

void rp_gpu_add_parts(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch,
                      int64_t tiles, rp_gpu_work work)
{
    if (job->parts == 1) {
        rp_gpu_job_add(job, launch, tiles, work);
        return;
    }
    rp_shape shape = RP_SHAPE(p->batches, job->parts, p->rows, RP_ROUND_UP(p->columns, 4));
    rp_view partial = rp_gpu_job_add_scratch(job, RP_FLOAT32, shape);
    // The variant keeps the real output's format, so that the pipeline is the same as for one part.
    rp_gpu_launch split = *launch;
    rp_gpu_job_bind(job, &split, BINDING_OUTPUT, &partial);
    split.variant = launch->variant;
    rp_gpu_job_add(job, &split, tiles * job->parts, work);
    add_sum_parts(job, p, launch, &partial);
}

void rp_gpu_add_tiles(rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch,
                      int64_t tile_rows, int64_t tile_columns, rp_gpu_work work)
{
    int64_t tiles = RP_DIV_UP(p->rows, tile_rows) * RP_DIV_UP(p->columns, tile_columns);
    rp_gpu_add_parts(job, p, launch, p->batches * tiles, work);
}

int64_t rp_gpu_slabs_per_part(const rp_gpu_job *job, int64_t depth, int64_t slab)
{
    int64_t slabs = RP_DIV_UP(depth, slab);
    return slabs >= job->parts ? RP_DIV_UP(slabs, job->parts) : 0;
}

double rp_gpu_fetch_operations(const rp_gpu_launch *launch, const rp_gpu_product *p, uint32_t width)
{
    uint32_t alignment = launch->variant.constants.product.window.alignment;
    if (p->kind == WEIGHTS_STRIDED)
        return 2 * FETCH_OPERATIONS;
    return (double)FETCH_OPERATIONS * width / RP_MIN(alignment, width);
}

bool rp_gpu_matrix_tile_of(const rp_gpu_job *job, rp_gpu_matrix_tile *out_tile)
{
    const rp_gpu_traits *traits = job->traits;
    const rp_gpu_tile *tile = &job->tile;
    rp_gpu_matrix_tile m = {
        .group_size = tile->across * tile->down * tile->slices * traits->subgroup_size,
        .rows = (int64_t)tile->down * tile->own_rows * traits->matrix.m,
        .columns = (int64_t)tile->across * tile->own_columns * traits->matrix.n,
    };
    if (!traits->matrix.m || m.group_size > traits->group_size || m.columns / 4 > m.group_size)
        return false;
    for (uint32_t band = 1; band <= tile->own_rows; band++) {
        int64_t rows = m.rows / tile->own_rows * band;
        if (tile->own_rows % band == 0 &&
            tile->slices * rows * (m.columns / 4 + 2) * RP_GPU_VEC4_BYTES <= traits->shared_bytes &&
            (band == 1 || rows * m.columns / 4 <= (int64_t)BAND_VEC4S * m.group_size))
            m.band = band;
    }
    *out_tile = m;
    return m.band > 0;
}

// Returns whether the pixels of a view are evenly spaced. If they are, it makes that spacing the
// inner stride of `push`.
static bool flatten(const rp_view *view, rp_gpu_view_push *push)
{
    rp_shape shape = RP_SHAPE(rp_shape_product(&view->shape, 0, 3), view->shape.dims[3]);
    rp_view flat;
    if (!view->value)
        return true;
    if (!rp_view_reshape(view, &shape, &flat))
        return false;
    push->inner_stride = rp_gpu_stride(&flat, 0);
    return true;
}

// Returns whether each row of the product reads one pixel, and those pixels are evenly spaced. If
// so, it makes that spacing the input's inner stride.
static bool flatten_input(const rp_gpu_product *p, rp_gpu_launch *launch)
{
    return !launch->variant.constants.product.window.padded &&
           p->window.stride[0] * p->window.stride[1] == 1 &&
           rp_shape_product(&p->input.shape, 0, 3) == p->rows &&
           flatten(&p->input, &launch->push.product.window.input_view);
}

static bool flatten_results(const rp_node *node, rp_gpu_product_push *push)
{
    // A quantised product has no addend, and keeps other members in the place of its view.
    return flatten(&node->output, &push->window.output_view) &&
           flatten(&node->inputs[RP_PRODUCT_ADDEND], &push->epilogue.addend_view);
}

void rp_gpu_join_lines(const rp_gpu_job *job, const rp_gpu_product *p, rp_gpu_launch *launch)
{
    rp_gpu_launch joined = *launch;
    rp_gpu_product_push *push = &joined.push.product;
    if (p->kind == WEIGHTS_STRIDED || !flatten_input(p, &joined) ||
        !flatten_results(job->node, push))
        return;
    push->window.output_height = 1;
    push->window.output_width = push->window.rows;
    *launch = joined;
}

rp_gpu_launch rp_gpu_begin_matrix_product(rp_gpu_job *job, const rp_gpu_product *p,
                                          const rp_gpu_code *kernel, const rp_gpu_matrix_tile *tile)
{
    rp_gpu_launch launch = rp_gpu_begin_product(job, p, kernel, tile->group_size);
    launch.variant.subgroup_size = job->traits->subgroup_size;
    rp_gpu_product_constants *constants = &launch.variant.constants.product;
    constants->matrix = rp_gpu_matrix_constants_of(job->traits->matrix);
    constants->band = tile->band;
    if (p->kind == WEIGHTS_STRIDED)
        return launch;

    if (p->batches * job->parts == 1)
        constants->shortcuts |= ONE_PRODUCT;
    if (flatten_results(job->node, &launch.push.product))
        constants->shortcuts |= FLAT_RESULTS;
    if (flatten_input(p, &launch))
        constants->shortcuts |= FLAT_INPUT;
    return launch;
}
