// TFLite's two ways to pad a window.
#ifndef RP_IMPORT_TFLITE_PADDING_H
#define RP_IMPORT_TFLITE_PADDING_H

#include "base/numbers.h"
#include "import/common/tensors.h"
#include "import/common/windows.h"

enum {
    RP_TFLITE_SAME,
    RP_TFLITE_VALID
};

// Sets the padding of a window that slides over `size` elements.
static inline void rp_tflite_pad_window(rp_builder *b, rp_window_axis *axis, int padding,
                                        int64_t size)
{
    bool is_window =
        RP_MIN(RP_MIN(axis->size, axis->stride), axis->dilation) > 0 && axis->size <= INT32_MAX;
    if (!rp_require(b, is_window && padding <= RP_TFLITE_VALID,
                    "its window or padding is not valid") ||
        padding == RP_TFLITE_VALID)
        return;
    int64_t covered = (RP_DIV_UP(size, axis->stride) - 1) * axis->stride + rp_window_extent(axis);
    int64_t total = RP_MAX(covered - size, 0);
    axis->pad_before = total / 2;
    axis->pad_after = total - total / 2;
}

#endif
