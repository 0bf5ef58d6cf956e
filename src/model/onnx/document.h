// An ONNX file after parsing: graphs of nodes in running order, with names turned into indices.
// All of it lies in the model's pool, or in the file itself.
#ifndef RP_MODEL_ONNX_DOCUMENT_H
#define RP_MODEL_ONNX_DOCUMENT_H

#include "model/model.h"
#include "model/onnx/protobuf.h"
#include "model/onnx/types.h"

enum {
    RP_ONNX_OLDEST_OPSET = 1,
    RP_ONNX_NEWEST_OPSET = 29,
    RP_ONNX_MAX_ATTRIBUTES = 64, // The limit is for one node.
    RP_ONNX_MAX_PORTS = 1 << 14, // The limit is for the model's inputs, and again for its outputs.
};

typedef struct rp_onnx_graph rp_onnx_graph;

typedef struct rp_onnx_tensor {
    const char *name;
    const rp_onnx_type *type;
    rp_shape shape;
    // It is in the type's stored form, and may be unaligned. It is NULL if the type has no such
    // form.
    const void *data;
    // Whether `data` instead has several elements to a byte, as the file does. Only large tensors
    // of 2 or 4 bits are left so.
    bool is_packed;
} rp_onnx_tensor;

// The numbers are those of AttributeProto.AttributeType.
typedef enum rp_onnx_attribute_kind {
    RP_ATTRIBUTE_FLOAT = 1,
    RP_ATTRIBUTE_INT = 2,
    RP_ATTRIBUTE_STRING = 3,
    RP_ATTRIBUTE_TENSOR = 4,
    RP_ATTRIBUTE_GRAPH = 5,
    RP_ATTRIBUTE_FLOATS = 6,
    RP_ATTRIBUTE_INTS = 7,
    RP_ATTRIBUTE_STRINGS = 8,
    RP_ATTRIBUTE_SPARSE_TENSOR = 11,
    RP_ATTRIBUTE_TYPE = 13,
} rp_onnx_attribute_kind;

// A single number or string is a list of one.
typedef struct rp_onnx_attribute {
    const char *name;
    // In a function, it names the attribute of the call that gives the value.
    const char *reference;
    rp_onnx_attribute_kind kind;
    size_t count;
    union {
        const float *floats;
        const int64_t *integers;
        const char *const *strings;
        const rp_onnx_tensor *tensor;
        const rp_onnx_graph *graph;
    };
} rp_onnx_attribute;

static inline bool rp_onnx_holds_graph(const rp_onnx_attribute *attribute)
{
    return attribute->kind == RP_ATTRIBUTE_GRAPH && !attribute->reference;
}

// A value of the graph that is `up` levels out from the one that names it. Slot 0 is no value.
typedef struct rp_onnx_ref {
    uint32_t up;
    uint32_t slot;
} rp_onnx_ref;

typedef struct rp_onnx_slot {
    const char *name;
    const rp_onnx_tensor *initializer;
    // In the main graph, the tensor of the Constant node that writes the slot, and the first slot
    // that has an equal one. Such a node is never lowered: see lower/repeats.h.
    const rp_onnx_tensor *literal;
    uint32_t first_equal;
    // These are positions of nodes, counted from 1. An output of the graph has SIZE_MAX as its last
    // use.
    size_t producer;
    size_t last_use;
} rp_onnx_slot;

typedef struct rp_onnx_node {
    rp_model_node about;
    const rp_model_node *origin; // The copy of `about` in the model's public list.
    int64_t imported_opset;      // The version at which the file imports the node's domain, or 0.

    // rp_onnx_bind() sets these. The operator and the function are NULL if it is unsupported.
    int opset; // The version by whose rules the node is lowered.
    const struct rp_onnx_operator *op;
    struct rp_onnx_function *function;
    // Nodes of the main graph that have one `kind` do the same to their inputs. It is zero for a
    // node that is not compared with others.
    rp_hash kind;
    bool reads_only_shapes;
    // A node that gives the same output from earlier tensors, or NULL: see shortcuts.c. A node is
    // *bypassed* if nothing in its graph reads its outputs once all shortcuts are taken.
    const struct rp_onnx_node *shortcut;
    bool is_bypassed;

    rp_onnx_ref *inputs;
    uint32_t *outputs;
    rp_onnx_attribute *attributes;
    size_t attribute_count;
    // The slots of its own graph that it reads, itself or through the graphs in its attributes.
    uint32_t *reads;
    size_t read_count;
} rp_onnx_node;

struct rp_onnx_graph {
    rp_onnx_slot *slots;
    size_t slot_count;
    uint32_t *index; // A hash table of the slots, by name.
    size_t index_size;
    rp_onnx_node *nodes;
    size_t node_count;
    uint32_t *inputs; // Inputs that have an initializer are left out.
    size_t input_count;
    rp_onnx_ref *outputs;
    size_t output_count;
    // For each output of a branch or body: its declared type and shape, with 0 for an open size.
    rp_onnx_tensor *declared;
};

typedef struct rp_onnx_function {
    const char *name; // It includes the domain and the overload.
    rp_onnx_graph body;
    rp_onnx_attribute *defaults;
    size_t default_count;
    bool is_listed; // Its nodes are in the model's public list.
} rp_onnx_function;

// The data of a TensorProto that keeps it in another file.
typedef struct rp_onnx_external {
    const uint8_t *message;
    const uint8_t *data;
    size_t size;
    const struct rp_onnx_external *next;
} rp_onnx_external;

typedef struct rp_onnx_document {
    rp_onnx_graph graph;
    const rp_onnx_type **input_types;
    rp_onnx_function *functions; // They are sorted by name.
    size_t function_count;
    const rp_onnx_external *externals;
} rp_onnx_document;

// Returns the entry of the graph's index that has `name`, or else the empty one where it belongs.
uint32_t *rp_onnx_probe_index(const rp_onnx_graph *graph, const char *name);

// Returns the slot of this name in the graph itself, or 0.
uint32_t rp_onnx_find_slot(const rp_onnx_graph *graph, const char *name);

const rp_onnx_attribute *rp_onnx_find_attribute(const rp_onnx_attribute *attributes, size_t count,
                                                const char *name);

// Gives each node its operator or function, or else the reason why it is unsupported.
rp_status rp_onnx_bind(rp_model *model);

// Sets the literals of a bound graph's slots, and the kinds of its nodes.
rp_status rp_onnx_find_equals(rp_onnx_graph *graph);

// Gives the nodes their shortcuts, once they have their origins and the slots their literals.
rp_status rp_onnx_find_shortcuts(rp_model *model);

rp_status rp_onnx_lower(const rp_model *model, rp_lowering *lowering);
rp_status rp_onnx_find_padding(const rp_model *model, rp_padding_query *query);
rp_status rp_onnx_extract(const rp_model *model, const rp_model_part *part, uint8_t **out_bytes,
                          size_t *out_size);
rp_status rp_onnx_save(const rp_model *model, const char *path);

#endif
