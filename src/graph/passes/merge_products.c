// Makes one matmul of several that multiply one input by coded weights, as a decoder's queries,
// keys and values do. A token's products are so small that a GPU spends its time on launching them.
//
// Whether products merge does not depend on the shapes of inputs, or a model would keep its weights
// in both forms. A reader that cannot view its columns of the wider result gets a copy instead.
#include <string.h>

#include "base/numbers.h"
#include "graph/build/coded.h"
#include "graph/constants/recipe.h"
#include "graph/passes/rewrite.h"

enum {
    MOST_PARTS = RP_NODE_MAX_INPUTS
};

// What is known of one of the values that the pass began with.
typedef struct role {
    const rp_node *first_product; // The first candidate that has it as its input.
    // The rest are for the result of a candidate.
    const rp_node *next_part; // The next of the products that merge with its writer.
    rp_view columns;          // Where it lies in the merged result, once that exists.
} role;

static const rp_view *input_of(const rp_node *product)
{
    return &product->inputs[RP_PRODUCT_INPUT];
}

static bool is_candidate(const rp_rewriter *rewriter, const rp_node *node,
                         rp_coded_recipe *out_coded)
{
    return node->output.value && rp_node_has_coded_weights(rewriter->graph, node, out_coded) &&
           out_coded->matrix.block[0] == 1 && node->program.step_count == 0 &&
           rp_view_is_dense(&node->output) && input_of(node)->value < rewriter->use_count &&
           rp_rewrite_writer(rewriter, &node->output) == node;
}

static bool are_alike(const rp_coded_recipe *a, const rp_view *x, const rp_coded_recipe *b,
                      const rp_view *y)
{
    if (!x->value || !y->value)
        return x->value == y->value;
    return a->values[x->value].dtype == b->values[y->value].dtype &&
           rp_view_distinct(x).shape.dims[1] == rp_view_distinct(y).shape.dims[1];
}

static bool can_merge(const rp_graph *graph, const rp_node *first, const rp_node *node,
                      const rp_coded_recipe *coded)
{
    rp_coded_recipe other;
    const rp_coded_matrix *a = &coded->matrix, *b = &other.matrix;
    return rp_view_equal(input_of(first), input_of(node)) &&
           first->needs_exact_sums == node->needs_exact_sums &&
           rp_node_has_coded_weights(graph, first, &other) && a->bits == b->bits &&
           a->block[1] == b->block[1] && a->allows_byte_inputs == b->allows_byte_inputs &&
           are_alike(coded, &a->codes, &other, &b->codes) &&
           are_alike(coded, &a->scales, &other, &b->scales) &&
           are_alike(coded, &a->zeros, &other, &b->zeros);
}

// Links the products that will merge, and returns how many merged products there will be.
static size_t link_parts(const rp_rewriter *rewriter, role *roles)
{
    const rp_graph *graph = rewriter->graph;
    const rp_fusion_judge *judge = rewriter->judge;
    size_t merges = 0;
    for (const rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        rp_coded_recipe coded;
        if (!is_candidate(rewriter, node, &coded))
            continue;
        const rp_node **first = &roles[input_of(node)->value].first_product, *parts[MOST_PARTS + 1];
        size_t count = 0;
        for (const rp_node *part = *first; part; part = roles[part->output.value].next_part)
            parts[count++] = part;
        parts[count] = node;
        if (count == 0 || count == MOST_PARTS || !can_merge(graph, *first, node, &coded)) {
            *first = node;
        } else if (judge->accepts(judge->context, graph, &(rp_fusion){*first, parts, count + 1})) {
            roles[parts[count - 1]->output.value].next_part = node;
            merges += count == 1;
        }
    }
    return merges;
}

// A formula that puts its operands' rows one after another. Parameter i is the rows of operand i,
// which are zeros if it is absent. Only a column may have absent operands.
static void stack_rows(const rp_graph *graph, const rp_formula *formula, void *out)
{
    char *target = out;
    for (int i = 0; i < MOST_PARTS; i++) {
        const rp_view *part = &formula->operands[i];
        const rp_value *value = rp_graph_value(graph, part);
        int64_t size = (int64_t)(part->value ? rp_dtype_size(value->dtype) : sizeof(float));
        int64_t columns = part->value ? part->shape.dims[1] : 1;
        int64_t run = part->strides[1] == 1 ? columns : 1;
        for (int64_t at[2] = {0}; at[0] < (int64_t)formula->parameters[i]; at[0]++) {
            for (at[1] = 0; at[1] < columns; at[1] += run, target += run * size) {
                if (part->value)
                    memcpy(target, (const char *)value->data + rp_view_locate(part, at) * size,
                           (size_t)(run * size));
            }
        }
    }
}

