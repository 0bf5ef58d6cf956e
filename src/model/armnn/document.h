// An Arm NN file's graph, checked and in running order, with its weights and descriptors left in
// place.
//
// The format names layers and not tensors. So a layer's first output has the layer's name, a later
// one adds ":1", and a constant that the layer holds adds its field, as in ".weights".
#ifndef RP_MODEL_ARMNN_DOCUMENT_H
#define RP_MODEL_ARMNN_DOCUMENT_H

#include "base/containers/table.h"
#include "model/flatbuffers/reader.h"
#include "model/model.h"

// The schema's TensorInfo.
typedef struct rp_armnn_info {
    int type; // By the schema's numbers.
    rp_dtype dtype;
    bool has_rank;
    rp_shape shape; // With -1 for a size that is open.

    float scale; // 0 for floats, and for integers that are only that.
    int32_t zero_point;
    rp_flat_vector channel_scales; // float32. If there are any, they stand in for `scale`.
    int64_t channel_axis;          // Unchecked, since old files have it wrong for weights.
} rp_armnn_info;

typedef struct rp_armnn_tensor {
    const char *name; // Unique in the graph.
    rp_armnn_info info;
    const uint8_t *data;          // NULL unless it is a constant.
    struct rp_armnn_layer *layer; // The layer that computes it or holds it.
} rp_armnn_tensor;

typedef struct rp_armnn_operand {
    const rp_armnn_tensor *tensor; // NULL for a constant that is left out.
    const rp_armnn_info *info;     // The tensor's own, unless the input slot overrides it.
} rp_armnn_operand;

typedef struct rp_armnn_layer {
    const char *name;
    int tag;                          // In the schema's union of layers.
    const struct rp_armnn_kind *kind; // NULL if the tag is unknown.
    const rp_model_node *node;        // NULL for an input.
    uint64_t table, base;             // The positions of its tables.

    // The input slots come first, and then the constants that the layer holds. So a layer has the
    // same operands whether its weights are held, as in early files, or come through slots.
    rp_armnn_operand *operands;
    size_t slot_count, operand_count;
    rp_armnn_tensor *outputs; // An output layer has one, which is the model's output.
    size_t output_count;
} rp_armnn_layer;

typedef struct rp_armnn_document {
    rp_armnn_layer *layers; // In the file's order.
    rp_armnn_layer **order; // In running order.
    size_t layer_count;
    rp_armnn_tensor *tensors;
    size_t tensor_count;
    rp_table names;
    bool has_old_depthwise_weights; // They are [M, C, H, W], and not [1, H, W, C * M].
} rp_armnn_document;

// Returns NULL if there is no tensor of this name.
const rp_armnn_tensor *rp_armnn_find_tensor(const rp_armnn_document *document, const char *name);

// Gives a tensor `name`, or that with its number added if the name is taken.
rp_status rp_armnn_name_tensor(rp_model *model, rp_armnn_tensor *tensor, const char *name);

static inline size_t rp_armnn_index(const rp_armnn_document *document,
                                    const rp_armnn_tensor *tensor)
{
    return (size_t)(tensor - document->tensors);
}

// Whether every size is given.
bool rp_armnn_has_shape(const rp_armnn_info *info);

// Only integers of 8 and 16 bits are. A scale on int32 repeats what the layer of a bias says.
bool rp_armnn_is_quantised(const rp_armnn_info *info);

#endif
