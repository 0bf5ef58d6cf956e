#include "model/common/resize.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "model/common/tensors.h"

void rp_cubic_coefficients(double a, bool is_outer, double *out_coefficients)
{
    const double pieces[2][4] = {{a + 2, -a - 3, 0, 1}, {a, -5 * a, 8 * a, -4 * a}};
    memcpy(out_coefficients, pieces[is_outer], sizeof pieces[0]);
}

static double weigh(const rp_resize_filter *filter, double distance)
{
    double d = fabs(distance) / filter->stretch;
    if (filter->kind != RP_INTERPOLATE_CUBIC)
        return fmax(1 - d, 0);
    double c[4];
    rp_cubic_coefficients(filter->cubic_a, d > 1, c);
    return d < 2 ? ((c[0] * d + c[1]) * d + c[2]) * d + c[3] : 0;
}

static void fill_taps(const rp_resize_filter *filter, double position, int64_t size, int64_t taps,
                      int32_t *indices, float *weights)
{
    int64_t before = (taps - 1) / 2;
    position = fmin(fmax(position, (double)-taps), (double)(size + taps));
    if (taps == 1)
        position = fmin(fmax(position, 0), (double)(size - 1));
    int64_t first = (int64_t)floor(position) - before;

    double sum = 0;
    int64_t heaviest = 0;
    for (int64_t t = 0; t < taps; t++) {
        indices[t] = (int32_t)RP_CLAMP(first + t, 0, size - 1);
        bool is_dropped = filter->excludes_outside && indices[t] != first + t;
        weights[t] = is_dropped ? 0 : (float)weigh(filter, (double)(first + t) - position);
        sum += weights[t];
        heaviest = weights[t] > weights[heaviest] ? t : heaviest;
    }
    for (int64_t t = 0; t < taps; t++) {
        weights[t] = sum == 0 ? 0 : (float)(weights[t] / sum);
        // A neighbour that has no weight must not bring in its NaN.
        indices[t] = weights[t] == 0 ? indices[heaviest] : indices[t];
    }
}

static bool is_identity(const double *positions, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (positions[i] != (double)i)
            return false;
    }
    return true;
}

rp_view rp_resize_axis(rp_builder *b, rp_resize_filter filter, rp_view x, int axis,
                       const double *positions, int64_t count)
{
    int64_t size = rp_dim(x, axis);
    bool is_nearest = filter.kind == RP_INTERPOLATE_NEAREST;
    filter.stretch = is_nearest ? 1 : fmin(fmax(filter.stretch, 1), 0x1p31);
    x = is_nearest ? x : rp_as_float(b, x);
    if (count == 0 || (count == size && filter.stretch == 1 && is_identity(positions, count)))
        return rp_slice(b, x, axis, 0, count, 1);
    if (!rp_require(b, size > 0 && size <= INT32_MAX, "an axis to resize is empty or too long"))
        return RP_NO_VIEW;

    double radius = filter.stretch * (filter.kind == RP_INTERPOLATE_CUBIC ? 2 : 1);
    int64_t taps = is_nearest ? 1 : 2 * (int64_t)ceil(radius);
    void *indices, *weights;
    rp_view index_table = rp_build_table(b, RP_INT32, RP_SHAPE(count, taps), &indices);
    rp_view weight_table = rp_build_table(b, RP_FLOAT32, RP_SHAPE(count, taps), &weights);
    if (!indices || !weights)
        return RP_NO_VIEW;
    for (int64_t i = 0; i < count; i++)
        fill_taps(&filter, positions[i], size, taps, (int32_t *)indices + i * taps,
                  (float *)weights + i * taps);

    if (!rp_dtype_is_float(rp_build_dtype(b, x)))
        return rp_build_take(b, x, axis, rp_pick(b, index_table, 1, 0));
    return rp_build_resample(b, x, axis, index_table, weight_table);
}

// The position is computed in floats, as TFLite does, since that decides where a tie falls.
static double source_position(const rp_resize_mode *mode, int64_t i, int64_t from, int64_t to)
{
    int ends = mode->aligns_corners && to > 1;
    float scale = (float)(from - ends) / (float)(to - ends);
    float centre = mode->centres_pixels ? 0.5F : 0;
    float position = ((float)i + centre) * scale;
    if (mode->kind == RP_INTERPOLATE_LINEAR)
        return position - centre;
    return fmin(mode->aligns_corners ? roundf(position) : floorf(position), (double)(from - 1));
}

static rp_view resize_axis(rp_builder *b, const rp_resize_mode *mode, rp_view x, int axis,
                           int64_t size)
{
    void *positions;
    rp_build_table(b, RP_FLOAT64, RP_SHAPE(size), &positions);
    if (!positions)
        return RP_NO_VIEW;
    for (int64_t i = 0; i < size; i++)
        ((double *)positions)[i] = source_position(mode, i, rp_dim(x, axis), size);
    return rp_resize_axis(b, (rp_resize_filter){mode->kind, .stretch = 1}, x, axis, positions,
                          size);
}

rp_view rp_resize_image(rp_builder *b, rp_resize_mode mode, rp_view x, int64_t height,
                        int64_t width)
{
    rp_require_rank(b, x, 4, 4, "the input");
    return resize_axis(b, &mode, resize_axis(b, &mode, x, 2, width), 1, height);
}
