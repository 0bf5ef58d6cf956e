// The post-processing of an SSD detector, whose options are a FlexBuffers map.
#include "model/common/detection/ssd.h"

#include "base/numbers.h"
#include "model/tflite/operators.h"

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

const rp_tflite_operator rp_tflite_detection[] = {
    {"TFLite_Detection_PostProcess", detect},
    {0},
};
