// Quantised convolution and matmul as an integer matrix product.
//
// A block's rows are first laid out as dense 32-bit words. A word holds either a *pair* of int16
// with the zero point subtracted, which suits any weights, or a *quad* of four bytes, with the
// input's zero point folded into the bias. On x86, quads are faster only with a dot-product
// instruction, with weights that are made small (see spills.h), or for a row or two, where most of
// the time goes on fetching weights.
//
// A dynamic matmul differs only at its ends: it quantises its input first, and gives floats.
#include "backend/cpu/matmul/quantised.h"

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/dynamic_input.h"
#include "backend/cpu/matmul/product.h"
#include "backend/cpu/matmul/spills.h"
#include "backend/cpu/support/sharing.h"
#include "base/budget.h"
#include "base/dtype.h"
#include "graph/constants/numbers.h"

enum {
    FEWEST_BLOCK_ROWS = 24,
    MOST_BLOCK_ROWS = 96,
};

// The variants of the algorithm. The first two are the number of elements in a 32-bit word.
enum {
    PAIR = 2,
    QUAD = 4,
    SMALL_QUAD,
};

typedef struct quantised_plan {
    rp_product product;
    rp_weights weights;
    size_t word_depth; // PAIR or QUAD.
    size_t words;      // The words in one row of the input matrix.
    // A problem's packed form is its table of each channel's bias and scale, its panels and, for
    // small quads, each channel's range of spills. The spills follow the last problem.
    size_t padded_columns, problem_size;
    void (*multiply)(const rp_integer_gemm *gemm);
    rp_scratch gathered, staged, sums;
    rp_dynamic_input dynamic; // This and the epilogue are only for a dynamic matmul.
    rp_epilogue epilogue;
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

static bool is_dynamic(const rp_host_step *step)
{
    return step->node->primitive == RP_PRIMITIVE_DYNAMIC_MATMUL;
}

// Whether the node multiplies bytes, and the zero points of its input and its output are in range.
static bool multiplies_bytes(const rp_host_step *step)
{
    const rp_node *node = step->node;
    rp_dtype input = rp_step_dtype(step, &node->inputs[RP_PRODUCT_INPUT]);
    return is_dynamic(step) ||
           (rp_node_is_quantised(step->graph, node) &&
            is_in_range(input, node->quantised.input_zero) &&
            is_in_range(rp_step_dtype(step, &node->output), node->quantised.output_zero));
}

bool rp_step_is_quantised(const rp_host_step *step)
{
    rp_dtype weights = rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_WEIGHTS]);
    return multiplies_bytes(step) &&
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
    return multiplies_bytes(step) && has_weight_zeros_between(step, middle, middle) &&
           !(rp_cpu_of(step)->integer->has_narrow_quads && may_have_weight(step, middle ^ 0x80));
}

static bool small_quads_apply(const rp_host_step *step)
{
    rp_weights weights;
    return rp_cpu_of(step)->integer->multiply_small_quads && quads_apply(step) &&
           rp_weights_of(step->graph, step->node, &weights) &&
           weights.depth <= RP_MOST_SPILL_DEPTH && weights.depth * weights.channels <= UINT32_MAX;
}

static bool has_spills(const rp_host_step *step)
{
    return step->algorithm->variant == SMALL_QUAD;
}

static size_t word_depth_of(const rp_host_step *step)
{
    return step->algorithm->variant == PAIR ? PAIR : QUAD;
}

// The words of one row, which the inner loop may want in whole groups.
static size_t row_words(const rp_host_step *step, const rp_product *product)
{
    size_t group = word_depth_of(step) == QUAD ? rp_cpu_of(step)->integer->quad_words : 1;
    group = has_spills(step) ? 2 : group;
    return RP_DIV_UP(product->taps * product->depth, word_depth_of(step) * group) * group;
}

static uint64_t spill_count(const rp_host_step *step)
{
    return has_spills(step) ? rp_spills_count(step) : 0;
}

