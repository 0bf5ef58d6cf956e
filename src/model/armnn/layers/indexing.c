// Layers that pick elements by ranges, by indices or by their scores.
#include "model/common/indexing.h"

#include "base/numbers.h"
#include "model/armnn/layers.h"
#include "model/common/detection/ssd.h"

static void strided_slice(const rp_armnn_call *call)
{
    enum {
        BEGIN,
        END,
        STRIDE,
        BEGIN_MASK,
        END_MASK,
        SHRINK_MASK,
        ELLIPSIS_MASK,
        NEW_AXIS_MASK
    };

    rp_slicing slicing = {
        .starts = rp_armnn_list(call, call->descriptor, BEGIN),
        .ends = rp_armnn_list(call, call->descriptor, END),
        .strides = rp_armnn_list(call, call->descriptor, STRIDE),
        .open_starts = rp_armnn_int(call, BEGIN_MASK, 0),
        .open_ends = rp_armnn_int(call, END_MASK, 0),
        .ellipses = rp_armnn_int(call, ELLIPSIS_MASK, 0),
        .new_axes = rp_armnn_int(call, NEW_AXIS_MASK, 0),
        .dropped_axes = rp_armnn_int(call, SHRINK_MASK, 0),
    };
    rp_armnn_set_stored(call, 0, rp_strided_slice(call->b, rp_armnn_stored(call, 0), &slicing));
}

static void gather(const rp_armnn_call *call)
{
    enum {
        AXIS
    };

    rp_view x = rp_armnn_like_output(call, 0);
    int axis = rp_axis(call->b, rp_armnn_int(call, AXIS, 0), x.shape.rank);
    rp_armnn_set_stored(call, 0, rp_build_take(call->b, x, axis, rp_armnn_stored(call, 1)));
}

static void gather_nd(const rp_armnn_call *call)
{
    rp_view x = rp_armnn_like_output(call, 0);
    rp_armnn_set_stored(call, 0, rp_gather_nd(call->b, x, rp_armnn_stored(call, 1), 0));
}

static void scatter_nd(const rp_armnn_call *call)
{
    enum {
        FUNCTION,
        HAS_INPUT, // Otherwise the first input is the shape of a tensor of zeros.
        AXIS,
        HAS_AXIS
    };
    enum {
        UPDATE,
        ADD,
        SUB,
        MAX,
        MIN
    };
    static const rp_reduction reductions[] = {
        [UPDATE] = RP_REDUCE_LAST, [ADD] = RP_REDUCE_SUM, [SUB] = RP_REDUCE_SUM,
        [MAX] = RP_REDUCE_MAX,     [MIN] = RP_REDUCE_MIN,
    };

    rp_builder *b = call->b;
    if (rp_armnn_flag(call, HAS_AXIS, false))
        rp_build_fail(b, RP_ERROR_UNSUPPORTED, "an axis is not supported, here or in Arm NN");
    int function = rp_armnn_choice(call, FUNCTION, RP_COUNT_OF(reductions), "function");
    rp_view updates = rp_armnn_real(call, 2);
    rp_view x = rp_armnn_flag(call, HAS_INPUT, true)
                    ? rp_armnn_real(call, 0)
                    : rp_build_broadcast(b, rp_like(b, updates, 0), rp_armnn_integers(call, 0));
    updates = function == SUB ? rp_neg(b, updates) : updates;
    rp_armnn_set_real(call, 0,
                      rp_scatter_nd(b, reductions[function], x, rp_armnn_stored(call, 1), updates));
}

static void detect(const rp_armnn_call *call)
{
    enum {
        MOST_DETECTIONS,
        CLASSES_EACH,
        MOST_IN_CLASS,
        SCORE_THRESHOLD,
        OVERLAP_THRESHOLD,
        CLASS_COUNT,
        IS_REGULAR,
        SCALE_X,
        SCALE_Y,
        SCALE_W,
        SCALE_H
    };

    rp_detection_options options = {
        .scales = {rp_armnn_float(call, SCALE_Y, 0), rp_armnn_float(call, SCALE_X, 0),
                   rp_armnn_float(call, SCALE_H, 0), rp_armnn_float(call, SCALE_W, 0)},
        .score_threshold = rp_armnn_float(call, SCORE_THRESHOLD, 0),
        .overlap_threshold = rp_armnn_float(call, OVERLAP_THRESHOLD, 0),
        .class_count = (double)rp_armnn_size(call, CLASS_COUNT, 0),
        .most_detections = (double)rp_armnn_size(call, MOST_DETECTIONS, 0),
        .classes_each = (double)rp_armnn_size(call, CLASSES_EACH, 0),
        .is_regular = rp_armnn_flag(call, IS_REGULAR, false),
        .most_in_class = (double)rp_armnn_size(call, MOST_IN_CLASS, 0),
    };
    rp_view codes = rp_armnn_real(call, 0);
    rp_view scores = rp_armnn_real(call, 1);
    rp_view results[RP_DETECTION_RESULTS];
    rp_detect(call->b, &options, codes, scores, rp_armnn_real(call, 2), results);
    for (size_t i = 0; i < RP_DETECTION_RESULTS; i++)
        rp_armnn_set_real(call, i, results[i]);
}

static const rp_armnn_constants anchors = {
    .slot_count = 2, .field = 2, .count = 1, .names = (const char *const[]){"anchors"}};

const rp_armnn_kind rp_armnn_indexing[] = {
    {"DetectionPostProcess", 34, detect, .constants = &anchors},
    {"Gather", 29, gather},
    {"GatherNd", 68, gather_nd},
    {"ScatterNd", 73, scatter_nd},
    {"StridedSlice", 28, strided_slice, .fields = "vvv"},
    {0},
};
