// Float32 matmul by weights that stay narrow: see backend/weights/narrow.h. One packed form serves
// every number of rows.
#include "backend/cpu/matmul/gemm_narrow.h"

#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/product.h"
#include "backend/cpu/simd/simd_narrow.h"
#include "backend/cpu/support/sharing.h"

enum {
    MOST_DIRECT_ROWS = 2,
    MOST_BLOCK_ROWS = 384,
};

typedef enum method {
    BYTES,    // The inputs are rounded to bytes, which multiply the codes.
    DIRECT,   // Each row unpacks the weights in registers.
    UNPACKED, // A slice of a panel is unpacked into the cache, where it serves a block of rows.
} method;

typedef struct narrow_plan {
    rp_product product;
    rp_narrow_layout layout;
    rp_epilogue epilogue;
    method method;
    size_t slice_depth;
    size_t row_size;    // The bytes of a row of `inputs`.
    rp_scratch inputs;  // The input, as BYTES or DIRECT takes it.
    rp_scratch weights; // The slice that UNPACKED is working on.
} narrow_plan;

static bool find_layout(const rp_host_step *step, rp_narrow_layout *out_layout)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    // Where halves may be multiplied as they are, that is faster still.
    return rp_step_is_float(step) &&
           rp_narrow_layout_of(step->graph, step->node, cpu->simd->panel_width, out_layout) &&
           (out_layout->bits < 16 || (cpu->narrow->widens_halves && !cpu->half));
}

bool rp_step_has_narrow_weights(const rp_host_step *step)
{
    rp_narrow_layout layout;
    return find_layout(step, &layout);
}

static void convert_rows(void *context, size_t first, size_t end, uint32_t thread)
{
    const rp_host_step *step = context;
    const narrow_plan *plan = step->state;
    const rp_view *view = &plan->product.input;
    int64_t width = view->shape.dims[2], height = view->shape.dims[1];
    size_t depth = plan->layout.depth;
    for (int64_t row = (int64_t)first; row < (int64_t)end; row++) {
        const int64_t at[4] = {row / width / height, row / width % height, row % width};
        const float *in = (const float *)step->inputs[RP_PRODUCT_INPUT] + rp_view_locate(view, at);
        void *out =
            (char *)rp_scratch_at(step, plan->inputs, thread) + (size_t)row * plan->row_size;
        if (plan->method == BYTES) {
            rp_cpu_of(step)->narrow->round_to_bytes(in, depth, out,
                                                    plan->row_size / sizeof(rp_byte_run));
        } else {
            memcpy(out, in, depth * sizeof(float));
            memset((float *)out + depth, 0, plan->row_size - depth * sizeof(float));
        }
    }
}

static const uint8_t *panel_at(const rp_host_step *step, size_t column)
{
    const rp_narrow_layout *layout = &((const narrow_plan *)step->state)->layout;
    return (const uint8_t *)step->packed + column / layout->width * layout->panel_size;
}

static void multiply_unpacked(const rp_host_step *step, const rp_product_block *block,
                              const rp_product_rows *rows, uint32_t thread)
{
    const narrow_plan *plan = step->state;
    const rp_narrow_layout *layout = &plan->layout;
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    float *weights = rp_scratch_at(step, plan->weights, thread);
    size_t pace = RP_DIV_UP(rp_gemm_pace(cpu->simd, block->rows) * (layout->bits + 2), 32);
    for (size_t k = 0; k < layout->depth; k += plan->slice_depth) {
        size_t end = RP_MIN(k + plan->slice_depth, layout->depth);
        bool is_last = end == layout->depth;
        for (size_t column = block->first_column; column < block->end_column;
             column += layout->width) {
            const uint8_t *panel = panel_at(step, column);
            rp_gemm gemm = {
                .rows = block->rows,
                .columns = RP_MIN(layout->width, block->end_column - column),
                .taps = 1,
                .depth = end - k,
                .inputs = rows->inputs,
                .outputs = rows->outputs,
                .addends = is_last && plan->epilogue.adds ? rows->addends : NULL,
                .input_offset = k,
                .output_offset = column,
                .weights = weights,
                .bias = k == 0 ? (const float *)panel : NULL,
                .activation = is_last ? &plan->epilogue.activation : NULL,
                .upcoming = panel + layout->panel_size + layout->panel_size / layout->depth * k,
                .upcoming_pace = pace,
            };
            cpu->narrow->unpack(layout, panel, k, end, gemm.columns, weights);
            cpu->simd->gemm(&gemm);
        }
    }
}

static void multiply_packed(const rp_host_step *step, const rp_product_block *block,
                            const rp_product_rows *rows)
{
    const narrow_plan *plan = step->state;
    const rp_simd_narrow *simd = rp_cpu_of(step)->narrow;
    const char *inputs = rp_scratch_at(step, plan->inputs, 0);
    rp_narrow_product product = {
        .layout = &plan->layout,
        .panel = panel_at(step, block->first_column),
        .rows = block->rows,
        .inputs = inputs + block->first_row * plan->row_size,
        .outputs = rows->outputs,
        .output_offset = block->first_column,
    };
    while (product.output_offset < block->end_column) {
        product.columns = RP_MIN(plan->layout.width, block->end_column - product.output_offset);
        (plan->method == BYTES ? simd->multiply_bytes : simd->multiply_floats)(&product);
        product.output_offset += product.columns;
        product.panel += plan->layout.panel_size;
    }
}

