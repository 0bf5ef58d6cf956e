#include "backend/gpu/algorithms/support/packing.h"

#include <math.h>

#include "backend/weights/weights.h"
#include "base/dtype.h"
#include "base/numbers.h"

// The layout of one group of packed weights.
typedef struct packing {
    rp_weights weights;
    bool is_quantised;
    rp_dtype dtype;
    int64_t columns, padded_columns;
    int64_t header_words;
    rp_gpu_fragment_order order;
    int64_t padded_depth;
    // Bytes are packed as unsigned numbers, so this is added to a signed weight and its zero point.
    int32_t weight_bias;
    uint32_t input_zero; // This is made unsigned in the same way.
} packing;

static int32_t unsigned_bias(const rp_graph *graph, const rp_view *view)
{
    return rp_graph_value(graph, view)->dtype == RP_INT8 ? -INT8_MIN : 0;
}

static packing packing_of(const rp_graph *graph, const rp_gpu_extra *packed)
{
    packing p = {.is_quantised = rp_node_is_quantised(graph, &packed->product),
                 .dtype = packed->dtype};
    rp_weights_of(graph, &packed->product, &p.weights);
    p.columns = p.weights.channels / packed->groups;
    p.padded_columns = RP_ROUND_UP(p.columns, PANEL_COLUMNS);
    p.header_words = p.padded_columns * (p.is_quantised ? QUANTISED_HEADER_ROWS : 1);
    p.order = packed->order;
    p.padded_depth = rp_gpu_ordered_depth(p.order, p.weights.depth);
    const rp_view *operands = packed->product.inputs;
    p.weight_bias = unsigned_bias(graph, &operands[RP_PRODUCT_WEIGHTS]);
    p.input_zero = (uint32_t)(packed->product.quantised.input_zero +
                              unsigned_bias(graph, &operands[RP_PRODUCT_INPUT]));
    return p;
}

static int64_t group_bytes(const packing *p)
{
    return p->header_words * (int64_t)sizeof(uint32_t) +
           p->padded_columns * p->padded_depth * (int64_t)rp_dtype_size(p->dtype);
}

// Halves have the layout WEIGHTS_PACKED, which more kernels read.
bool rp_gpu_coded_layout(const rp_graph *graph, const rp_node *node, rp_narrow_layout *out_layout)
{
    return rp_narrow_layout_of(graph, node, PANEL_COLUMNS, out_layout) && out_layout->bits < 16;
}

static int64_t packed_bytes(const rp_graph *graph, const rp_gpu_extra *packed)
{
    rp_narrow_layout layout;
    if (rp_gpu_coded_layout(graph, &packed->product, &layout))
        return (int64_t)layout.panels * (int64_t)layout.panel_size;
    packing p = packing_of(graph, packed);
    return packed->groups * group_bytes(&p);
}

rp_view rp_gpu_job_add_packed(rp_gpu_job *job, rp_gpu_extra *packed)
{
    int64_t count = packed_bytes(job->graph, packed) / (int64_t)rp_dtype_size(packed->dtype);
    packed->role = RP_GPU_PACKED;
    return rp_gpu_job_add_extra(job, packed, RP_SHAPE(count));
}

static void pack_header(const packing *p, int64_t first, void *header)
{
    bool is_fixed_point = p->weights.node->quantised.rounding != RP_ROUNDING_FLOAT;
    int32_t *integers = header;
    float *reals = header;
    for (int64_t c = 0; c < p->columns; c++) {
        if (!p->is_quantised) {
            reals[c] = rp_weights_bias(&p->weights, first + c);
            continue;
        }
        rp_quantised_channel channel = rp_weights_quantised_channel(&p->weights, first + c);
        integers[HEADER_BIAS * p->padded_columns + c] = channel.bias;
        integers[HEADER_SHIFT * p->padded_columns + c] = channel.fixed_scale.shift;
        if (is_fixed_point)
            integers[HEADER_SCALE * p->padded_columns + c] = channel.fixed_scale.multiplier;
        else
            reals[HEADER_SCALE * p->padded_columns + c] = channel.scale;
    }
}

// `spare` has room for a panel of floats. Quantised weights are stored with their zero point
// subtracted, and are then exact as halves.
static void pack_panel(const packing *p, int64_t first, int64_t count, void *spare, void *panel)
{
    if (p->dtype == RP_FLOAT32) {
        rp_weights_read(&p->weights, first, count, panel, 1, PANEL_COLUMNS);
        return;
    }
    int32_t zeros[PANEL_COLUMNS] = {0};
    for (int64_t c = 0; p->is_quantised && c < count; c++)
        zeros[c] = rp_weights_quantised_channel(&p->weights, first + c).weight_zero;
    if (p->is_quantised)
        rp_weights_read_integers(&p->weights, first, count, spare, 1, PANEL_COLUMNS);
    else
        rp_weights_read(&p->weights, first, count, spare, 1, PANEL_COLUMNS);

    for (int64_t row = 0; row < p->weights.depth * PANEL_COLUMNS; row += PANEL_COLUMNS) {
        for (int64_t i = row; i < row + count; i++) {
            float weight = p->is_quantised ? (float)(((int16_t *)spare)[i] - zeros[i - row])
                                           : ((float *)spare)[i];
            // A weight that overflows becomes NaN, as an activation does: see compile/overflow.h.
            ((uint16_t *)panel)[i] = rp_float_to_half(fabsf(weight) > LARGEST_HALF ? NAN : weight);
        }
    }
    if (p->order.fragments)
        rp_gpu_order_fragments(p->order, panel, p->weights.depth);
}

