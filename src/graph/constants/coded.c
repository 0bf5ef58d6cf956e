#include "graph/constants/coded.h"

#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "graph/constants/recipe.h"

// The operands of dequantise(), and the parameters of both formulas.
enum {
    CODES,
    SCALES,
    ZEROS
};

enum {
    BITS,
    IS_SIGNED,
    BLOCK_ROWS,
    BLOCK_COLUMNS,
    ALLOWS_BYTE_INPUTS
};

static void unpack(const rp_graph *graph, const rp_formula *formula, void *out)
{
    const rp_view *view = formula->operands;
    const uint8_t *bytes = (const uint8_t *)rp_graph_value(graph, view)->data + view->offset;
    int bits = (int)formula->parameters[BITS];
    unsigned sign = formula->parameters[IS_SIGNED] ? 1U << (bits - 1) : 0;
    for (int64_t i = 0, count = rp_view_count(view) * (8 / bits); i < count; i++)
        ((uint8_t *)out)[i] = (uint8_t)((rp_packed_field(bytes, bits, i) ^ sign) - sign);
}

rp_status rp_constant_unpack(rp_graph *graph, const rp_view *bytes, int bits, rp_dtype dtype,
                             rp_view *out_view)
{
    rp_formula formula = {unpack, {*bytes}, {[BITS] = bits, [IS_SIGNED] = dtype == RP_INT8}};
    return rp_constant_derive(graph, &formula, dtype, RP_SHAPE(rp_view_count(bytes) * (8 / bits)),
                              out_view);
}

static float number_at(const rp_graph *graph, const rp_view *view, int64_t row, int64_t column)
{
    if (!view->value)
        return 0;
    const rp_value *value = rp_graph_value(graph, view);
    int64_t position = rp_view_locate(view, (const int64_t[]){row, column});
    return (float)rp_load_real(value->dtype, value->data, position);
}

static void dequantise(const rp_graph *graph, const rp_formula *formula, void *out)
{
    const rp_view *codes = &formula->operands[CODES];
    const rp_value *value = rp_graph_value(graph, codes);
    int sign = value->dtype == RP_INT8 ? 0x80 : 0;
    int64_t height = (int64_t)formula->parameters[BLOCK_ROWS];
    int64_t width = (int64_t)formula->parameters[BLOCK_COLUMNS], columns = codes->shape.dims[1];
    float *target = out;
    for (int64_t i = 0; i < codes->shape.dims[0]; i++) {
        const uint8_t *row = (const uint8_t *)value->data + codes->offset + i * codes->strides[0];
        for (int64_t j = 0, block = 0; j < columns; block++) {
            float scale = number_at(graph, &formula->operands[SCALES], i / height, block);
            float zero = number_at(graph, &formula->operands[ZEROS], i / height, block);
            for (int64_t end = RP_MIN(j + width, columns); j < end; j++)
                *target++ = ((float)((row[j * codes->strides[1]] ^ sign) - sign) - zero) * scale;
        }
    }
}

rp_status rp_constant_dequantise(rp_graph *graph, const rp_coded_matrix *matrix, rp_view *out_view)
{
    rp_formula formula = {
        dequantise,
        {[CODES] = matrix->codes, [SCALES] = matrix->scales, [ZEROS] = matrix->zeros},
        {
            [BITS] = matrix->bits,
            [BLOCK_ROWS] = (double)matrix->block[0],
            [BLOCK_COLUMNS] = (double)matrix->block[1],
            [ALLOWS_BYTE_INPUTS] = matrix->allows_byte_inputs,
        },
    };
    return rp_constant_derive(graph, &formula, RP_FLOAT32, matrix->codes.shape, out_view);
}

// Returns the step of a constant's recipe if that is the formula `compute`, or else NULL.
static const rp_recipe_step *step_of(const rp_value *constant,
                                     void (*compute)(const rp_graph *, const rp_formula *, void *))
{
    const rp_recipe_step *step = constant->source ? constant->source->first_step : NULL;
    return step && !step->evaluate && step->formula.compute == compute ? step : NULL;
}

