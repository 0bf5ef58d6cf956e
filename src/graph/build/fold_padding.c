// Recognises what rp_build_pad() makes of an image and zeros: a fill of the whole value, and then a
// copy into its middle. This runs as a window is built, before its input is rearranged for it.
#include "base/dtype.h"
#include "graph/build/emit.h"

static bool fills_with_zeros(const rp_graph *graph, const rp_node *node)
{
    const rp_value *source = rp_graph_value(graph, &node->inputs[0]);
    return node->primitive == RP_PRIMITIVE_COPY && source->data &&
           rp_view_is_uniform(&node->inputs[0]) &&
           rp_load_real(source->dtype, source->data, node->inputs[0].offset) == 0 &&
           rp_view_covers(&node->output, rp_graph_value(graph, &node->output)->count);
}

// Returns the copy into the middle of `padded`, or NULL if rp_build_pad() did not make that value.
static const rp_node *find_inner_copy(const rp_graph *graph, rp_value_id padded)
{
    enum {
        HOW_FAR_BACK = 64
    };

    for (size_t back = 1; back < graph->node_count && back <= HOW_FAR_BACK; back++) {
        const rp_node *last = &graph->nodes[graph->node_count - back];
        if (last->output.value == padded) {
            bool matches = last->primitive == RP_PRIMITIVE_COPY &&
                           last[-1].output.value == padded && fills_with_zeros(graph, &last[-1]);
            return matches ? last : NULL;
        }
    }
    return NULL;
}

bool rp_fold_padding(const rp_graph *graph, rp_view *x, rp_window *window)
{
    const rp_node *copy = find_inner_copy(graph, x->value);
    if (!copy || !rp_view_covers(x, rp_graph_value(graph, x)->count))
        return false;

    // The copy has the model's axes and x has an image's, so they are matched by stride.
    rp_view image = {.value = copy->inputs[0].value, .offset = copy->inputs[0].offset};
    image.shape = RP_SHAPE(1, 1, 1, 1);
    rp_window padded = *window;
    for (int axis = 0; axis < 4; axis++) {
        int64_t size = x->shape.dims[axis];
        if (size == 1)
            continue;
        for (int i = 0; i < copy->output.shape.rank; i++) {
            if (copy->output.shape.dims[i] > 1 && copy->output.strides[i] == x->strides[axis]) {
                image.shape.dims[axis] = copy->output.shape.dims[i];
                image.strides[axis] = copy->inputs[0].strides[i];
            }
        }
        int64_t before = copy->output.offset / x->strides[axis] % size;
        int64_t after = size - before - image.shape.dims[axis];
        bool is_spatial = axis == 1 || axis == 2;
        if (after < 0 || (!is_spatial && before + after > 0))
            return false;
        if (is_spatial) {
            padded.pad_before[axis - 1] += before;
            padded.pad_after[axis - 1] += after;
        }
    }
    if (rp_view_count(&image) != rp_view_count(&copy->output))
        return false;
    *x = image;
    *window = padded;
    return true;
}