static double cost_of(const rp_host_step *step, const rp_product *p, uint64_t spills)
{
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    size_t vectors = RP_DIV_UP(p->columns, simd->lanes), words = row_words(step, p);
    double word_cost = has_spills(step) ? 1.2 : word_depth_of(step) == QUAD ? simd->quad_cost : 1;
    double row = (double)vectors * ((double)words * word_cost / 2 + 4) + (double)p->taps * 6;
    return (double)p->problems *
               ((double)p->rows * row + rp_fetch_cycles((double)(words * p->columns))) +
           (double)spills * ((double)p->rows * 1.2 + 8);
}

static double cost(const rp_host_step *step)
{
    rp_product product = rp_product_of(step);
    return cost_of(step, &product, spill_count(step));
}

static int32_t *packed_problem(const rp_host_step *step, size_t problem)
{
    return (int32_t *)step->packed + problem * ((const quantised_plan *)step->state)->problem_size;
}

static rp_spill_range *spill_ranges(const rp_host_step *step, size_t problem)
{
    const quantised_plan *plan = step->state;
    return (rp_spill_range *)packed_problem(step, problem + 1) - plan->padded_columns;
}

static rp_spill *packed_spills(const rp_host_step *step)
{
    return (rp_spill *)packed_problem(step, ((const rp_product *)step->state)->problems);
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

// Puts one channel's centred weights in a column of a panel.
static void pack_column(const rp_host_step *step, const int16_t *weights, int32_t *panel,
                        size_t width, size_t column)
{
    const quantised_plan *plan = step->state;
    size_t depth = (size_t)plan->weights.depth;
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    if (plan->word_depth == PAIR)
        rp_pack_pairs(simd, weights, depth, panel, width, column);
    else if (simd->quad_words == 1)
        pack_bytes(weights, depth, (int8_t *)panel, width, column, QUAD);
    else
        pack_bytes(weights, depth, (int8_t *)panel, width, column, 2 * (size_t)QUAD);
}

// Reads one channel's weights less their zero point, and returns their sum.
static uint32_t read_centred(const rp_weights *weights, int64_t channel, int16_t *out)
{
    rp_weights_read_integers(weights, channel, 1, out, 0, 1);
    int32_t zero = rp_weights_zero(weights, channel);
    uint32_t sum = 0;
    for (size_t k = 0, depth = (size_t)weights->depth; k < depth; k++) {
        out[k] = (int16_t)(out[k] - zero);
        sum += (uint32_t)out[k];
    }
    return sum;
}

// Returns the zero point of an input of `dtype`, as it is in the staged words.
static int32_t staged_zero(const rp_host_step *step, rp_dtype dtype, int32_t zero)
{
    if (word_depth_of(step) == PAIR)
        return 0;
    return (int32_t)(zero - rp_dtype_min(dtype) +
                     rp_dtype_min(rp_cpu_of(step)->integer->quad_input));
}

// Fills a channel's column of the table of numbers. `sum` is that of its centred weights.
static void pack_numbers(const rp_host_step *step, int64_t channel, uint32_t sum, int32_t *column)
{
    const quantised_plan *plan = step->state;
    size_t stride = plan->padded_columns;
    if (is_dynamic(step)) {
        float scale = rp_weights_scale(&plan->weights, channel);
        float bias = rp_weights_bias(&plan->weights, channel);
        column[RP_CHANNEL_WEIGHT_SUM * stride] = (int32_t)sum;
        memcpy(&column[RP_CHANNEL_REAL_SCALE * stride], &scale, sizeof scale);
        memcpy(&column[RP_CHANNEL_REAL_BIAS * stride], &bias, sizeof bias);
        return;
    }
    rp_quantised_channel numbers = rp_weights_quantised_channel(&plan->weights, channel);
    int32_t zero = staged_zero(step, rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_INPUT]),
                               step->node->quantised.input_zero);
    numbers.bias = (int32_t)((uint32_t)numbers.bias - sum * (uint32_t)zero);
    rp_quantised_numbers(step->node, &numbers, column, stride);
}

