#include "backend/gpu/algorithms/support/slice.h"

#include "base/dtype.h"
#include "base/numbers.h"

static void slice(rp_view *view, int axis, int64_t start, int64_t count)
{
    if (view->value)
        *view = rp_view_slice(view, axis, start, count, 1);
}

// Narrows the input to the rows that the windows of some output rows cover.
static bool slice_window(rp_view *input, rp_window *window, int64_t start, int64_t count)
{
    int64_t height = input->shape.dims[1];
    int64_t first = start * window->stride[0] - window->pad_before[0];
    int64_t end = first + (count - 1) * window->stride[0] + rp_window_reach(window, 0);
    if (first >= height || end <= 0)
        return false;
    window->pad_before[0] = RP_MAX(-first, 0);
    window->pad_after[0] = end >= height ? window->pad_after[0] : 0;
    slice(input, 1, RP_MAX(first, 0), RP_MIN(end, height) - RP_MAX(first, 0));
    return true;
}

static bool slice_product(rp_node *node, int axis, int64_t start, int64_t count)
{
    bool is_conv = node->primitive == RP_PRIMITIVE_CONV;
    rp_view *inputs = node->inputs;
    slice(&inputs[RP_PRODUCT_ADDEND], axis, start, count);
    if (axis == 3) {
        slice(&inputs[RP_PRODUCT_WEIGHTS], is_conv ? 0 : 3, start, count);
        slice(&inputs[RP_PRODUCT_SCALE], 0, start, count);
        slice(&inputs[RP_PRODUCT_BIAS], 0, start, count);
        slice(&inputs[RP_PRODUCT_WEIGHT_ZERO], 0, start, count);
        return !is_conv || node->conv.groups == 1;
    }
    if (is_conv && axis > 0)
        return axis == 1 &&
               slice_window(&inputs[RP_PRODUCT_INPUT], &node->conv.window, start, count);
    if (!is_conv && axis < 2)
        slice(&inputs[RP_PRODUCT_WEIGHTS], axis, start, count);
    slice(&inputs[RP_PRODUCT_INPUT], axis, start, count);
    return true;
}

bool rp_gpu_slice_node(rp_node *node, int axis, int64_t start, int64_t count)
{
    slice(&node->output, axis, start, count);
    switch (node->primitive) {
    case RP_PRIMITIVE_MAP:
    case RP_PRIMITIVE_COPY:
    case RP_PRIMITIVE_GATHER:
    case RP_PRIMITIVE_SCATTER:
        for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++)
            slice(&node->inputs[i], axis, start, count);
        return true;
    case RP_PRIMITIVE_MATMUL:
    case RP_PRIMITIVE_CONV: return slice_product(node, axis, start, count);
    case RP_PRIMITIVE_POOL:
        if (axis > 0)
            return axis == 1 && slice_window(&node->inputs[0], &node->pool.window, start, count);
        break;
    case RP_PRIMITIVE_RESAMPLE:
        if (axis != 1)
            break;
        slice(&node->inputs[1], 0, start, count);
        slice(&node->inputs[2], 0, start, count);
        return true;
    case RP_PRIMITIVE_ATTENTION:
        for (int i = RP_ATTENTION_QUERIES; i <= RP_ATTENTION_MASK; i++) {
            if (axis < 2 || i == RP_ATTENTION_QUERIES || i == RP_ATTENTION_MASK)
                slice(&node->inputs[i], axis, start, count);
        }
        return axis < 3;
    case RP_PRIMITIVE_ROTATE:
        if (axis == 3 || (axis == 2 && node->inputs[RP_ROTATE_ROWS].value))
            return false;
        for (int i = RP_ROTATE_INPUT; i <= RP_ROTATE_ROWS; i++)
            slice(&node->inputs[i], axis, start, count);
        return true;
    case RP_PRIMITIVE_SQUEEZE_EXCITE:
        slice(&node->inputs[RP_SQUEEZE_EXCITE_IMAGE], axis, start, count);
        if (axis == 0)
            slice(&node->inputs[RP_SQUEEZE_EXCITE_SUMMARY], axis, start, count);
        return axis < 2;
    case RP_PRIMITIVE_RECURRENT:
    case RP_PRIMITIVE_SAMPLE:
    case RP_PRIMITIVE_CUSTOM: return false;
    default: break;
    }
    slice(&node->inputs[0], axis, start, count);
    return axis != 1;
}

rp_view rp_gpu_resampled_rows(const rp_graph *graph, const rp_node *node)
{
    const rp_view *taps = &node->inputs[1];
    const void *indices = rp_graph_value(graph, taps)->data;
    int64_t low = INT64_MAX, high = 0;
    for (int64_t i = 0; i < rp_view_count(taps); i++) {
        int64_t row = rp_load_integer(RP_INT32, indices, taps->offset + i);
        low = RP_MIN(low, row);
        high = RP_MAX(high, row);
    }
    return rp_view_slice(&node->inputs[0], 1, low, high + 1 - low, 1);
}