// The parts of each operand of a merged product.
typedef enum stack_kind {
    CODES,
    SCALES,
    ZEROS,
    BIASES,
    STACK_KINDS
} stack_kind;

typedef struct stack {
    rp_formula formula;
    rp_shape shape; // Of the whole. Where the parts only repeat along a row, so does the result.
    int64_t columns;
    rp_dtype dtype;
} stack;

static void add_part(rp_builder *b, stack *s, int index, int64_t rows, rp_view part)
{
    s->formula.parameters[index] = (double)rows;
    s->shape.dims[0] += rows;
    if (!part.value)
        return;
    s->shape = RP_SHAPE(s->shape.dims[0], part.shape.dims[1]);
    s->columns = part.shape.dims[1] = rp_view_distinct(&part).shape.dims[1];
    s->dtype = rp_build_dtype(b, part);
    s->formula.operands[index] = part;
}

static rp_view finish_stack(rp_builder *b, stack *s)
{
    rp_view whole = RP_NO_VIEW;
    if (!s->columns || !rp_build_ok(b))
        return whole;
    s->formula.compute = stack_rows;
    rp_shape shape = RP_SHAPE(s->shape.dims[0], s->columns);
    rp_build_check(b, rp_constant_derive(b->graph, &s->formula, s->dtype, shape, &whole));
    return rp_build_broadcast(b, whole, s->shape);
}

// Gives `merged` the weights and the biases of `first` and of the parts that follow it.
static void stack_weights(rp_builder *b, const role *roles, const rp_node *first, rp_node *merged)
{
    stack stacks[STACK_KINDS] = {0};
    rp_coded_recipe coded;
    rp_coded_matrix *m = &coded.matrix;
    rp_view *operands[] = {[CODES] = &m->codes, [SCALES] = &m->scales, [ZEROS] = &m->zeros};
    int index = 0;
    for (const rp_node *part = first; part; part = roles[part->output.value].next_part, index++) {
        rp_node_has_coded_weights(b->graph, part, &coded);
        int64_t rows = m->codes.shape.dims[0];
        for (int kind = CODES; kind <= ZEROS; kind++)
            add_part(b, &stacks[kind], index, rows,
                     rp_build_adopt(b, &coded.values[operands[kind]->value], *operands[kind]));
        const rp_view *bias = &part->inputs[RP_PRODUCT_BIAS];
        add_part(b, &stacks[BIASES], index, rows, rp_view_insert_axis(bias, bias->shape.rank, 1));
    }
    for (int kind = CODES; kind <= ZEROS; kind++)
        *operands[kind] = finish_stack(b, &stacks[kind]);
    rp_view weights = rp_build_dequantise(b, *m), biases = finish_stack(b, &stacks[BIASES]);
    rp_shape shape = first->inputs[RP_PRODUCT_WEIGHTS].shape;
    shape.dims[3] = stacks[CODES].shape.dims[0];
    if (!rp_build_ok(b))
        return;
    merged->inputs[RP_PRODUCT_WEIGHTS] =
        rp_build_broadcast(b, rp_view_move_axis(&weights, 0, 1), shape);
    merged->inputs[RP_PRODUCT_BIAS] = biases.value ? rp_view_select(&biases, 1, 0) : biases;
}

// Makes the merged product, and tells each part's result where its columns are.
static rp_node merge(rp_builder *b, role *roles, const rp_node *first)
{
    rp_node merged = *first;
    stack_weights(b, roles, first, &merged);
    rp_shape shape = first->output.shape;
    shape.dims[3] = merged.inputs[RP_PRODUCT_WEIGHTS].shape.dims[3];
    rp_value_id id = 0;
    if (rp_build_check(b, rp_shape_check(&shape)))
        rp_build_check(
            b, rp_graph_add_value(b->graph, (rp_value){RP_FLOAT32, rp_shape_count(&shape)}, &id));
    merged.output = rp_view_dense(id, &shape);
    int64_t start = 0;
    for (const rp_node *part = first; part && id; part = roles[part->output.value].next_part) {
        int64_t count = part->output.shape.dims[3];
        roles[part->output.value].columns = rp_view_slice(&merged.output, 3, start, count, 1);
        start += count;
    }
    return merged;
}

