// Writing a loaded model again, with its external data inside and perhaps other weights.
#ifndef RP_MODEL_ONNX_WRITE_REWRITE_H
#define RP_MODEL_ONNX_WRITE_REWRITE_H

#include "model/onnx/document.h"
#include "model/onnx/write/writer.h"

// Writes all of `model`, with `weight_data` for each of its weights.
rp_status rp_onnx_rewrite(const rp_model *model, const void *const *weight_data,
                          rp_proto_writer *writer);

// Each writes one message that `model` has in field `number`, of itself or of its main graph.
void rp_onnx_rewrite_model_field(const rp_model *model, uint32_t number, rp_proto field,
                                 rp_proto_writer *writer);
void rp_onnx_rewrite_graph_field(const rp_model *model, uint32_t number, rp_proto field,
                                 rp_proto_writer *writer);

#endif
