// Quantised convolution and matmul as an integer matrix product.
//
// A block's rows are first laid out as dense 32-bit words. A word holds either a *pair* of int16
// with the zero point subtracted, which suits any weights, or a *quad* of four bytes, with the
// input's zero point folded into the bias. On x86, quads are faster only with a dot-product
// instruction, or for a row or two, where most of the time goes on fetching weights.
#include "backend/cpu/matmul/quantised.h"

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/product.h"
#include "backend/cpu/support/sharing.h"
#include "base/dtype.h"
#include "graph/constants/numbers.h"

enum {
    FEWEST_BLOCK_ROWS = 24,
    MOST_BLOCK_ROWS = 96,
};

// The variants of the algorithm. Each is the number of elements in a 32-bit word.
enum {
    PAIR = 2,
    QUAD = 4,
};

typedef struct quantised_plan {
    rp_product product;
    rp_weights weights;
    size_t word_depth; // PAIR or QUAD.
    size_t words;      // The words in one row of the input matrix.
    // A problem's packed form is its table of each channel's bias and scale, and then its panels.
    size_t padded_columns, problem_size;
    rp_scratch gathered, staged, sums;
    uint8_t padding[]; // One run of the input's zero point.
} quantised_plan;

static bool is_in_range(rp_dtype dtype, int64_t x)
{
    return x >= rp_dtype_min(dtype) && x <= rp_dtype_max(dtype);
}

static bool has_weight_zeros_between(const rp_host_step *step, int64_t low, int64_t high)
{
    rp_number_range zeros =
        rp_constant_range(step->graph, &step->node->inputs[RP_PRODUCT_WEIGHT_ZERO]);
    return zeros.least >= (double)low && zeros.greatest <= (double)high;
}

bool rp_step_is_quantised(const rp_host_step *step)
{
    const rp_node *node = step->node;
    rp_dtype input = rp_step_dtype(step, &node->inputs[RP_PRODUCT_INPUT]);
    rp_dtype weights = rp_step_dtype(step, &node->inputs[RP_PRODUCT_WEIGHTS]);
    return rp_node_is_quantised(step->graph, node) &&
           is_in_range(input, node->quantised.input_zero) &&
           is_in_range(rp_step_dtype(step, &node->output), node->quantised.output_zero) &&
           has_weight_zeros_between(step, rp_dtype_min(weights), rp_dtype_max(weights));
}

static void find_byte(const rp_graph *graph, const rp_formula *formula, void *out)
{
    const rp_view *bytes = formula->operands;
    *(bool *)out = memchr((const uint8_t *)rp_graph_value(graph, bytes)->data + bytes->offset,
                          (int)formula->parameters[0], (size_t)bytes->shape.dims[0]);
}

// Whether the byte may be among the step's weights.
static bool may_have_weight(const rp_host_step *step, int byte)
{
    const rp_view *weights = &step->node->inputs[RP_PRODUCT_WEIGHTS];
    int64_t first, end;
    rp_view_span(weights, &first, &end);
    rp_formula formula = {find_byte, {{weights->value, first, RP_SHAPE(end - first), {1}}}, {byte}};
    bool is_found;
    rp_constant_fact(step->graph, &formula, &is_found, sizeof is_found);
    return is_found;
}

// Quads need weights that still fit int8 once their zero points are subtracted.
static bool quads_apply(const rp_host_step *step)
{
    const rp_value *weights = rp_graph_value(step->graph, &step->node->inputs[RP_PRODUCT_WEIGHTS]);
    int middle = weights->dtype == RP_UINT8 ? 128 : 0;
    return rp_step_is_quantised(step) && has_weight_zeros_between(step, middle, middle) &&
           !(rp_cpu_of(step)->integer->has_narrow_quads && may_have_weight(step, middle ^ 0x80));
}

static size_t word_depth_of(const rp_host_step *step)
{
    return (size_t)step->algorithm->variant;
}

// The words of one row, which the inner loop may want in whole groups.
static size_t row_words(const rp_host_step *step, const rp_product *product)
{
    size_t group = word_depth_of(step) == QUAD ? rp_cpu_of(step)->integer->quad_words : 1;
    return RP_DIV_UP(product->taps * product->depth, word_depth_of(step) * group) * group;
}

