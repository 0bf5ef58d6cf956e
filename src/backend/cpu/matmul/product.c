#include "backend/cpu/matmul/product.h"

#include <string.h>

#include "backend/cpu/support/sharing.h"

enum {
    SHORT_RUN = 24, // Runs of fewer channels than this are joined, where they are neighbours.
    BLOCKS_PER_THREAD = 4,
};

static const rp_window pointwise = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

// If each output pixel reads only the input pixel in its own place, and the strides allow it, all
// pixels become one long image row.
static void flatten(rp_product *product)
{
    const rp_window *window = &product->window;
    for (int axis = 0; axis < 2; axis++)
        if (window->size[axis] != 1 || window->stride[axis] != 1 || window->pad_before[axis] ||
            product->input.shape.dims[axis + 1] != product->output.shape.dims[axis + 1])
            return;

    rp_view *views[] = {&product->input, &product->output, &product->addend};
    rp_view flat[RP_COUNT_OF(views)] = {0};
    for (size_t i = 0; i < RP_COUNT_OF(views) && views[i]->value; i++) {
        const rp_shape *shape = &views[i]->shape;
        if (!rp_view_reshape(
                views[i], &RP_SHAPE(1, 1, rp_shape_product(shape, 0, 3), shape->dims[3]), &flat[i]))
            return;
    }
    for (size_t i = 0; i < RP_COUNT_OF(views); i++)
        *views[i] = flat[i];
}

static bool batches_share_weights(const rp_node *node)
{
    const rp_view *weights = &node->inputs[RP_PRODUCT_WEIGHTS];
    return (weights->shape.dims[0] == 1 || weights->strides[0] == 0) &&
           (weights->shape.dims[1] == 1 || weights->strides[1] == 0);
}

rp_product rp_product_of(const rp_host_step *step)
{
    const rp_node *node = step->node;
    bool is_conv = node->primitive == RP_PRIMITIVE_CONV;
    rp_product product = {
        .input = node->inputs[RP_PRODUCT_INPUT],
        .output = node->output,
        .addend = node->inputs[RP_PRODUCT_ADDEND],
        .window = is_conv ? node->conv.window : pointwise,
        .element_size = rp_dtype_size(rp_step_dtype(step, &node->inputs[RP_PRODUCT_INPUT])),
        .is_batched = !is_conv && !batches_share_weights(node),
    };
    const rp_shape *shape = &node->output.shape;
    size_t groups = is_conv ? (size_t)node->conv.groups : 1;
    product.problems = product.is_batched ? (size_t)rp_shape_product(shape, 0, 2) : groups;
    product.rows = (size_t)rp_shape_product(shape, product.is_batched ? 2 : 0, 3);
    product.columns = (size_t)shape->dims[3] / groups;
    product.channels = (size_t)product.input.shape.dims[3] / groups;

    const rp_window *window = &product.window;
    bool is_joined = product.channels < SHORT_RUN && window->dilation[1] == 1 &&
                     product.input.strides[2] == (int64_t)product.channels;
    product.taps = (size_t)(window->size[0] * (is_joined ? 1 : window->size[1]));
    product.depth = product.channels * (size_t)(is_joined ? window->size[1] : 1);
    if (!step->input_ring && !step->output_ring)
        flatten(&product);
    return product;
}

// Returns a count of blocks along one axis, from `blocks` up to `most`, which gives `wanted` blocks
// in all when there are `others` along the other axes. It prefers a total that the threads divide.
static size_t raised(size_t blocks, size_t most, size_t others, size_t wanted, size_t threads)
{
    if (blocks * others >= wanted)
        return blocks;
    blocks = RP_DIV_UP(wanted, RP_MAX(others, 1));
    for (size_t even = blocks; even < blocks + threads; even++)
        if (even * others % threads == 0)
            return RP_MIN(even, most);
    return RP_MIN(blocks, most);
}

