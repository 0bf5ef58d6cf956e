// A chain of convolutions and pools that runs a *band* of a few image rows at a time, so that the
// images between its members never leave the cache. Each thread keeps such an image in a ring
// buffer of its own.
//
// A thread walks down the last member's output, and has each earlier member compute the rows that
// are needed next. A row that two threads need is computed by both.
#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"
#include "backend/cpu/support/step.h"

enum {
    MOST_MEMBERS = 6,
    LEAST_BAND_PIXELS = 48, // Fewer would not repay a pass over a product's weights.
    ROWS_PER_REPEATED_ROW = 12,
};

typedef struct bands_plan {
    rp_scratch rings[MOST_MEMBERS]; // The output of each member but the last.
    rp_scratch progress;
    double row_cycles;
} bands_plan;

// For each member, the row after the latest that a thread has computed.
typedef struct progress {
    size_t next[MOST_MEMBERS];
} progress;

static const rp_window *window_of(const rp_host_step *step)
{
    const rp_node *node = step->node;
    return node->primitive == RP_PRIMITIVE_CONV ? &node->conv.window : &node->pool.window;
}

// Returns how many input rows the windows of `rows` output rows cover.
static int64_t rows_under(const rp_host_step *step, size_t rows)
{
    const rp_window *window = window_of(step);
    return ((int64_t)rows - 1) * window->stride[0] + (window->size[0] - 1) * window->dilation[0] +
           1;
}

static size_t band_rows(const rp_host_step *step)
{
    return (size_t)RP_DIV_UP(LEAST_BAND_PIXELS, step->node->output.shape.dims[2]);
}

static size_t row_count(const rp_host_step *step)
{
    return (size_t)rp_shape_product(&step->node->output.shape, 0, 2);
}

static size_t row_size(const rp_host_step *step)
{
    const rp_view *output = &step->node->output;
    return (size_t)rp_shape_product(&output->shape, 2, 4) *
           rp_dtype_size(rp_step_dtype(step, output));
}

static bool can_be_member(const rp_host_step *step)
{
    return step->algorithm->run_rows && row_count(step) <= INT32_MAX &&
           (step->node->primitive == RP_PRIMITIVE_POOL ||
            rp_node_has_shared_weights(step->graph, step->node));
}

// Whether the step's output is a dense image, which the next step alone reads, as its input.
static bool feeds_next(const rp_host_step *step)
{
    const rp_view *image = &step->node->output;
    return step->reach == 1 && can_be_member(step + 1) && rp_view_is_dense(image) &&
           rp_view_equal(image, &step[1].node->inputs[0]) &&
           step[1].node->inputs[RP_PRODUCT_ADDEND].value != image->value;
}

// Returns the bytes of the step's packed weights. Quantised weights are at worst packed as int16.
static double weight_size(const rp_host_step *step)
{
    const rp_view *weights = &step->node->inputs[RP_PRODUCT_WEIGHTS];
    return weights->value ? (double)rp_view_count(weights) * (rp_step_is_float(step) ? 4 : 2) : 0;
}

// A step joins the chain if the image before it is too large for the threads' caches, the ring
// buffers and weights of the whole chain fit in them, and few rows are computed twice.
static size_t take(rp_host_step *first, size_t most)
{
    if (!can_be_member(first))
        return 0;
    double cache = (double)rp_cpu_of(first)->cache_size, threads = first->host->base.threads;
    double held = weight_size(first); // The bytes that must stay in cache.
    double repeated = 0;              // The share of rows that two threads compute.
    rp_host_step *step = first;
    for (; step + 1 < first + RP_MIN(most, MOST_MEMBERS) && feeds_next(step); step++) {
        double rows = (double)row_count(step), size = (double)row_size(step);
        int64_t ring = rows_under(step + 1, band_rows(step + 1));
        int64_t shared = rows_under(step + 1, 1) - window_of(step + 1)->stride[0];
        held += (double)ring * size + weight_size(step + 1);
        repeated += (threads - 1) * (double)RP_MAX(shared, 0) / rows;
        if (rows * size < threads * cache / 2 || held > cache * 0.75 ||
            repeated * ROWS_PER_REPEATED_ROW > 1 ||
            row_count(step + 1) < (size_t)threads * 2 * band_rows(step + 1))
            break;
        step->output_ring = step[1].input_ring = (size_t)ring;
    }
    return step > first ? (size_t)(step - first) + 1 : 0;
}

static rp_status prepare(rp_host_step *group)
{
    bands_plan *plan = group->state = rp_alloc(1, sizeof *plan);
    if (!plan)
        return RP_ERROR_MEMORY;
    const rp_host_step *last = &group->members[group->member_count - 1];
    for (size_t i = 0; i < group->member_count; i++) {
        const rp_host_step *step = &group->members[i];
        plan->rings[i] = rp_scratch_private(group, step->output_ring * row_size(step));
        plan->row_cycles += (double)rp_node_flops(step->node) / (double)row_count(last) /
                            (double)rp_cpu_of(group)->simd->lanes / 4;
    }
    plan->progress = rp_scratch_private(group, sizeof(progress));
    return RP_OK;
}

// Computes a member's rows from `first` up to `end`, and before each band the rows that it reads.
static void produce(const rp_host_step *members, size_t index, size_t first, size_t end,
                    progress *done, uint32_t thread)
{
    const rp_host_step *step = &members[index];
    const rp_window *window = window_of(step);
    size_t height = (size_t)step->node->output.shape.dims[1];
    int64_t input_height = step->node->inputs[0].shape.dims[1];
    for (size_t rows; first < end; first += rows) {
        size_t y = first % height, image = first / height * (size_t)input_height;
        rows = RP_MIN(index ? band_rows(step) : SIZE_MAX, RP_MIN(end - first, height - y));
        int64_t top = (int64_t)y * window->stride[0] - window->pad_before[0];
        int64_t bottom = RP_CLAMP(top + rows_under(step, rows), 0, input_height);
        if (index > 0)
            produce(members, index - 1,
                    RP_MAX(image + (size_t)RP_CLAMP(top, 0, input_height), done->next[index - 1]),
                    image + (size_t)bottom, done, thread);
        step->algorithm->run_rows(step, first, first + rows, thread);
        done->next[index] = first + rows;
    }
}

static void walk(void *context, size_t first_band, size_t end_band, uint32_t thread)
{
    const rp_host_step *group = context;
    const bands_plan *plan = group->state;
    size_t last = group->member_count - 1;
    rp_host_step members[MOST_MEMBERS];
    for (size_t i = 0; i <= last; i++) {
        members[i] = group->members[i];
        if (i > 0)
            members[i].inputs[0] = members[i - 1].output =
                rp_scratch_at(group, plan->rings[i - 1], thread);
    }
    progress *done = rp_scratch_at(group, plan->progress, thread);
    size_t first = first_band * band_rows(group);
    size_t end = RP_MIN(end_band * band_rows(group), row_count(group));
    if (first < done->next[last])
        *done = (progress){0};
    produce(members, last, first, end, done, thread);
}

static rp_status run(const rp_host_step *group)
{
    const bands_plan *plan = group->state;
    for (uint32_t thread = 0; thread < group->host->base.threads; thread++)
        *(progress *)rp_scratch_at(group, plan->progress, thread) = (progress){0};
    size_t band = band_rows(group);
    rp_step_share(group, walk, RP_DIV_UP(row_count(group), band), plan->row_cycles * (double)band);
    return RP_OK;
}

const rp_host_grouping rp_cpu_bands = {take, {.name = "bands", .prepare = prepare, .run = run}};
