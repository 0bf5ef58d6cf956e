#include "model/onnx/lower/atan2.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "model/onnx/operators.h"

// Returns the node of the current graph that computes an input of `reader`, if it is an `op`; else
// NULL. `reader` may be NULL, so calls chain. Any node that it gives has been lowered, and so has
// all the inputs that its operator needs.
static const rp_onnx_node *producer(const rp_onnx_call *c, const rp_onnx_node *reader, size_t input,
                                    const char *op)
{
    if (!reader || reader->inputs[input].up)
        return NULL;
    const rp_onnx_graph *graph = c->frame->graph;
    size_t position = graph->slots[reader->inputs[input].slot].producer;
    const rp_onnx_node *node = position ? &graph->nodes[position - 1] : NULL;
    return node && node->op && strcmp(node->op->name, op) == 0 ? node : NULL;
}

static const rp_onnx_value *operand(const rp_onnx_call *c, const rp_onnx_node *node, size_t input)
{
    return rp_onnx_value_at(c->frame, node->inputs[input]);
}

// Whether the node is op(x, number), for a scalar that is `number` as nearly as its type allows.
static bool takes(const rp_onnx_call *c, const rp_onnx_node *node, const rp_onnx_value *x,
                  double number)
{
    const rp_onnx_value *first = operand(c, node, 0), *second = operand(c, node, 1);
    double given = rp_real_at(c->b, second->view, 0);
    double tolerance = number * (second->type->bits < 32 ? 0x1p-9 : 0x1p-24);
    return rp_view_equal(&first->view, &x->view) && first->scaled == x->scaled && !second->scaled &&
           rp_is_number(c->b, second->view, given) && fabs(given - number) <= tolerance;
}

// The result is true for -0 too, whose reciprocal is negative.
static rp_view has_sign_bit(rp_builder *b, rp_view x)
{
    return rp_below(b, rp_add(b, x, rp_reciprocal(b, x)), 0);
}

static rp_view build_atan2(rp_builder *b, rp_view y, rp_view x)
{
    // The slope of two zeros is 0, and that of two infinities is 1 or -1. A NaN stays one.
    rp_view slope = rp_div(b, y, x);
    slope = rp_select(b, rp_is_nan(b, slope), rp_clamp(b, rp_mul(b, y, x), -1, 1), slope);
    rp_view angle = rp_build_unary(b, RP_OP_ATAN, slope);
    rp_view half_turn = rp_select(b, has_sign_bit(b, y), rp_like(b, y, -M_PI), rp_like(b, y, M_PI));
    return rp_select(b, has_sign_bit(b, x), rp_add(b, angle, half_turn), angle);
}

rp_view rp_onnx_lower_as_atan2(rp_onnx_call *c)
{
    // Another operator may be lowered as a Where, with inputs that are not its node's.
    const rp_onnx_node *where = c->substitutes ? NULL : c->node;
    const rp_onnx_node *slope = producer(c, producer(c, where, 2, "Atan"), 0, "Div");
    if (!slope || !rp_lowering_forbid_regions(c->frame->run->lowering))
        return RP_NO_VIEW;
    const rp_onnx_node *is_left = producer(c, c->node, 0, "Less");
    const rp_onnx_node *left_half = producer(c, c->node, 1, "Where");
    const rp_onnx_node *is_above = producer(c, left_half, 0, "Greater");
    is_above = is_above ? is_above : producer(c, left_half, 0, "GreaterOrEqual");
    const rp_onnx_node *above = producer(c, left_half, 1, "Add");
    const rp_onnx_node *below = producer(c, left_half, 2, "Sub");

    const rp_onnx_value *y = operand(c, slope, 0), *x = operand(c, slope, 1);
    const rp_onnx_value *angle = operand(c, c->node, 2);
    if (!is_left || !is_above || !above || !below || !rp_dtype_is_float(y->type->working) ||
        !takes(c, is_left, x, 0) || !takes(c, is_above, y, 0) || !takes(c, above, angle, M_PI) ||
        !takes(c, below, angle, M_PI))
        return RP_NO_VIEW;
    return build_atan2(c->b, rp_onnx_working(c->b, y), rp_onnx_working(c->b, x));
}
