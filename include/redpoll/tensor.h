// Tensors: dense, row-major arrays with an element type and a shape.
//
// A tensor's type and shape never change, so they may be read from any thread, and so may its
// reference count. Ordering access to its contents is the caller's job.
#ifndef REDPOLL_TENSOR_H
#define REDPOLL_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#include "redpoll/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RP_MAX_RANK 8

// The numbers are those of ONNX's TensorProto.DataType.
typedef enum rp_dtype {
    RP_DTYPE_UNKNOWN = 0,
    RP_FLOAT32 = 1,
    RP_UINT8 = 2,
    RP_INT8 = 3,
    RP_UINT16 = 4,
    RP_INT16 = 5,
    RP_INT32 = 6,
    RP_INT64 = 7,
    RP_BOOL = 9, // One byte, 0 or 1.
    RP_FLOAT16 = 10,
    RP_FLOAT64 = 11,
    RP_UINT32 = 12,
    RP_UINT64 = 13,
    RP_BFLOAT16 = 16,
} rp_dtype;

// The bytes in one element, or 0 for a number that names no type.
RP_API size_t rp_dtype_size(rp_dtype dtype);

// NumPy's name for the type, such as "float32". The string is static.
RP_API const char *rp_dtype_name(rp_dtype dtype);

typedef struct rp_tensor rp_tensor;

// Creates a tensor of zeros in host memory. The caller owns one reference.
RP_API rp_status rp_tensor_create(rp_dtype dtype, size_t rank, const int64_t *shape,
                                  rp_tensor **out_tensor);

// Creates a tensor over the caller's memory, with no copy. `data` is aligned for its type, holds
// `size` bytes, which must be what the shape needs, and outlives the tensor.
RP_API rp_status rp_tensor_wrap(rp_dtype dtype, size_t rank, const int64_t *shape, void *data,
                                size_t size, rp_tensor **out_tensor);

// Creates a host tensor with the values of host tensor `source` in another type. Floats become
// integers by truncation, and saturate.
RP_API rp_status rp_tensor_convert(const rp_tensor *source, rp_dtype dtype, rp_tensor **out_tensor);

// Adds a reference and returns `tensor`. Both calls accept NULL.
RP_API rp_tensor *rp_tensor_retain(rp_tensor *tensor);
RP_API void rp_tensor_release(rp_tensor *tensor);

RP_API rp_dtype rp_tensor_dtype(const rp_tensor *tensor);
RP_API size_t rp_tensor_rank(const rp_tensor *tensor);
RP_API const int64_t *rp_tensor_shape(const rp_tensor *tensor);
RP_API size_t rp_tensor_element_count(const rp_tensor *tensor);
RP_API size_t rp_tensor_byte_size(const rp_tensor *tensor);

// The elements, or NULL if they lie in device memory that the host cannot address.
RP_API void *rp_tensor_data(const rp_tensor *tensor);

#ifdef __cplusplus
}
#endif

#endif
