#include "support/random_graph.h"

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/sample.h"
#include "support/generator.h"

static rp_dtype some_number_dtype(generator *g)
{
    if (g->types == TYPES_FLOAT32)
        return RP_FLOAT32;
    return one_in(g, 2) ? RP_INT32 : RP_INT64;
}

static void make_map(generator *g)
{
    rp_shape shape = some_shape(g);
    int count = (int)between(g, 1, RP_PROGRAM_MAX_INPUTS);
    rp_dtype result = some_dtype(g);
    rp_domain domain = rp_dtype_is_float(result) ? RP_DOMAIN_FLOAT32 : RP_DOMAIN_INTEGER;
    for (int i = 0; i < count; i++) {
        rp_dtype dtype = some_dtype(g);
        if (domain == RP_DOMAIN_INTEGER && rp_dtype_is_float(dtype))
            dtype = RP_INT32;
        g->node.inputs[i] = add_input(g, dtype, shape);
    }
    g->node.program = some_program(g, domain, count);
    g->node.output = add_operand(g, result, shape, WRITTEN);
}

static void make_copy(generator *g)
{
    rp_shape shape = some_shape(g);
    rp_dtype dtype = some_dtype(g);
    g->node.inputs[0] = add_input(g, dtype, shape);
    g->node.output = add_operand(g, dtype, shape, WRITTEN);
}

// Adds the input of a primitive that works along an axis, and returns its shape.
static rp_shape add_lines(generator *g, rp_dtype dtype)
{
    rp_shape shape = RP_SHAPE(between(g, 1, 9), some_size(g, g->extent * (one_in(g, 4) ? 8 : 1)),
                              one_in(g, 2) ? 1 : some_size(g, g->extent));
    g->node.inputs[0] = add_operand(g, dtype, shape, READ);
    return shape;
}

static void make_reduce(generator *g)
{
    rp_dtype dtype = some_number_dtype(g);
    rp_shape shape = add_lines(g, dtype);
    g->node.reduction = (rp_reduction)between(g, RP_REDUCE_SUM, RP_REDUCE_ARG_MAX);
    if (g->node.reduction == RP_REDUCE_PRODUCT)
        g->node.inputs[0].shape.dims[1] = RP_MIN(shape.dims[1], 3);
    shape.dims[1] = 1;
    g->node.output =
        add_operand(g, g->node.reduction > RP_REDUCE_MAX ? RP_INT64 : dtype, shape, WRITTEN);
}

static void make_scan(generator *g)
{
    rp_dtype dtype = some_number_dtype(g);
    rp_shape shape = add_lines(g, dtype);
    g->node.reduction = shape.dims[1] < 4 ? RP_REDUCE_PRODUCT : RP_REDUCE_SUM;
    g->node.output = add_operand(g, dtype, shape, WRITTEN);
}

static void make_sort(generator *g)
{
    rp_shape shape = add_lines(g, some_number_dtype(g));
    shape.dims[1] = one_in(g, 2) ? shape.dims[1] : between(g, 1, shape.dims[1]);
    g->node.descending = one_in(g, 2);
    g->node.output = add_operand(g, RP_INT64, shape, WRITTEN);
}

static void make_resample(generator *g)
{
    rp_shape shape = add_lines(g, RP_FLOAT32);
    rp_shape table = RP_SHAPE(some_size(g, g->extent), between(g, 1, 4));
    g->node.inputs[1] = add_operand(g, RP_INT32, table, CONSTANT);
    g->node.inputs[2] = add_operand(g, RP_FLOAT32, table, CONSTANT);
    for (int64_t i = 0; i < rp_shape_count(&table); i++)
        rp_store_integer(RP_INT32, data_of(g, &g->node.inputs[1]), i,
                         between(g, 0, shape.dims[1] - 1));
    shape.dims[1] = table.dims[0];
    g->node.output = add_operand(g, RP_FLOAT32, shape, WRITTEN);
}

// The chroma must lie in the pixels' value, so it is some of their own samples.
static void make_sample(generator *g)
{
    static const int64_t counts[] = {1, 3, 4};
    rp_view *inputs = g->node.inputs;
    rp_dtype dtype = one_in(g, 4) ? RP_UINT16 : RP_UINT8;
    int64_t height = between(g, 1, 24), width = between(g, 1, 24);
    rp_view pixels = add_operand(g, dtype, RP_SHAPE(height, width, counts[between(g, 0, 2)]), READ);
    if (pixels.shape.dims[2] > 1 && one_in(g, 2)) {
        rp_view chroma = rp_view_slice(&pixels, 2, 1, 2, 1);
        for (int axis = one_in(g, 2); axis < 2; axis++)
            chroma = rp_view_slice(&chroma, axis, 0, RP_DIV_UP(chroma.shape.dims[axis], 2), 2);
        inputs[RP_SAMPLE_CHROMA] = chroma;
        pixels.shape.dims[2] = 1;
    }
    inputs[RP_SAMPLE_PIXELS] = pixels;

    inputs[RP_SAMPLE_CROP] = add_operand(g, RP_FLOAT32, RP_SHAPE(4), CONSTANT | ALIGNED);
    float *box = data_of(g, &inputs[RP_SAMPLE_CROP]);
    for (int i = 0; i < 2; i++) {
        int64_t side = i ? height : width;
        box[i] = (float)between(g, -8, 2 * side) / 4;
        box[i + 2] = box[i] + (float)between(g, 1, 5 * side) / 4;
    }
    int64_t channels = counts[between(g, 0, 2)];
    rp_shape table = RP_SHAPE(channels, sizeof(rp_sample_channel) / sizeof(float));
    inputs[RP_SAMPLE_CHANNELS] = add_operand(g, RP_FLOAT32, table, CONSTANT | ALIGNED);

    float widest = one_in(g, 2) ? 1 : (float)between(g, 4, 40) / 4;
    g->node.sample = (rp_sample_params){
        .fit = (rp_fit)between(g, RP_FIT_STRETCH, RP_FIT_CROP),
        .reversed_axes = (uint32_t)between(g, 0, 3),
        .widest = {widest, widest},
        .black = 16,
        .gain = dtype == RP_UINT16 ? 0.5F : 1.2F,
        .red_by_v = 1.6F,
        .green_by_u = -0.4F,
        .green_by_v = -0.8F,
        .blue_by_u = 2,
    };
    rp_shape shape = RP_SHAPE(between(g, 1, 12), some_size(g, g->extent), channels);
    g->node.output = add_operand(g, RP_FLOAT32, shape, WRITTEN);
}

