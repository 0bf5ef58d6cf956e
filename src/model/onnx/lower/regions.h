// Finding the regions of the main graph, and calling them in place of their nodes: see rp_region.
//
// Each lowering notes which values differ from the last one's. A long run of nodes that has none is
// then lowered as a graph of its own, from nothing but the values that it reads. So the region is
// right wherever those values have the same types, layouts and constants, which its key covers. The
// notes only say where to try.
#ifndef RP_MODEL_ONNX_LOWER_REGIONS_H
#define RP_MODEL_ONNX_LOWER_REGIONS_H

#include "model/onnx/lower/call.h"

// One lowering's search for regions.
typedef struct rp_onnx_regions {
    rp_onnx_frame *frame;  // The main graph's.
    const bool *is_needed; // For each position.
    // Lowers the node at a frame's position, where the frame is the main one or a region's.
    void (*lower_node)(rp_onnx_frame *frame);

    struct rp_onnx_history *history; // NULL if there may be no regions.
    size_t tried_until;              // No region starts before this position.
    rp_onnx_value *spare_values;     // The values of a region's frame, which are zero between uses.
} rp_onnx_regions;

// The caller has set the first three fields, and the frame's inputs.
void rp_onnx_regions_begin(rp_onnx_regions *regions);

// Lowers the node at the frame's position or, if a region starts there, moves the position to the
// region's last node.
void rp_onnx_regions_step(rp_onnx_regions *regions);

void rp_onnx_regions_end(rp_onnx_regions *regions);

#endif
