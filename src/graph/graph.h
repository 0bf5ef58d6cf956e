// The primitive graph: all that a back end knows of a model.
//
// A value is a flat array. A node reads views of values and writes one view. Nodes run in order. A
// value may have several writers, as a concatenation has; all of them come before its first reader.
// No operand of a node is empty.
#ifndef RP_GRAPH_GRAPH_H
#define RP_GRAPH_GRAPH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/containers/hash.h"
#include "base/memory.h"
#include "graph/program.h"
#include "graph/view.h"
#include "redpoll/frame.h"
#include "redpoll/model.h"
#include "redpoll/operator.h"

typedef struct rp_source rp_source; // See constants/source.h.

// A value is a constant if it has `data`, a `source` or both: ask rp_value_is_constant().
typedef struct rp_value {
    rp_dtype dtype;
    int64_t count;
    // A constant's elements, if they are in memory. Those of a weight often are not: read them as
    // constants/reading.h says. They may lie unaligned among the model's bytes.
    const void *data;
    // Whether `data` is the model's own, and so has one address for the life of the model.
    bool is_persistent;
    // A *cache* has contents before the graph runs, and nodes add to it in place. What they write
    // does not depend on what they overwrite, so a run may be repeated. It is an input of every
    // graph that uses it, and also an output of those that write it, with one tensor for both.
    bool is_cache;
    // Where the elements of a weight come from, or of a constant that is computed from weights. The
    // graph has a reference to it.
    rp_source *source;
    // How many nodes the graph had when this was added. Until the passes, none of those writes it.
    size_t nodes_before;
} rp_value;

