// A TFLite file's graphs, checked, with their weights and options left in place.
#ifndef RP_MODEL_TFLITE_DOCUMENT_H
#define RP_MODEL_TFLITE_DOCUMENT_H

#include "model/flatbuffers/reader.h"
#include "model/model.h"

typedef struct rp_tflite_tensor {
    const char *name; // It is unique in the graph.
    // A complex tensor has the type of its parts, and one of under 8 bits has the type that they
    // are unpacked to. A resource is an int32 that is the index of one of the model's variables.
    rp_dtype dtype;
    bool is_complex, is_resource;
    const char *unsupported; // Why Redpoll cannot use it, or NULL.
    rp_shape shape;
    rp_flat_vector signature; // The shape with -1 for what is open (int32), or empty.
    bool is_state;            // The tensor is the state of a recurrent layer.
    rp_variable *variable; // It keeps that state, or is the one that a resource first stands for.

    const uint8_t *data; // Only a constant has data.
    size_t data_size;
    int packed_bits; // The width of an element if several share a byte, and otherwise 0.
    // A sparse constant stores only some elements. These are their row-major positions (int32).
    rp_flat_vector positions;

    // A quantised tensor has one scale (float32) and zero point (int64), or one of each for every
    // element of `channel_axis`.
    rp_flat_vector scales;
    rp_flat_vector zero_points;
    int channel_axis;
    // Blockwise weights instead have a tensor with a scale for each block along their last axis.
    const struct rp_tflite_tensor *block_scales;
} rp_tflite_tensor;

// Indices (int32) into the graph's tensors. An optional operand that is left out is -1.
typedef rp_flat_vector rp_tflite_indices;

typedef struct rp_tflite_node {
    const struct rp_tflite_operator *kind; // It is NULL if the operator is not supported.
    const rp_model_node *described;
    rp_tflite_indices inputs, outputs;
    rp_tflite_indices intermediates; // These only give the scales of what an integer LSTM computes.
    uint64_t options;                // The position in the file of its table of options.
    rp_flat_vector custom_options;
    const struct rp_user_node *user; // It is NULL unless a user's operator runs the node.

    const struct rp_tflite_graph **callees; // The graphs that it runs, in its options' order.
    size_t callee_count;
    const rp_variable *variable; // That of a VAR_HANDLE, or the one that says a CALL_ONCE has run.
    bool has_effects;            // It may change a variable, so it runs even if no output is read.
} rp_tflite_node;

typedef struct rp_tflite_graph {
    size_t index; // Among the file's subgraphs.
    rp_tflite_tensor *tensors;
    rp_tflite_tensor **by_name; // The same tensors, sorted by name.
    size_t tensor_count;
    rp_tflite_node *nodes;
    size_t node_count;
    rp_tflite_indices inputs, outputs;
    bool has_effects;
    size_t height; // How many graphs lie inside each other here, with this one. 0 until it is read.
} rp_tflite_graph;

// The model's `parsed` is its main graph: that of the signature for which it was loaded.

// Returns entry `i`, or -1 if it is past the last.
int32_t rp_tflite_index(rp_tflite_indices indices, size_t i);

// These are for the tensor's first channel, and give 0 if it is not quantised.
double rp_tflite_scale(const rp_tflite_tensor *tensor);
int32_t rp_tflite_zero_point(const rp_tflite_tensor *tensor);

// Whether any channel has a zero point other than 0.
bool rp_tflite_has_zero_point(const rp_tflite_tensor *tensor);

// Returns the index of the tensor with this name, or -1.
int32_t rp_tflite_find_tensor(const rp_tflite_graph *graph, const char *name);

// Copies a string field to the model's pool. Returns NULL if memory runs out.
const char *rp_tflite_copy_text(rp_model *model, rp_flat_table table, int field);

// A model of over 2 GB keeps large data after the FlatBuffer. If `table` has an offset to such data
// in `field`, and its size in the next, this gives it. Returns false if it lies past the file's
// end.
bool rp_tflite_find_appended(rp_flat_table table, int field, rp_flat_vector *out_bytes);

// Gives a buffer's bytes. Returns false if they lie past the end of the file.
bool rp_tflite_find_buffer(rp_flat_table buffer, rp_flat_vector *out_bytes);

// Reads the tensors of `subgraph`.
rp_status rp_tflite_parse_tensors(rp_model *model, rp_flat_table root, rp_flat_table subgraph,
                                  rp_tflite_graph *graph);

// Reads one subgraph and all that it calls. Lists their nodes and variables in the model.
rp_status rp_tflite_parse_graphs(rp_model *model, rp_flat_table root, size_t index,
                                 rp_tflite_graph **out_graph);

// Adds what the file's metadata says to the model and its ports, which must have been described.
rp_status rp_tflite_parse_metadata(rp_model *model);

rp_status rp_tflite_lower(const rp_model *model, rp_lowering *lowering);
rp_status rp_tflite_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                            size_t *out_size);

#endif
