// Sampling a frame, which reads only the pixels that have a weight.
//
// Loading scattered pixels costs more than converting them, so each load is a 32-bit word, and
// brings as much as lies within it: all of a pixel's components if they are neighbours, and the
// next pixel's too if there is room. Taps are therefore taken in pairs. For NV12, two loads serve
// both taps of a pair. The vector loops then take the words apart.
//
// A *line* is a row of the frame, converted and resized to the output's width. An output row is a
// blend of two lines, which the next row uses again if it can.
#include "graph/sample.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/algorithms.h"
#include "backend/cpu/support/sharing.h"

enum {
    WORD = sizeof(uint32_t),
    PLANES = 2,       // The pixels and the chroma, numbered as the node's inputs are.
    COLUMN_UNIT = 16, // The vector loops work on whole vectors, of any instruction set.
};

// How the pixels or the chroma are loaded. Offsets and strides count bytes.
typedef struct plane {
    int components;
    int64_t start, row_stride, pixel_stride, component_stride;
    int shifts[2];  // A pixel's row and column, shifted right by these, are its place in the plane.
    bool is_packed; // One word holds all the components. Otherwise each is loaded by itself.
    bool holds_pair; // The word holds the next pixel's as well.
    // [taps][columns]: each tap's offset in its row. If a word holds a pair, the second tap has
    // instead the bits by which it lies above the first.
    rp_scratch offsets;
} plane;

typedef struct sampler {
    plane planes[PLANES];
    size_t element_size;
    int64_t buffer_size;
    size_t taps, columns; // These are the table's, rounded up to pairs and to COLUMN_UNIT.
    rp_scratch weights;   // [taps][columns]
    rp_scratch outside;   // [columns]: the share of each that is padding.
    rp_scratch words;     // [components][2][columns]
    rp_scratch lines;     // [2][components][columns]
    rp_scratch row;       // A row of the output, if that is not dense.
} sampler;

// What depends on one run's crop.
typedef struct sampling {
    const rp_host_step *step;
    rp_sample_axis axes[2];
    size_t taps;       // The most that any column has.
    size_t first, end; // The columns that have any, rounded out to COLUMN_UNIT.
} sampling;

static plane describe_plane(const rp_host_step *step, int operand, int64_t size)
{
    const rp_view *view = &step->node->inputs[operand];
    if (!view->value)
        return (plane){0};
    const int64_t *dims = view->shape.dims;
    plane p = {
        .components = (int)dims[2],
        .start = view->offset * size,
        .row_stride = view->strides[0] * size,
        .pixel_stride = dims[1] > 1 ? view->strides[1] * size : 0,
        .component_stride = view->strides[2] * size,
    };
    for (int axis = 0; operand == RP_SAMPLE_CHROMA && axis < 2; axis++)
        p.shifts[axis] = rp_sample_chroma_shift(step->node, axis);
    int64_t spread = (p.components - 1) * llabs(p.component_stride) + size;
    p.is_packed = spread <= WORD;
    p.holds_pair = p.pixel_stride >= 0 && p.pixel_stride + (p.is_packed ? spread : size) <= WORD;
    return p;
}

static bool has_dense_rows(const rp_view *out)
{
    rp_view row = rp_view_select(out, 0, 0);
    return rp_view_is_dense(&row);
}

static bool applies(const rp_host_step *step)
{
    const rp_value *buffer = rp_graph_value(step->graph, &step->node->inputs[RP_SAMPLE_PIXELS]);
    return rp_value_byte_size(buffer) <= INT32_MAX;
}

static rp_status prepare(rp_host_step *step)
{
    sampler *s = step->state = rp_alloc(1, sizeof *s);
    if (!s)
        return RP_ERROR_MEMORY;
    const rp_node *node = step->node;
    const rp_value *buffer = rp_graph_value(step->graph, &node->inputs[RP_SAMPLE_PIXELS]);
    s->element_size = rp_dtype_size(buffer->dtype);
    s->buffer_size = (int64_t)rp_value_byte_size(buffer);
    s->taps = RP_ROUND_UP((size_t)rp_sample_most_taps(node, 1), 2);
    s->columns = RP_ROUND_UP((size_t)node->output.shape.dims[1], COLUMN_UNIT);

    size_t words = rp_size_times(s->columns, WORD), table = rp_size_times(words, s->taps);
    size_t pixels = rp_size_times(words, RP_SAMPLE_MOST_COMPONENTS);
    for (int i = 0; i < PLANES; i++) {
        s->planes[i] = describe_plane(step, i, (int64_t)s->element_size);
        s->planes[i].offsets = rp_scratch_shared(step, s->planes[i].components ? table : 0);
    }
    s->weights = rp_scratch_shared(step, table);
    s->outside = rp_scratch_shared(step, words);
    s->words = rp_scratch_private(step, rp_size_times(pixels, 2));
    s->lines = rp_scratch_private(step, rp_size_times(pixels, 2));
    s->row = rp_scratch_private(step, has_dense_rows(&node->output) ? 0 : pixels);
    return RP_OK;
}

