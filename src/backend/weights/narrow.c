#include "backend/weights/narrow.h"

#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"

static bool has_half_weights(const rp_graph *graph, const rp_node *node)
{
    const rp_view *weights = &node->inputs[RP_PRODUCT_WEIGHTS];
    const int64_t *dims = weights->shape.dims;
    return node->primitive == RP_PRIMITIVE_MATMUL &&
           rp_graph_value(graph, weights)->dtype == RP_FLOAT16 &&
           rp_node_has_shared_weights(graph, node) && dims[3] >= RP_FEWEST_NARROW_CHANNELS &&
           dims[2] * dims[3] >= RP_FEWEST_NARROW_WEIGHTS;
}

static size_t zero_size_of(const rp_coded_recipe *coded)
{
    const rp_view *zeros = &coded->matrix.zeros;
    rp_dtype dtype = coded->values[zeros->value].dtype;
    if (!zeros->value || (!rp_dtype_is_float(dtype) && rp_view_distinct(zeros).shape.dims[1] == 1))
        return 0;
    return dtype == coded->values[coded->matrix.codes.value].dtype ? 1 : sizeof(float);
}

bool rp_narrow_layout_of(const rp_graph *graph, const rp_node *node, size_t width,
                         rp_narrow_layout *out_layout)
{
    const int64_t *dims = node->inputs[RP_PRODUCT_WEIGHTS].shape.dims;
    rp_narrow_layout l = {16, 0, width, RP_DIV_UP((size_t)dims[3], width), (size_t)dims[2]};
    l.block_depth = RP_ROUND_UP(l.depth, RP_NARROW_RUN);
    rp_coded_recipe coded;
    if (rp_node_has_coded_weights(graph, node, &coded)) {
        l.bits = coded.matrix.bits <= 4 ? 4 : 8;
        l.zero_size = zero_size_of(&coded);
        l.allows_byte_inputs = coded.matrix.allows_byte_inputs && !node->needs_exact_sums;
        if (coded.matrix.block[1] < dims[2])
            l.block_depth = (size_t)coded.matrix.block[1];
    } else if (!has_half_weights(graph, node)) {
        return false;
    }
    l.blocks = RP_DIV_UP(l.depth, l.block_depth);
    l.block_size = width * (sizeof(float) + l.zero_size + l.block_depth / 8 * l.bits);
    l.panel_size = width * RP_NARROW_HEADER_ROWS * sizeof(float) + l.blocks * l.block_size;
    *out_layout = l;
    return true;
}

rp_status rp_narrow_begin(const rp_graph *graph, const rp_node *node,
                          const rp_narrow_layout *layout, rp_narrow_packer *out_packer)
{
    rp_narrow_packer *p = out_packer;
    *p = (rp_narrow_packer){*layout};
    rp_weights_of(graph, node, &p->weights);
    if (!rp_node_has_coded_weights(graph, node, &p->coded))
        return RP_OK;

    // Codes that the model has several to a byte are read from there.
    rp_coded_matrix *m = &p->coded.matrix;
    rp_value *bytes = &p->coded.values[m->codes.value], codes = *bytes;
    int64_t start, first, end;
    p->is_signed = codes.dtype == RP_INT8;
    p->field_bits = rp_constant_packed_bytes(&codes, bytes, &start);
    int per_byte = 8 / p->field_bits;
    m->codes.offset += start * per_byte;
    rp_view_span(&m->codes, &first, &end);
    rp_view span = {m->codes.value,
                    first / per_byte,
                    RP_SHAPE(RP_DIV_UP(end, per_byte) - first / per_byte),
                    {1}};
    rp_graph recipe = rp_coded_graph(&p->coded);
    return rp_loan_begin(&recipe, (const rp_view[]){span, m->scales, m->zeros}, 3, &p->loan);
}

void rp_narrow_end(rp_narrow_packer *packer)
{
    rp_loan_end(&packer->loan);
}

// Gives what is added to signed codes and their zero points to make them unsigned.
static unsigned shift_of(const rp_narrow_packer *p)
{
    return p->is_signed ? 1U << (p->layout.bits - 1) : 0;
}

static float number_at(const rp_narrow_packer *p, const rp_view *numbers, size_t channel,
                       size_t block)
{
    if (!numbers->value)
        return 0;
    const rp_value *value = &p->coded.values[numbers->value];
    int64_t row = (int64_t)channel / p->coded.matrix.block[0];
    return (float)rp_load_real(value->dtype, value->data,
                               numbers->offset + row * numbers->strides[0] +
                                   (int64_t)block * numbers->strides[1]);
}

