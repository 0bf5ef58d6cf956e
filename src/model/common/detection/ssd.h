// The post-processing of an SSD detector: decoding boxes, and suppressing those that overlap.
#ifndef RP_MODEL_COMMON_DETECTION_SSD_H
#define RP_MODEL_COMMON_DETECTION_SSD_H

#include "graph/build/builder.h"

// The counts are as a file gives them, and are checked.
typedef struct rp_detection_options {
    float scales[4]; // These divide a box's code: y, x, height and width.
    double score_threshold, overlap_threshold;
    double class_count, most_detections, classes_each;
    bool is_regular; // Each class is suppressed on its own, and gives `most_in_class` at most.
    double most_in_class;
} rp_detection_options;

// The results, which are float32, are in this order.
enum {
    RP_DETECTED_BOXES,
    RP_DETECTED_CLASSES,
    RP_DETECTED_SCORES,
    RP_DETECTED_COUNT,
    RP_DETECTION_RESULTS,
};

// `codes` is [1, boxes, 4], `scores` is [1, boxes, classes] and `anchors` is [boxes, 4].
void rp_detect(rp_builder *b, const rp_detection_options *options, rp_view codes, rp_view scores,
               rp_view anchors, rp_view out_results[RP_DETECTION_RESULTS]);

#endif