void rp_product_cut(rp_host_step *step, size_t rows)
{
    rp_product *product = step->state;
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    size_t threads = cpu->host.base.threads;
    double worthwhile =
        RP_MIN(product->cycles / cpu->least_share, (double)threads * BLOCKS_PER_THREAD);
    size_t wanted = threads > 1 && !step->input_ring && !step->output_ring ? (size_t)worthwhile : 1;
    size_t tiles = RP_DIV_UP(product->rows, RP_TILE_ROWS);
    size_t panels = rp_product_panels(product);

    // Threads divide the larger operand between them, and each reads all of the smaller. With small
    // weights they divide the rows anyway, so that a thread reads the rows that it wrote in the
    // layer before.
    size_t weight_size = product->taps * product->depth * product->columns * product->element_size;
    product->is_tall = product->rows >= product->columns ||
                       (weight_size <= cpu->cache_size / 4 && tiles >= 2 * threads);
    size_t down = RP_DIV_UP(tiles, RP_DIV_UP(rows, RP_TILE_ROWS)), across = 1;
    if (product->is_tall && product->rows < product->columns && tiles < 3 * wanted)
        wanted = RP_MIN(wanted, threads);
    if (product->is_tall)
        down = raised(down, RP_MAX(down, tiles / 3), product->problems, wanted, threads);
    across = raised(across, panels, product->problems * down, wanted, threads);
    down = raised(down, tiles, product->problems * across, wanted, threads);

    product->row_blocks = down;
    product->column_blocks = across;
    product->most_rows = rp_part_limit(product->rows, RP_TILE_ROWS, down);
    product->table = rp_scratch_private(
        step, rp_size_times((product->taps + 2) * sizeof(void *), product->most_rows));
    size_t patch_size = product->taps * product->depth * product->element_size;
    if (product->depth != product->channels)
        product->patches = rp_scratch_private(step, rp_size_times(product->most_rows, patch_size));
}

static rp_product_block block_at(const rp_product *product, size_t index)
{
    size_t down = product->row_blocks, across = product->column_blocks;
    size_t within = index % (down * across);
    bool is_tall = product->is_tall;
    size_t row = is_tall ? within / across : within % down;
    size_t column = is_tall ? within % across : within / down;
    size_t first_row = rp_part_start(product->rows, RP_TILE_ROWS, down, row);
    return (rp_product_block){
        .problem = index / (down * across),
        .first_row = first_row,
        .rows = rp_part_start(product->rows, RP_TILE_ROWS, down, row + 1) - first_row,
        .first_column = rp_part_start(product->columns, product->panel_width, across, column),
        .end_column = rp_part_start(product->columns, product->panel_width, across, column + 1),
    };
}

static void multiply_blocks(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const rp_product *product = step->state;
    for (size_t index = first; index < end; index++) {
        rp_product_block block = block_at(product, index);
        product->multiply(step, &block, thread);
    }
}

rp_status rp_product_run(const rp_host_step *step)
{
    const rp_product *product = step->state;
    size_t count = product->problems * product->row_blocks * product->column_blocks;
    rp_step_share(step, multiply_blocks, count, product->cycles / (double)count);
    return RP_OK;
}

void rp_product_run_rows(const rp_host_step *step, size_t first, size_t end, uint32_t thread)
{
    const rp_product *product = step->state;
    size_t width = (size_t)product->output.shape.dims[2], rows = (end - first) * width;
    size_t parts = RP_DIV_UP(rows, product->most_rows);
    for (size_t index = 0; index < product->problems * parts; index++) {
        size_t start = rp_part_start(rows, RP_TILE_ROWS, parts, index % parts);
        rp_product_block block = {
            .problem = index / parts,
            .first_row = first * width + start,
            .rows = rp_part_start(rows, RP_TILE_ROWS, parts, index % parts + 1) - start,
            .end_column = product->columns,
        };
        product->multiply(step, &block, thread);
    }
}

// Neighbouring output pixels of one image row.
typedef struct segment {
    ptrdiff_t n, y, x;
    size_t length;
} segment;

// Assembles, in `patch`, a run of several pixels that crosses the image's side and so includes
// padding.
static char *patch_run(const rp_product *product, const rp_image *image, ptrdiff_t n, ptrdiff_t y,
                       ptrdiff_t x, const void *padding, char *patch)
{
    ptrdiff_t pixel_size = (ptrdiff_t)(product->channels * product->element_size);
    ptrdiff_t first = RP_MAX(x, 0), end = RP_MIN(x + product->window.size[1], image->width);
    memcpy(patch, padding, product->depth * product->element_size);
    if (first < end)
        memcpy(patch + (first - x) * pixel_size, rp_image_at(image, n, y, first),
               (size_t)((end - first) * pixel_size));
    return patch;
}

