#include "graph/sample.h"

#include "base/numbers.h"

bool rp_sample_is_crop(const float box[4])
{
    const float limit = RP_SAMPLE_FARTHEST;
    return -limit <= box[0] && box[0] < box[2] && box[2] <= limit && -limit <= box[1] &&
           box[1] < box[3] && box[3] <= limit;
}

// The outputs that a letterbox fills along `axis`. This is rounded to a whole number, so it is
// computed in float32, in which a GPU gets the same.
static int64_t letterbox_length(const float lengths[2], const int64_t sizes[2], int axis)
{
    float product = lengths[axis] * (float)sizes[!axis];
    float rounded = floorf(product / lengths[!axis] + 0.5F);
    return (int64_t)RP_CLAMP(rounded, 1, (float)sizes[axis]);
}

void rp_sample_place(const rp_sample_params *params, const float box[4], const int64_t sizes[2],
                     rp_sample_axis out_axes[2])
{
    out_axes[0] = out_axes[1] = (rp_sample_axis){0};
    if (!rp_sample_is_crop(box))
        return;
    const float lengths[2] = {box[3] - box[1], box[2] - box[0]};
    for (int i = 0; i < 2; i++) {
        double start = box[!i], stop = box[2 + !i];
        int64_t shown =
            params->fit == RP_FIT_LETTERBOX ? letterbox_length(lengths, sizes, i) : sizes[i];
        double step = (stop - start) / (double)shown;
        if (params->fit == RP_FIT_CROP)
            step = fmin(step, (double)lengths[!i] / (double)sizes[!i]);
        int64_t first = (sizes[i] - shown + (params->reversed_axes >> i & 1)) / 2;
        out_axes[i] = (rp_sample_axis){
            .first = first,
            .end = first + shown,
            .origin = start + (stop - start - step * (double)shown) / 2,
            .step = step,
            .radius = RP_CLAMP(step, 1, params->widest[i]),
            .low = (int64_t)floor(start),
            .high = (int64_t)ceil(stop),
        };
    }
}

rp_sample_taps rp_sample_taps_of(const rp_sample_axis *axis, int64_t output)
{
    if (output < axis->first || output >= axis->end)
        return (rp_sample_taps){0};
    double centre = axis->origin + ((double)(output - axis->first) + 0.5) * axis->step - 0.5;
    int64_t first = (int64_t)floor(centre - axis->radius) + 1;
    int64_t end = (int64_t)ceil(centre + axis->radius);
    rp_sample_taps taps = {RP_MAX(first, axis->low), RP_MIN(end, axis->high), centre, 1,
                           axis->radius};
    double total = 0;
    for (int64_t pixel = taps.first; pixel < taps.end; pixel++)
        total += rp_sample_weight(&taps, pixel);
    taps.slope = 1 / total;
    taps.peak *= taps.slope;
    return taps;
}

double rp_sample_keep_inside(rp_sample_taps *taps, int64_t size)
{
    rp_sample_taps all = *taps;
    taps->first = RP_CLAMP(all.first, 0, size);
    taps->end = RP_CLAMP(all.end, taps->first, size);
    if (taps->first == taps->end)
        return 1;
    double outside = 0;
    for (int64_t pixel = all.first; pixel < taps->first; pixel++)
        outside += rp_sample_weight(&all, pixel);
    for (int64_t pixel = taps->end; pixel < all.end; pixel++)
        outside += rp_sample_weight(&all, pixel);
    return outside;
}

int64_t rp_sample_most_taps(const rp_node *node, int axis)
{
    // Where the radius is not 1, rounding may add a tap of almost no weight.
    float widest = node->sample.widest[axis];
    int64_t taps = (int64_t)ceilf(2 * widest) + (widest > 1);
    return RP_MIN(taps, node->inputs[RP_SAMPLE_PIXELS].shape.dims[axis]);
}
