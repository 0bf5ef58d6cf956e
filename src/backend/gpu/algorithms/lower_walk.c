// The algorithms whose kernels walk views of one shape together: see kernels/walk.kernel.
#include <stdlib.h>

#include "backend/gpu/algorithms/algorithms.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    GROUP_SIZE = 128,
    TRANSPOSE_GROUP_SIZE = 256,
    WALK_OPERATIONS = 60,
    SECTOR_BYTES = 32,      // The least that memory moves at once.
    SERIAL_UPDATES = 16384, // In one launch of scatter.
};

typedef struct walk {
    rp_view views[BINDING_COUNT]; // Their offsets count from their bindings.
    int count;
    int start;               // The first word that is free for it.
    int width;               // The elements in an item.
    int64_t groups_per_item; // 0 if an item is one invocation's.
    rp_gpu_work work;
} walk;

static void add_view(walk *w, const rp_view *view, int32_t offset)
{
    w->views[w->count] = *view;
    w->views[w->count++].offset = offset;
}

static void bind_view(rp_gpu_job *job, rp_gpu_launch *launch, walk *w, const rp_view *view)
{
    add_view(w, view, rp_gpu_job_bind(job, launch, w->count, view));
}

// Where a view's innermost axis is not contiguous, each element costs a piece of a cache line.
static double bytes_per_item(const walk *w)
{
    double bytes = 0;
    for (int i = 0; i < w->count; i++) {
        int64_t step = llabs(rp_gpu_stride(&w->views[i], w->views[i].shape.rank - 1));
        bytes += w->width * (double)RP_MIN(step * (int64_t)sizeof(float), SECTOR_BYTES);
    }
    return bytes;
}

// Sets the words of the axes from `first_axis` on, and gives the number of items in them.
static int64_t set_axes(rp_gpu_launch *launch, const walk *w, int first_axis)
{
    const rp_shape *shape = &w->views[0].shape;
    int32_t *word = &launch->words[w->start + w->count];
    for (int axis = shape->rank - 1; axis >= first_axis; axis--) {
        *word++ = (int32_t)shape->dims[axis];
        for (int i = 0; i < w->count; i++)
            *word++ = rp_gpu_stride(&w->views[i], axis);
    }
    return rp_shape_product(shape, first_axis, shape->rank - 1) *
           RP_DIV_UP(shape->dims[shape->rank - 1], w->width);
}

// Moves the shortest outer axes to the front, until `count` of them are there.
static void bring_shortest_axes_first(walk *w, int count)
{
    const rp_shape *shape = &w->views[0].shape;
    for (int place = 0; place < count; place++) {
        int shortest = place;
        for (int axis = place; axis < shape->rank - 1; axis++)
            shortest = shape->dims[axis] < shape->dims[shortest] ? axis : shortest;
        for (int i = 0; i < w->count; i++)
            w->views[i] = rp_view_move_axis(&w->views[i], shortest, place);
    }
}

// One launch, or if the words cannot hold all the axes, one for each index of the others.
static void add_walk(rp_gpu_job *job, rp_gpu_launch launch, walk w)
{
    rp_views_simplify(w.views, w.count);
    launch.variant.constants[ID_WALK_START] = w.start;
    launch.variant.constants[ID_WALK_OPERANDS] = w.count;

    int room = (WORD_COUNT - w.start - w.count) / (w.count + 1);
    int excess = RP_MAX(w.views[0].shape.rank - room, 0);
    bring_shortest_axes_first(&w, excess);
    int64_t items = set_axes(&launch, &w, excess);
    int64_t groups = w.groups_per_item ? items * w.groups_per_item
                                       : RP_DIV_UP(items, (int64_t)launch.variant.group_size);
    w.work.operations += WALK_OPERATIONS;
    w.work.bytes += w.groups_per_item ? 0 : bytes_per_item(&w) * RP_MAX(w.work.loops, 1);
    w.work.waits += 1;

    rp_shape outer = w.views[0].shape;
    outer.rank = excess;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        for (int i = 0; i < w.count; i++)
            launch.words[w.start + i] = (int32_t)rp_view_locate(&w.views[i], at);
        rp_gpu_job_add(job, &launch, groups, w.work);
    } while (rp_index_next(&outer, at));
}

