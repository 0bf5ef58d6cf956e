// Where the stored elements of a sparse constant belong.
#ifndef RP_MODEL_TFLITE_SPARSITY_H
#define RP_MODEL_TFLITE_SPARSITY_H

#include "model/flatbuffers/reader.h"
#include "model/model.h"

// Lists the row-major positions (int32) in `shape` of the elements that `sparsity` says are stored.
// The tensor's data has room for `capacity` of them.
rp_status rp_tflite_parse_sparsity(rp_model *model, rp_flat_table sparsity, const rp_shape *shape,
                                   size_t capacity, rp_flat_vector *out_positions);

#endif