// Operands may have any strides, except where a primitive says otherwise. Even then, the other axes
// of an input may repeat, run backward or lie in any order.
typedef enum rp_primitive {
    // out = program(inputs...), with up to three inputs of out's shape and of any types.
    RP_PRIMITIVE_MAP,
    // out = inputs[0], of one shape and type.
    RP_PRIMITIVE_COPY,
    // inputs[0] is [outer, axis, inner] and out is [outer, 1, inner].
    RP_PRIMITIVE_REDUCE,
    // Running sum or product along the axis, inclusive. Both are [outer, axis, inner].
    RP_PRIMITIVE_SCAN,
    // out[i] = the element `indices[i] * stride` past data[i]. The inputs are data and indices
    // (int32 or int64), both of out's shape.
    RP_PRIMITIVE_GATHER,
    // The element `indices[i] * stride` past out[i] is combined with updates[i], in row-major
    // order. The inputs are updates and indices, both of out's shape. Earlier nodes fill the value.
    RP_PRIMITIVE_SCATTER,
    // out[o, j, i] (int64) = where along the axis inputs[0], [outer, axis, inner], has its j-th
    // element in order. Ties keep their order, and NaN is the largest. out's axis may be shorter.
    RP_PRIMITIVE_SORT,
    // out [B0, B1, M, N] = input [B0, B1, M, K] x weights [B0, B1, K, N]; see rp_product_operand.
    // The last axes of input and out have unit stride.
    RP_PRIMITIVE_MATMUL,
    // out [N, OH, OW, O] from input [N, H, W, C] and weights [O, KH, KW, C / groups]; see
    // rp_product_operand. The last axes of input and out have unit stride.
    RP_PRIMITIVE_CONV,
    // out [N, OH, OW, C] from inputs[0] [N, H, W, C]. Their last axes have unit stride.
    RP_PRIMITIVE_POOL,
    // out[o, j, i] = the sum over t of weights[j, t] * data[o, indices[j, t], i]. The inputs are
    // data, then indices (int32, in range) and weights (float32), which are dense constants.
    RP_PRIMITIVE_RESAMPLE,
    // Along the axis of inputs[0]; it and out are [outer, axis, inner]. Then times inputs[1] and
    // plus inputs[2], dense [axis] vectors that are both there or both absent.
    RP_PRIMITIVE_NORMALISE,
    // out [B0, B1, M, E] = softmax(program(queries x keys', mask)) x values, with the softmax along
    // the keys; see rp_attention_operand. The queries and out are float32, and the keys and values
    // are float32 or 16-bit floats. Their last axes have unit stride. It is made only for a back
    // end that can run it.
    RP_PRIMITIVE_ATTENTION,
    // Turns pairs of each row's elements by angles, as a rotary position embedding does, and puts
    // the row where an index says; see rp_rotate_operand. The last axes have unit stride.
    RP_PRIMITIVE_ROTATE,
    // out [N, P, C] = program(gate, image), where gate [N, C] comes from a summary of each image:
    //   gate = hidden_program(summary x hidden weights + hidden bias) x gate weights + gate bias
    // See rp_squeeze_excite_operand. Only the passes make it, and only for a back end that asks.
    // The image, the summary and out are float32, and their last axes have unit stride.
    RP_PRIMITIVE_SQUEEZE_EXCITE,
    // All the steps of a recurrent layer, in D directions, on B sequences of up to T steps; see
    // rp_recurrent_operand. out [T + 2, B, D, H] is dense float32. It has the hidden state at each
    // time, or zeros past a sequence's length; then the last hidden state; then the last memory.
    RP_PRIMITIVE_RECURRENT,
    // A matmul that quantises its float32 input to uint8 as it runs, as ONNX's
    // DynamicQuantizeLinear does, and sums in int32. With each step rounded to float32,
    //   low = min(0, all of the input), and high = max(0, all of the input)
    //   step = high == low ? 1 : (high - low) / 255, and zero = uint8(round(-low / step))
    //   sum = the sum of (uint8(round(input / step) + zero) - zero) * (weights - weight_zero[c])
    //   out = program(sum * (step * scale[c]) + bias[c], addend)
    // The weights and their zero points are as in a quantised product, and the other operands as in
    // a float32 one. Only the CPU has a fast kernel for it, so it is built for no other device.
    RP_PRIMITIVE_DYNAMIC_MATMUL,
    // out [H, W, C], float32 with 1, 3 or 4 channels, is a crop of a frame: converted to RGB,
    // resized by a bilinear filter, and normalised. See rp_sample_operand, and sample.h for the
    // filter.
    RP_PRIMITIVE_SAMPLE,
    // One port of a loop: see rp_loop_body. A loop's nodes are consecutive, and run as one. Each
    // has at most one input, and an output, and both are whole, dense values.
    RP_PRIMITIVE_LOOP,
    // The node computes whatever its rp_custom_ops do. Each operand is a whole, dense value,
    // aligned for its type. An input may be empty.
    RP_PRIMITIVE_CUSTOM,
    RP_PRIMITIVE_COUNT,
} rp_primitive;

// The inputs of a conv or matmul: out = program(product * scale + bias, addend). One whose input is
// int8 or uint8 is quantised, and follows rp_quantised_params instead.
typedef enum rp_product_operand {
    RP_PRODUCT_INPUT,
    // The weights have the input's type, but constant weights of a float32 product may be of any
    // float type.
    RP_PRODUCT_WEIGHTS,
    // Optional float32 constants, one for each of out's last axis. They come only with constant
    // weights that all batches share, and are meant to be packed with them: see
    // backend/weights/weights.h.
    RP_PRODUCT_SCALE,
    RP_PRODUCT_BIAS,
    // Optional: the program's input 1, float32, of out's shape. Its last axis has unit stride.
    RP_PRODUCT_ADDEND,
    RP_PRODUCT_WEIGHT_ZERO, // Only a quantised product has this.
    RP_NODE_MAX_INPUTS,
} rp_product_operand;

typedef enum rp_attention_operand {
    RP_ATTENTION_QUERIES, // [B0, B1, M, D], or [B0, B1, M, D + RP_RANGE_COLUMNS].
    RP_ATTENTION_KEYS,    // [B0, B1, N, D]
    RP_ATTENTION_VALUES,  // [B0, B1, N, E]
    RP_ATTENTION_MASK,    // Optional: the program's input 1, [B0, B1, M, N], of any type.
} rp_attention_operand;

