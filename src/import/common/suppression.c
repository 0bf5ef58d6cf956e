#include "import/common/suppression.h"

#include <math.h>

#include "base/numbers.h"
#include "import/common/tensors.h"

enum input {
    CORNERS,
    SCORES,
    ORDER, // Of each class's boxes, best first.
    THRESHOLDS,
};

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

static rp_status suppress(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                          void *output)
{
    (void)graph;
    const int64_t *dims = node->inputs[SCORES].shape.dims;
    const float *thresholds = inputs[THRESHOLDS];
    int64_t most = (node->output.shape.dims[0] - 1) / (dims[0] * dims[1]);
    int64_t(*rows)[3] = output;
    int64_t end = 1;
    for (int64_t line = 0; line < dims[0] * dims[1]; line++) {
        const float *corners = (const float *)inputs[CORNERS] + line / dims[1] * dims[2] * 4;
        const float *scores = (const float *)inputs[SCORES] + line * dims[2];
        const int64_t *order = (const int64_t *)inputs[ORDER] + line * dims[2];
        for (int64_t first = end, i = 0; i < dims[2] && end - first < most; i++) {
            bool is_kept = !isnan(scores[order[i]]) && !(scores[order[i]] <= thresholds[1]);
            for (int64_t kept = first; is_kept && kept < end; kept++)
                is_kept =
                    !overlaps(corners + 4 * order[i], corners + 4 * rows[kept][2], thresholds[0]);
            if (!is_kept)
                continue;
            rows[end][0] = line / dims[1];
            rows[end][1] = line % dims[1];
            rows[end++][2] = order[i];
        }
    }
    rows[0][0] = end - 1;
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