static double cost(const rp_host_step *step)
{
    rp_product p = rp_product_of(step);
    size_t vectors = RP_DIV_UP(p.columns, rp_cpu_of(step)->integer->lanes);
    size_t words = row_words(step, &p);
    double word_cost = word_depth_of(step) == QUAD ? rp_cpu_of(step)->integer->quad_cost : 1;
    double row = (double)vectors * ((double)words * word_cost / 2 + 4) + (double)p.taps * 6;
    return (double)p.problems *
           ((double)p.rows * row + rp_fetch_cycles((double)(words * p.columns)));
}

static int32_t *packed_problem(const rp_host_step *step, size_t problem)
{
    return (int32_t *)step->packed + problem * ((const quantised_plan *)step->state)->problem_size;
}

void rp_pack_pairs(const rp_simd_integer *simd, const int16_t *weights, size_t depth,
                   int32_t *panel, size_t width, size_t column)
{
    size_t second = simd->has_split_pairs ? simd->lanes : 1;
    int16_t *word =
        (int16_t *)(panel + column) - (simd->has_split_pairs ? column % simd->lanes : 0);
    for (size_t k = 0; k < depth; k += 2) {
        word[k * width] = weights[k];
        word[k * width + second] = (int16_t)(k + 1 < depth ? weights[k + 1] : 0);
    }
}

// Puts one channel's weights in a column of a panel of bytes, `run` neighbours at a time.
static inline void pack_bytes(const int16_t *weights, size_t depth, int8_t *panel, size_t width,
                              size_t column, size_t run)
{
    for (size_t k = 0; k < depth; k++)
        panel[(k / run * width + column) * run + k % run] = (int8_t)weights[k];
}

// Subtracts `zero` from one channel's weights, puts them in a column of a panel, and returns their
// sum.
static uint32_t pack_channel(const rp_host_step *step, int16_t *weights, int32_t zero,
                             int32_t *panel, size_t width, size_t column)
{
    const quantised_plan *plan = step->state;
    size_t depth = (size_t)plan->weights.depth;
    uint32_t sum = 0;
    for (size_t k = 0; k < depth; k++) {
        weights[k] = (int16_t)(weights[k] - zero);
        sum += (uint32_t)weights[k];
    }
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    if (plan->word_depth == PAIR)
        rp_pack_pairs(simd, weights, depth, panel, width, column);
    else if (simd->quad_words == 1)
        pack_bytes(weights, depth, (int8_t *)panel, width, column, QUAD);
    else
        pack_bytes(weights, depth, (int8_t *)panel, width, column, 2 * (size_t)QUAD);
    return sum;
}

// Returns the input's zero point as it is in the staged words.
static int32_t staged_zero(const rp_host_step *step)
{
    if (((const quantised_plan *)step->state)->word_depth == PAIR)
        return 0;
    rp_dtype dtype = rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_INPUT]);
    return (int32_t)(step->node->quantised.input_zero - rp_dtype_min(dtype) +
                     rp_dtype_min(rp_cpu_of(step)->integer->quad_input));
}

typedef struct packing {
    const rp_host_step *step;
    int16_t *channels; // Room for one channel's weights in each thread.
} packing;

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    const packing *job = context;
    const quantised_plan *plan = job->step->state;
    const rp_product *product = &plan->product;
    int16_t *weights = job->channels + thread * plan->weights.depth;
    size_t panels = rp_product_panels(product);
    for (size_t index = first; index < end; index++) {
        size_t problem = index / panels, start = index % panels * product->panel_width;
        size_t width = RP_MIN(product->panel_width, plan->padded_columns - start);
        int32_t *numbers = packed_problem(job->step, problem);
        int32_t *panel = numbers + RP_CHANNEL_NUMBERS * plan->padded_columns + start * plan->words;
        memset(panel, 0, width * plan->words * sizeof *panel);
        for (size_t column = start; column < start + width; column++) {
            rp_quantised_channel channel = {0};
            if (column < product->columns) {
                int64_t number = (int64_t)(problem * product->columns + column);
                channel = rp_weights_quantised_channel(&plan->weights, number);
                rp_weights_read_integers(&plan->weights, number, 1, weights, 0, 1);
                uint32_t sum = pack_channel(job->step, weights, channel.weight_zero, panel, width,
                                            column - start);
                channel.bias =
                    (int32_t)((uint32_t)channel.bias - sum * (uint32_t)staged_zero(job->step));
            }
            rp_quantised_numbers(job->step->node, &channel, numbers + column, plan->padded_columns);
        }
    }
}

