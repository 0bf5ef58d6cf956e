// Recurrent layers.
//
// The steps follow one another, but the directions and the sequences of a batch are independent. A
// *strand* is some sequences in one direction. If there are enough strands, each thread takes its
// own through many steps. Otherwise the threads share the product at each step.
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/matmul/packing.h"
#include "backend/cpu/support/sharing.h"
#include "base/budget.h"

enum {
    CYCLES_BETWEEN_CHECKS = 20000000, // Of the run's budget.
    GATE_CYCLES = 16,                 // For a vector of one gate.
    // A product that takes less than this is not worth a meeting of the threads at every step.
    LEAST_SHARED_CYCLES = 8000,
};

// A step has one product, or two if a GRU resets its state first. Each is a run of the gates.
typedef struct phase {
    size_t first_column, columns;
    size_t first_panel, panels;
} phase;

typedef struct layer {
    size_t steps, batch, directions, size;
    phase phases[2];
    size_t phase_count;
    size_t panel_width, panels; // The panels are those of one direction.
    size_t strands;             // Of each direction, or the parts into which its product is cut.
    bool shares_products;       // Whether the threads meet at each step.
    size_t state_stride, product_stride; // From one sequence to the next, in the scratch memory.
    rp_scratch hidden, memory, products; // Each has a row for each direction and sequence.
} layer;

// Where a run has got to.
typedef struct progress {
    const rp_host_step *step;
    const layer *layer;
    size_t first_step, end_step;
    size_t phase; // Only while the threads share a product.
} progress;

typedef struct strand {
    size_t direction, first_row, rows;
} strand;

static double product_cycles(const layer *l, size_t rows)
{
    return (double)(l->panels * RP_STATE_VECTORS * l->size) * (double)RP_MAX(rows, 2) / 2;
}

static float *state_of(const progress *p, rp_scratch part, size_t direction, size_t row)
{
    const layer *l = p->layer;
    return (float *)rp_scratch_at(p->step, part, 0) +
           (direction * l->batch + row) * l->state_stride;
}

static float *products_of(const progress *p, size_t direction, size_t row)
{
    const layer *l = p->layer;
    return (float *)rp_scratch_at(p->step, l->products, 0) +
           (direction * l->batch + row) * l->product_stride;
}

static const float *start_of(const progress *p, size_t direction, size_t row)
{
    size_t length = (size_t)p->step->node->inputs[RP_RECURRENT_START].shape.dims[2];
    return rp_step_floats(p->step, RP_RECURRENT_START) +
           (row * p->layer->directions + direction) * length;
}

static float *output_of(const progress *p, size_t time, size_t direction, size_t row)
{
    const layer *l = p->layer;
    return rp_step_output_floats(p->step) +
           ((time * l->batch + row) * l->directions + direction) * l->size;
}

static size_t time_of(const progress *p, size_t direction, size_t step)
{
    bool is_backward = (int)direction >= p->step->node->recurrent.first_backward;
    return is_backward ? p->layer->steps - 1 - step : step;
}

static bool is_running(const progress *p, size_t time, size_t direction, size_t row)
{
    return (float)time < start_of(p, direction, row)[2 * p->layer->size];
}

// Odd steps take the panels in reverse, and so start with those that are still in the cache.
static void multiply(const progress *p, strand s, size_t step, size_t phase_index,
                     size_t first_panel, size_t panels)
{
    const layer *l = p->layer;
    size_t time = time_of(p, s.direction, step);
    while (s.rows && !is_running(p, time, s.direction, s.first_row + s.rows - 1))
        s.rows--;
    rp_cpu_of(p->step)->simd->multiply_state(&(rp_state_product){
        .rows = s.rows,
        .depth = l->size,
        .panels = panels,
        .states = state_of(p, phase_index ? l->memory : l->hidden, s.direction, s.first_row),
        .weights = (const float *)p->step->packed +
                   (s.direction * l->panels + first_panel) * l->size * l->panel_width,
        .products = products_of(p, s.direction, s.first_row) + first_panel * l->panel_width,
        .state_stride = l->state_stride,
        .product_stride = l->product_stride,
        .is_reversed = step % 2,
    });
}

