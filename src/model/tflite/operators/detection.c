// The post-processing of detectors.
#include "model/common/detection/ssd.h"

#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "model/flatbuffers/flex.h"
#include "model/tflite/operators.h"

// This is an SSD's, and its options are a FlexBuffers map.
static void detect(const rp_tflite_call *call)
{
    static const char *const scale_keys[] = {"y_scale", "x_scale", "h_scale", "w_scale"};

    rp_flat_reader map = {call->node->custom_options.data, call->node->custom_options.count};
    rp_detection_options options = {
        .score_threshold = rp_flex_number(&map, "nms_score_threshold", 0),
        .overlap_threshold = rp_flex_number(&map, "nms_iou_threshold", 0),
        .class_count = rp_flex_number(&map, "num_classes", 0),
        .most_detections = rp_flex_number(&map, "max_detections", 0),
        .classes_each = rp_flex_number(&map, "max_classes_per_detection", 0),
        .is_regular = rp_flex_number(&map, "use_regular_nms", 0) != 0,
        .most_in_class = rp_flex_number(&map, "detections_per_class", 100),
    };
    for (size_t i = 0; i < RP_COUNT_OF(scale_keys); i++)
        options.scales[i] = (float)rp_flex_number(&map, scale_keys[i], 0);
    rp_require(call->b, !map.is_damaged, "its options are damaged");

    rp_view codes = rp_tflite_real(call, 0);
    rp_view scores = rp_tflite_real(call, 1);
    rp_view results[RP_DETECTION_RESULTS];
    rp_detect(call->b, &options, codes, scores, rp_tflite_real(call, 2), results);
    for (size_t i = 0; i < RP_DETECTION_RESULTS; i++)
        rp_tflite_set_stored(call, i, results[i]);
}

// The inputs of the node that suppresses boxes.
enum {
    BOXES,
    SCORES,
    SETTINGS, // The thresholds for overlaps and for scores, and the width of soft suppression.
};

static float area(const float *box)
{
    return fabsf(box[2] - box[0]) * fabsf(box[3] - box[1]);
}

// A box may have either pair of opposite corners, in either order.
static float overlap(const float *one, const float *other)
{
    float shared = 1;
    for (int i = 0; i < 2; i++) {
        float low = fmaxf(fminf(one[i], one[i + 2]), fminf(other[i], other[i + 2]));
        float high = fminf(fmaxf(one[i], one[i + 2]), fmaxf(other[i], other[i + 2]));
        shared *= fmaxf(high - low, 0);
    }
    return shared > 0 ? shared / (area(one) + area(other) - shared) : 0;
}

// Returns the first box with the highest score above `threshold`, or -1.
static int64_t find_best(const float *scores, int64_t count, float threshold)
{
    int64_t best = -1;
    for (int64_t i = 0; i < count; i++) {
        if (scores[i] > (best < 0 ? threshold : scores[best]))
            best = i;
    }
    return best;
}

// Writes rows of two floats. The first has the number of boxes that are kept, and each of the
// others has a box and its score, or zeros.
static rp_status keep_best(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                           void *output)
{
    (void)graph;
    const float *boxes = inputs[BOXES], *settings = inputs[SETTINGS];
    float most_overlap = settings[0], least_score = settings[1], sigma = settings[2];
    int64_t count = rp_view_count(&node->inputs[SCORES]), rows = node->output.shape.dims[0];
    float *scores = rp_alloc((size_t)count, sizeof *scores), (*kept)[2] = output;
    if (!scores)
        return RP_ERROR_MEMORY;
    memcpy(scores, inputs[SCORES], (size_t)count * sizeof *scores);
    memset(kept, 0, (size_t)rows * sizeof *kept);

    rp_status status = RP_OK;
    for (int64_t row = 1; row < rows && status == RP_OK; row++) {
        int64_t best = find_best(scores, count, least_score);
        if (best < 0)
            break;
        kept[0][0] = (float)row;
        kept[row][0] = (float)best;
        kept[row][1] = scores[best];
        scores[best] = -INFINITY;
        for (int64_t i = 0; i < count; i++) {
            if (!(scores[i] > least_score))
                continue;
            float shared = overlap(boxes + 4 * best, boxes + 4 * i);
            if (shared >= most_overlap)
                scores[i] = -INFINITY;
            else if (sigma > 0)
                scores[i] *= expf(-0.5F / sigma * shared * shared);
        }
        status = rp_budget_check();
    }
    rp_free(scores);
    return status;
}

// The variant says whether the operator has soft suppression, and so gives the scores too.
static void suppress(const rp_tflite_call *call)
{
    enum {
        MOST_KEPT = 2,
        OVERLAP_THRESHOLD,
        SCORE_THRESHOLD,
        SIGMA,
        MOST_BOXES = 1 << 24 // A float holds any index below this.
    };
    static const rp_custom_ops ops = {keep_best, .is_host_work = true};

    rp_builder *b = call->b;
    int64_t most = rp_tflite_integer_input(call, MOST_KEPT);
    rp_view settings[] = {
        rp_tflite_real(call, OVERLAP_THRESHOLD), rp_tflite_real(call, SCORE_THRESHOLD),
        call->variant ? rp_tflite_real(call, SIGMA) : rp_build_scalar(b, RP_FLOAT32, 0)};
    rp_view inputs[] = {rp_tflite_real(call, BOXES), rp_tflite_real(call, SCORES),
                        rp_stack(b, settings, RP_COUNT_OF(settings), 0)};
    for (size_t i = 0; i < RP_COUNT_OF(inputs); i++)
        inputs[i] = rp_build_dense(b, rp_build_cast(b, inputs[i], RP_FLOAT32));
    int64_t count = rp_dim(inputs[BOXES], 0);
    rp_require_shape(b, inputs[BOXES], RP_SHAPE(count, 4), "the boxes");
    rp_require_shape(b, inputs[SCORES], RP_SHAPE(count), "the scores");
    rp_require(b, most >= 0 && count < MOST_BOXES,
               "expected under 2^24 boxes, and a limit of 0 or more");

    rp_view rows = count ? rp_build_custom(b, (rp_custom_params){&ops}, inputs, RP_COUNT_OF(inputs),
                                           RP_FLOAT32, RP_SHAPE(most + 1, 2))
                         : rp_filled(b, RP_FLOAT32, RP_SHAPE(most + 1, 2), 0);
    rp_view kept = rp_slice(b, rows, 0, 1, most, 1);
    rp_tflite_set_integers(call, 0, rp_pick(b, kept, 1, 0));
    if (call->variant)
        rp_tflite_set_stored(call, 1, rp_pick(b, kept, 1, 1));
    rp_tflite_set_integers(call, call->variant ? 2 : 1, rp_pick(b, rp_pick(b, rows, 0, 0), 0, 0));
}

const rp_tflite_operator rp_tflite_detection[] = {
    {"NON_MAX_SUPPRESSION_V4", suppress, false},
    {"NON_MAX_SUPPRESSION_V5", suppress, true},
    {"TFLite_Detection_PostProcess", detect},
    {0},
};
