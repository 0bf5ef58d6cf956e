// What an operator's lowering works with: one node's inputs, attributes and outputs.
//
// Errors stick, as in the builder: after one, each call here gives something empty and harmless.
// An attribute that the lowering does not ask for is an error.
#ifndef RP_MODEL_ONNX_LOWER_CALL_H
#define RP_MODEL_ONNX_LOWER_CALL_H

#include "model/common/tensors.h"
#include "model/onnx/document.h"

typedef enum rp_onnx_value_kind {
    // The value is left out, or is an empty optional. An optional with an element is held as that
    // element.
    RP_VALUE_NONE,
    RP_VALUE_TENSOR,
    RP_VALUE_SEQUENCE,
} rp_onnx_value_kind;

// Sequences share their storage, so that appending to the latest of them copies nothing.
typedef struct rp_onnx_items {
    size_t used, capacity;
    rp_view views[];
} rp_onnx_items;

typedef struct rp_onnx_value {
    rp_onnx_value_kind kind;
    const rp_onnx_type *type; // The type in the model, which may differ from that of the views.
    rp_view view;             // A tensor, in its stored or its working form.
    rp_onnx_items *items;     // A sequence is the first `length` of these, in working form.
    size_t length;
    struct rp_onnx_scaled *scaled; // It is set if a tensor is still in integers: see scaled.h.
} rp_onnx_value;

// One pass through a graph.
typedef struct rp_onnx_frame {
    struct rp_onnx_run *run;
    const rp_onnx_graph *graph;
    rp_onnx_value *values;         // Each slot has one.
    size_t position;               // The position of the current node, counted from 1.
    struct rp_onnx_frame *outer;   // The graph around it, whose values it may read.
    struct rp_onnx_call *caller;   // The node that runs it.
    struct rp_onnx_call *function; // The call of the function that it is part of.
    struct rp_onnx_recent *recent; // Only the main graph has this: see repeats.h.
    int depth;
    int64_t trip; // How many passes its caller has made before this one.
} rp_onnx_frame;

// One lowering of a model.
typedef struct rp_onnx_run {
    rp_lowering *lowering;
    const rp_model_limits *limits;
    rp_memory_pool pool;
    bool has_substitutes; // A lowering that resumes no longer lists them.
} rp_onnx_run;

// Whether the lowering may build dynamic matmuls, and so takes the nodes' shortcuts to them.
static inline bool rp_onnx_takes_shortcuts(const rp_onnx_run *run)
{
    return run->lowering->is_for_cpu && !run->lowering->is_differentiated;
}

// Returns the node that is lowered at a position of the frame's graph.
static inline const rp_onnx_node *rp_onnx_node_at(const rp_onnx_frame *frame, size_t position)
{
    const rp_onnx_node *node = &frame->graph->nodes[position - 1];
    return node->shortcut && rp_onnx_takes_shortcuts(frame->run) ? node->shortcut : node;
}

typedef struct rp_onnx_call {
    rp_builder *b;
    rp_onnx_frame *frame;
    const rp_onnx_node *node;
    int opset;
    int variant; // It comes from the operator's table entry.
    size_t input_count, output_count;
    rp_onnx_value *substitutes; // The inputs, while the node is lowered as another operator.
    uint64_t attributes_read;
    rp_memory_pool scratch;
    // What the node keeps between passes through its body.
    const rp_onnx_value *held;
    size_t held_count;
    int64_t trip_count;
    rp_view trip; // A loop's int64 index, which is added to the `trip` of its body's frame.
} rp_onnx_call;

typedef struct rp_onnx_list {
    size_t count;
    const int64_t *at; // It is NULL if the list is absent, as opposed to empty.
} rp_onnx_list;

// These return zeroed memory, or NULL after an error. Scratch memory lasts while the node is
// lowered.
void *rp_onnx_allocate(rp_onnx_call *c, rp_memory_pool *pool, size_t count, size_t element_size);
void *rp_onnx_scratch(rp_onnx_call *c, size_t count, size_t element_size);

// Inputs. One that is left out is an absent view or list, or gives the fallback.

rp_onnx_value *rp_onnx_operand(const rp_onnx_call *c, size_t input);
bool rp_onnx_has(const rp_onnx_call *c, size_t input);

// Returns an input in its working form, in which operators compute: see types.h.
rp_view rp_onnx_input(rp_onnx_call *c, size_t input);

// Returns an input in whichever form it has, for work that only moves elements.
rp_view rp_onnx_elements(rp_onnx_call *c, size_t input);

