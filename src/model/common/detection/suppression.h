// Non-maximum suppression with no bound that is known in advance. It is a chain of decisions, so
// the host does it.
#ifndef RP_MODEL_COMMON_DETECTION_SUPPRESSION_H
#define RP_MODEL_COMMON_DETECTION_SUPPRESSION_H

#include "graph/build/builder.h"

// `corners` is [batch, boxes, 4], with the two low coordinates first. `scores` is [batch, classes,
// boxes]. Both are float32, as is `thresholds`: the overlap and the score that must be passed.
//
// Gives int64 rows of three. Row 0 starts with the number of boxes that are kept, and as many rows
// after it have the batch, class and box of each.
rp_view rp_suppress(rp_builder *b, rp_view corners, rp_view scores, rp_view thresholds,
                    int64_t most_in_class);

#endif