static void apply_gates(const progress *p, strand s, size_t step, size_t phase_index)
{
    const layer *l = p->layer;
    const rp_node *node = p->step->node;
    const rp_simd *simd = rp_cpu_of(p->step)->simd;
    const int64_t *strides = node->inputs[RP_RECURRENT_SUMS].strides;
    const phase *last = &l->phases[l->phase_count - 1];
    size_t candidate = last->first_panel * l->panel_width + last->columns - l->size;
    size_t time = time_of(p, s.direction, step);
    for (size_t row = s.first_row; row < s.first_row + s.rows; row++) {
        rp_cell_row cell = {
            .kind = node->recurrent.cell,
            .size = l->size,
            .memory_bound = node->recurrent.memory_bound,
            .sum_bound = node->recurrent.sum_bound,
            .sums = rp_step_floats(p->step, RP_RECURRENT_SUMS) + (int64_t)time * strides[0] +
                    (int64_t)row * strides[1] + (int64_t)s.direction * strides[2],
            .peepholes = rp_node_has_peepholes(node)
                             ? start_of(p, s.direction, row) + 2 * l->size + 1
                             : NULL,
            .gate_products = products_of(p, s.direction, row),
            .candidate_products = products_of(p, s.direction, row) + candidate,
            .hidden = state_of(p, l->hidden, s.direction, row),
            .memory = state_of(p, l->memory, s.direction, row),
            .output = output_of(p, time, s.direction, row),
        };
        if (!is_running(p, time, s.direction, row))
            memset(cell.output, 0, l->size * sizeof(float));
        else if (phase_index + 1 < l->phase_count)
            simd->reset_state(&cell);
        else
            simd->step_cell(&cell);
    }
}

static void run_strands(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const progress *p = context;
    const layer *l = p->layer;
    for (size_t i = first; i < end; i++) {
        strand s = {i / l->strands, rp_part_start(l->batch, 1, l->strands, i % l->strands)};
        s.rows = rp_part_start(l->batch, 1, l->strands, i % l->strands + 1) - s.first_row;
        for (size_t step = p->first_step; step < p->end_step; step++) {
            for (size_t f = 0; f < l->phase_count; f++) {
                multiply(p, s, step, f, l->phases[f].first_panel, l->phases[f].panels);
                apply_gates(p, s, step, f);
            }
        }
    }
}

// An item is one of `strands` parts of a direction's panels, for the whole batch.
static void multiply_parts(void *context, size_t first, size_t end, uint32_t thread)
{
    (void)thread;
    const progress *p = context;
    const layer *l = p->layer;
    const phase *f = &l->phases[p->phase];
    for (size_t i = first; i < end; i++) {
        size_t start = rp_part_start(f->panels, 1, l->strands, i % l->strands);
        size_t count = rp_part_start(f->panels, 1, l->strands, i % l->strands + 1) - start;
        multiply(p, (strand){i / l->strands, 0, l->batch}, p->first_step, p->phase,
                 f->first_panel + start, count);
    }
}

static void run_with_shared_products(progress p)
{
    const layer *l = p.layer;
    for (; p.first_step < p.end_step; p.first_step++) {
        for (p.phase = 0; p.phase < l->phase_count; p.phase++) {
            rp_threads_run(rp_cpu_of(p.step)->threads, multiply_parts, &p,
                           l->directions * l->strands, 1);
            for (size_t direction = 0; direction < l->directions; direction++)
                apply_gates(&p, (strand){direction, 0, l->batch}, p.first_step, p.phase);
        }
    }
}

// The padding is cleared too, so that no stray subnormal slows the arithmetic.
static void load_state(const progress *p, size_t direction, size_t row)
{
    const layer *l = p->layer;
    const rp_scratch parts[] = {l->hidden, l->memory};
    for (size_t i = 0; i < RP_COUNT_OF(parts); i++) {
        float *state =
            memset(state_of(p, parts[i], direction, row), 0, l->state_stride * sizeof(float));
        memcpy(state, start_of(p, direction, row) + i * l->size, l->size * sizeof(float));
    }
    memset(products_of(p, direction, row), 0, l->product_stride * sizeof(float));
}

static void store_state(const progress *p, size_t direction, size_t row)
{
    const layer *l = p->layer;
    const float *memory = p->step->node->recurrent.cell == RP_CELL_LSTM
                              ? state_of(p, l->memory, direction, row)
                              : start_of(p, direction, row) + l->size;
    memcpy(output_of(p, l->steps, direction, row), state_of(p, l->hidden, direction, row),
           l->size * sizeof(float));
    memcpy(output_of(p, l->steps + 1, direction, row), memory, l->size * sizeof(float));
}

static rp_status run(const rp_host_step *step)
{
    const layer *l = step->state;
    progress p = {step, l};
    for (size_t i = 0; i < l->directions * l->batch; i++)
        load_state(&p, i / l->batch, i % l->batch);

    double cycles = product_cycles(l, RP_DIV_UP(l->batch, l->strands)) +
                    (double)(l->panels * RP_STATE_VECTORS * GATE_CYCLES);
    size_t stretch = (size_t)(CYCLES_BETWEEN_CHECKS / cycles) + 1;
    for (; p.first_step < l->steps; p.first_step = p.end_step) {
        RP_TRY(rp_budget_check());
        p.end_step = p.first_step + RP_MIN(stretch, l->steps - p.first_step);
        if (l->shares_products)
            run_with_shared_products(p);
        else
            rp_cpu_share(rp_cpu_of(step), run_strands, &p, l->directions * l->strands,
                         cycles * (double)(p.end_step - p.first_step));
    }

    for (size_t i = 0; i < l->directions * l->batch; i++)
        store_state(&p, i / l->batch, i % l->batch);
    return RP_OK;
}

