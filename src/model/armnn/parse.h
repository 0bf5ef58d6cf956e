// Reading an Arm NN file into its document.
#ifndef RP_MODEL_ARMNN_PARSE_H
#define RP_MODEL_ARMNN_PARSE_H

#include "model/armnn/document.h"

// Fills the document that `model->parsed` points to.
rp_status rp_armnn_parse_layers(rp_model *model, rp_flat_table root);

rp_status rp_armnn_parse_info(rp_flat_table table, rp_armnn_info *out_info);

// Reads a ConstTensor. If the tensor already has a shape, its description stands.
rp_status rp_armnn_parse_constant(rp_model *model, rp_flat_table table, rp_armnn_tensor *tensor);

#endif
