// Transforms a conv's weights on the host: see transform.h.
#include <math.h>
#include <string.h>

#include "backend/gpu/algorithms/support/transform.h"
#include "backend/gpu/kernels/conv/transform.h"
#include "backend/weights/weights.h"
#include "base/error.h"
#include "base/numbers.h"

enum {
    LONGEST = 64 // No transform is longer than this.
};

// A tap adds itself, times this factor, to one point along one axis.
typedef struct factor {
    float real, imaginary;
} factor;

// A point of the weights is the filter, taken as a polynomial and evaluated at one of the nodes of
// winograd.kernel, divided by the product of that node's distances from the others. The last node
// is infinity.
static factor winograd_factor(int64_t length, int64_t point, int64_t tap)
{
    static const double nodes[][5] = {{WINOGRAD_2_NODES}, {WINOGRAD_4_NODES}};
    const double *node = nodes[length > 4];
    if (point == length - 1)
        return (factor){tap == 2 ? 1.0F : 0.0F};
    double value = pow(node[point], (double)tap);
    for (int64_t other = 0; other < length - 1; other++)
        value /= other == point ? 1 : node[point] - node[other];
    return (factor){(float)value};
}

// The factor is conjugated, since a conv is a correlation. It includes the inverse transform's
// scale, and is doubled where the point also stands for its mirror image.
static factor fourier_factor(int64_t length, int64_t points, int64_t point, int64_t tap)
{
    bool has_mirror = points < length && point > 0 && point < points - 1;
    double scale = (has_mirror ? 2.0 : 1.0) / (double)length;
    double angle = 2 * M_PI * (double)(point * tap) / (double)length;
    return (factor){(float)(scale * cos(angle)), (float)(scale * sin(angle))};
}

// The state of the transform of one filter. A *line* has a number for each of the filter's
// channels: all the real parts, and then all the imaginary ones.
typedef struct transformer {
    const rp_gpu_transform *transform;
    const int64_t *size; // The window's height and width.
    int64_t channels;
    factor factors[2][LONGEST][LONGEST]; // [axis][point][tap]
    float *taps;                         // [y][x][channel]
    float *rows;                         // A line for each y.
    float *line;
    float *weights;
} transformer;

static void fill_factors(transformer *work)
{
    const rp_gpu_transform *t = work->transform;
    for (int axis = 0; axis < 2; axis++) {
        for (int64_t point = 0; point < t->points[axis]; point++) {
            for (int64_t tap = 0; tap < RP_MIN(work->size[axis], t->length[axis]); tap++)
                work->factors[axis][point][tap] =
                    t->parts == 1 ? winograd_factor(t->length[axis], point, tap)
                                  : fourier_factor(t->length[axis], t->points[axis], point, tap);
        }
    }
}

static void add_scaled(float *restrict sums, const float *restrict terms, float scale,
                       int64_t count)
{
    for (int64_t i = 0; scale != 0 && i < count; i++)
        sums[i] += scale * terms[i];
}

// Gives the number of a block's taps along an axis, and sets `*out_first` to the first.
static int64_t taps_of_block(const transformer *work, int axis, int64_t block, int64_t *out_first)
{
    const rp_gpu_transform *t = work->transform;
    *out_first = block * t->hop[axis];
    return block + 1 < t->blocks[axis] ? t->hop[axis] : work->size[axis] - *out_first;
}

static void transform_across(transformer *work, int64_t block, int64_t point)
{
    int64_t n = work->channels, first, count = taps_of_block(work, 1, block, &first);
    memset(work->rows, 0, (size_t)(work->size[0] * 2 * n) * sizeof(float));
    for (int64_t y = 0; y < work->size[0]; y++) {
        for (int64_t x = 0; x < count; x++) {
            const float *tap = work->taps + (y * work->size[1] + first + x) * n;
            factor f = work->factors[1][point][x];
            add_scaled(work->rows + 2 * y * n, tap, f.real, n);
            add_scaled(work->rows + (2 * y + 1) * n, tap, f.imaginary, n);
        }
    }
}

