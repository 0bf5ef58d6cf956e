// Networks: a model built by calls, with no file. docs/training.md is the guide.
//
// Each call adds an operation and returns the term for its result. Errors stick: after the first,
// calls return 0, and rp_network_build() reports it. Shapes are checked when a session first runs.
// One thread at a time may use a network. It copies what it is given.
#ifndef REDPOLL_NETWORK_H
#define REDPOLL_NETWORK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/model.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_network rp_network;

// A term stands for a tensor of one network. Pass 0 to leave out an optional operand.
typedef uint32_t rp_term;

// The order of an image's axes. A conv's weights follow it, as OIHW or OHWI. Neither is the faster.
typedef enum rp_layout {
    RP_LAYOUT_NCHW = 0,
    RP_LAYOUT_NHWC = 1,
} rp_layout;

// The caller owns the network. Releasing accepts NULL.
RP_API rp_status rp_network_create(rp_layout layout, rp_network **out_network);
RP_API void rp_network_release(rp_network *network);

// Makes a model of the network so far, of which the caller owns one reference.
RP_API rp_status rp_network_build(rp_network *network, rp_model **out_model);

// These declare the inputs, weights and outputs. A dimension of -1 is open. Names must be unique,
// and must not start with '%'.
RP_API rp_term rp_network_input(rp_network *network, const char *name, rp_dtype dtype, size_t rank,
                                const int64_t *shape);
RP_API rp_term rp_network_weight(rp_network *network, const char *name, rp_tensor *values);
RP_API void rp_network_output(rp_network *network, const char *name, rp_term term);

// Set `size` to sizeof(rp_window_options). Zero means the default in every other field, as does
// NULL for the whole. Pairs are height, then width.
typedef struct rp_window_options {
    size_t size;
    uint32_t stride[2];   // The default is 1.
    uint32_t dilation[2]; // The default is 1.
    uint32_t pad_before[2];
    uint32_t pad_after[2];
    uint32_t groups;            // A conv's groups of channels. The default is 1.
    uint32_t output_padding[2]; // For a transposed conv: pixels to add at the end.
} rp_window_options;

// `bias` may be 0. A transposed conv has the weights of the conv that it undoes.
RP_API rp_term rp_network_conv(rp_network *network, rp_term image, rp_term weights, rp_term bias,
                               const rp_window_options *options);
RP_API rp_term rp_network_conv_transposed(rp_network *network, rp_term image, rp_term weights,
                                          rp_term bias, const rp_window_options *options);

// An average leaves out the padding.
RP_API rp_term rp_network_max_pool(rp_network *network, rp_term image, uint32_t height,
                                   uint32_t width, const rp_window_options *options);
RP_API rp_term rp_network_average_pool(rp_network *network, rp_term image, uint32_t height,
                                       uint32_t width, const rp_window_options *options);

// Normalises an image's channels. Each of the other operands is a vector with a value for each
// channel. A trainer updates `mean` and `variance`.
RP_API rp_term rp_network_batch_norm(rp_network *network, rp_term image, rp_term scale,
                                     rp_term bias, rp_term mean, rp_term variance, float epsilon);

// A layer norm works over the axes from `axis` on. Here and below, a negative axis counts from the
// end.
RP_API rp_term rp_network_layer_norm(rp_network *network, rp_term x, rp_term scale, rp_term bias,
                                     int axis, float epsilon);
RP_API rp_term rp_network_softmax(rp_network *network, rp_term x, int axis);

// Multiplies as NumPy's matmul does. A transpose before it, and an added bias or activation after
// it, cost nothing.
RP_API rp_term rp_network_matmul(rp_network *network, rp_term x, rp_term y);

// The discrete Fourier transform along `axis`, which must not be the last. The last axis holds the
// real part, or the real and the imaginary part, and the result has both. The inverse divides by
// the length.
RP_API rp_term rp_network_fft(rp_network *network, rp_term x, int axis, bool is_inverse);

// Applies an ONNX operator that needs no attributes, such as "Relu", "Gelu" or "Add". `y` is 0 if
// the operator has a single operand. Operands broadcast.
RP_API rp_term rp_network_apply(rp_network *network, const char *op, rp_term x, rp_term y);

// Applies "Sum", "Mean", "Max" or another of ONNX's reductions. The result lacks the reduced axes.
RP_API rp_term rp_network_reduce(rp_network *network, const char *reduction, rp_term x,
                                 const int64_t *axes, size_t axis_count);

// In `shape`, 0 keeps the size of that axis, and one -1 takes what is left.
RP_API rp_term rp_network_reshape(rp_network *network, rp_term x, size_t rank,
                                  const int64_t *shape);
RP_API rp_term rp_network_transpose(rp_network *network, rp_term x, size_t rank,
                                    const int64_t *order);
RP_API rp_term rp_network_concat(rp_network *network, const rp_term *parts, size_t count, int axis);

#ifdef __cplusplus
}
#endif

#endif