// Turns a view of a part's dense result into one of its `columns`. It leaves the view alone if one
// of its axes runs on from row to row.
static void redirect(rp_view *view, const rp_view *columns)
{
    int64_t width = columns->shape.dims[3], pitch = columns->strides[2];
    int64_t least = view->offset % width, most = least;
    rp_view moved = *view;
    moved.value = columns->value;
    moved.offset = columns->offset + view->offset / width * pitch + least;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t stride = view->strides[axis];
        if (view->shape.dims[axis] > 1 && stride % width == 0)
            moved.strides[axis] = stride / width * pitch;
        else
            *(stride < 0 ? &least : &most) += (view->shape.dims[axis] - 1) * stride;
    }
    if (least >= 0 && most < width)
        *view = moved;
}

static bool takes_any_view(const rp_node *node, int input)
{
    switch (node->primitive) {
    case RP_PRIMITIVE_MAP:
    case RP_PRIMITIVE_COPY:
    case RP_PRIMITIVE_MATMUL: return true;
    case RP_PRIMITIVE_NORMALISE: return input == 0;
    case RP_PRIMITIVE_ATTENTION: return input <= RP_ATTENTION_VALUES;
    default: return false;
    }
}

static void redirect_inputs(const role *roles, size_t role_count, rp_node *node)
{
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++) {
        rp_view *input = &node->inputs[i];
        const role *r = &roles[input->value < role_count ? input->value : 0];
        if (r->columns.value && takes_any_view(node, i))
            redirect(input, &r->columns);
    }
}

// Writes the graph's new nodes to `nodes`. Each part becomes a copy of its columns, which goes if
// no reader is left.
static size_t rebuild(rp_builder *b, role *roles, size_t role_count, rp_node *nodes)
{
    const rp_graph *graph = b->graph;
    rp_node *next = nodes;
    for (const rp_node *node = graph->nodes;
         node < graph->nodes + graph->node_count && rp_build_ok(b); node++) {
        const role *r = &roles[node->output.value];
        if (r->next_part && !r->columns.value) {
            *next = merge(b, roles, node);
            redirect_inputs(roles, role_count, next++);
        }
        if (r->columns.value) {
            *next++ = (rp_node){RP_PRIMITIVE_COPY, node->origin, {r->columns}, node->output};
        } else if (node->output.value) {
            *next = *node;
            redirect_inputs(roles, role_count, next++);
        }
    }
    return (size_t)(next - nodes);
}

static rp_status merge_all(rp_rewriter *rewriter, role *roles, size_t merges)
{
    rp_graph *graph = rewriter->graph;
    size_t capacity = graph->node_count + merges, role_count = rewriter->use_count;
    rp_node *nodes = rp_alloc(capacity, sizeof *nodes);
    if (!nodes)
        return RP_ERROR_MEMORY;
    rp_builder b = {graph};
    size_t count = rebuild(&b, roles, role_count, nodes);
    rp_free(graph->nodes);
    graph->nodes = nodes;
    graph->node_count = count;
    graph->node_capacity = capacity;
    if (!rp_build_ok(&b) || !rp_build_check(&b, rp_rewrite_recount(rewriter)))
        graph->node_count = 0; // The rewriter's counts are not those of these nodes.
    return b.status;
}

void rp_merge_products(rp_rewriter *rewriter)
{
    const rp_graph *graph = rewriter->graph;
    const rp_node *node = graph->nodes, *end = node + graph->node_count;
    while (node < end && !rp_node_has_coded_weights(graph, node, NULL))
        node++;
    if (node == end || !rewriter->judge || !rewriter->judge->accepts || rewriter->status != RP_OK)
        return;
    role *roles = rp_alloc(rewriter->use_count, sizeof *roles);
    size_t merges = roles ? link_parts(rewriter, roles) : 0;
    rewriter->status = !roles   ? RP_ERROR_MEMORY
                       : merges ? merge_all(rewriter, roles, merges)
                                : RP_OK;
    rp_free(roles);
}
