#include "model/common/detection/suppression.h"

#include <math.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "model/common/tensors.h"

enum input {
    CORNERS,
    SCORES,
    ORDER, // Each class's boxes in order, best first.
    THRESHOLDS,
};

enum {
    BOXES_BETWEEN_CHECKS = 256 // Each may be compared with every box before it.
};

typedef struct row {
    int64_t batch, class_index, box;
} row;

static float area(const float *box)
{
    return (box[2] - box[0]) * (box[3] - box[1]);
}

static bool overlaps(const float *one, const float *other, float threshold)
{
    float shared[] = {fmaxf(one[0], other[0]), fmaxf(one[1], other[1]), fminf(one[2], other[2]),
                      fminf(one[3], other[3])};
    return shared[2] > shared[0] && shared[3] > shared[1] &&
           area(shared) / (area(one) + area(other) - area(shared)) > threshold;
}

// Whether the box overlaps that of any row from `first` up to `end`.
static bool is_suppressed(const float *corners, int64_t box, const row *first, const row *end,
                          float threshold)
{
    for (; first < end; first++) {
        if (overlaps(corners + 4 * box, corners + 4 * first->box, threshold))
            return true;
    }
    return false;
}

static rp_status suppress(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                          void *output)
{
    (void)graph;
    const int64_t *dims = node->inputs[SCORES].shape.dims;
    int64_t classes = dims[1], boxes = dims[2], lines = dims[0] * classes;
    const float *thresholds = inputs[THRESHOLDS];
    float most_overlap = thresholds[0], least_score = thresholds[1];
    int64_t most_in_class = (node->output.shape.dims[0] - 1) / lines;

    row *rows = output, *end = rows + 1;
    for (int64_t line = 0; line < lines; line++) {
        const float *corners = (const float *)inputs[CORNERS] + line / classes * boxes * 4;
        const float *scores = (const float *)inputs[SCORES] + line * boxes;
        const int64_t *order = (const int64_t *)inputs[ORDER] + line * boxes;
        const row *first = end;
        for (int64_t i = 0; i < boxes && end - first < most_in_class; i++) {
            int64_t box = order[i];
            if (scores[box] <= least_score)
                break;
            if (i % BOXES_BETWEEN_CHECKS == 0)
                RP_TRY(rp_budget_check());
            if (!isnan(scores[box]) && !is_suppressed(corners, box, first, end, most_overlap))
                *end++ = (row){line / classes, line % classes, box};
        }
    }
    rows[0] = (row){end - rows - 1};
    return RP_OK;
}

rp_view rp_suppress(rp_builder *b, rp_view corners, rp_view scores, rp_view thresholds,
                    int64_t most_in_class)
{
    static const rp_custom_ops ops = {suppress, .is_host_work = true};
    int64_t count = rp_dim(scores, 2);
    rp_require_rank(b, scores, 3, 3, "the scores");
    rp_require_shape(b, corners, RP_SHAPE(rp_dim(scores, 0), count, 4), "the boxes");
    rp_require_shape(b, thresholds, RP_SHAPE(2), "the thresholds");
    int64_t room = rp_dim(scores, 0) * rp_dim(scores, 1) * RP_CLAMP(most_in_class, 0, count);
    if (room == 0)
        return rp_filled(b, RP_INT64, RP_SHAPE(1, 3), 0);
    const rp_view inputs[] = {corners, scores, rp_build_sort(b, scores, 2, count, true),
                              thresholds};
    return rp_build_custom(b, (rp_custom_params){&ops}, inputs, RP_COUNT_OF(inputs), RP_INT64,
                           RP_SHAPE(room + 1, 3));
}
