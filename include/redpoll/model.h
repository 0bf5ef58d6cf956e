// Models: a parsed file. A model is immutable, so any number of threads and sessions may share it.
//
// The structs and strings that a model hands out belong to it and live as long as it does. Later
// versions may add fields at the end of those structs.
#ifndef REDPOLL_MODEL_H
#define REDPOLL_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_model rp_model;

// Set `size` to sizeof(rp_model_options). Zero means the default in every other field.
typedef struct rp_model_options {
    size_t size;
    // Where external data lies. The default is the model file's folder; a model in memory has none.
    const char *data_folder;
    // External data must lie in `data_folder`, once links are followed, or else under this folder.
    const char *data_root;
    // For rp_model_load_memory: read the caller's bytes in place. They must outlive the model.
    bool borrow_memory;

    // The next three limit what the file may ask for, as it loads and in every session of it. A
    // call that would pass a limit fails with RP_ERROR_LIMIT.
    // How deeply branches, loop bodies and functions may nest. The default is 48.
    uint32_t nesting_limit;
    // How many nodes there may be, with each call of a function and each trip that is unrolled. It
    // also bounds the trips of a run's Loop nodes. The default is a million.
    uint64_t node_limit;
    // How many bytes may be used on the host, and again on each GPU. The default is all that the
    // process may have.
    uint64_t memory_limit;

    // Map the model's file and its external data, and use weights where they lie. Processes then
    // share the memory of tables that are not packed. The files must not be written to while the
    // model lives: results would be wrong, or the process get SIGBUS. Replacing them by rename is
    // safe.
    bool map_files;

    // The signature of a TFLite file to load. The default is "serving_default" if there is one, and
    // otherwise the first subgraph. Sessions of two signatures can share the file's variables: see
    // rp_session_share_state(). An empty name stands for the first subgraph.
    const char *signature;
    // Gives a TFLite file's inputs no declared shape, so that they take any that the operators do.
    bool open_inputs;
} rp_model_options;

// Loads a model, whose format is told by its content. Large weights are read from its files only
// when a plan first needs them. The files may be deleted, or replaced by rename. If one is written
// to, a call that still needs it fails with RP_ERROR_IO. `options` may be NULL. The caller owns one
// reference.
// A model with unsupported operators loads, so that it can be inspected; rp_session_create() fails.
RP_API rp_status rp_model_load(const char *path, const rp_model_options *options,
                               rp_model **out_model);
RP_API rp_status rp_model_load_memory(const void *data, size_t size,
                                      const rp_model_options *options, rp_model **out_model);

// Adds a reference and returns `model`. Both calls accept NULL.
RP_API rp_model *rp_model_retain(rp_model *model);
RP_API void rp_model_release(rp_model *model);

typedef struct rp_model_info {
    const char *format;   // "onnx", "tflite" or "armnn".
    const char *producer; // The exporter and its version, or "".
    int64_t version;      // ONNX's default opset, or the version of TFLite's or Arm NN's format.
    uint64_t weight_bytes;
    size_t input_count;
    size_t output_count;
    size_t node_count;
    size_t weight_count;
    // The bytes that it was loaded from, or NULL if it is derived from another. They may be a
    // mapping of the file, so use rp_model_copy_file() if that may have been written to.
    const void *file;
    size_t file_size;
    const char *signature; // The signature that was loaded, or NULL if the graph has none.
} rp_model_info;

RP_API const rp_model_info *rp_model_get_info(const rp_model *model);

// Copies the bytes that the model was loaded from. `size` must be its `file_size`.
RP_API rp_status rp_model_copy_file(const rp_model *model, void *data, size_t size);

// Something that a model carries under a name: a property, or a packed file.
typedef struct rp_model_entry {
    const char *name;
    const char *data; // A zero byte follows it, so text can be used as a string.
    size_t size;
} rp_model_entry;

// What the model's author says of it. A string that the file does not give is "".
typedef struct rp_model_metadata {
    const char *producer_name;
    const char *producer_version;
    const char *graph_name;
    const char *graph_description;
    const char *domain;
    const char *description;
    bool has_version;
    int64_t version; // That of the model itself, and not of its format.
} rp_model_metadata;

RP_API const rp_model_metadata *rp_model_get_metadata(const rp_model *model);

// Gives ONNX's `metadata_props`, or the "version", "author" and "license" in TFLite's metadata, and
// NULL when `index` is past the last. They are in the file's order, and a name may come twice.
RP_API const rp_model_entry *rp_model_get_property(const rp_model *model, size_t index);

// Gives the last property that has this name, or NULL.
RP_API const rp_model_entry *rp_model_find_property(const rp_model *model, const char *name);

// Gives the files that are packed into a TFLite model, such as its labels, and NULL when `index` is
// past the last.
RP_API const rp_model_entry *rp_model_get_packed_file(const rp_model *model, size_t index);