static void make_normalise(generator *g)
{
    rp_shape shape = add_lines(g, RP_FLOAT32);
    g->node.normalise.kind = (rp_normalisation)between(g, RP_NORMALISE_SOFTMAX, RP_NORMALISE_RMS);
    g->node.normalise.epsilon = 1e-2F;
    bool is_affine = g->node.normalise.kind >= RP_NORMALISE_STANDARD && one_in(g, 2);
    for (int i = 1; is_affine && i <= 2; i++)
        g->node.inputs[i] =
            add_operand(g, RP_FLOAT32, RP_SHAPE(shape.dims[1]), one_in(g, 4) ? DENSE : CONSTANT);
    g->node.output = add_operand(g, RP_FLOAT32, shape, WRITTEN);
}

// Adds the indices of a gather or scatter, and returns the view of what they index.
static rp_view add_indexed(generator *g, rp_dtype dtype, unsigned freedom)
{
    rp_shape shape = some_shape(g);
    shape = shape.rank ? shape : RP_SHAPE(5);
    rp_view *indices = &g->node.inputs[1];
    *indices = add_input(g, one_in(g, 2) ? RP_INT32 : RP_INT64, shape);

    int axis = (int)between(g, 0, shape.rank - 1);
    shape.dims[axis] = between(g, 1, 7);
    rp_view indexed = add_operand(g, dtype, shape, freedom);
    g->node.index = (rp_index_params){shape.dims[axis], indexed.strides[axis]};
    indexed.shape = indices->shape;
    indexed.strides[axis] = 0;

    const rp_value *value = rp_graph_value(g->graph, indices);
    if (value->data)
        random_fill(g->source, value->dtype, data_of(g, indices), value->count, shape.dims[axis]);
    return indexed;
}

static void make_gather(generator *g)
{
    rp_dtype dtype = some_dtype(g);
    g->node.inputs[0] = add_indexed(g, dtype, READ | (one_in(g, 2) ? CONSTANT : 0));
    g->node.output = add_operand(g, dtype, g->node.inputs[0].shape, WRITTEN);
}

static void make_scatter(generator *g)
{
    static const rp_reduction combiners[] = {RP_REDUCE_LAST, RP_REDUCE_SUM, RP_REDUCE_MIN,
                                             RP_REDUCE_MAX};
    rp_dtype dtype = some_number_dtype(g);
    g->node.output = add_indexed(g, dtype, DENSE);
    g->node.index.combine = combiners[between(g, 0, RP_COUNT_OF(combiners) - 1)];
    g->node.inputs[0] = add_input(g, dtype, g->node.output.shape);
}

void random_node_graph(random_source *source, rp_primitive primitive, node_types types,
                       int64_t extent, rp_graph *out_graph)
{
    static void (*const makers[])(generator *) = {
        [RP_PRIMITIVE_MAP] = make_map,
        [RP_PRIMITIVE_COPY] = make_copy,
        [RP_PRIMITIVE_REDUCE] = make_reduce,
        [RP_PRIMITIVE_SCAN] = make_scan,
        [RP_PRIMITIVE_GATHER] = make_gather,
        [RP_PRIMITIVE_SCATTER] = make_scatter,
        [RP_PRIMITIVE_SORT] = make_sort,
        [RP_PRIMITIVE_MATMUL] = make_matmul,
        [RP_PRIMITIVE_CONV] = make_conv,
        [RP_PRIMITIVE_POOL] = make_pool,
        [RP_PRIMITIVE_RESAMPLE] = make_resample,
        [RP_PRIMITIVE_NORMALISE] = make_normalise,
        [RP_PRIMITIVE_ATTENTION] = make_attention,
        [RP_PRIMITIVE_ROTATE] = make_rotate,
        [RP_PRIMITIVE_SQUEEZE_EXCITE] = make_excite,
        [RP_PRIMITIVE_RECURRENT] = make_recurrent,
        [RP_PRIMITIVE_DYNAMIC_MATMUL] = make_dynamic_matmul,
        [RP_PRIMITIVE_SAMPLE] = make_sample,
    };

    *out_graph = (rp_graph){0};
    generator g = {source, out_graph, {.primitive = primitive}, types, extent};
    makers[primitive](&g);
    assert_ok(rp_graph_add_node(out_graph, &g.node));
    assert_ok(rp_value_list_add(&out_graph->outputs, g.node.output.value));
}

static void scramble_view(random_source *source, rp_view *view)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dims[axis] == 1)
            view->strides[axis] = random_integer(source, -2, 40);
}

void scramble_unused_strides(random_source *source, rp_graph *graph)
{
    for (rp_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        scramble_view(source, &node->output);
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            scramble_view(source, &node->inputs[i]);
    }
}
