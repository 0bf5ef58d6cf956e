// Fuses a map into the map or product before it, so that what lay between is never stored.
#include "graph/passes/rewrite.h"

// Restates all of a map's views, which have the shape of `from`, in that of `to`.
static bool follow_map(rp_node *map, const rp_view *from, const rp_view *to)
{
    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++) {
        if (map->inputs[i].value && !rp_view_follow(&map->inputs[i], from, to, &map->inputs[i]))
            return false;
    }
    return rp_view_follow(&map->output, from, to, &map->output);
}

// Whether storing the map's result and loading it again changes nothing.
static bool stores_exactly(const rp_graph *graph, const rp_node *map)
{
    const rp_program *program = &map->program;
    rp_op last = program->step_count ? program->steps[program->step_count - 1].op : RP_OP_MOVE;
    switch (rp_graph_value(graph, &map->output)->dtype) {
    case RP_FLOAT32: return program->domain == RP_DOMAIN_FLOAT32;
    case RP_FLOAT64: return program->domain == RP_DOMAIN_FLOAT64;
    case RP_INT64: return program->domain == RP_DOMAIN_INTEGER;
    default:
        return last == RP_OP_EQUAL || last == RP_OP_LESS || last == RP_OP_LESS_EQUAL ||
               last == RP_OP_NOT;
    }
}

// Adds a map's inputs, but for `skipped`, to those of `merged`, and says where each one went.
static bool merge_inputs(rp_node *merged, const rp_node *map, int skipped, int *out_places)
{
    for (int i = 0; i < RP_PROGRAM_MAX_INPUTS; i++) {
        out_places[i] = i == skipped ? -1 : 0;
        if (i == skipped || !map->inputs[i].value)
            continue;
        int *place = &out_places[i];
        while (merged->inputs[*place].value &&
               !rp_view_equal(&merged->inputs[*place], &map->inputs[i]))
            ++*place;
        if (*place == RP_PROGRAM_MAX_INPUTS)
            return false;
        merged->inputs[*place] = map->inputs[i];
    }
    return true;
}

// A logical negation is the same in every domain, so a map that only negates can join any other.
static bool only_negates(const rp_graph *graph, const rp_node *map)
{
    return map->program.step_count == 1 && map->program.steps[0].op == RP_OP_NOT &&
           map->inputs[0].value && rp_graph_value(graph, &map->inputs[0])->dtype == RP_BOOL;
}

static bool fuse_two_maps(const rp_graph *graph, const rp_node *writer, const rp_node *reader,
                          int input, rp_node *out_merged)
{
    rp_node inner = *writer;
    rp_node outer = *reader;
    if (only_negates(graph, reader))
        outer.program.domain = inner.program.domain;
    else if (!only_negates(graph, writer) && inner.program.domain != outer.program.domain)
        return false;
    if (!follow_map(&inner, &writer->output, &reader->inputs[input])) {
        inner = *writer;
        if (!follow_map(&outer, &reader->inputs[input], &writer->output))
            return false;
    }

    *out_merged = (rp_node){RP_PRIMITIVE_MAP, reader->origin ? reader->origin : writer->origin,
                            .output = outer.output};
    int inner_places[RP_PROGRAM_MAX_INPUTS];
    int outer_places[RP_PROGRAM_MAX_INPUTS];
    return merge_inputs(out_merged, &inner, -1, inner_places) &&
           merge_inputs(out_merged, &outer, input, outer_places) &&
           rp_program_compose(&inner.program, inner_places, &outer.program, outer_places,
                              &out_merged->program);
}