bool rp_gpu_lower_map(rp_gpu_job *job)
{
    const rp_program *program = &job->node->program;
    bool is_integer = program->domain == RP_DOMAIN_INTEGER;
    rp_gpu_launch launch =
        rp_gpu_job_begin(job, is_integer ? RP_GPU_MAP_INTEGER : RP_GPU_MAP, GROUP_SIZE);
    walk w = {
        .start = rp_gpu_job_set_program(job, &launch, program),
        .width = 4,
        .work = {.operations = program->step_count * 16},
    };
    bind_view(job, &launch, &w, &job->node->output);
    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS && job->node->inputs[i].value; i++)
        bind_view(job, &launch, &w, &job->node->inputs[i]);
    add_walk(job, launch, w);
    return true;
}

// Elements of one type move as a type of their size that passes through a kernel unchanged, which
// also lets many types share a pipeline.
static void move_as_bits(const rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *from,
                         const rp_view *to)
{
    static const rp_dtype carriers[] = {
        [1] = RP_UINT8, [2] = RP_UINT16, [4] = RP_FLOAT32, [8] = RP_UINT64};
    rp_dtype dtype = rp_gpu_job_dtype(job, from);
    if (dtype != rp_gpu_job_dtype(job, to))
        return;
    rp_gpu_launch_set_format(launch, BINDING_OUTPUT, carriers[rp_dtype_size(dtype)]);
    rp_gpu_launch_set_format(launch, BINDING_INPUT, carriers[rp_dtype_size(dtype)]);
}

void rp_gpu_add_copy(rp_gpu_job *job, const rp_view *from, const rp_view *to)
{
    bool is_wide = rp_dtype_size(rp_gpu_job_dtype(job, to)) == 8;
    rp_gpu_launch launch =
        rp_gpu_job_begin(job, is_wide ? RP_GPU_MAP_INTEGER : RP_GPU_MAP, GROUP_SIZE);
    walk w = {.start = WORD_SCALARS, .width = 4};
    bind_view(job, &launch, &w, to);
    bind_view(job, &launch, &w, from);
    move_as_bits(job, &launch, from, to);
    add_walk(job, launch, w);
}

bool rp_gpu_lower_copy(rp_gpu_job *job)
{
    rp_gpu_add_copy(job, &job->node->inputs[0], &job->node->output);
    return true;
}

bool rp_gpu_lower_transpose(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    rp_gpu_launch launch = rp_gpu_job_begin(job, RP_GPU_TRANSPOSE, TRANSPOSE_GROUP_SIZE);
    walk w = {.start = TRANSPOSE_WALK_START, .width = 1};
    bind_view(job, &launch, &w, &node->output);
    bind_view(job, &launch, &w, &node->inputs[0]);
    move_as_bits(job, &launch, &node->inputs[0], &node->output);
    rp_views_simplify(w.views, w.count);

    const rp_view *to = &w.views[0], *from = &w.views[1];
    int across = to->shape.rank - 1, down = 0;
    while (down < across && from->strides[down] != 1)
        down++;
    if (down == across || to->strides[across] != 1 ||
        rp_dtype_size(rp_gpu_job_dtype(job, to)) == 8 ||
        job->traits->shared_bytes < sizeof(float) * TRANSPOSE_SIDE * (TRANSPOSE_SIDE + 1))
        return false;

    int64_t rows = to->shape.dims[down], columns = to->shape.dims[across];
    launch.words[WORD_PLANE_ROWS] = (int32_t)rows;
    launch.words[WORD_PLANE_COLUMNS] = (int32_t)columns;
    launch.words[WORD_PLANE_OUTPUT_STRIDE] = rp_gpu_stride(to, down);
    launch.words[WORD_PLANE_INPUT_STRIDE] = rp_gpu_stride(from, across);
    w.groups_per_item = RP_DIV_UP(rows, TRANSPOSE_SIDE) * RP_DIV_UP(columns, TRANSPOSE_SIDE);
    for (int i = 0; i < w.count; i++)
        w.views[i].shape.dims[down] = w.views[i].shape.dims[across] = 1;

    double bytes =
        2.0 * sizeof(float) * TRANSPOSE_SIDE * TRANSPOSE_SIDE / launch.variant.group_size;
    w.work = (rp_gpu_work){.operations = bytes, .bytes = bytes, .shared_bytes = bytes};
    add_walk(job, launch, w);
    return true;
}