typedef struct packing {
    const rp_host_step *step;
    int16_t *channels; // Room for one channel's weights in each thread.
    rp_spill_list spills;
} packing;

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    packing *job = context;
    const rp_host_step *step = job->step;
    const quantised_plan *plan = step->state;
    const rp_product *product = &plan->product;
    int16_t *weights = job->channels + thread * plan->weights.depth;
    size_t panels = rp_product_panels(product);
    for (size_t index = first; index < end; index++) {
        size_t problem = index / panels, start = index % panels * product->panel_width;
        size_t width = RP_MIN(product->panel_width, plan->padded_columns - start);
        int32_t *numbers = packed_problem(step, problem);
        int32_t *panel = numbers + RP_CHANNEL_NUMBERS * plan->padded_columns + start * plan->words;
        for (size_t row = 0; row < RP_CHANNEL_NUMBERS; row++)
            memset(numbers + row * plan->padded_columns + start, 0, width * sizeof *numbers);
        memset(panel, 0, width * plan->words * sizeof *panel);
        if (has_spills(step))
            memset(spill_ranges(step, problem) + start, 0, width * sizeof(rp_spill_range));

        for (size_t column = start; column < RP_MIN(start + width, product->columns); column++) {
            int64_t channel = (int64_t)(problem * product->columns + column);
            uint32_t sum = read_centred(&plan->weights, channel, weights);
            pack_numbers(step, channel, sum, numbers + column);
            if (has_spills(step))
                spill_ranges(step, problem)[column] =
                    rp_spills_take(weights, (size_t)plan->weights.depth, &job->spills);
            pack_column(step, weights, panel, width, column - start);
        }
    }
}