int rp_constant_packed_bytes(const rp_value *constant, rp_value *out_bytes, int64_t *out_offset)
{
    const rp_recipe_step *step = step_of(constant, unpack);
    *out_bytes = step ? step->values[step->formula.operands->value] : *constant;
    *out_offset = step ? step->formula.operands->offset : 0;
    return step ? (int)step->formula.parameters[BITS] : 8;
}

// Keeps `count` rows or columns from `start` on. Returns false unless a block starts there.
static bool crop(rp_coded_matrix *m, int axis, int64_t start, int64_t count)
{
    int64_t block = m->block[axis], first = start / block;
    int64_t blocks = (start + count - 1) / block + 1 - first;
    if (start + count > m->codes.shape.dims[axis] || (start % block && blocks > 1))
        return false;
    m->codes = rp_view_slice(&m->codes, axis, start, count, 1);
    m->scales = rp_view_slice(&m->scales, axis, first, blocks, 1);
    if (m->zeros.value)
        m->zeros = rp_view_slice(&m->zeros, axis, first, blocks, 1);
    return true;
}

static void transpose(rp_coded_matrix *m)
{
    m->codes = rp_view_move_axis(&m->codes, 0, 1);
    m->scales = rp_view_move_axis(&m->scales, 0, 1);
    if (m->zeros.value)
        m->zeros = rp_view_move_axis(&m->zeros, 0, 1);
    int64_t height = m->block[0];
    m->block[0] = m->block[1];
    m->block[1] = height;
}

static bool has_stride(const rp_view *view, int axis, int64_t stride)
{
    return view->shape.dims[axis] == 1 || view->strides[axis] == stride;
}

bool rp_coded_recipe_of(const rp_graph *graph, const rp_view *view, rp_coded_recipe *out_coded)
{
    const rp_recipe_step *step = step_of(rp_graph_value(graph, view), dequantise);
    if (!step || rp_view_count(view) == 0)
        return false;
    const rp_formula *formula = &step->formula;
    rp_coded_matrix *m = &out_coded->matrix;
    *m = (rp_coded_matrix){
        formula->operands[CODES],
        formula->operands[SCALES],
        formula->operands[ZEROS],
        {(int64_t)formula->parameters[BLOCK_ROWS], (int64_t)formula->parameters[BLOCK_COLUMNS]},
        (int)formula->parameters[BITS],
        formula->parameters[ALLOWS_BYTE_INPUTS] != 0,
    };
    memcpy(out_coded->values, step->values, sizeof step->values);

    int64_t pitch = m->codes.shape.dims[1];
    int down = has_stride(view, 0, pitch) && has_stride(view, 1, 1) ? 0 : 1, across = 1 - down;
    if (!has_stride(view, down, pitch) || !has_stride(view, across, 1) ||
        !crop(m, 0, view->offset / pitch, view->shape.dims[down]) ||
        !crop(m, 1, view->offset % pitch, view->shape.dims[across]))
        return false;
    if (down == 1)
        transpose(m);
    return true;
}

bool rp_node_has_coded_weights(const rp_graph *graph, const rp_node *node,
                               rp_coded_recipe *out_coded)
{
    const rp_view *all = &node->inputs[RP_PRODUCT_WEIGHTS];
    if (node->primitive != RP_PRIMITIVE_MATMUL ||
        !step_of(rp_graph_value(graph, all), dequantise) ||
        !rp_node_has_shared_weights(graph, node) || node->inputs[RP_PRODUCT_SCALE].value)
        return false;
    int64_t channels = all->shape.dims[3], depth = all->shape.dims[2];
    rp_view weights = {
        all->value, all->offset, RP_SHAPE(channels, depth), {all->strides[3], all->strides[2]}};
    rp_coded_recipe own, *coded = out_coded ? out_coded : &own;
    if (channels < RP_FEWEST_NARROW_CHANNELS || channels * depth < RP_FEWEST_NARROW_WEIGHTS ||
        !rp_coded_recipe_of(graph, &weights, coded))
        return false;
    int64_t block = coded->matrix.block[1];
    return block >= depth || (block >= RP_LEAST_CODED_BLOCK && (block & (block - 1)) == 0);
}
