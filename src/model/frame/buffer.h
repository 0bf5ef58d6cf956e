// Where a frame's pixels lie in its buffer.
#ifndef RP_MODEL_FRAME_BUFFER_H
#define RP_MODEL_FRAME_BUFFER_H

#include "graph/view.h"
#include "redpoll/frame.h"

typedef struct rp_frame_buffer {
    const char *format_name;
    rp_dtype dtype;
    int64_t count; // The buffer's elements.
    // These are the operands of a sample, but of no value yet. The chroma has rank 0 if it is
    // absent.
    rp_view pixels, chroma;
    bool has_blue_first;
} rp_frame_buffer;

// Checks the options that describe the buffer.
rp_status rp_frame_describe_buffer(const rp_frame_options *options, rp_frame_buffer *out_buffer);

// Fails unless a tensor of that type and shape is such a buffer. `name` is the input's.
rp_status rp_frame_check_tensor(const rp_frame_buffer *buffer, const char *name, rp_dtype dtype,
                                const rp_shape *shape);

#endif
