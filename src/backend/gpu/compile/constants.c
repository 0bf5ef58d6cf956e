#include "backend/gpu/compile/constants.h"

#include <math.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "base/dtype.h"
#include "base/numbers.h"

// One group of packed weights.
typedef struct packing {
    rp_weights weights;
    bool is_quantised;
    rp_dtype dtype;
    int64_t columns, padded_columns;
    int64_t header_words;
    rp_gpu_fragment_order order;
    int64_t padded_depth;
} packing;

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
    return p;
}

static int64_t group_bytes(const packing *p)
{
    return p->header_words * (int64_t)sizeof(uint32_t) +
           p->padded_columns * p->padded_depth * (int64_t)rp_dtype_size(p->dtype);
}

rp_view rp_gpu_job_add_packed(rp_gpu_job *job, rp_gpu_extra *packed)
{
    packing p = packing_of(job->graph, packed);
    int64_t count = packed->groups * group_bytes(&p) / (int64_t)rp_dtype_size(p.dtype);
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

// `spare` has room for a panel of floats. Quantised weights less their zero are exact as halves.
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
            // A weight that overflows is marked as an activation would be: see overflow.h.
            ((uint16_t *)panel)[i] = rp_float_to_half(fabsf(weight) > LARGEST_HALF ? NAN : weight);
        }
    }
    if (p->order.fragments)
        rp_gpu_order_fragments(p->order, panel, p->weights.depth);
}

static void pack_group(const packing *p, int64_t group, void *spare, char *out)
{
    pack_header(p, group * p->columns, out);
    out += p->header_words * (int64_t)sizeof(uint32_t);
    for (int64_t column = 0; column < p->columns; column += PANEL_COLUMNS)
        pack_panel(p, group * p->columns + column, RP_MIN(p->columns - column, PANEL_COLUMNS),
                   spare, out + column * p->padded_depth * (int64_t)rp_dtype_size(p->dtype));
}

static rp_status upload(rp_gpu_backend *gpu, rp_hash key, const void *data, size_t size,
                        rp_tensor **out_tensor)
{
    rp_tensor *tensor;
    RP_TRY(rp_gpu_allocate(gpu, RP_MEMORY_DEVICE, size, &tensor));
    rp_status status = rp_tensor_write(tensor, 0, data, size);
    if (status == RP_OK)
        status =
            rp_weight_cache_publish(gpu->base.weights, key, tensor, rp_tensor_byte_size(tensor));
    if (status != RP_OK) {
        rp_tensor_release(tensor);
        return status;
    }
    *out_tensor = tensor;
    return RP_OK;
}

// If this gives no tensor, the caller uploads one, and passes the result through end_claim().
static rp_status find_or_claim(rp_gpu_backend *gpu, rp_hash key, rp_tensor **out_tensor)
{
    void *object;
    rp_status status = rp_weight_cache_acquire(gpu->base.weights, key, &object);
    *out_tensor = object;
    return status;
}

static rp_status end_claim(rp_gpu_backend *gpu, rp_hash key, rp_status status)
{
    if (status != RP_OK)
        rp_weight_cache_abandon(gpu->base.weights, key);
    return status;
}

rp_status rp_gpu_constant_acquire(rp_gpu_backend *gpu, const rp_value *constant,
                                  rp_tensor **out_tensor)
{
    rp_hash key = {0};
    rp_value_hash(constant, &key);
    RP_TRY(find_or_claim(gpu, key, out_tensor));
    if (*out_tensor)
        return RP_OK;
    return end_claim(gpu, key,
                     upload(gpu, key, constant->data, rp_value_byte_size(constant), out_tensor));
}

static rp_status upload_packed(rp_gpu_backend *gpu, rp_hash key, const rp_graph *graph,
                               const rp_gpu_extra *packed, rp_tensor **out_tensor)
{
    packing p = packing_of(graph, packed);
    char *bytes = rp_alloc(packed->groups, group_bytes(&p));
    void *spare = rp_alloc(p.weights.depth * PANEL_COLUMNS, sizeof(float));
    rp_status status = RP_ERROR_MEMORY;
    if (bytes && spare) {
        for (int64_t group = 0; group < packed->groups; group++)
            pack_group(&p, group, spare, bytes + group * group_bytes(&p));
        status = upload(gpu, key, bytes, packed->groups * group_bytes(&p), out_tensor);
    }
    rp_free(spare);
    rp_free(bytes);
    return status;
}

static rp_status upload_transformed(rp_gpu_backend *gpu, rp_hash key, const rp_graph *graph,
                                    rp_gpu_extra packed, rp_tensor **out_tensor)
{
    float *weights;
    RP_TRY(rp_gpu_transform_weights(graph, &packed.product, &packed.transform, &weights));
    rp_gpu_point_products products;
    rp_gpu_describe_products(&packed.transform, (const int64_t[]){1, 1, 1}, &products);
    products.values[RP_GPU_WEIGHT_POINTS].data = weights;
    packed.product = products.node;
    rp_status status = upload_packed(gpu, key, &products.graph, &packed, out_tensor);
    rp_free(weights);
    return status;
}

rp_status rp_gpu_packed_acquire(rp_gpu_backend *gpu, const rp_graph *graph,
                                const rp_gpu_extra *packed, rp_tensor **out_tensor)
{
    packing p = packing_of(graph, packed);
    rp_hash key = rp_weights_key(&p.weights, rp_dtype_name(p.dtype));
    rp_hash_number(&key, packed->groups);
    rp_hash_number(&key, packed->order.padded_channels);
    rp_hash_number(&key, packed->order.fragments ? 1 + packed->order.is_streamed : 0);
    rp_hash_bytes(&key, &packed->transform, sizeof packed->transform);
    RP_TRY(find_or_claim(gpu, key, out_tensor));
    if (*out_tensor)
        return RP_OK;
    return end_claim(gpu, key,
                     packed->transform.parts
                         ? upload_transformed(gpu, key, graph, *packed, out_tensor)
                         : upload_packed(gpu, key, graph, packed, out_tensor));
}

void rp_gpu_constant_release(rp_gpu_backend *gpu, rp_tensor *tensor)
{
    if (rp_weight_cache_release(gpu->base.weights, tensor))
        rp_tensor_release(tensor);
}