// A query may be followed by its *range*: the first key that it sees, and the one after its last,
// as whole numbers that are clamped to the keys. That expresses causal attention, a sliding window
// and a count of keys that is known only at run time, and a GPU needs no further buffer for it.
// A query gives zeros if its range is empty, or if all its scores there are minus infinity. Keys
// and values from the last end among a matrix's queries on are not read.
enum {
    RP_RANGE_START,
    RP_RANGE_END,
    RP_RANGE_COLUMNS = 4, // The rest are padding, which keeps the rows aligned.
};

// out is [B0, B1, N, D]. It and the input are float32 or 16-bit floats.
typedef enum rp_rotate_operand {
    RP_ROTATE_INPUT, // [B0, B1, M, D]
    // Optional float32 [B0, B1, M, 2 x P]: P cosines, and then P sines. Pair i is the elements i
    // and P + i, or if the node `interleaves`, 2i and 2i + 1. A pair (a, b) becomes
    // (a cos - b sin, b cos + a sin), and the elements from 2 x P on stay as they are.
    RP_ROTATE_ANGLES,
    // Optional int32 [B0, B1, M, 1]: the row of out to which each row goes. Those of one matrix
    // differ, and one that is out of range is dropped. The other rows keep what earlier nodes
    // wrote. Without this operand, N is M.
    RP_ROTATE_ROWS,
} rp_rotate_operand;

// The weights are constants of any float type and strides. The biases are optional constants.
typedef enum rp_squeeze_excite_operand {
    RP_SQUEEZE_EXCITE_IMAGE,          // [N, P, C]
    RP_SQUEEZE_EXCITE_SUMMARY,        // [N, K]
    RP_SQUEEZE_EXCITE_HIDDEN_WEIGHTS, // [K, H]
    RP_SQUEEZE_EXCITE_HIDDEN_BIAS,
    RP_SQUEEZE_EXCITE_GATE_WEIGHTS, // [H, C]
    RP_SQUEEZE_EXCITE_GATE_BIAS,
} rp_squeeze_excite_operand;

// A cell has G gates of H units each, side by side. D is 1 or 2.
typedef enum rp_recurrent_operand {
    // [T, B, D, G x H]: the part of each gate's sum that does not depend on the state. It is
    // float32, and its last axis has unit stride.
    RP_RECURRENT_SUMS,
    RP_RECURRENT_WEIGHTS, // [D, H, G x H]: a constant of any float type.
    // [B, D, 2 x H + 1], dense float32: the first hidden state, the first memory, and the length,
    // from 0 to T. They are one tensor so that a GPU needs only four buffers. An LSTM's may have
    // 3 x H more: its peepholes.
    RP_RECURRENT_START,
} rp_recurrent_operand;

// The cells, with their gates in order. x stands for a gate's part of the sums, h for the hidden
// state, m for the memory, R for the gate's weights, and s() for the sigmoid.
typedef enum rp_cell_kind {
    // h = tanh(x + h R)
    RP_CELL_PLAIN,
    // Input, output and forget are each s(x + h R), and the candidate is tanh(x + h R).
    // m = clamp(forget * m + input * candidate), and h = output * tanh(m). A peephole p adds p * m
    // to its gate's sum. The output gate sees the new m.
    RP_CELL_LSTM,
    // Update and reset are each s(x + h R), and the candidate is tanh(x + reset * (h R + m)).
    // h = candidate + update * (h - candidate). The memory is a bias, and does not change.
    RP_CELL_GRU,
    // The same, but the candidate is tanh(x + (reset * h) R).
    RP_CELL_GRU_RESET_FIRST,
} rp_cell_kind;

static inline int rp_cell_gates(rp_cell_kind kind)
{
    return kind == RP_CELL_LSTM ? 4 : kind == RP_CELL_PLAIN ? 1 : 3;
}

