// What the files that parse a model share.
#ifndef RP_MODEL_ONNX_PARSE_PARSER_H
#define RP_MODEL_ONNX_PARSE_PARSER_H

#include "model/onnx/document.h"
#include "model/onnx/fields.h"

typedef struct rp_onnx_opset {
    const char *domain; // It is "" for the default domain.
    int64_t version;
} rp_onnx_opset;

typedef struct rp_onnx_opsets {
    const rp_onnx_opset *at;
    size_t count;
} rp_onnx_opsets;

typedef struct rp_onnx_parser {
    rp_memory_pool *pool;
    rp_onnx_document *document; // These three are NULL for a tensor that stands alone.
    rp_model *model;
    const rp_model_options *options;
    int64_t ir_version;
    rp_onnx_opsets model_opsets;
    // The opsets of the function that is being read. They override the model's.
    rp_onnx_opsets function_opsets;
    uint64_t weight_bytes;
    size_t node_count;
} rp_onnx_parser;

// A graph that is being read, and those around it.
typedef struct rp_onnx_scope {
    rp_onnx_graph *graph;
    struct rp_onnx_scope *outer;
    int depth;
    // The slots that the current node reads.
    uint32_t *reads;
    size_t read_count, read_capacity;
} rp_onnx_scope;

// Both give NULL if memory runs out.
const char *rp_onnx_parse_text(rp_onnx_parser *parser, rp_proto message, uint32_t number);
const char **rp_onnx_parse_texts(rp_onnx_parser *parser, rp_proto message, uint32_t number,
                                 size_t *out_count);

rp_status rp_onnx_parse_tensor(rp_onnx_parser *parser, rp_proto message, bool is_sparse,
                               const rp_onnx_tensor **out_tensor);

// Finds the `size` bytes that a TensorProto keeps in another file.
rp_status rp_onnx_find_external(rp_onnx_parser *parser, rp_proto tensor, size_t size,
                                const uint8_t **out_bytes);

// `outer` is NULL for the main graph.
rp_status rp_onnx_parse_graph(rp_onnx_parser *parser, rp_proto message, rp_onnx_scope *outer,
                              rp_onnx_graph *graph);
rp_status rp_onnx_parse_function(rp_onnx_parser *parser, rp_proto message,
                                 rp_onnx_function *function);

// Builds the name under which a function is defined and called, from three fields of `message`.
const char *rp_onnx_parse_function_name(rp_onnx_parser *parser, rp_proto message, uint32_t domain,
                                        uint32_t name, uint32_t overload);

// Reads a node's names and its opset, but not its attributes or its links to values.
rp_status rp_onnx_parse_node(rp_onnx_parser *parser, rp_proto message, rp_onnx_node *node);

// Reads all of an attribute but a graph that it holds, which needs the scope around the node.
rp_status rp_onnx_parse_attribute(rp_onnx_parser *parser, rp_proto message,
                                  rp_onnx_attribute *attribute);

// This is the importer's `skip_weights`.
void rp_onnx_skip_weights(rp_weight_file *file);

// Puts the nodes in an order in which they can run, and finds each slot's last use.
rp_status rp_onnx_order_nodes(rp_onnx_graph *graph);

// Fills `graph->declared`.
rp_status rp_onnx_parse_declared(rp_onnx_parser *parser, rp_proto message, rp_onnx_graph *graph);

// Fills the model's metadata and properties, and the producer in its info.
rp_status rp_onnx_parse_metadata(rp_onnx_parser *parser, rp_proto message);

// Fills the model's public lists of ports and nodes. `graph` is the main graph's message.
rp_status rp_onnx_describe(rp_onnx_parser *parser, rp_proto graph, rp_model *model);

#endif