static void point_to_inputs(const rp_product *product, const rp_image *image, segment s,
                            const void *padding, const void **table, size_t tap_stride,
                            char **patches)
{
    const rp_window *window = &product->window;
    bool is_joined = product->depth != product->channels;
    ptrdiff_t step = window->stride[1], left = s.x * step - window->pad_before[1];
    ptrdiff_t last_whole = image->width - window->size[1];
    for (ptrdiff_t ky = 0; ky < window->size[0]; ky++) {
        ptrdiff_t y = s.y * window->stride[0] + ky * window->dilation[0] - window->pad_before[0];
        for (ptrdiff_t kx = 0; kx < (is_joined ? 1 : window->size[1]); kx++, table += tap_stride)
            rp_image_point(image, s.n, y, left + kx * window->dilation[1], step, padding, table,
                           s.length);
        if (!is_joined || y < 0 || y >= image->height)
            continue;

        const void **runs = table - tap_stride;
        for (ptrdiff_t i = 0, end = (ptrdiff_t)s.length; i < end;) {
            bool is_left = left + i * step < 0;
            if (!is_left && left + (end - 1) * step <= last_whole)
                break;
            ptrdiff_t edge = is_left ? i++ : --end;
            runs[edge] = patch_run(product, image, s.n, y, left + edge * step, padding, *patches);
            *patches += product->depth * product->element_size;
        }
    }
}

static rp_image problem_image(const rp_host_step *step, const rp_view *view, const void *value,
                              size_t first_channel)
{
    rp_image image = rp_image_of(step, view, value);
    if (image.data)
        image.data += first_channel * rp_dtype_size(rp_step_dtype(step, view));
    return image;
}

rp_product_rows rp_product_point(const rp_host_step *step, const rp_product_block *block,
                                 const void *padding, uint32_t thread)
{
    const rp_product *product = step->state;
    size_t group = product->is_batched ? 0 : block->problem;
    rp_image input = problem_image(step, &product->input, step->inputs[RP_PRODUCT_INPUT],
                                   group * product->channels);
    rp_image output = problem_image(step, &product->output, step->output, group * product->columns);
    rp_image addend = problem_image(step, &product->addend, step->inputs[RP_PRODUCT_ADDEND],
                                    group * product->columns);
    const void **outputs = rp_scratch_at(step, product->table, thread);
    const void **addends = outputs + block->rows, **inputs = addends + block->rows;
    char *patches = rp_scratch_at(step, product->patches, thread);

    ptrdiff_t pixel = (ptrdiff_t)((block->problem - group) * product->rows + block->first_row);
    const int64_t *dims = product->output.shape.dims;
    segment s = {pixel / dims[2] / dims[1], pixel / dims[2] % dims[1], pixel % dims[2]};
    for (size_t row = 0; row < block->rows; row += s.length, s.x = 0) {
        s.length = RP_MIN(block->rows - row, (size_t)(output.width - s.x));
        point_to_inputs(product, &input, s, padding, inputs + row, block->rows, &patches);
        rp_image_point(&output, s.n, s.y, s.x, 1, NULL, outputs + row, s.length);
        if (addend.data)
            rp_image_point(&addend, s.n, s.y, s.x, 1, NULL, addends + row, s.length);
        if (++s.y == output.height) {
            s.y = 0;
            s.n++;
        }
    }
    return (rp_product_rows){inputs, (void **)outputs, addend.data ? addends : NULL};
}

// The program runs on one image row at a time, since only there are the results
// evenly spaced.
void rp_product_interpret(const rp_host_step *step, const rp_epilogue *epilogue,
                          const rp_product_block *block, const rp_product_rows *rows)
{
    const rp_product *product = step->state;
    size_t width = (size_t)product->output.shape.dims[2], x = block->first_row % width;
    for (size_t row = 0, length; row < block->rows; row += length, x = 0) {
        length = RP_MIN(block->rows - row, width - x);
        const float *addend =
            rows->addends ? (const float *)rows->addends[row] + block->first_column : NULL;
        rp_epilogue_run(epilogue, rp_cpu_of(step)->simd, length,
                        block->end_column - block->first_column,
                        (float *)rows->outputs[row] + block->first_column,
                        product->output.strides[2], addend, product->addend.strides[2]);
    }
}