// Fills one column of the tables. Taps past its last repeat that one, with no weight.
static void tabulate_column(const rp_host_step *step, size_t column, const rp_sample_taps *taps)
{
    const sampler *s = step->state;
    float *weights = (float *)rp_scratch_at(step, s->weights, 0) + column;
    int64_t last = RP_MAX(taps->end - 1, 0);
    for (size_t t = 0; t < s->taps; t++) {
        int64_t x = taps->first + (int64_t)t;
        weights[t * s->columns] = x < taps->end ? (float)rp_sample_weight(taps, x) : 0;
    }
    for (const plane *p = s->planes; p < s->planes + PLANES && p->components; p++) {
        int32_t *offsets = (int32_t *)rp_scratch_at(step, p->offsets, 0) + column;
        for (size_t t = 0; t < s->taps; t += 2) {
            int64_t x = taps->first + (int64_t)t;
            int64_t first = (RP_MIN(x, last) >> p->shifts[1]) * p->pixel_stride;
            int64_t second = (RP_MIN(x + 1, last) >> p->shifts[1]) * p->pixel_stride;
            offsets[t * s->columns] = (int32_t)first;
            offsets[(t + 1) * s->columns] =
                (int32_t)(p->holds_pair ? 8 * (second - first) : second);
        }
    }
}

static void tabulate(sampling *job)
{
    const rp_host_step *step = job->step;
    const sampler *s = step->state;
    int64_t width = step->node->inputs[RP_SAMPLE_PIXELS].shape.dims[1];
    float *outside = rp_scratch_at(step, s->outside, 0);
    for (size_t column = 0; column < s->columns; column++) {
        rp_sample_taps taps = rp_sample_taps_of(&job->axes[1], (int64_t)column);
        outside[column] = (float)rp_sample_keep_inside(&taps, width);
        tabulate_column(step, column, &taps);
        if (taps.first == taps.end)
            continue;
        job->first = job->taps ? job->first : column / COLUMN_UNIT * COLUMN_UNIT;
        job->end = RP_ROUND_UP(column + 1, COLUMN_UNIT);
        job->taps = RP_MAX(job->taps, (size_t)(taps.end - taps.first));
    }
    job->taps = RP_MIN(job->taps, s->taps);
}

static void load_words(const uint8_t *row, const int32_t *offsets, uint32_t *restrict words,
                       size_t count)
{
    for (size_t i = 0; i < count; i += 4) {
        memcpy(&words[i], row + offsets[i], WORD);
        memcpy(&words[i + 1], row + offsets[i + 1], WORD);
        memcpy(&words[i + 2], row + offsets[i + 2], WORD);
        memcpy(&words[i + 3], row + offsets[i + 3], WORD);
    }
}

// Loads as load_words() does from a row whose last words would pass the buffer's end, which is
// `room` bytes on.
static void load_last_words(const uint8_t *row, int64_t room, const int32_t *offsets,
                            uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        words[i] = 0;
        if (offsets[i] + WORD <= room)
            memcpy(&words[i], row + offsets[i], WORD);
        else
            memcpy(&words[i], row + offsets[i], (size_t)(room - offsets[i]));
    }
}

// Loads a plane's part of taps `tap` and `tap + 1` in row `y` of the frame, and adds its components
// to `pair`.
static void load_plane(const sampling *job, int operand, int64_t y, size_t tap, uint32_t thread,
                       rp_tap_pair *pair)
{
    const rp_host_step *step = job->step;
    const sampler *s = step->state;
    const plane *p = &s->planes[operand];
    const int32_t *offsets = rp_scratch_at(step, p->offsets, 0);
    int64_t reach = RP_MAX(p->pixel_stride, 0) * (step->node->inputs[operand].shape.dims[1] - 1);
    int64_t lowest = RP_MIN(p->component_stride * (p->components - 1), 0);
    for (int k = 0; k < p->components; k++) {
        size_t index = pair->component_count++;
        rp_sample_words *component = &pair->components[index];
        int64_t place = k * p->component_stride, word_place = p->is_packed ? lowest : place;
        if (k > 0 && p->is_packed) {
            *component = component[-1];
        } else {
            const int32_t *first = offsets + tap * s->columns + job->first;
            uint32_t *words = rp_scratch_at(step, s->words, thread);
            words += 2 * index * s->columns;
            int64_t start = p->start + (y >> p->shifts[0]) * p->row_stride + word_place;
            const uint8_t *row = (const uint8_t *)step->inputs[operand] + start;
            for (size_t at = 0; at < (p->holds_pair ? 1 : 2) * s->columns; at += s->columns) {
                if (start + reach + WORD <= s->buffer_size)
                    load_words(row, first + at, words + at, pair->count);
                else
                    load_last_words(row, s->buffer_size - start, first + at, words + at,
                                    pair->count);
            }
            *component = p->holds_pair ? (rp_sample_words){{words, words}, first + s->columns}
                                       : (rp_sample_words){{words, words + s->columns}};
        }
        component->shift = (uint32_t)(8 * (place - word_place));
    }
}

