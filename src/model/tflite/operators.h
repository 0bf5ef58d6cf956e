// Lowering TFLite's operators.
//
// An operator sees each input in one of two ways. As stored, a quantised tensor is integers; that
// suits movement and the arithmetic that must match TFLite's to the bit. As real numbers, it has
// been dequantised, and the result is quantised again for the output.
#ifndef RP_MODEL_TFLITE_OPERATORS_H
#define RP_MODEL_TFLITE_OPERATORS_H

#include "model/common/tensors.h"
#include "model/common/windows.h"
#include "model/tflite/document.h"

typedef enum rp_tflite_part {
    RP_TFLITE_REAL_PART,
    RP_TFLITE_IMAGINARY_PART,
} rp_tflite_part;

// One node as it is lowered. Errors go to the builder.
typedef struct rp_tflite_call {
    rp_lowering *lowering;
    rp_builder *b;
    const rp_model *model;
    rp_view *variables; // The latest value of each of the model's variables, if it has one.

    const struct rp_tflite_call *caller; // The node that runs this graph, or NULL in the main one.
    const rp_tflite_graph *graph;
    rp_view *views; // Each tensor has a view, which is absent until the tensor is computed or read.
    size_t *last_reader;
    size_t position; // The index of the node.

    const rp_tflite_node *node;
    rp_flat_table options;
    int variant;         // It comes from the operator's table entry.
    rp_tflite_part part; // The part of complex operands that is read and set.
    const rp_view *held; // What a loop carries, which must outlast a stage of the plan.
    size_t held_count;
    rp_view trip; // In a loop, an int64 scalar that counts its trips from 1.
} rp_tflite_call;

// What an operator's node refers to, which must be found as the file is read.
typedef enum rp_tflite_reference {
    RP_TFLITE_OPERANDS_ONLY,
    RP_TFLITE_NAMED_VARIABLE,
    RP_TFLITE_READ_VARIABLE,
    RP_TFLITE_WRITTEN_VARIABLE,
    RP_TFLITE_INITIALISER,
    RP_TFLITE_BODY, // The variant is the option that names the subgraph.
    RP_TFLITE_TWO_GRAPHS,
    RP_TFLITE_LISTED_GRAPHS,
} rp_tflite_reference;

typedef enum rp_tflite_complex_use {
    RP_TFLITE_REAL_ONLY,
    RP_TFLITE_EACH_PART, // It is lowered once for the real parts, and again for the imaginary ones.
    RP_TFLITE_BOTH_PARTS,
} rp_tflite_complex_use;

typedef struct rp_tflite_operator {
    const char *name;
    void (*lower)(const rp_tflite_call *call);
    int variant; // Tells apart the operators that share a function: an rp_op, say.
    // Whether it takes quantised weights even when its activations are floats.
    bool is_hybrid;
    rp_tflite_complex_use complex_use;
    rp_tflite_reference refers_to;
} rp_tflite_operator;

typedef struct rp_tflite_family {
    const char *title;
    const rp_tflite_operator *operators; // The table ends with an entry that has no name.
} rp_tflite_family;

// The list ends with a family that has no title.
extern const rp_tflite_family rp_tflite_families[];

extern const rp_tflite_operator rp_tflite_arithmetic[], rp_tflite_control[], rp_tflite_landmarks[],
    rp_tflite_random[], rp_tflite_segments[], rp_tflite_signals[], rp_tflite_detection[],
    rp_tflite_indexing[], rp_tflite_movement[], rp_tflite_products[], rp_tflite_recurrent[],
    rp_tflite_reductions[], rp_tflite_stablehlo[], rp_tflite_hashing[], rp_tflite_windows[];

// These return NULL for a code or name that Redpoll does not know.
const char *rp_tflite_builtin_name(int64_t code);
const rp_tflite_operator *rp_tflite_find_operator(const char *name);

// Gives a custom node the operator that a user has registered for it, if there is one.
rp_status rp_tflite_bind_custom(rp_model *model, rp_tflite_node *node);

// Why operators are refused, and what to do instead.
typedef struct rp_tflite_refusal {
    const char *prefix; // It covers the names that start so, unless an earlier entry does.
    const char *reason;
} rp_tflite_refusal;

// The last entry has an empty prefix, so every name finds one.
extern const rp_tflite_refusal rp_tflite_refusals[];
const rp_tflite_refusal *rp_tflite_find_refusal(const char *name);

// Lowers a graph that the node calls. The results may be written over the arguments.
void rp_tflite_run_graph(const rp_tflite_call *call, const rp_tflite_graph *graph,
                         const rp_view *arguments, size_t argument_count, rp_view *out_results,
                         size_t result_count);

// Constants

// Returns a constant with every element in its place, and a whole byte or more for each.
rp_view rp_tflite_constant(rp_builder *b, const rp_tflite_tensor *tensor, rp_tflite_part part);

// Whether the tensor is a matrix of quantised weights. rp_tflite_real() gives those in the form in
// which products and tables keep their codes.
bool rp_tflite_is_coded_matrix(const rp_tflite_tensor *tensor);

