#include "backend/gpu/algorithms/support/transform.h"

#include "base/numbers.h"

static bool is_plain(const rp_window *window)
{
    return window->stride[0] * window->stride[1] * window->dilation[0] * window->dilation[1] == 1;
}

static void plan_bundles(const rp_node *conv, rp_gpu_transform *t)
{
    int64_t channels = conv->inputs[RP_PRODUCT_INPUT].shape.dims[3];
    int64_t columns = conv->output.shape.dims[3];
    t->bundles = conv->conv.groups;
    while (t->bundles > 1 && (channels / t->bundles | columns / t->bundles) % 4 != 0)
        t->bundles = t->bundles % 2 == 0 ? t->bundles / 2 : 1;
    t->channels = RP_ROUND_UP(channels / t->bundles, 4);
    t->columns = RP_ROUND_UP(columns / t->bundles, 4);
}

bool rp_gpu_plan_winograd(const rp_node *conv, int64_t hop, rp_gpu_transform *out_transform)
{
    const rp_window *window = &conv->conv.window;
    *out_transform =
        (rp_gpu_transform){1, {hop + 2, hop + 2}, {hop, hop}, {hop + 2, hop + 2}, {1, 1}};
    plan_bundles(conv, out_transform);
    return window->size[0] == 3 && window->size[1] == 3 && is_plain(window);
}

bool rp_gpu_plan_fft(const rp_node *conv, int64_t length, rp_gpu_transform *out_transform)
{
    const rp_window *window = &conv->conv.window;
    rp_gpu_transform t = {2, {window->size[0] > 1 ? length : 1, length}};
    for (int i = 0; i < 2; i++) {
        t.hop[i] = t.length[i] - window->size[i] + 1;
        t.blocks[i] = 1;
        if (3 * t.hop[i] < t.length[i]) {
            t.hop[i] = length / 2;
            t.blocks[i] = RP_DIV_UP(window->size[i], t.hop[i]);
        }
    }
    // Only half of a real row's spectrum is kept, since the other half mirrors it.
    t.points[0] = t.length[0];
    t.points[1] = length / 2 + 1;
    plan_bundles(conv, &t);
    *out_transform = t;
    return window->size[0] * window->size[1] >= 9 && is_plain(window);
}

int64_t rp_gpu_tile_floats(const rp_gpu_transform *transform, int64_t channels)
{
    return transform->points[0] * transform->points[1] * transform->bundles * transform->parts *
           channels;
}

rp_shape rp_gpu_point_filters(const rp_gpu_transform *transform)
{
    const rp_gpu_transform *t = transform;
    return RP_SHAPE(rp_gpu_tile_floats(t, t->columns), t->blocks[0], t->blocks[1],
                    t->parts * t->channels);
}

static rp_view add_value(rp_gpu_point_products *products, rp_value_id id, rp_shape shape)
{
    products->values[id] = (rp_value){RP_FLOAT32, rp_shape_count(&shape)};
    return rp_view_dense(id, &shape);
}

void rp_gpu_describe_products(const rp_gpu_transform *transform, const int64_t *tiles,
                              rp_gpu_point_products *out_products)
{
    const rp_gpu_transform *t = transform;
    rp_node *node = &out_products->node;
    *out_products = (rp_gpu_point_products){
        .node = {RP_PRIMITIVE_CONV, .program = {RP_DOMAIN_FLOAT32}},
        .graph = {out_products->values, RP_GPU_POINT_VALUES, .nodes = node, 1},
    };
    node->conv = (rp_conv_params){{{t->blocks[0], t->blocks[1]}, {1, 1}, {1, 1}},
                                  t->points[0] * t->points[1] * t->bundles};
    node->inputs[RP_PRODUCT_INPUT] =
        add_value(out_products, RP_GPU_INPUT_POINTS,
                  RP_SHAPE(tiles[0], tiles[1] + t->blocks[0] - 1, tiles[2] + t->blocks[1] - 1,
                           rp_gpu_tile_floats(t, t->channels)));
    node->inputs[RP_PRODUCT_WEIGHTS] =
        add_value(out_products, RP_GPU_WEIGHT_POINTS, rp_gpu_point_filters(t));
    node->output =
        add_value(out_products, RP_GPU_OUTPUT_POINTS,
                  RP_SHAPE(tiles[0], tiles[1], tiles[2], rp_gpu_tile_floats(t, t->columns)));
    out_products->values[RP_GPU_WEIGHT_POINTS].data = transform;
}