static rp_gpu_launch begin_indexed(const rp_gpu_job *job, rp_gpu_kernel kernel)
{
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, GROUP_SIZE);
    launch.words[WORD_EXTENT] = (int32_t)job->node->index.extent;
    return launch;
}

// The indices that one launch takes, so that the part of the table that they reach can be bound.
static int64_t window_length(rp_gpu_job *job, const rp_view *table)
{
    const rp_index_params *index = &job->node->index;
    if (index->extent > INT32_MAX)
        job->refusal = "an indexed axis is too long for this GPU's kernels";
    int64_t first, end;
    rp_view_span(table, &first, &end);
    int64_t binding = (int64_t)((job->traits->binding_bytes - job->traits->alignment) /
                                rp_dtype_size(rp_gpu_job_dtype(job, table)));
    // If the view leaves less than a quarter, it is the view that must be cut.
    int64_t room = RP_MAX(binding - (end - first), binding / 4);
    return RP_MAX(room / RP_MAX(llabs(index->stride), 1), 1);
}

// Adds the table to a walk, and binds what the indices from `start` on reach in one window.
static void bind_window(rp_gpu_job *job, rp_gpu_launch *launch, walk *w, rp_view table,
                        int64_t start)
{
    const rp_index_params *index = &job->node->index;
    int64_t count = RP_MIN(window_length(job, &table), index->extent - start), first, end;
    int64_t reach = (count - 1) * index->stride;
    table.offset += start * index->stride;
    rp_view_span(&table, &first, &end);
    *(reach < 0 ? &first : &end) += reach;
    add_view(w, &table, rp_gpu_job_bind_span(job, launch, w->count, &table, first, end));
    launch->words[WORD_INDEX_STRIDE] = (int32_t)index->stride;
    launch->words[WORD_WINDOW_START] = (int32_t)start;
    launch->words[WORD_WINDOW_LENGTH] = (int32_t)count;
}

static bool are_known_to_be_in_range(const rp_gpu_job *job, const rp_view *indices)
{
    if (job->rewrites) // They are a kernel's own results.
        return true;
    const rp_value *value = rp_graph_value(job->graph, indices);
    int64_t extent = job->node->index.extent, at[RP_MAX_RANK] = {0};
    if (!value->data)
        return false;
    do {
        int64_t index = rp_load_integer(value->dtype, value->data, rp_view_locate(indices, at));
        if (index < -extent || index >= extent)
            return false;
    } while (rp_index_next(&indices->shape, at));
    return true;
}

// A launch of its own, since a kernel has only one output. Nothing waits for it.
static void add_index_check(rp_gpu_job *job)
{
    rp_view indices = rp_view_distinct(&job->node->inputs[1]);
    if (are_known_to_be_in_range(job, &indices))
        return;
    rp_gpu_launch launch = begin_indexed(job, RP_GPU_CHECK_INDICES);
    rp_gpu_job_bind_fault(job, &launch, job->node_index);
    walk w = {.start = INDEX_WALK_START, .width = 1};
    add_view(&w, &indices, rp_gpu_job_bind(job, &launch, BINDING_INDICES, &indices));
    add_walk(job, launch, w);
}

void rp_gpu_add_overflow_check(rp_gpu_job *job, const rp_view *view, float limit)
{
    rp_gpu_launch launch = rp_gpu_job_begin(job, RP_GPU_CHECK_OVERFLOW, GROUP_SIZE);
    rp_gpu_job_bind_fault(job, &launch, job->graph->node_count);
    launch.words[WORD_LIMIT] = rp_gpu_word_of(limit);
    walk w = {.start = OVERFLOW_WALK_START, .width = 4};
    add_view(&w, view, rp_gpu_job_bind(job, &launch, BINDING_INPUT, view));
    add_walk(job, launch, w);
}