// Packs a panel for dot products. `header` is that of the panel's first column. The kernel
// subtracts no zero point from the inputs, so each bias loses the sum that inputs at their zero
// point give.
static void pack_byte_panel(const packing *p, int64_t first, int64_t count, int16_t *spare,
                            uint32_t *header, uint8_t *panel)
{
    for (int64_t c = 0; c < count; c++) {
        int32_t zero = rp_weights_quantised_channel(&p->weights, first + c).weight_zero;
        rp_weights_read_integers(&p->weights, first + c, 1, spare, 0, 1);
        uint32_t sum = 0;
        for (int64_t k = 0; k < p->weights.depth; k++) {
            int64_t word = k / DOT_DEPTH * PANEL_COLUMNS + c;
            panel[word * DOT_DEPTH + k % DOT_DEPTH] = (uint8_t)(spare[k] + p->weight_bias);
            sum += (uint32_t)(spare[k] - zero);
        }
        header[HEADER_BIAS * p->padded_columns + c] -= p->input_zero * sum;
        header[HEADER_ZERO * p->padded_columns + c] = (uint32_t)(zero + p->weight_bias);
    }
}

static void pack_group(const packing *p, int64_t group, void *spare, char *out)
{
    pack_header(p, group * p->columns, out);
    char *panels = out + p->header_words * (int64_t)sizeof(uint32_t);
    for (int64_t column = 0; column < p->columns; column += PANEL_COLUMNS) {
        int64_t first = group * p->columns + column;
        int64_t count = RP_MIN(p->columns - column, PANEL_COLUMNS);
        void *panel = panels + column * p->padded_depth * (int64_t)rp_dtype_size(p->dtype);
        if (p->dtype == RP_UINT8)
            pack_byte_panel(p, first, count, spare, (uint32_t *)(void *)out + column, panel);
        else
            pack_panel(p, first, count, spare, panel);
    }
}

static rp_status pack_groups(const rp_graph *graph, const rp_gpu_extra *packed, void **out_bytes,
                             size_t *out_size)
{
    packing p = packing_of(graph, packed);
    void *spare = rp_alloc(p.weights.depth * PANEL_COLUMNS, sizeof(float));
    char *bytes = spare ? rp_alloc(packed->groups, group_bytes(&p)) : NULL;
    for (int64_t group = 0; bytes && group < packed->groups; group++)
        pack_group(&p, group, spare, bytes + group * group_bytes(&p));
    rp_free(spare);
    *out_bytes = bytes;
    *out_size = packed->groups * group_bytes(&p);
    return bytes ? RP_OK : RP_ERROR_MEMORY;
}

static rp_status pack_codes(const rp_graph *graph, const rp_node *node,
                            const rp_narrow_layout *layout, void **out_bytes, size_t *out_size)
{
    rp_narrow_packer packer;
    RP_TRY(rp_narrow_begin(graph, node, layout, &packer));
    uint8_t *panels = *out_bytes = rp_alloc(layout->panels, layout->panel_size);
    for (size_t panel = 0; panels && panel < layout->panels; panel++)
        rp_narrow_pack(&packer, panel, panels);
    rp_narrow_end(&packer);
    *out_size = layout->panels * layout->panel_size;
    return panels ? RP_OK : RP_ERROR_MEMORY;
}

rp_status rp_gpu_pack_weights(const rp_graph *graph, const rp_gpu_extra *packed, void **out_bytes,
                              size_t *out_size)
{
    rp_narrow_layout layout;
    if (rp_gpu_coded_layout(graph, &packed->product, &layout))
        return pack_codes(graph, &packed->product, &layout, out_bytes, out_size);
    if (!packed->transform.parts)
        return pack_groups(graph, packed, out_bytes, out_size);

    float *weights;
    RP_TRY(rp_gpu_transform_weights(graph, &packed->product, &packed->transform, &weights));
    rp_gpu_point_products products;
    rp_gpu_describe_products(&packed->transform, (const int64_t[]){1, 1, 1}, &products);
    products.values[RP_GPU_WEIGHT_POINTS].data = weights;
    rp_gpu_extra transformed = *packed;
    transformed.product = products.node;
    rp_status status = pack_groups(&products.graph, &transformed, out_bytes, out_size);
    rp_free(weights);
    return status;
}
