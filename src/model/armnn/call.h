// What the lowering of one Arm NN layer works with.
//
// Arm NN's reference back end defines a layer on real numbers: it dequantises the inputs, and
// quantises the result to nearest, with ties away from zero. A layer here does the same, unless it
// can give that result from the stored integers.
#ifndef RP_MODEL_ARMNN_CALL_H
#define RP_MODEL_ARMNN_CALL_H

#include "model/armnn/document.h"
#include "model/common/tensors.h"

// One layer as it is lowered. Errors go to the builder.
typedef struct rp_armnn_call {
    rp_lowering *lowering;
    rp_builder *b;
    const rp_armnn_document *document;
    rp_view *views; // There is one for each tensor.
    rp_view *live;  // It has room for as many.
    // For each tensor, one more than the position of the last layer that needs it, or else 0.
    const size_t *last_reader;
    size_t position; // Of the layer, in running order.
    const rp_armnn_layer *layer;
    rp_flat_table descriptor;
} rp_armnn_call;

// The constants that a kind of layer holds, if it has `slot_count` input slots.
typedef struct rp_armnn_constants {
    size_t slot_count;
    int field;      // The first one's field in the layer's table.
    bool is_nested; // That field is instead a table of them all.
    size_t count;
    const char *const *names; // These are the schema's.
} rp_armnn_constants;

// One member of the schema's union of layers.
typedef struct rp_armnn_kind {
    const char *name;
    int tag;
    void (*lower)(const rp_armnn_call *call);
    int variant; // Tells apart the kinds that share a function.
    const rp_armnn_constants *constants;
    // The first fields of its descriptor, if not all are scalars: '.' for a scalar, 'v' for a
    // vector of 32-bit numbers, 'l' for a list of such vectors and 'o' for an OriginsDescriptor.
    const char *fields;
    const char *refusal; // Why there is no `lower`.
} rp_armnn_kind;

// A constant gets its view when it is first asked for.
rp_view rp_armnn_view_of(const rp_armnn_call *call, const rp_armnn_tensor *tensor);

// Operands. One that is absent has a description of zeros, and an absent view.

const rp_armnn_info *rp_armnn_input_info(const rp_armnn_call *call, size_t i);
const rp_armnn_info *rp_armnn_output_info(const rp_armnn_call *call, size_t i);
rp_view rp_armnn_stored(const rp_armnn_call *call, size_t i);

// Dequantises an input, and widens halves. Other integers stay as they are.
rp_view rp_armnn_real(const rp_armnn_call *call, size_t i);

// Returns an input in the scale and zero point of the first output.
rp_view rp_armnn_like_output(const rp_armnn_call *call, size_t i);

// Whether an input and the first output are quantised, and in the same way.
bool rp_armnn_keeps_scale(const rp_armnn_call *call, size_t i);

// Returns the few integers that an input has in this run. Unless it is a constant, that stops the
// plan.
rp_shape rp_armnn_integers(const rp_armnn_call *call, size_t i);

// `x` has the output's type, scale and zero point. Its shape must be the one that the file gives,
// but for axes of size 1.
void rp_armnn_set_stored(const rp_armnn_call *call, size_t i, rp_view x);
void rp_armnn_set_real(const rp_armnn_call *call, size_t i, rp_view real);

// Returns the stored number that is nearest to a real one.
double rp_armnn_nearest_stored(const rp_armnn_info *info, double real);

// The descriptor. A field is its position in the descriptor's table.

// Reads a uint, and fails if it is too large to do arithmetic on unchecked.
int64_t rp_armnn_size(const rp_armnn_call *call, int field, int64_t if_absent);

static inline int64_t rp_armnn_int(const rp_armnn_call *call, int field, int64_t if_absent)
{
    return rp_flat_integer(call->descriptor, field, RP_INT32, if_absent);
}

static inline bool rp_armnn_flag(const rp_armnn_call *call, int field, bool if_absent)
{
    return rp_flat_integer(call->descriptor, field, RP_UINT8, if_absent) != 0;
}

float rp_armnn_float(const rp_armnn_call *call, int field, float if_absent);

// Reads a member of an enumeration that has `count`. It is 0 after an error.
int rp_armnn_choice(const rp_armnn_call *call, int field, size_t count, const char *what);

// Reads a vector of up to RP_MAX_RANK 32-bit numbers from any table, as signed ones.
rp_shape rp_armnn_list(const rp_armnn_call *call, rp_flat_table table, int field);

// Reads a DataLayout, whose default differs from one descriptor to the next.
typedef enum rp_armnn_layout {
    RP_CHANNELS_LAST,
    RP_CHANNELS_FIRST,
} rp_armnn_layout;

rp_armnn_layout rp_armnn_read_layout(const rp_armnn_call *call, int field,
                                     rp_armnn_layout if_absent);

// These convert an image from that layout to channels-last, and back.
rp_view rp_armnn_from_layout(rp_builder *b, rp_armnn_layout layout, rp_view x);
rp_view rp_armnn_to_layout(rp_builder *b, rp_armnn_layout layout, rp_view x);

#endif