bool rp_gpu_lower_gather(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *data = &node->inputs[0];
    add_index_check(job);
    for (int64_t start = 0; start < node->index.extent && !job->refusal;
         start += window_length(job, data)) {
        rp_gpu_launch launch = begin_indexed(job, RP_GPU_GATHER);
        walk w = {.start = INDEX_WALK_START, .width = 4, .work = {.waits = 1}};
        bind_view(job, &launch, &w, &node->output);
        bind_window(job, &launch, &w, *data, start);
        bind_view(job, &launch, &w, &node->inputs[1]);
        move_as_bits(job, &launch, data, &node->output);
        add_walk(job, launch, w);
    }
    return true;
}

// `serial` is the axis along which updates may meet, or -1.
static void add_scatter(rp_gpu_job *job, int serial, int64_t start)
{
    const rp_node *node = job->node;
    const rp_view *out = &node->output;
    rp_gpu_launch launch = begin_indexed(job, RP_GPU_SCATTER);
    launch.variant.constants[ID_KIND] = rp_gpu_combine_kind(node->index.combine);
    walk whole = {.start = INDEX_WALK_START, .width = 1};
    bind_window(job, &launch, &whole, *out, start);
    for (int i = 0; i < 2; i++) {
        bind_view(job, &launch, &whole, &node->inputs[i]);
        launch.words[WORD_SERIAL_STRIDES + i] =
            serial >= 0 ? rp_gpu_stride(&node->inputs[i], serial) : 0;
    }
    if (node->index.combine == RP_REDUCE_LAST)
        move_as_bits(job, &launch, &node->inputs[0], out);

    int64_t length = serial >= 0 ? out->shape.dims[serial] : 1;
    for (int64_t done = 0; done < length; done += SERIAL_UPDATES) {
        walk w = whole;
        for (int i = 0; serial >= 0 && i < w.count; i++)
            w.views[i] = rp_view_select(&w.views[i], serial, done);
        int32_t count = (int32_t)RP_MIN(length - done, SERIAL_UPDATES);
        launch.words[WORD_SERIAL_COUNT] = count;
        w.work = (rp_gpu_work){.operations = 20.0 * count, .waits = 2.0 * count, .loops = count};
        add_walk(job, launch, w);
    }
}

bool rp_gpu_lower_scatter(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *out = &node->output;
    int serial = -1;
    for (int axis = 0; axis < out->shape.rank; axis++) {
        if (out->shape.dims[axis] == 1 || out->strides[axis] != 0)
            continue;
        if (serial >= 0)
            return false;
        serial = axis;
    }
    add_index_check(job);
    for (int64_t start = 0; start < node->index.extent && !job->refusal;
         start += window_length(job, out))
        add_scatter(job, serial, start);
    return true;
}

bool rp_gpu_lower_resample(rp_gpu_job *job)
{
    const rp_node *node = job->node;
    const rp_view *data = &node->inputs[0];
    int64_t taps = node->inputs[1].shape.dims[1];
    if (!rp_gpu_is_exact_as_float(rp_gpu_job_dtype(job, data)))
        return false;

    rp_gpu_launch launch = rp_gpu_job_begin(job, RP_GPU_RESAMPLE, GROUP_SIZE);
    walk w = {
        .start = RESAMPLE_WALK_START,
        .width = 4,
        .work = {.operations = 16.0 * taps, .waits = 2.0 * taps, .loops = 4.0 * taps},
    };
    bind_view(job, &launch, &w, &node->output);
    rp_view first_row = *data;
    first_row.shape = node->output.shape;
    first_row.strides[1] = 0;
    rp_view rows = rp_gpu_resampled_rows(job->graph, node);
    int64_t first, end;
    rp_view_span(&rows, &first, &end);
    add_view(&w, &first_row, rp_gpu_job_bind_span(job, &launch, BINDING_INPUT, data, first, end));
    int32_t indices = rp_gpu_job_bind(job, &launch, BINDING_TAP_INDICES, &node->inputs[1]);
    int32_t weights = rp_gpu_job_bind(job, &launch, BINDING_TAP_WEIGHTS, &node->inputs[2]);
    add_view(&w, &(rp_view){.shape = node->output.shape, .strides = {0, taps, 0}}, indices);

    launch.words[WORD_TAPS] = (int32_t)taps;
    launch.words[WORD_TAP_STRIDE] = rp_gpu_stride(data, 1);
    launch.words[WORD_TAP_WEIGHTS] = weights - indices;
    add_walk(job, launch, w);
    return true;
}