static rp_status pack(rp_host_step *step, uint64_t spills)
{
    const quantised_plan *plan = step->state;
    const rp_product *product = &plan->product;
    uint64_t words = (uint64_t)product->problems * plan->problem_size + spills;
    size_t size = rp_size_times((size_t)RP_MIN(words, SIZE_MAX), sizeof(int32_t));
    bool is_new;
    RP_TRY(rp_step_share_weights(step, rp_weights_key(&plan->weights, step->algorithm->name), size,
                                 &is_new));
    if (!is_new)
        return RP_OK;

    size_t depth = (size_t)plan->weights.depth;
    packing job = {step, rp_alloc(step->host->base.threads, depth * sizeof(int16_t)),
                   .spills.spills = packed_spills(step)};
    if (!job.channels)
        return RP_ERROR_MEMORY;
    rp_cpu_share(rp_cpu_of(step), pack_panels, &job, product->problems * rp_product_panels(product),
                 (double)(depth * product->panel_width) * 3);
    rp_free(job.channels);
    return RP_OK;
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

// Returns dense rows of bytes, which `input` describes, as words.
static const int32_t *stage_rows(const rp_host_step *step, const void *bytes, rp_byte_side input,
                                 size_t rows, uint32_t thread)
{
    const quantised_plan *plan = step->state;
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    void *staged = rp_scratch_at(step, plan->staged, thread);
    size_t count = rows * plan->words * plan->word_depth;
    if (plan->word_depth == PAIR)
        simd->centre_to_pairs(input.dtype, input.zero, bytes, staged, count);
    else if (input.dtype == simd->quad_input && (uintptr_t)bytes % sizeof(int32_t) == 0)
        return bytes;
    else
        simd->shift_to_quads(input.dtype, bytes, staged, count);
    return staged;
}

// Multiplies a single row by as many of the block's panels as make whole streams. `gemm` has the
// place for the sums of the block's first column. Returns the first column that is left.
static size_t multiply_streams(const rp_host_step *step, const rp_product_block *block,
                               const int32_t *panels, rp_integer_gemm gemm)
{
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    size_t first = block->first_column;
    size_t apart = rp_stream_columns(block->end_column - first, simd->panel_width);
    int32_t *sums = gemm.sums;
    for (size_t done = 0; done < apart; done += simd->panel_width) {
        gemm.weights = panels + (first + done) * gemm.words;
        gemm.sums = sums + done;
        simd->multiply_small_streams(&gemm, apart);
    }
    gemm.columns = RP_ROW_STREAMS * apart;
    gemm.sums = sums;
    rp_spills_add(packed_spills(step), spill_ranges(step, block->problem) + first, &gemm);
    return first + gemm.columns;
}

// Multiplies a block's rows of bytes by its panels, and turns the sums into its outputs.
static void multiply_bytes(const rp_host_step *step, const rp_product_block *block,
                           const void *bytes, rp_byte_side input, void *const *outputs,
                           uint32_t thread)
{
    const quantised_plan *plan = step->state;
    const rp_simd_integer *simd = rp_cpu_of(step)->integer;
    const int32_t *numbers = packed_problem(step, block->problem);
    const int32_t *panels = numbers + RP_CHANNEL_NUMBERS * plan->padded_columns;
    int32_t *sums = rp_scratch_at(step, plan->sums, thread);
    int32_t zero = staged_zero(step, input.dtype, input.zero);
    rp_integer_gemm gemm = {.rows = block->rows,
                            .words = plan->words,
                            .inputs = stage_rows(step, bytes, input, block->rows, thread),
                            .upcoming_pace = rp_gemm_pace(rp_cpu_of(step)->simd, block->rows)};
    rp_requantisation job = rp_requantisation_of(step);
    job.rows = block->rows;
    job.sums = sums;
    job.number_stride = plan->padded_columns;
    job.outputs = outputs;

    // With a single row, the sums of all panels are neighbours, and are requantised together.
    size_t run = block->rows == 1 ? plan->padded_columns : simd->panel_width;
    for (size_t first = block->first_column; first < block->end_column; first += run) {
        job.columns = RP_MIN(run, block->end_column - first);
        gemm.sums = sums;
        bool has_streams = block->rows == 1 && has_spills(step);
        size_t column = has_streams ? multiply_streams(step, block, panels, gemm) : first;
        for (; column < first + job.columns; column += gemm.columns) {
            gemm.columns = RP_MIN(simd->panel_width, plan->padded_columns - column);
            gemm.weights = panels + column * plan->words;
            gemm.sums = sums + (column - first);
            bool is_last = column + gemm.columns == plan->padded_columns;
            gemm.upcoming = is_last ? panels : gemm.weights + gemm.columns * plan->words;
            plan->multiply(&gemm);
            if (has_spills(step))
                rp_spills_add(packed_spills(step), spill_ranges(step, block->problem) + column,
                              &gemm);
        }
        job.sum_stride = gemm.columns;
        job.numbers = numbers + first;
        job.output_offset = first;
        if (is_dynamic(step))
            simd->dequantise(&job, input.scale, zero);
        else
            simd->requantise(&job);
    }
}

static void multiply_block(const rp_host_step *step, const rp_product_block *block, uint32_t thread)
{
    const quantised_plan *plan = step->state;
    rp_product_rows rows = rp_product_point(step, block, plan->padding, thread);
    rp_byte_side input = {rp_step_dtype(step, &step->node->inputs[RP_PRODUCT_INPUT]),
                          step->node->quantised.input_zero};
    multiply_bytes(step, block, gather_rows(step, rows.inputs, block->rows, thread), input,
                   rows.outputs, thread);
}

static void multiply_dynamic_block(const rp_host_step *step, const rp_product_block *block,
                                   uint32_t thread)
{
    const quantised_plan *plan = step->state;
    rp_product_rows rows = rp_product_point(step, block, NULL, thread);
    multiply_bytes(step, block, rp_dynamic_codes(step, &plan->dynamic, block->first_row),
                   *rp_dynamic_scaling(step, &plan->dynamic), rows.outputs, thread);
    if (plan->epilogue.is_interpreted)
        rp_product_interpret(step, &plan->epilogue, block, &rows);
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const rp_simd_integer *simd = cpu->integer;
    uint64_t spills = spill_count(step);
    RP_TRY(rp_budget_check()); // The count is wrong if the weights could not be read.
    rp_product product = rp_product_of(step);
    size_t padding = is_dynamic(step) ? 0 : product.depth;
    quantised_plan *plan = step->state = rp_alloc(1, sizeof *plan + padding);
    if (!plan)
        return RP_ERROR_MEMORY;
    memset(plan->padding, step->node->quantised.input_zero, padding);
    rp_weights_of(step->graph, step->node, &plan->weights);
    plan->word_depth = word_depth_of(step);
    plan->words = row_words(step, &product);
    plan->padded_columns = RP_ROUND_UP(product.columns, simd->lanes);
    size_t range_words = has_spills(step) ? sizeof(rp_spill_range) / sizeof(int32_t) : 0;
    plan->problem_size =
        rp_size_times(plan->padded_columns, RP_CHANNEL_NUMBERS + plan->words + range_words);
    plan->multiply = has_spills(step)           ? simd->multiply_small_quads
                     : plan->word_depth == QUAD ? simd->multiply_quads
                                                : simd->multiply_pairs;
    plan->product = product;
    plan->product.panel_width = simd->panel_width;
    plan->product.cycles = cost_of(step, &product, spills);
    plan->product.multiply = is_dynamic(step) ? multiply_dynamic_block : multiply_block;

    size_t row_size = plan->words * sizeof(int32_t), fitting = cpu->cache_size / 2 / row_size;
    rp_product_cut(step, RP_CLAMP(fitting, FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS));
    size_t rows = plan->product.most_rows, row_bytes = plan->words * plan->word_depth;
    if (is_dynamic(step)) {
        plan->dynamic = rp_dynamic_input_prepare(step, row_bytes);
        plan->epilogue = rp_epilogue_interpreted(step->node);
    } else {
        plan->gathered = rp_scratch_private(step, rp_size_times(rows, row_bytes));
    }
    plan->staged = rp_scratch_private(step, rp_size_times(rows, row_size));
    size_t sums = RP_MAX(rows * simd->panel_width, plan->padded_columns);
    plan->sums = rp_scratch_private(step, sums * sizeof(int32_t));
    return pack(step, spills);
}

static rp_status run(const rp_host_step *step)
{
    if (is_dynamic(step))
        rp_dynamic_input_quantise(step, &((const quantised_plan *)step->state)->dynamic);
    return rp_product_run(step);
}

#define ALGORITHM(name, primitive, applies, variant)                               \
    {                                                                              \
        name, primitive, applies, cost, prepare, run,                              \
            (primitive) == RP_PRIMITIVE_CONV ? rp_product_run_rows : NULL, variant \
    }

const rp_host_algorithm rp_cpu_conv_int16 =
    ALGORITHM("gemm_int16", RP_PRIMITIVE_CONV, rp_step_is_quantised, PAIR);
const rp_host_algorithm rp_cpu_conv_int8 =
    ALGORITHM("gemm_int8", RP_PRIMITIVE_CONV, quads_apply, QUAD);
const rp_host_algorithm rp_cpu_conv_small_int8 =
    ALGORITHM("gemm_small_int8", RP_PRIMITIVE_CONV, small_quads_apply, SMALL_QUAD);

const rp_host_algorithm rp_cpu_matmul_int16 =
    ALGORITHM("gemm_int16", RP_PRIMITIVE_MATMUL, rp_step_is_quantised, PAIR);
const rp_host_algorithm rp_cpu_matmul_int8 =
    ALGORITHM("gemm_int8", RP_PRIMITIVE_MATMUL, quads_apply, QUAD);
const rp_host_algorithm rp_cpu_matmul_small_int8 =
    ALGORITHM("gemm_small_int8", RP_PRIMITIVE_MATMUL, small_quads_apply, SMALL_QUAD);

const rp_host_algorithm rp_cpu_dynamic_int16 =
    ALGORITHM("gemm_int16", RP_PRIMITIVE_DYNAMIC_MATMUL, rp_step_is_quantised, PAIR);
const rp_host_algorithm rp_cpu_dynamic_int8 =
    ALGORITHM("gemm_int8", RP_PRIMITIVE_DYNAMIC_MATMUL, quads_apply, QUAD);
const rp_host_algorithm rp_cpu_dynamic_small_int8 =
    ALGORITHM("gemm_small_int8", RP_PRIMITIVE_DYNAMIC_MATMUL, small_quads_apply, SMALL_QUAD);