static void transform_down(transformer *work, int64_t block, int64_t point)
{
    int64_t n = work->channels, first, count = taps_of_block(work, 0, block, &first);
    memset(work->line, 0, (size_t)(2 * n) * sizeof(float));
    for (int64_t y = 0; y < count; y++) {
        const float *row = work->rows + 2 * (first + y) * n;
        factor f = work->factors[0][point][y];
        add_scaled(work->line, row, f.real, work->transform->parts * n);
        add_scaled(work->line, row + n, -f.imaginary, n);
        add_scaled(work->line + n, row, f.imaginary, n);
    }
}

// Gives the place of the real part of a channel's number. Each vec4 of real parts is followed by a
// vec4 of imaginary ones.
static int64_t place_of(const rp_gpu_transform *t, int64_t channel)
{
    return channel / 4 * 4 * t->parts + channel % 4;
}

// A complex product is a real product with a 2 x 2 matrix. `filter` points to the filter that makes
// the real part of the result.
static void store_line(const transformer *work, int64_t first_channel, float *filter, int64_t depth)
{
    const float *real = work->line, *imaginary = real + work->channels;
    if (work->transform->parts == 1) {
        memcpy(filter + first_channel, real, (size_t)work->channels * sizeof *real);
        return;
    }
    for (int64_t c = 0; c < work->channels; c++) {
        float *at = filter + place_of(work->transform, first_channel + c);
        at[0] = at[4 * depth + 4] = real[c];
        at[4] = -imaginary[c];
        at[4 * depth] = imaginary[c];
    }
}

// `first_channel` counts from the start of the column's bundle.
static void transform_filter(transformer *work, int64_t column, int64_t first_channel)
{
    const rp_gpu_transform *t = work->transform;
    int64_t width = t->parts * t->channels, depth = t->blocks[0] * t->blocks[1] * width;
    int64_t point_filters = t->bundles * t->parts * t->columns;
    for (int64_t i = 0; i < t->blocks[1] * t->points[1]; i++) {
        int64_t block_x = i / t->points[1], x = i % t->points[1];
        transform_across(work, block_x, x);
        for (int64_t j = 0; j < t->blocks[0] * t->points[0]; j++) {
            int64_t block_y = j / t->points[0], y = j % t->points[0];
            int64_t filter = (y * t->points[1] + x) * point_filters + place_of(t, column);
            int64_t block = block_y * t->blocks[1] + block_x;
            transform_down(work, block_y, y);
            store_line(work, first_channel, work->weights + filter * depth + block * width, depth);
        }
    }
}

rp_status rp_gpu_transform_weights(const rp_graph *graph, const rp_node *conv,
                                   const rp_gpu_transform *transform, float **out_weights)
{
    rp_weights weights;
    rp_weights_of(graph, conv, &weights);
    const int64_t *size = conv->conv.window.size;
    int64_t channels = weights.depth / (size[0] * size[1]), groups = conv->conv.groups;
    rp_shape filters = rp_gpu_point_filters(transform);

    transformer *work = rp_alloc(1, sizeof *work);
    float *spare = rp_alloc(weights.depth + 2 * (size[0] + 1) * channels, sizeof *spare);
    *out_weights = work && spare ? rp_alloc(rp_shape_count(&filters), sizeof(float)) : NULL;
    if (*out_weights) {
        work->transform = transform;
        work->size = size;
        work->channels = channels;
        work->taps = spare;
        work->line = spare + weights.depth;
        work->rows = work->line + 2 * channels;
        work->weights = *out_weights;
        fill_factors(work);
        for (int64_t column = 0; column < weights.channels; column++) {
            int64_t group = column / (weights.channels / groups);
            rp_weights_read(&weights, column, 1, work->taps, 0, 1);
            transform_filter(work, column, group % (groups / transform->bundles) * channels);
        }
    }
    rp_free(spare);
    rp_free(work);
    return *out_weights ? RP_OK : RP_ERROR_MEMORY;
}