static rp_status pack(rp_host_step *step)
{
    const quantised_plan *plan = step->state;
    const rp_product *product = &plan->product;
    size_t depth = (size_t)plan->weights.depth;
    packing job = {step, rp_alloc(step->host->base.threads, depth * sizeof(int16_t))};
    if (!job.channels)
        return RP_ERROR_MEMORY;
    bool is_new;
    size_t size = rp_size_times(product->problems * sizeof(int32_t), plan->problem_size);
    rp_status status = rp_step_share_weights(
        step, rp_weights_key(&plan->weights, step->algorithm->name), size, &is_new);
    if (status == RP_OK && is_new)
        rp_cpu_share(rp_cpu_of(step), pack_panels, &job,
                     product->problems * rp_product_panels(product),
                     (double)(depth * product->panel_width) * 3);
    rp_free(job.channels);
    return status;
}

// Copies runs in pieces of a fixed size, the last overlapping, since they are too short for memcpy.
static inline void gather_runs(const void *const *runs, size_t count, size_t length, uint8_t *to,
                               size_t stride, size_t piece)
{
    for (size_t i = 0; i < count; i++, to += stride) {
        const uint8_t *from = runs[i];
        for (size_t at = 0; at + piece < length; at += piece)
            memcpy(to + at, from + at, piece);
        memcpy(to + length - piece, from + length - piece, piece);
    }
}

// Returns a block's rows as dense bytes, each padded to whole words. The padding may hold anything,
// since its weights are zero.
static const void *gather_rows(const rp_host_step *step, const void *const *runs, size_t rows,
                               uint32_t thread)
{
    const quantised_plan *plan = step->state;
    size_t length = plan->product.depth, stride = plan->words * plan->word_depth;
    bool is_dense = length == stride;
    for (size_t row = 1; is_dense && row < rows; row++)
        is_dense = (uintptr_t)runs[row] - (uintptr_t)runs[row - 1] == stride;
    if (is_dense && plan->product.taps == 1)
        return runs[0];

    uint8_t *gathered = rp_scratch_at(step, plan->gathered, thread);
    for (size_t tap = 0; tap < plan->product.taps; tap++, runs += rows) {
        uint8_t *to = gathered + tap * length;
        if (length >= 16)
            gather_runs(runs, rows, length, to, stride, 16);
        else if (length >= 4)
            gather_runs(runs, rows, length, to, stride, 4);
        else
            gather_runs(runs, rows, length, to, stride, 1);
    }
    return gathered;
}

static const int32_t *stage_rows(const rp_host_step *step, const void *const *runs, size_t rows,
                                 uint32_t thread)
{
    const quantised_plan *plan = step->state;
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    rp_dtype dtype = rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_INPUT]);
    const void *bytes = gather_rows(step, runs, rows, thread);
    void *staged = rp_scratch_at(step, plan->staged, thread);
    size_t count = rows * plan->words * plan->word_depth;
    if (plan->word_depth == PAIR)
        simd->centre_to_pairs(dtype, step->node->quantised.input_zero, bytes, staged, count);
    else if (dtype == simd->quad_input && (uintptr_t)bytes % sizeof(int32_t) == 0)
        return bytes;
    else
        simd->shift_to_quads(dtype, bytes, staged, count);
    return staged;
}