// Variables

// Returns an absent view if the variable has no value yet.
rp_view rp_tflite_variable(const rp_tflite_call *call, const rp_variable *variable);
void rp_tflite_assign(const rp_tflite_call *call, const rp_variable *variable, rp_view x);

// Gives the state that is input `i` its next value, as stored.
void rp_tflite_set_state(const rp_tflite_call *call, size_t i, rp_view x);

// Operands. One that is absent has a description of zeros, and an absent view.

const rp_tflite_tensor *rp_tflite_input_tensor(const rp_tflite_call *call, size_t i);
const rp_tflite_tensor *rp_tflite_output_tensor(const rp_tflite_call *call, size_t i);
const rp_tflite_tensor *rp_tflite_intermediate_tensor(const rp_tflite_call *call, size_t i);
rp_view rp_tflite_stored(const rp_tflite_call *call, size_t i);

// Returns any of the graph's tensors, as it is stored.
rp_view rp_tflite_tensor_view(const rp_tflite_call *call, int32_t index);

typedef struct rp_tflite_complex {
    rp_view parts[2];
} rp_tflite_complex;

// An input that is not complex gets zeros as its imaginary part.
rp_tflite_complex rp_tflite_complex_input(const rp_tflite_call *call, size_t i);
void rp_tflite_set_complex(const rp_tflite_call *call, size_t i, rp_tflite_complex z);

// Returns an input as it is stored, except that half-precision weights are not widened, since a
// product packs them.
rp_view rp_tflite_weights(const rp_tflite_call *call, size_t i);

// Returns a constant with the contents that x has in this run. Unless x is a constant already, that
// ends a stage of the plan.
rp_view rp_tflite_resolve(const rp_tflite_call *call, rp_view x);

// Resolves an input that holds up to `capacity` integers. Returns how many.
int rp_tflite_integers(const rp_tflite_call *call, size_t i, int64_t *out_integers, int capacity);
rp_shape rp_tflite_shape_input(const rp_tflite_call *call, size_t i);
int64_t rp_tflite_integer_input(const rp_tflite_call *call, size_t i);

// `x` has the output's type, and its scale and zero point.
void rp_tflite_set_stored(const rp_tflite_call *call, size_t i, rp_view x);

// Sets an output of indices or sizes, which may have any width.
void rp_tflite_set_integers(const rp_tflite_call *call, size_t i, rp_view x);

// Options. A field is its position in the operator's table in TFLite's schema.

static inline int64_t rp_tflite_int_option(const rp_tflite_call *call, int field, int64_t if_absent)
{
    return rp_flat_integer(call->options, field, RP_INT32, if_absent);
}

// Reads an option that is a bool or an enumeration.
static inline int rp_tflite_byte_option(const rp_tflite_call *call, int field)
{
    return (int)rp_flat_integer(call->options, field, RP_UINT8, 0);
}

// Fails as unsupported if a byte option is set. `what` names the feature that it asks for.
void rp_tflite_refuse_option(const rp_tflite_call *call, int field, const char *what);

// Sets the padding of a window that slides over `size` elements. Every operator with a window has
// the kind of padding as its first option.
void rp_tflite_pad_window(const rp_tflite_call *call, rp_window_axis *axis, int64_t size);

// Quantisation and fused activations

typedef enum rp_tflite_activation {
    RP_TFLITE_LINEAR,
    RP_TFLITE_RELU,
    RP_TFLITE_RELU_N1_TO_1,
    RP_TFLITE_RELU6,
    RP_TFLITE_TANH,
} rp_tflite_activation;

bool rp_tflite_is_quantised_byte(const rp_tflite_tensor *tensor);

// Constants that broadcast along the tensor's channel axis.
rp_view rp_tflite_scales(rp_builder *b, const rp_tflite_tensor *tensor);
rp_view rp_tflite_zero_points(rp_builder *b, const rp_tflite_tensor *tensor);

// Returns an input minus its zero point, in `dtype`.
rp_view rp_tflite_centred(const rp_tflite_call *call, size_t i, rp_dtype dtype);

rp_view rp_tflite_real(const rp_tflite_call *call, size_t i);
rp_view rp_tflite_activate(rp_builder *b, rp_view real, int activation);
void rp_tflite_set_real(const rp_tflite_call *call, size_t i, rp_view real);

// Returns input `i` in the scale and zero point of the first output.
rp_view rp_tflite_like_output(const rp_tflite_call *call, size_t i);

// Multiplies int64 `x` by `factors` (float64 constants), as TFLite does it in fixed point.
rp_view rp_tflite_rescale(rp_builder *b, rp_view x, rp_view factors);

// Gives the stored values to which an activation clamps the first output.
void rp_tflite_output_range(const rp_tflite_call *call, int activation, int32_t *out_min,
                            int32_t *out_max);

// Sets the first output from whole numbers in its scale that lack its zero point.
void rp_tflite_set_centred(const rp_tflite_call *call, rp_view x, int activation);

#endif
