// A part of an Arm NN model as a model of its own.
#ifndef RP_MODEL_ARMNN_EXTRACT_H
#define RP_MODEL_ARMNN_EXTRACT_H

#include "model/part.h"

// The format has no field for a producer, so a part has a constant layer of this name.
#define RP_ARMNN_PART_MARK RP_PART_PRODUCER " " RP_PART_VERSION

rp_status rp_armnn_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                           size_t *out_size);

#endif
