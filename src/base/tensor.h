// The inside of a tensor handle.
#ifndef RP_BASE_TENSOR_H
#define RP_BASE_TENSOR_H

#include "base/refcount.h"
#include "base/shape.h"
#include "redpoll/tensor.h"

struct rp_tensor {
    rp_refcount refs;
    rp_dtype dtype;
    rp_shape shape;
    size_t byte_size;
    void *data; // NULL if the host cannot address the elements.
    // The device layer's storage, or NULL for a host tensor.
    struct rp_buffer *buffer;
    // Frees `data` or `buffer` with the last reference. NULL for borrowed memory.
    void (*free_storage)(rp_tensor *tensor);
};

// Checks a caller's type and shape, and creates a tensor that has no storage yet.
rp_status rp_tensor_create_bare(rp_dtype dtype, size_t rank, const int64_t *shape,
                                rp_tensor **out_tensor);

// Whether two tensors are the same, or overlap where the host can address them.
bool rp_tensors_share_memory(const rp_tensor *a, const rp_tensor *b);

#endif
