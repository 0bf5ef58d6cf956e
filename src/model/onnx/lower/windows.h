// The attributes that convolutions and pools share.
#ifndef RP_MODEL_ONNX_LOWER_WINDOWS_H
#define RP_MODEL_ONNX_LOWER_WINDOWS_H

#include "model/common/windows.h"
#include "model/onnx/lower/call.h"

typedef enum rp_onnx_auto_pad {
    RP_AUTO_PAD_NOT_SET,
    RP_AUTO_PAD_VALID,
    RP_AUTO_PAD_SAME_UPPER,
    RP_AUTO_PAD_SAME_LOWER,
} rp_onnx_auto_pad;

// Reads a list of `count` sizes, none of them below `least`. If it is absent, all are `least`.
void rp_onnx_read_sizes(rp_onnx_call *c, const char *name, int count, int64_t least,
                        int64_t *out_sizes);

// Reads strides, dilations and pads, for a window of this size.
rp_windows rp_onnx_read_steps(rp_onnx_call *c, rp_shape size);

// Reads the window's size from `weights`, whose channels are last, or else from 'kernel_shape'.
rp_shape rp_onnx_read_kernel(rp_onnx_call *c, rp_view x, rp_view weights);

// Both read 'auto_pad'. The second refuses 'pads' that it would override.
rp_onnx_auto_pad rp_onnx_read_auto_pad(rp_onnx_call *c);
rp_onnx_auto_pad rp_onnx_read_conv_padding(rp_onnx_call *c);

// Reads all of the above, for windows that slide over x, whose channels are last.
rp_windows rp_onnx_read_windows(rp_onnx_call *c, rp_view x, rp_view weights);

#endif