// Returns an input in its working form, except that constant weights stay 16-bit floats.
rp_view rp_onnx_weights(rp_onnx_call *c, size_t input);

// Returns all the inputs, in their working form.
rp_view *rp_onnx_inputs(rp_onnx_call *c);

// Returns a copy of all the inputs, in scratch memory.
rp_onnx_value *rp_onnx_copy_operands(rp_onnx_call *c);

// Returns a constant with the contents that x has in this run. Unless x is a constant already, that
// ends a stage of the plan.
rp_view rp_onnx_known(rp_onnx_call *c, rp_view x);

// These read an input's contents, through rp_onnx_known().
rp_onnx_list rp_onnx_input_list(rp_onnx_call *c, size_t input);
rp_shape rp_onnx_input_shape(rp_onnx_call *c, size_t input);
int64_t rp_onnx_input_int(rp_onnx_call *c, size_t input, int64_t fallback);
double rp_onnx_input_real(rp_onnx_call *c, size_t input, double fallback);

// Attributes

// Returns the attribute, or NULL if the node lacks it.
const rp_onnx_attribute *rp_onnx_attribute_of(rp_onnx_call *c, const char *name,
                                              rp_onnx_attribute_kind kind);

// Returns the attribute, whose absence is an error.
const rp_onnx_attribute *rp_onnx_required(rp_onnx_call *c, const char *name,
                                          rp_onnx_attribute_kind kind);

int64_t rp_onnx_int(rp_onnx_call *c, const char *name, int64_t fallback);
int64_t rp_onnx_required_int(rp_onnx_call *c, const char *name);
double rp_onnx_float(rp_onnx_call *c, const char *name, float fallback);
rp_onnx_list rp_onnx_ints(rp_onnx_call *c, const char *name);

// Returns the position of a string attribute among `choices`, which have spaces between them. The
// first is the default.
int rp_onnx_choice(rp_onnx_call *c, const char *name, const char *choices);

// Returns the attribute "axis" of x, counted from the front.
int rp_onnx_axis(rp_onnx_call *c, rp_view x, int fallback);

// Reads an attribute that names an element type.
const rp_onnx_type *rp_onnx_type_attribute(rp_onnx_call *c, const char *name,
                                           const rp_onnx_type *fallback);

// Whether the model's opset is `since` or later, which added this input and those after it. If not,
// a node that has any of them is an error.
bool rp_onnx_takes_input(rp_onnx_call *c, size_t input, int since);

// Reads a list that was an attribute before opset `since`, and is an input from then on.
rp_onnx_list rp_onnx_moved_list(rp_onnx_call *c, const char *name, int since, size_t input);

rp_shape rp_onnx_list_shape(rp_onnx_call *c, rp_onnx_list list);

// Returns a bit for each axis in the list. An axis that is there twice is an error.
unsigned rp_onnx_axis_set(rp_onnx_call *c, rp_onnx_list axes, int rank);

// Outputs. A lowering returns its first output, or sets it here and returns an absent view.

bool rp_onnx_wants(const rp_onnx_call *c, size_t output);

// Sets an output. Its ONNX type is that of the first input whose stored or working type is x's, or
// else x's own.
void rp_onnx_set(rp_onnx_call *c, size_t output, rp_view x);

// These set an output of a given type, and return an absent view.
rp_view rp_onnx_set_typed(rp_onnx_call *c, size_t output, rp_view x, const rp_onnx_type *type);
rp_view rp_onnx_set_value(rp_onnx_call *c, size_t output, rp_onnx_value value);

// Values and graphs

rp_onnx_value rp_onnx_tensor_value(rp_view x, const rp_onnx_type *type);
rp_onnx_value rp_onnx_constant_value(rp_builder *b, const rp_onnx_tensor *tensor);

rp_onnx_value *rp_onnx_value_at(const rp_onnx_frame *frame, rp_onnx_ref ref);

// These return the working and the stored form of a value, which must be a tensor.
rp_view rp_onnx_working(rp_builder *b, const rp_onnx_value *value);
rp_view rp_onnx_stored(rp_builder *b, const rp_onnx_value *value);

// Returns `sequence` with one more tensor at its end.
rp_onnx_value rp_onnx_append(rp_onnx_call *c, rp_onnx_value sequence, rp_onnx_value tensor);

// Lowers a branch or body of the node. The arrays match the graph's lists, and may overlap.
void rp_onnx_run_graph(rp_onnx_call *c, const rp_onnx_graph *graph, const rp_onnx_value *inputs,
                       rp_onnx_value *outputs);

#endif
