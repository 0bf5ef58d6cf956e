#ifndef RP_MODEL_ARMNN_LOWER_H
#define RP_MODEL_ARMNN_LOWER_H

#include "model/model.h"

rp_status rp_armnn_lower(const rp_model *model, rp_lowering *lowering);

#endif