// An input or output as the file declares it.
typedef struct rp_port {
    const char *name;
    rp_dtype dtype;
    bool has_shape; // False when even the rank is open.
    size_t rank;
    int64_t shape[RP_MAX_RANK];         // -1 for a dimension that is open.
    const char *dim_names[RP_MAX_RANK]; // The symbol of an open dimension, or NULL.
    // An integer q stands for (q - zero_point) * scale. Both are 0 if the file gives none.
    float scale;
    int32_t zero_point;
    // The name that the signature gives it, or NULL. It may be used wherever `name` may.
    const char *alias;
    // TFLite's metadata may say that an input is to be fed (x - mean) / deviation, where a pixel x
    // is from 0 to 255. Each list has one number, or one for each channel. Only frames apply it.
    size_t normalisation_count;
    const float *mean;
    const float *deviation;
    const rp_model_entry *labels; // The packed file that names an output's classes, or NULL.
    bool has_class_numbers;       // The output's values index `labels`, as a detector's do.
    bool is_optional; // The input need not be fed: it is overridable, or of an optional type.
    // The signature's name for it, also where that is another tensor's name and so no alias.
    const char *signature_name;
    // An input that takes other sizes than it declares: of the same rank, or any if it is a scalar.
    bool is_resizable;
} rp_port;

// These give the inputs and outputs in the file's order, and NULL when `index` is past the last.
RP_API const rp_port *rp_model_get_input(const rp_model *model, size_t index);
RP_API const rp_port *rp_model_get_output(const rp_model *model, size_t index);

// Gives the inputs of an ONNX file that have an initializer, and NULL when `index` is past the
// last. They are not among those above. A tensor that is bound to one replaces its initializer.
RP_API const rp_port *rp_model_get_overridable_input(const rp_model *model, size_t index);

// Gives the names of all the file's signatures, and NULL when `index` is past the last.
RP_API const char *rp_model_get_signature(const rp_model *model, size_t index);

// Gives the main graph's named floating-point constants, and NULL when `index` is past the last. In
// ONNX they are the initializers, and then the Constant nodes of more than one element.
RP_API const rp_port *rp_model_get_weight(const rp_model *model, size_t index);

// A tensor of a TFLite graph, as the file declares it.
typedef struct rp_model_tensor {
    const char *name;
    rp_dtype dtype; // It is RP_DTYPE_UNKNOWN for strings, complex numbers and resources.
    size_t rank;
    int64_t shape[RP_MAX_RANK]; // An open dimension has the size that it was converted with.
    uint32_t open_axes;         // Bit i is set if the shape signature leaves dimension i open.
    // A quantised tensor has one scale (float32), or one for each element of `channel_axis`. It has
    // one zero point (int64), or as many. Neither list need be aligned.
    const void *scales;
    size_t scale_count;
    const void *zero_points;
    size_t zero_point_count;
    size_t channel_axis;
    const char *state; // The name of the state that keeps a variable tensor, or NULL.
    bool is_constant;
} rp_model_tensor;

// Gives the tensors by the indices that the file has for them, and NULL when `index` is past the
// last. Only a TFLite model has any.
RP_API const rp_model_tensor *rp_model_get_tensor(const rp_model *model, size_t index);

// Gives the real path of each file of external data that the model reads, and NULL when `index` is
// past the last.
RP_API const char *rp_model_get_data_file(const rp_model *model, size_t index);

// One operator of the file.
typedef struct rp_model_node {
    const char *name; // The file's name for it, or else that of its first output.
    const char *op;
    size_t input_count;
    const char *const *inputs; // Tensor names; "" for an optional one that is left out.
    size_t output_count;
    const char *const *outputs;
    size_t depth;            // 0 in the main graph, 1 in a branch or body of it, and so on.
    const char *unsupported; // Why Redpoll cannot run it, or NULL.
    // It is inside a branch of ONNX's If. If it is unsupported, only a run that takes that branch
    // fails.
    bool is_conditional;
} rp_model_node;

// Gives the nodes in an order in which they can run, and NULL when `index` is past the last. The
// nodes of a branch follow the node that holds it.
RP_API const rp_model_node *rp_model_get_node(const rp_model *model, size_t index);

// Writes a model in its own format, as one file with no external data. The file is written under
// another name and then renamed, so it is never seen half written. A model that a network built is
// saved as ONNX. For a model of gradients, or one that takes a frame, this call and
// rp_model_extract() fail with RP_ERROR_UNSUPPORTED.
RP_API rp_status rp_model_save(const rp_model *model, const char *path);

// A part of a model, given by the names of the main graph's tensors at its edges. Each name comes
// with a host tensor of the type and shape that it is to have. Set `size` to sizeof(rp_model_part).
typedef struct rp_model_part {
    size_t size;
    const char *const *inputs;
    rp_tensor *const *input_values;
    size_t input_count;
    const char *const *outputs;
    rp_tensor *const *output_values;
    size_t output_count;
} rp_model_part;

// Makes a model, in the same format, of the nodes and weights that compute a part's outputs from
// its inputs. It keeps each input's values too, as a tensor called "NAME.value", and its producer
// is "redpoll-part 1". The caller owns one reference.
RP_API rp_status rp_model_extract(const rp_model *model, const rp_model_part *part,
                                  rp_model **out_model);

// Reads a serialised ONNX TensorProto (a `.pb` file's bytes) into a new host tensor.
RP_API rp_status rp_tensor_parse_onnx(const void *data, size_t size, rp_tensor **out_tensor);

#ifdef __cplusplus
}
#endif

#endif