// Reorders eight 4-bit codes from the order of their steps to that of rp_narrow_shift().
static uint32_t interleave(uint32_t word)
{
    uint32_t moved = (word ^ word >> 8) & 0x0000ff00;
    word ^= moved ^ moved << 8;
    moved = (word ^ word >> 4) & 0x00f000f0;
    return word ^ moved ^ moved << 4;
}

// Returns the word that has a channel's codes from step `k` on.
static uint32_t word_at(const rp_narrow_packer *p, size_t channel, size_t k)
{
    const rp_view *codes = &p->coded.matrix.codes;
    const uint8_t *bytes = p->coded.values[codes->value].data;
    int bits = (int)p->layout.bits;
    size_t per_word = bits == 4 ? 8 : 4, count = RP_MIN(per_word, p->layout.depth - k);
    int64_t at =
        codes->offset + (int64_t)channel * codes->strides[0] + (int64_t)k * codes->strides[1];
    uint32_t word = 0;
    if (p->field_bits == bits && codes->strides[1] == 1 && count == per_word &&
        at * bits % 8 == 0) {
        memcpy(&word, bytes + at * bits / 8, sizeof word);
        word ^= shift_of(p) * (bits == 4 ? 0x11111111 : 0x01010101);
    } else {
        unsigned sign = p->is_signed ? 1U << (p->field_bits - 1) : 0, mask = (1U << bits) - 1;
        for (size_t i = 0; i < count; i++, at += codes->strides[1]) {
            unsigned code = (rp_packed_field(bytes, p->field_bits, at) ^ sign) - sign;
            word |= ((code + shift_of(p)) & mask) << i * (size_t)bits;
        }
    }
    return bits == 4 ? interleave(word) : word;
}

static void pack_codes(const rp_narrow_packer *p, size_t first, size_t count, size_t block,
                       uint8_t *out)
{
    const rp_narrow_layout *l = &p->layout;
    uint8_t *zeros = out + l->width * sizeof(float);
    for (size_t c = 0; c < count; c++) {
        ((float *)out)[c] = number_at(p, &p->coded.matrix.scales, first + c, block);
        if (l->zero_size == 0)
            continue;
        float zero = number_at(p, &p->coded.matrix.zeros, first + c, block) + (float)shift_of(p);
        rp_store_real(l->zero_size == 1 ? RP_UINT8 : RP_FLOAT32, zeros, (int64_t)c, zero);
    }
    uint32_t *words = (uint32_t *)(zeros + l->width * l->zero_size);
    size_t end = RP_MIN((block + 1) * l->block_depth, l->depth);
    for (size_t k = block * l->block_depth; k < end; k += 32 / l->bits, words += l->width) {
        for (size_t c = 0; c < count; c++)
            words[c] = word_at(p, first + c, k);
    }
}

static void pack_halves(const rp_narrow_packer *p, size_t first, size_t count, uint8_t *out)
{
    const rp_view *view = &p->weights.node->inputs[RP_PRODUCT_WEIGHTS];
    const uint8_t *data = rp_graph_value(p->weights.graph, view)->data;
    for (size_t c = 0; c < count; c++)
        ((float *)out)[c] = rp_weights_scale(&p->weights, (int64_t)(first + c));
    uint16_t *row = (uint16_t *)(out + p->layout.width * sizeof(float));
    for (int64_t k = 0; k < p->weights.depth; k++, row += p->layout.width) {
        int64_t at = view->offset + k * view->strides[2] + (int64_t)first * view->strides[3];
        for (size_t c = 0; c < count; c++, at += view->strides[3])
            memcpy(&row[c], data + at * (int64_t)sizeof *row, sizeof *row);
    }
}

void rp_narrow_pack(const rp_narrow_packer *p, size_t panel, uint8_t *panels)
{
    const rp_narrow_layout *l = &p->layout;
    size_t first = panel * l->width, count = RP_MIN(l->width, (size_t)p->weights.channels - first);
    float *header = memset(panels + panel * l->panel_size, 0, l->panel_size);
    for (size_t c = 0; c < count; c++) {
        header[c] = rp_weights_bias(&p->weights, (int64_t)(first + c));
        header[l->width + c] =
            number_at(p, &p->coded.matrix.zeros, first + c, 0) + (float)shift_of(p);
    }
    uint8_t *blocks = (uint8_t *)(header + RP_NARROW_HEADER_ROWS * l->width);
    if (l->bits == 16)
        pack_halves(p, first, count, blocks);
    for (size_t block = 0; l->bits < 16 && block < l->blocks; block++)
        pack_codes(p, first, count, block, blocks + block * l->block_size);
}