typedef struct rp_recurrent_params {
    rp_cell_kind cell;
    // Directions from this one on run backward, from each sequence's last step to time 0.
    int first_backward;
    float memory_bound; // An LSTM's memory is clamped to plus or minus this, which may be infinite.
    float sum_bound;    // So is what any cell gives to s() or to the candidate's tanh().
} rp_recurrent_params;

typedef enum rp_sample_operand {
    RP_SAMPLE_PIXELS, // [FH, FW, K], uint8 or uint16, with 1, 3 or 4 components.
    // Optional, where K is 1: [CH, CW, 2] of U and V, in the same value as the pixels. Each side is
    // the frame's, or half of that rounded up.
    RP_SAMPLE_CHROMA,
    // These two are whole, dense float32 values, aligned for their type.
    RP_SAMPLE_CROP,     // Left, top, right and bottom.
    RP_SAMPLE_CHANNELS, // A constant with an rp_sample_channel for each channel.
} rp_sample_operand;

typedef struct rp_sample_params {
    rp_fit fit;
    // Bit 0 is set if out's rows will be read backward, and bit 1 if its columns will. A letterbox
    // then has its odd line of padding first.
    uint32_t reversed_axes;
    // The filter's greatest radius, down and across. With 1, an output has at most 2x2 taps.
    float widest[2];
    // A component's level is (sample - black) * gain. With chroma, that one level becomes red,
    // green and blue by adding these multiples of U - 128 and V - 128. Levels are clamped to
    // 0..255.
    float black, gain;
    float red_by_v, green_by_u, green_by_v, blue_by_u;
} rp_sample_params;

typedef enum rp_rounding {
    RP_ROUNDING_FLOAT,            // (float)sum * (float)scale to nearest, ties to even, as in ONNX.
    RP_ROUNDING_FIXED_POINT,      // rp_rescale() of base/fixed_point.h, as in TFLite's convs.
    RP_ROUNDING_FIXED_POINT_ONCE, // rp_rescale_once(), as in its fully connected layers.
} rp_rounding;

// In a quantised product, with c for the output's channel and sums in int32,
//     sum = bias[c] + the sum of (input - input_zero) * (weights - weight_zero[c])
// and padding adds nothing. An int32 output is the sum itself. An int8 or uint8 one is
//     clamp(round(sum * scale[c]) + output_zero, output_min, output_max)
// The weights are int8 or uint8 constants that all batches share. Scale (float64), bias and
// weight_zero (int32) are all there, as constants. There is no addend and no program. The builder
// gives the node no bias that could overflow a sum, and partial sums may wrap on the way.
typedef struct rp_quantised_params {
    int32_t input_zero;
    int32_t output_zero;
    int32_t output_min;
    int32_t output_max;
    rp_rounding rounding;
} rp_quantised_params;

typedef enum rp_reduction {
    RP_REDUCE_SUM,
    RP_REDUCE_MEAN,
    RP_REDUCE_PRODUCT,
    RP_REDUCE_MIN, // The minimum and the maximum are NaN if any element is.
    RP_REDUCE_MAX,
    RP_REDUCE_ARG_MIN, // This and the next give the first such index, as int64.
    RP_REDUCE_ARG_MAX,
    RP_REDUCE_LAST, // In a scatter, the update replaces the element.
} rp_reduction;

// Index 0 is the height and 1 the width. Padding is never negative, but may be wider than the
// window. The output's shape says where the windows end, which may be past `pad_after`.
typedef struct rp_window {
    int64_t size[2];
    int64_t stride[2];
    int64_t dilation[2];
    int64_t pad_before[2];
    int64_t pad_after[2];
} rp_window;

