// A TFLite file's main graph, checked, with its weights and options left in place.
#ifndef RP_MODEL_TFLITE_DOCUMENT_H
#define RP_MODEL_TFLITE_DOCUMENT_H

#include "model/flatbuffers/reader.h"
#include "model/model.h"

typedef struct rp_tflite_tensor {
    const char *name; // It is unique in the graph.
    rp_dtype dtype;
    const char *unsupported; // Why Redpoll cannot use it, or NULL.
    rp_shape shape;
    rp_flat_vector signature; // The shape with -1 for what is open (int32), or empty.
    const uint8_t *data;      // Only a constant has data.
    bool is_state;            // The tensor is the state of a recurrent layer.

    // A quantised tensor has one scale (float32) and zero point (int64), or one of each for every
    // element of `channel_axis`.
    rp_flat_vector scales;
    rp_flat_vector zero_points;
    int channel_axis;
} rp_tflite_tensor;

// Indices (int32) into the graph's tensors. An optional operand that is left out is -1.
typedef rp_flat_vector rp_tflite_indices;

typedef struct rp_tflite_node {
    const struct rp_tflite_operator *kind; // It is NULL if the operator is not supported.
    rp_tflite_indices inputs, outputs;
    uint64_t options; // The position in the file of its table of options.
    rp_flat_vector custom_options;
} rp_tflite_node;

// Node i is the model's node i.
typedef struct rp_tflite_document {
    rp_tflite_tensor *tensors;
    rp_tflite_tensor **by_name; // The same tensors, sorted by name.
    size_t tensor_count;
    rp_tflite_node *nodes;
    rp_tflite_indices inputs, outputs;
} rp_tflite_document;

// Returns entry `i`, or -1 if it is past the last.
int32_t rp_tflite_index(rp_tflite_indices indices, size_t i);

// These are for the tensor's first channel, and give 0 if it is not quantised.
double rp_tflite_scale(const rp_tflite_tensor *tensor);
int32_t rp_tflite_zero_point(const rp_tflite_tensor *tensor);

// Whether any channel has a zero point other than 0.
bool rp_tflite_has_zero_point(const rp_tflite_tensor *tensor);

// Returns the index of the tensor with this name, or -1.
int32_t rp_tflite_find_tensor(const rp_tflite_document *document, const char *name);

// Copies a string field to the model's pool. Returns NULL if memory runs out.
const char *rp_tflite_copy_text(rp_model *model, rp_flat_table table, int field);

// Reads the tensors of `subgraph`.
rp_status rp_tflite_parse_tensors(rp_model *model, rp_flat_table root, rp_flat_table subgraph,
                                  rp_tflite_document *document);

rp_status rp_tflite_lower(const rp_model *model, rp_lowering *lowering);
rp_status rp_tflite_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                            size_t *out_size);

// Gives a buffer's bytes. Returns false if they lie past the end of the file.
bool rp_tflite_find_buffer(rp_flat_table buffer, rp_flat_vector *out_bytes);

#endif
