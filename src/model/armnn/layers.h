// The kinds of layer in Arm NN's schema, by family.
#ifndef RP_MODEL_ARMNN_LAYERS_H
#define RP_MODEL_ARMNN_LAYERS_H

#include "model/armnn/call.h"

typedef struct rp_armnn_family {
    const char *title;
    const rp_armnn_kind *kinds; // Up to one that has no name.
} rp_armnn_family;

// The list ends with a family that has no title.
extern const rp_armnn_family rp_armnn_families[];

extern const rp_armnn_kind rp_armnn_arithmetic[], rp_armnn_indexing[], rp_armnn_movement[],
    rp_armnn_normalisations[], rp_armnn_products[], rp_armnn_recurrent[], rp_armnn_windows[];

// Returns NULL for a tag that Redpoll does not know.
const rp_armnn_kind *rp_armnn_find_kind(int tag);

#endif
