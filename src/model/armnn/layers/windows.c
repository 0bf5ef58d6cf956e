// Pooling and resizing.
#include "model/common/windows.h"

#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/resize.h"

// The descriptors of both pools start with the algorithm, and then have a field of each kind for
// the width, the height and, in three dimensions, the depth.
typedef struct pool_fields {
    int padding; // There are two for each axis.
    int size, stride;
    int rounds_up, excludes_padding, layout;
} pool_fields;

static const pool_fields pool_kinds[] = {
    [2] = {.padding = 1,
           .size = 5,
           .stride = 7,
           .rounds_up = 9,
           .excludes_padding = 10,
           .layout = 11},
    [3] = {.padding = 1,
           .size = 7,
           .stride = 10,
           .rounds_up = 13,
           .excludes_padding = 14,
           .layout = 15},
};

// If every stride is 0, the pool is over the whole image.
static rp_windows read_windows(const rp_armnn_call *call, int rank, rp_view x)
{
    const pool_fields *fields = &pool_kinds[rank];
    rp_windows windows = {rank}, whole = {rank};
    bool has_stride = false;
    for (int i = 0; i < rank; i++) {
        int axis = rank - 1 - i;
        windows.axes[axis] = (rp_window_axis){rp_armnn_size(call, fields->size + i, 0),
                                              rp_armnn_size(call, fields->stride + i, 0), 1,
                                              rp_armnn_size(call, fields->padding + 2 * i, 0),
                                              rp_armnn_size(call, fields->padding + 2 * i + 1, 0)};
        whole.axes[axis] = (rp_window_axis){rp_dim(x, 1 + axis), 1, 1};
        has_stride |= windows.axes[axis].stride > 0;
    }
    return has_stride ? windows : whole;
}

// Arm NN gives zero for a window that is all padding, and drops one such window at the end.
static rp_view settle_padding(rp_builder *b, rp_view y, const rp_windows *windows, rp_view x,
                              bool rounds_up, double zero)
{
    for (int i = 0; i < windows->rank && rp_build_ok(b); i++) {
        const rp_window_axis *axis = &windows->axes[i];
        int64_t count = rp_dim(y, 1 + i);
        int64_t end = RP_MIN(RP_DIV_UP(rp_dim(x, 1 + i) + axis->pad_before, axis->stride), count);
        int64_t first = RP_MIN(rp_floor_div(axis->pad_before - axis->size, axis->stride) + 1, end);
        first = RP_MAX(first, 0);
        count -= !rounds_up && end < count; // A pool that rounds up has dropped it already.
        y = rp_slice(b, y, 1 + i, first, end - first, 1);
        y = first || end < count ? rp_pad_axis(b, y, 1 + i, first, count - end, zero) : y;
    }
    return y;
}

static void pool(const rp_armnn_call *call)
{
    enum {
        ALGORITHM
    };
    enum {
        MAX,
        AVERAGE,
        L2,
        ALGORITHM_COUNT
    };

    rp_builder *b = call->b;
    int rank = call->layer->kind->variant;
    const pool_fields *fields = &pool_kinds[rank];
    int algorithm = rp_armnn_choice(call, ALGORITHM, ALGORITHM_COUNT, "algorithm");
    bool is_stored = algorithm == MAX && rp_armnn_keeps_scale(call, 0);
    rp_armnn_layout layout = rp_armnn_read_layout(call, fields->layout, RP_CHANNELS_LAST);
    rp_view x = is_stored ? rp_armnn_stored(call, 0) : rp_as_float(b, rp_armnn_real(call, 0));
    x = rp_armnn_from_layout(b, layout, x);
    rp_windows windows = read_windows(call, rank, x);
    if (!rp_require_rank(b, x, rank + 2, rank + 2, "the input"))
        return;

    rp_pooling average = rp_armnn_flag(call, fields->excludes_padding, false)
                             ? RP_POOL_AVERAGE
                             : RP_POOL_AVERAGE_PADDED;
    bool rounds_up = rp_armnn_flag(call, fields->rounds_up, false);
    rp_view y = rp_pool(b, &windows, algorithm == MAX ? RP_POOL_MAX : average,
                        algorithm == L2 ? rp_square(b, x) : x, rounds_up);
    y = settle_padding(b, y, &windows, x, rounds_up,
                       is_stored ? rp_armnn_nearest_stored(rp_armnn_input_info(call, 0), 0) : 0);
    y = rp_armnn_to_layout(b, layout, algorithm == L2 ? rp_sqrt(b, y) : y);
    if (is_stored)
        rp_armnn_set_stored(call, 0, y);
    else
        rp_armnn_set_real(call, 0, y);
}

// The fields that the two kinds of resizing both have.
typedef struct resize_fields {
    int height, width, layout, aligns_corners, centres_pixels;
} resize_fields;

static void resize_by(const rp_armnn_call *call, rp_interpolation kind, resize_fields fields)
{
    rp_builder *b = call->b;
    rp_resize_mode mode = {kind, rp_armnn_flag(call, fields.aligns_corners, false),
                           rp_armnn_flag(call, fields.centres_pixels, false)};
    int64_t height = rp_armnn_size(call, fields.height, 0),
            width = rp_armnn_size(call, fields.width, 0);
    rp_armnn_layout layout = rp_armnn_read_layout(call, fields.layout, RP_CHANNELS_LAST);
    bool is_stored = kind == RP_INTERPOLATE_NEAREST;
    rp_view x = rp_armnn_from_layout(
        b, layout, is_stored ? rp_armnn_like_output(call, 0) : rp_armnn_real(call, 0));
    x = rp_armnn_to_layout(b, layout, rp_resize_image(b, mode, x, height, width));
    if (is_stored)
        rp_armnn_set_stored(call, 0, x);
    else
        rp_armnn_set_real(call, 0, x);
}

static void resize(const rp_armnn_call *call)
{
    enum {
        METHOD = 2
    };
    static const rp_interpolation methods[] = {RP_INTERPOLATE_NEAREST, RP_INTERPOLATE_LINEAR};

    resize_by(call, methods[rp_armnn_choice(call, METHOD, RP_COUNT_OF(methods), "method")],
              (resize_fields){
                  .height = 0, .width = 1, .layout = 3, .aligns_corners = 4, .centres_pixels = 5});
}

static void resize_bilinear(const rp_armnn_call *call)
{
    resize_by(call, RP_INTERPOLATE_LINEAR,
              (resize_fields){
                  .width = 0, .height = 1, .layout = 2, .aligns_corners = 3, .centres_pixels = 4});
}

// A pool's variant is its number of spatial axes.
const rp_armnn_kind rp_armnn_windows[] = {
    {"Pooling2d", 13, pool, 2},
    {"Pooling3d", 67, pool, 3},
    {"Resize", 45, resize},
    {"ResizeBilinear", 26, resize_bilinear},
    {0},
};