bool rp_fuse_maps(rp_rewriter *rewriter, rp_node *node)
{
    for (int i = 0; node->primitive == RP_PRIMITIVE_MAP && i < RP_PROGRAM_MAX_INPUTS; i++) {
        rp_node *writer = rp_rewrite_private_writer(rewriter, &node->inputs[i]);
        rp_node merged;
        if (writer && writer->primitive == RP_PRIMITIVE_MAP &&
            stores_exactly(rewriter->graph, writer) &&
            fuse_two_maps(rewriter->graph, writer, node, i, &merged)) {
            rp_rewrite_merge(rewriter, writer, node, &merged);
            return true;
        }
    }
    return false;
}

static bool is_float_row(const rp_graph *graph, const rp_view *view)
{
    return rp_rewrite_is_float(graph, view) && rp_view_is_unit_stride(view, 3);
}

static bool attach_epilogue(const rp_graph *graph, const rp_node *product, const rp_node *reader,
                            int input, rp_node *out_merged)
{
    rp_node map = *reader;
    if (product->program.step_count || product->inputs[RP_PRODUCT_ADDEND].value ||
        !is_float_row(graph, &product->output) ||
        !follow_map(&map, &reader->inputs[input], &product->output) ||
        !is_float_row(graph, &map.output))
        return false;

    *out_merged = *product;
    out_merged->output = map.output;
    const rp_view *addend = &map.inputs[input == 0];
    if (addend->value && !is_float_row(graph, addend))
        return false;
    out_merged->inputs[RP_PRODUCT_ADDEND] = *addend;
    return rp_rewrite_chain(&product->program, &map.program, input, &out_merged->program);
}

// A tall matmul has one axis of rows, where the map may have two that it orders otherwise for its
// other operands: a residual that is [batch, time] to a product that is [time, batch], say.
static bool attach_to_split_rows(const rp_graph *graph, const rp_node *product,
                                 const rp_node *reader, int input, rp_node *out_merged)
{
    const rp_view *read = &reader->inputs[input];
    const int64_t *dims = product->output.shape.dims;
    if (product->primitive != RP_PRIMITIVE_MATMUL || dims[0] * dims[1] > 1)
        return false;
    for (int axis = 0; axis < read->shape.rank; axis++) {
        int64_t inner = read->strides[axis] / dims[3];
        if (inner <= 1 || dims[2] % inner != 0)
            continue;
        rp_node split = *product;
        rp_view *in = &split.inputs[RP_PRODUCT_INPUT], *weights = &split.inputs[RP_PRODUCT_WEIGHTS];
        weights->shape.dims[1] = dims[2] / inner;
        weights->strides[1] = 0;
        if (rp_view_reshape(in, &RP_SHAPE(1, dims[2] / inner, inner, in->shape.dims[3]), in) &&
            rp_view_reshape(&split.output, &RP_SHAPE(1, dims[2] / inner, inner, dims[3]),
                            &split.output) &&
            attach_epilogue(graph, &split, reader, input, out_merged))
            return true;
    }
    return false;
}

bool rp_fuse_epilogue(rp_rewriter *rewriter, rp_node *node)
{
    if (node->primitive != RP_PRIMITIVE_MAP || node->program.domain != RP_DOMAIN_FLOAT32 ||
        node->inputs[2].value)
        return false;

    // If two products feed the map, the one on the longer path takes it, so that the other need not
    // wait.
    rp_node *writers[] = {rp_rewrite_private_writer(rewriter, &node->inputs[0]),
                          rp_rewrite_private_writer(rewriter, &node->inputs[1])};
    const rp_value_use *uses = rewriter->uses;
    int later = writers[0] && writers[1] &&
                uses[node->inputs[1].value].depth >= uses[node->inputs[0].value].depth;
    for (int i = 0; i < 2; i++) {
        rp_node *writer = writers[i ^ later];
        rp_node merged;
        if (writer && rp_node_is_product(writer) &&
            (attach_epilogue(rewriter->graph, writer, node, i ^ later, &merged) ||
             attach_to_split_rows(rewriter->graph, writer, node, i ^ later, &merged))) {
            rp_rewrite_merge(rewriter, writer, node, &merged);
            return true;
        }
    }
    return false;
}