// Adds row `y` of the frame to a line, or replaces the line if it `is_first`.
static void add_frame_row(const sampling *job, int64_t y, float weight, bool is_first, float *line,
                          uint32_t thread)
{
    const rp_host_step *step = job->step;
    const sampler *s = step->state;
    const float *weights = (const float *)rp_scratch_at(step, s->weights, 0) + job->first;
    for (size_t tap = 0; tap < job->taps; tap += 2) {
        rp_tap_pair pair = {
            .params = &step->node->sample,
            .count = job->end - job->first,
            .has_chroma = s->planes[RP_SAMPLE_CHROMA].components > 0,
            .mask = (1U << 8 * s->element_size) - 1,
            .weights = {weights + tap * s->columns, weights + (tap + 1) * s->columns},
            .row_weight = weight,
            .sums = line + job->first,
            .sum_stride = s->columns,
            .is_first = is_first && tap == 0,
        };
        for (int operand = 0; operand <= pair.has_chroma; operand++)
            load_plane(job, operand, y, tap, thread, &pair);
        rp_cpu_of(step)->simd->add_taps(&pair);
    }
}

// The lines of one thread, and which row of the frame each holds, or -1.
typedef struct line_cache {
    float *lines[2];
    int64_t rows[2];
} line_cache;

// Fills the lines that an output row needs, and sets their weights. More than two taps are all
// summed in the first.
static void gather_lines(const sampling *job, const rp_sample_taps *taps, line_cache *cache,
                         uint32_t thread, float out_weights[2])
{
    for (int64_t y = taps->first; y < taps->end; y++) {
        float weight = (float)rp_sample_weight(taps, y);
        if (taps->end - taps->first > 2) {
            add_frame_row(job, y, weight, y == taps->first, cache->lines[0], thread);
            cache->rows[0] = -1;
            out_weights[0] = 1;
            continue;
        }
        if (cache->rows[y % 2] != y)
            add_frame_row(job, y, 1, true, cache->lines[y % 2], thread);
        cache->rows[y % 2] = y;
        out_weights[y % 2] = weight;
    }
}

static void scatter_row(const float *row, const rp_view *out, float *to)
{
    for (int64_t x = 0; x < out->shape.dims[1]; x++) {
        for (int64_t c = 0; c < out->shape.dims[2]; c++)
            to[x * out->strides[1] + c * out->strides[2]] = *row++;
    }
}

static void sample_rows(void *context, size_t first, size_t end, uint32_t thread)
{
    const sampling *job = context;
    const rp_host_step *step = job->step;
    const sampler *s = step->state;
    const rp_view *out = &step->node->output;
    const int64_t *frame = step->node->inputs[RP_SAMPLE_PIXELS].shape.dims;
    // The columns and components that no tap reaches stay zero.
    size_t line_size = RP_SAMPLE_MOST_COMPONENTS * s->columns;
    float *lines = memset(rp_scratch_at(step, s->lines, thread), 0, 2 * line_size * sizeof *lines);
    line_cache cache = {{lines, lines + line_size}, {-1, -1}};
    bool is_dense = has_dense_rows(out);
    for (int64_t row = (int64_t)first; row < (int64_t)end; row++) {
        rp_sample_taps taps = rp_sample_taps_of(&job->axes[0], row);
        double outside = rp_sample_keep_inside(&taps, frame[0]);
        float *to = rp_step_output_floats(step) + row * out->strides[0];
        rp_sampled_row sampled = {
            .count = (size_t)out->shape.dims[1],
            .channel_count = (size_t)out->shape.dims[2],
            .channels = step->inputs[RP_SAMPLE_CHANNELS],
            .has_alpha = frame[2] == RP_SAMPLE_MOST_COMPONENTS,
            .lines = {cache.lines[0], cache.lines[1]},
            .sum_stride = s->columns,
            .outside = rp_scratch_at(step, s->outside, 0),
            .row_outside = (float)outside,
            .output = is_dense ? to : rp_scratch_at(step, s->row, thread),
        };
        gather_lines(job, &taps, &cache, thread, sampled.weights);
        rp_cpu_of(step)->simd->mix_channels(&sampled);
        if (!is_dense)
            scatter_row(sampled.output, out, to);
    }
}

static rp_status run(const rp_host_step *step)
{
    const int64_t *sizes = step->node->output.shape.dims;
    sampling job = {step};
    rp_sample_place(&step->node->sample, step->inputs[RP_SAMPLE_CROP], sizes, job.axes);
    tabulate(&job);
    double taps = (double)job.taps * 2 * job.axes[0].radius;
    rp_cpu_share(rp_cpu_of(step), sample_rows, &job, (size_t)sizes[0],
                 (double)sizes[1] * (3 + 2 * taps));
    return RP_OK;
}

const rp_host_algorithm rp_cpu_sample = {
    .name = "sample",
    .primitive = RP_PRIMITIVE_SAMPLE,
    .applies = applies,
    .prepare = prepare,
    .run = run,
};