// The pixels from a window's first tap to its last, along the height or the width.
static inline int64_t rp_window_reach(const rp_window *window, int axis)
{
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

typedef struct rp_conv_params {
    rp_window window;
    int64_t groups;
} rp_conv_params;

typedef enum rp_pooling {
    RP_POOL_MAX,            // The largest of the window's elements that are inside the input.
    RP_POOL_AVERAGE,        // The mean of the window's elements that are inside the input.
    RP_POOL_AVERAGE_PADDED, // The mean of those inside the input and its padding, which is zero.
} rp_pooling;

typedef struct rp_pool_params {
    rp_window window;
    rp_pooling kind;
} rp_pool_params;

// Indices run from -extent, counting from the end, to extent - 1. Any other fails the run with
// RP_ERROR_ARGUMENT, and touches no memory.
typedef struct rp_index_params {
    int64_t extent;
    int64_t stride;
    rp_reduction combine; // A scatter combines by last, sum, product, min or max.
} rp_index_params;

typedef enum rp_normalisation {
    RP_NORMALISE_SOFTMAX,
    RP_NORMALISE_LOG_SOFTMAX,
    RP_NORMALISE_STANDARD, // (x - mean) / sqrt(variance + epsilon)
    RP_NORMALISE_RMS,      // x / sqrt(mean of squares + epsilon)
} rp_normalisation;

typedef struct rp_normalise_params {
    rp_normalisation kind;
    float epsilon;
} rp_normalise_params;

// Both pointers last as long as the session.
typedef struct rp_custom_params {
    const struct rp_custom_ops *ops;
    const void *context;
    size_t output; // Which of the operator's outputs this is.
} rp_custom_params;

typedef struct rp_loop_body rp_loop_body;

typedef struct rp_loop_params {
    const rp_loop_body *body; // It lasts as long as the graph in which the loop was built.
    size_t port;
} rp_loop_params;

typedef struct rp_node {
    rp_primitive primitive;
    const rp_model_node *origin; // Messages and profiles name it. It is NULL at the model's edges.
    rp_view inputs[RP_NODE_MAX_INPUTS];
    rp_view output;
    // A map, attention or squeeze-excite runs this, and a float32 product has it as its epilogue.
    rp_program program;
    rp_quantised_params quantised;
    // A float32 product with this mark must add up its own terms, which Winograd and FFT do not.
    // Either the terms may be whole numbers or the like, whose sum has no rounding error, and an
    // error would show; or many of the weights are zeros, which must keep their inputs out of the
    // result.
    bool needs_exact_sums;
    union {
        rp_reduction reduction;    // Reduce and scan.
        rp_index_params index;     // Gather and scatter.
        bool descending;           // Sort.
        bool zeroes_nan;           // In attention, a query whose softmax is NaN gives zeros.
        bool interleaves;          // Rotate.
        rp_program hidden_program; // Squeeze-excite.
        rp_conv_params conv;
        rp_pool_params pool;
        rp_normalise_params normalise;
        rp_recurrent_params recurrent;
        rp_sample_params sample;
        rp_loop_params loop;
        rp_custom_params custom;
    };
} rp_node;

typedef struct rp_value_list {
    rp_value_id *ids;
    size_t count, capacity;
} rp_value_list;

// A zeroed struct is an empty graph.
typedef struct rp_graph {
    rp_value *values; // values[0] is not used.
    size_t value_count, value_capacity;
    rp_node *nodes;
    size_t node_count, node_capacity;
    // What the caller gives and takes at each run. Neither is a constant. A value is in both lists
    // only if nodes of this graph finish what another began.
    rp_value_list inputs, outputs;
    rp_memory_pool constants; // The data of constants that were computed.
    rp_loop_body *bodies;     // A list of the bodies that were built in this graph.
} rp_graph;

// A loop's first ports. It takes the trips from its index up to its end, while its condition holds.
typedef enum rp_loop_port_index {
    RP_LOOP_INDEX,     // int64. The output is the index of the first trip that was not taken.
    RP_LOOP_END,       // int64
    RP_LOOP_CONDITION, // bool. It is carried if the body gives one.
    RP_LOOP_FIXED_PORTS,
} rp_loop_port_index;

typedef enum rp_loop_role {
    // The first trip's argument is the node's input. If the body gives a result, that is the next
    // trip's argument, and the last one is the node's output.
    RP_LOOP_CARRIED,
    RP_LOOP_SCANNED,   // The argument of trip i is the i-th part of the node's input.
    RP_LOOP_COLLECTED, // The results fill the node's output in turn, and zeros fill the rest.
} rp_loop_role;

typedef struct rp_loop_port {
    rp_loop_role role;
    rp_value_id argument, result; // Values of the body's graph, or 0.
} rp_loop_port;

// What a loop does in each trip. Its graph has not been through the passes.
struct rp_loop_body {
    rp_loop_body *next;
    rp_graph graph;
    rp_loop_port *ports; // One for each of the loop's nodes.
    size_t port_count;
};

typedef struct rp_custom_ops {
    // Runs the node on the host, or is NULL. Each pointer is to element 0 of an operand.
    rp_status (*run)(const rp_graph *graph, const rp_node *node, const void *const *inputs,
                     void *output);
    // The kernel for a GPU, or NULL. It binds as many inputs as the node's origin has, and then the
    // output.
    const rp_kernel_code *kernel;
    rp_status (*launch)(const rp_graph *graph, const rp_node *node, rp_operator_launch *out_launch);
    // Whether the host runs it whatever the devices are, as it does control flow.
    bool is_host_work;
} rp_custom_ops;

void rp_graph_free(rp_graph *graph);
rp_status rp_graph_add_value(rp_graph *graph, rp_value value, rp_value_id *out_id);
rp_status rp_graph_add_node(rp_graph *graph, const rp_node *node);

rp_status rp_value_list_add(rp_value_list *list, rp_value_id id);

// Returns the position of `id` in the list, or -1.
ptrdiff_t rp_value_list_find(const rp_value_list *list, rp_value_id id);

static inline const rp_value *rp_graph_value(const rp_graph *graph, const rp_view *view)
{
    return &graph->values[view->value];
}

static inline size_t rp_value_byte_size(const rp_value *value)
{
    return (size_t)value->count * rp_dtype_size(value->dtype);
}

static inline bool rp_value_is_constant(const rp_value *value)
{
    return value->data || value->source;
}

static inline bool rp_view_is_constant(const rp_graph *graph, const rp_view *view)
{
    return view->value && rp_value_is_constant(rp_graph_value(graph, view));
}

// Adds a constant's identity to `hash`: what tells it from others, in any graph of one model. That
// reads no weight.
void rp_value_hash(const rp_value *constant, rp_hash *hash);

// Adds the identities and the views of constants, of which any may be absent.
void rp_constant_views_hash(const rp_graph *graph, const rp_view *views, size_t count,
                            rp_hash *hash);

// Adds what the node does, but not its operands or its origin.
void rp_node_hash_operation(const rp_node *node, rp_hash *hash);

// Adds all that the graph is: its nodes with their origins, its values, and its two lists.
void rp_graph_hash(const rp_graph *graph, rp_hash *hash);

static inline bool rp_node_has_peepholes(const rp_node *recurrent)
{
    return recurrent->inputs[RP_RECURRENT_START].shape.dims[2] >
           2 * recurrent->output.shape.dims[3] + 1;
}

const char *rp_primitive_name(rp_primitive primitive);

static inline bool rp_node_is_product(const rp_node *node)
{
    return node->primitive == RP_PRIMITIVE_CONV || node->primitive == RP_PRIMITIVE_MATMUL ||
           node->primitive == RP_PRIMITIVE_DYNAMIC_MATMUL;
}

static inline bool rp_attention_has_ranges(const rp_node *node)
{
    return node->inputs[RP_ATTENTION_QUERIES].shape.dims[3] >
           node->inputs[RP_ATTENTION_KEYS].shape.dims[3];
}

// Whether the node is a product whose weights are a constant that all batches share.
bool rp_node_has_shared_weights(const rp_graph *graph, const rp_node *node);

bool rp_node_is_quantised(const rp_graph *graph, const rp_node *node);

uint64_t rp_node_flops(const rp_node *node);
uint64_t rp_node_bytes(const rp_graph *graph, const rp_node *node);

// Puts "node 'name' (Op): " before the thread's error message, and returns `status`.
rp_status rp_fail_at(rp_status status, const rp_model_node *origin);

#endif
