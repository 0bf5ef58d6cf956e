// Custom operators: your own CPU function or GPU kernel for a node of an ONNX or TFLite model.
//
// Redpoll asks for one output at a time, and only for those that are needed. The callbacks may be
// called from any thread that runs a session, and what they are given lasts only for the call.
#ifndef REDPOLL_OPERATOR_H
#define REDPOLL_OPERATOR_H

#include <stddef.h>
#include <stdint.h>

#include "redpoll/kernel.h"
#include "redpoll/model.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RP_MAX_OPERATOR_INPUTS 6

// A dense, row-major tensor. Floats of fewer than 32 bits come as float32. An optional input that
// is left out has no type. This struct is fixed: it will never grow.
typedef struct rp_operator_tensor {
    rp_dtype dtype;
    size_t rank;
    int64_t shape[RP_MAX_RANK];
    size_t element_count;
    void *data; // NULL except in `compute`, which must not write to its inputs.
} rp_operator_tensor;

// Later versions may add fields at the end.
typedef struct rp_operator_call {
    void *user_data;
    const rp_model_node *node;
    const rp_operator_tensor *inputs; // As many as the node has.
    size_t output_index;
    // A TFLite node's custom options, as they lie in the file. They need not be aligned.
    const void *options;
    size_t options_size;
} rp_operator_call;

// One run of a kernel. Its bindings are the node's inputs, at most three, and then the output.
// Later versions may add fields at the end.
typedef struct rp_operator_launch {
    uint32_t invocations[3]; // By default, one along x for each element of the output.
    // The push constants. By default, the first is the output's number of elements.
    uint32_t parameters[32];
} rp_operator_launch;

// Set `size` to sizeof(rp_operator). It needs `compute`, `kernel` or both. A device for which it
// has neither refuses the node, so that it can fall back.
typedef struct rp_operator {
    size_t size;
    const char *domain; // NULL for ONNX's default domain, and for TFLite.
    const char *name;
    void *user_data;
    // Sets the output's type, rank and shape, which start as those of input 0, but with the type
    // that a TFLite file declares. It may be NULL.
    rp_status (*describe)(const rp_operator_call *call, rp_operator_tensor *output);
    // Writes every element of the output, on the CPU.
    rp_status (*compute)(const rp_operator_call *call, const rp_operator_tensor *output);
    const rp_kernel_code *kernel;
    // Adjusts the kernel's launch, once for each plan. May be NULL.
    rp_status (*launch)(const rp_operator_call *call, const rp_operator_tensor *output,
                        rp_operator_launch *launch);
} rp_operator;

// Adds an operator for all models that are loaded from now on. The struct and its names are copied;
// the rest must last as long as the process. Fails if the name is taken. Thread-safe.
RP_API rp_status rp_operator_register(const rp_operator *custom);

// The value of an attribute. A single number or string is a list of one. Only the pointer of the
// attribute's type is set. This struct is fixed: it will never grow.
typedef struct rp_operator_attribute {
    size_t count;
    const int64_t *integers;
    const float *floats;
    const char *const *strings;
} rp_operator_attribute;

// Gives an attribute of the node, or a zeroed struct if it has none of that name. The lists live as
// long as the model. A TFLite node has attributes if its options are a FlexBuffers map.
RP_API rp_operator_attribute rp_operator_get_attribute(const rp_operator_call *call,
                                                       const char *name);

#ifdef __cplusplus
}
#endif

#endif