static void multiply_block(const rp_host_step *step, const rp_product_block *block, uint32_t thread)
{
    const quantised_plan *plan = step->state;
    rp_product_rows rows = rp_product_point(step, block, plan->padding, thread);
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    const int32_t *numbers = packed_problem(step, block->problem);
    const int32_t *panels = numbers + RP_CHANNEL_NUMBERS * plan->padded_columns;
    int32_t *sums = rp_scratch_at(step, plan->sums, thread);
    rp_integer_gemm gemm = {.rows = block->rows,
                            .words = plan->words,
                            .inputs = stage_rows(step, rows.inputs, block->rows, thread),
                            .upcoming_pace = rp_gemm_pace(rp_cpu_of(step)->simd, block->rows)};
    rp_requantisation job = rp_requantisation_of(step);
    job.rows = block->rows;
    job.sums = sums;
    job.number_stride = plan->padded_columns;
    job.outputs = rows.outputs;

    // With a single row, the sums of all panels are neighbours, and are requantised together.
    size_t run = block->rows == 1 ? plan->padded_columns : simd->panel_width;
    for (size_t first = block->first_column; first < block->end_column; first += run) {
        job.columns = RP_MIN(run, block->end_column - first);
        for (size_t column = first; column < first + job.columns; column += gemm.columns) {
            gemm.columns = RP_MIN(simd->panel_width, plan->padded_columns - column);
            gemm.weights = panels + column * plan->words;
            gemm.sums = sums + (column - first);
            bool is_last = column + gemm.columns == plan->padded_columns;
            gemm.upcoming = is_last ? panels : gemm.weights + gemm.columns * plan->words;
            (plan->word_depth == PAIR ? simd->multiply_pairs : simd->multiply_quads)(&gemm);
        }
        job.sum_stride = gemm.columns;
        job.numbers = numbers + first;
        job.output_offset = first;
        simd->requantise(&job);
    }
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    rp_product product = rp_product_of(step);
    quantised_plan *plan = step->state = rp_alloc(1, sizeof *plan + product.depth);
    if (!plan)
        return RP_ERROR_MEMORY;
    memset(plan->padding, step->node->quantised.input_zero, product.depth);
    rp_weights_of(step->graph, step->node, &plan->weights);
    plan->word_depth = word_depth_of(step);
    plan->words = row_words(step, &product);
    plan->padded_columns = RP_ROUND_UP(product.columns, cpu->integer->lanes);
    plan->problem_size = rp_size_times(plan->padded_columns, RP_CHANNEL_NUMBERS + plan->words);
    plan->product = product;
    plan->product.panel_width = cpu->integer->panel_width;
    plan->product.cycles = cost(step);
    plan->product.multiply = multiply_block;

    size_t row_size = plan->words * sizeof(int32_t), fitting = cpu->cache_size / 2 / row_size;
    rp_product_cut(step, RP_CLAMP(fitting, FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS));
    size_t rows = plan->product.most_rows;
    plan->gathered = rp_scratch_private(step, rp_size_times(rows, plan->words * plan->word_depth));
    plan->staged = rp_scratch_private(step, rp_size_times(rows, row_size));
    size_t sums = RP_MAX(rows * cpu->integer->panel_width, plan->padded_columns);
    plan->sums = rp_scratch_private(step, sums * sizeof(int32_t));
    return pack(step);
}

const rp_host_algorithm rp_cpu_conv_int16 = {
    .name = "gemm_int16",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = rp_step_is_quantised,
    .cost = cost,
    .prepare = prepare,
    .run = rp_product_run,
    .run_rows = rp_product_run_rows,
    .variant = PAIR,
};

const rp_host_algorithm rp_cpu_conv_int8 = {
    .name = "gemm_int8",
    .primitive = RP_PRIMITIVE_CONV,
    .applies = quads_apply,
    .cost = cost,
    .prepare = prepare,
    .run = rp_product_run,
    .run_rows = rp_product_run_rows,
    .variant = QUAD,
};

const rp_host_algorithm rp_cpu_matmul_int16 = {
    .name = "gemm_int16",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = rp_step_is_quantised,
    .cost = cost,
    .prepare = prepare,
    .run = rp_product_run,
    .variant = PAIR,
};

const rp_host_algorithm rp_cpu_matmul_int8 = {
    .name = "gemm_int8",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = quads_apply,
    .cost = cost,
    .prepare = prepare,
    .run = rp_product_run,
    .variant = QUAD,
};