static void pack_phase(const rp_host_step *step, const layer *l, size_t direction, const phase *f)
{
    rp_view matrix =
        rp_view_slice(&step->node->inputs[RP_RECURRENT_WEIGHTS], 0, (int64_t)direction, 1, 1);
    rp_node product = {RP_PRIMITIVE_MATMUL};
    product.inputs[RP_PRODUCT_WEIGHTS] = rp_view_insert_axis(&matrix, 0, 1);
    rp_weights weights;
    rp_weights_of(step->graph, &product, &weights);

    size_t panel_size = l->size * l->panel_width;
    float *panel = (float *)step->packed + (direction * l->panels + f->first_panel) * panel_size;
    memset(panel + (f->panels - 1) * panel_size, 0, panel_size * sizeof(float));
    for (size_t column = 0; column < f->columns; column += l->panel_width, panel += panel_size)
        rp_pack_constant(&weights, f->first_column + column,
                         RP_MIN(l->panel_width, f->columns - column), panel, 1,
                         (ptrdiff_t)l->panel_width);
}

static rp_status pack(rp_host_step *step, const layer *l)
{
    rp_hash key = {0};
    rp_hash_text(&key, step->algorithm->name);
    rp_hash_number(&key, (int64_t)l->phase_count);
    rp_constant_views_hash(step->graph, &step->node->inputs[RP_RECURRENT_WEIGHTS], 1, &key);
    size_t size =
        rp_size_times(l->directions * l->panels * l->panel_width, l->size * sizeof(float));
    bool is_new;
    step->packed_inputs = 1U << RP_RECURRENT_WEIGHTS;
    RP_TRY(rp_host_share_packed(step, key, size, &is_new));
    for (size_t i = 0; is_new && i < l->directions * l->phase_count; i++)
        pack_phase(step, l, i / l->phase_count, &l->phases[i % l->phase_count]);
    return RP_OK;
}

static void add_phase(layer *l, size_t first_gate, size_t gates)
{
    size_t panels = RP_DIV_UP(gates * l->size, l->panel_width);
    l->phases[l->phase_count++] = (phase){first_gate * l->size, gates * l->size, l->panels, panels};
    l->panels += panels;
}

// A thread with a single sequence spends its time loading weights, so it gains more from a share of
// those than from a share of the batch.
static void divide_work(const rp_cpu_backend *cpu, layer *l)
{
    size_t threads = RP_DIV_UP((size_t)cpu->host.base.threads, l->directions);
    size_t parts = (size_t)(product_cycles(l, l->batch) / LEAST_SHARED_CYCLES);
    l->shares_products = l->batch < 2 * threads && RP_MIN(parts, threads) > 1;
    l->strands = RP_MIN(l->shares_products ? parts : l->batch, threads);
}

static rp_status prepare(rp_host_step *step)
{
    const rp_cpu_backend *cpu = rp_cpu_of(step);
    const int64_t *dims = step->node->output.shape.dims;
    layer *l = step->state = rp_alloc(1, sizeof *l);
    if (!l)
        return RP_ERROR_MEMORY;
    *l = (layer){(size_t)dims[0] - 2, (size_t)dims[1], (size_t)dims[2], (size_t)dims[3],
                 .panel_width = RP_STATE_VECTORS * cpu->simd->lanes};
    rp_cell_kind cell = step->node->recurrent.cell;
    add_phase(l, 0, cell == RP_CELL_GRU_RESET_FIRST ? 2 : (size_t)rp_cell_gates(cell));
    if (cell == RP_CELL_GRU_RESET_FIRST)
        add_phase(l, 2, 1);
    divide_work(cpu, l);

    // Rows are whole cache lines, since different threads write them.
    const size_t line = RP_ALIGNMENT / sizeof(float);
    size_t row_bytes = l->directions * l->batch * sizeof(float);
    l->state_stride = RP_ROUND_UP(l->size, line);
    l->product_stride = l->panels * l->panel_width + line;
    l->hidden = rp_scratch_shared(step, rp_size_times(row_bytes, l->state_stride));
    l->memory = rp_scratch_shared(step, rp_size_times(row_bytes, l->state_stride));
    l->products = rp_scratch_shared(step, rp_size_times(row_bytes, l->product_stride));
    return pack(step, l);
}

const rp_host_algorithm rp_cpu_recurrent = {"recurrent", RP_PRIMITIVE_RECURRENT, rp_step_always,
                                            .prepare = prepare, .run = run};