static void multiply_block(const rp_host_step *step, const rp_product_block *block, uint32_t thread)
{
    const narrow_plan *plan = step->state;
    rp_product_rows rows = rp_product_point(step, block, NULL, thread);
    if (plan->method == UNPACKED)
        multiply_unpacked(step, block, &rows, thread);
    else
        multiply_packed(step, block, &rows);
    if (plan->epilogue.is_interpreted)
        rp_product_interpret(step, &plan->epilogue, block, &rows);
}

typedef struct packing {
    rp_narrow_packer packer;
    uint8_t *panels;
} packing;

static void pack_panels(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const packing *job = context;
    for (size_t panel = first; panel < end; panel++)
        rp_narrow_pack(&job->packer, panel, job->panels);
}

static rp_status share_weights(rp_host_step *step, const rp_narrow_layout *layout)
{
    rp_weights weights;
    rp_weights_of(step->graph, step->node, &weights);
    rp_hash key = rp_weights_key(&weights, step->algorithm->name);
    bool is_new;
    RP_TRY(rp_step_share_weights(step, key, rp_size_times(layout->panels, layout->panel_size),
                                 &is_new));
    if (!is_new)
        return RP_OK;
    packing job = {.panels = step->packed};
    RP_TRY(rp_narrow_begin(step->graph, step->node, layout, &job.packer));
    rp_cpu_share(rp_cpu_of(step), pack_panels, &job, layout->panels, (double)layout->panel_size);
    rp_narrow_end(&job.packer);
    return RP_OK;
}

static method choose_method(const rp_cpu_backend *cpu, const narrow_plan *plan)
{
    const rp_narrow_layout *layout = &plan->layout;
    if (layout->allows_byte_inputs && layout->bits <= cpu->narrow->widest_codes &&
        layout->block_depth % RP_NARROW_RUN == 0)
        return BYTES;
    return plan->product.rows <= MOST_DIRECT_ROWS ? DIRECT : UNPACKED;
}

// Returns the bytes of a row that a block keeps in the cache while the panels pass over it.
static size_t plan_unpacked(rp_host_step *step, narrow_plan *plan)
{
    const rp_narrow_layout *layout = &plan->layout;
    size_t most = RP_MAX(rp_cpu_of(step)->cache_size / 16 / sizeof(float) / layout->width, 1);
    plan->slice_depth = rp_part_limit(layout->depth, RP_NARROW_RUN, RP_DIV_UP(layout->depth, most));
    plan->weights = rp_scratch_private(step, plan->slice_depth * layout->width * sizeof(float));
    plan->epilogue = rp_epilogue_of(step->node, true);
    return plan->slice_depth * sizeof(float);
}

static size_t plan_packed(rp_host_step *step, narrow_plan *plan)
{
    size_t depth = plan->layout.blocks * plan->layout.block_depth;
    plan->row_size =
        plan->method == BYTES ? depth / RP_NARROW_RUN * sizeof(rp_byte_run) : depth * sizeof(float);
    plan->inputs = rp_scratch_shared(step, rp_size_times(plan->product.rows, plan->row_size));
    const rp_node *node = step->node;
    plan->epilogue.is_interpreted = node->program.step_count > 0;
    plan->epilogue.program =
        rp_vector_program_of(&node->program, node->inputs[RP_PRODUCT_ADDEND].value ? 2 : 1);
    return plan->row_size;
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    narrow_plan *plan = step->state = rp_alloc(1, sizeof *plan);
    if (!plan)
        return RP_ERROR_MEMORY;
    rp_product *product = &plan->product;
    *product = rp_product_of(step);
    find_layout(step, &plan->layout);
    plan->method = choose_method(cpu, plan);
    size_t row_size =
        plan->method == UNPACKED ? plan_unpacked(step, plan) : plan_packed(step, plan);

    double weights = (double)product->depth * (double)product->columns;
    double per_cycle = (double)cpu->simd->lanes * (plan->method == BYTES ? 5 : 2);
    product->cycles = (double)product->rows * weights / per_cycle +
                      rp_fetch_cycles(weights * (double)plan->layout.bits / 32);
    product->panel_width = plan->layout.width;
    product->multiply = multiply_block;
    rp_product_cut(step, RP_CLAMP(cpu->cache_size / 2 / row_size, RP_TILE_ROWS, MOST_BLOCK_ROWS));
    return share_weights(step, &plan->layout);
}

static rp_status run(const rp_host_step *step)
{
    const narrow_plan *plan = step->state;
    if (plan->method != UNPACKED)
        rp_step_share(step, convert_rows, plan->product.rows, (double)plan->layout.depth);
    return rp_product_run(step);
}

const rp_host_algorithm rp_cpu_matmul_narrow = {
    .name = "gemm_narrow",
    .primitive = RP_PRIMITIVE_MATMUL,
    .applies = rp_step_has_narrow_weights,
    .prepare = prepare,
    .run = run,
};
