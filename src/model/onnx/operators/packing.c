// Pack and Unpack: groups of small codes as numbers, and those as a stream of bits.
#include "base/dtype.h"
#include "base/numbers.h"
#include "model/onnx/operators.h"

typedef struct packing {
    int64_t radix, group_size;
    int64_t group_bits, word_bits;
    rp_dtype dtype; // The type is wide enough for a group or a word.
} packing;

static packing read_packing(rp_onnx_call *c, rp_dtype word)
{
    int64_t bits = rp_onnx_int(c, "bits", 0);
    packing p = {rp_onnx_int(c, "radix", 0), rp_onnx_int(c, "group_size", 0)};
    if (bits > 0 && bits <= 8 && !p.radix && !p.group_size)
        p = (packing){1 << bits, 1};
    else if (bits)
        p.radix = 0;

    bool is_valid = p.radix >= 2 && p.radix <= 256 && p.group_size > 0;
    int64_t limit = 1;
    for (int64_t i = 0; is_valid && i < p.group_size; i++)
        is_valid = rp_checked_mul(limit, p.radix, &limit);
    rp_require(c->b, word == RP_UINT8 || word == RP_UINT32, "its words must be uint8 or uint32");
    if (!rp_require(c->b, is_valid,
                    "it needs 'bits' from 1 to 8, or a valid 'radix' and 'group_size'"))
        return (packing){2, 1, 1, 8, RP_INT32};
    p.group_bits = 64 - __builtin_clzll((uint64_t)limit - 1);
    p.word_bits = 8 * (int64_t)rp_dtype_size(word);
    p.dtype = p.group_bits < 32 && word == RP_UINT8 ? RP_INT32 : RP_INT64;
    return p;
}

static rp_view place_values(rp_builder *b, rp_dtype dtype, int64_t radix, int64_t count)
{
    return rp_build_binary(b, RP_OP_POW, rp_build_integer(b, dtype, radix),
                           rp_build_iota(b, dtype, count));
}

// Makes each run of `count` digits along the last axis one number. The lowest digit comes first.
static rp_view from_digits(rp_builder *b, rp_view x, int64_t radix, int64_t count)
{
    int64_t runs = RP_DIV_UP(rp_dim(x, -1), count);
    if (runs == 0)
        return x;
    x = rp_split_axis(b, rp_spread(b, x, -1, 0, 1, runs * count), -1, runs);
    x = rp_mul(b, x, place_values(b, rp_build_dtype(b, x), radix, count));
    return rp_pick(b, rp_reduce_axis(b, RP_REDUCE_SUM, x, -1), -1, 0);
}

static rp_view to_digits(rp_builder *b, rp_view x, int64_t radix, int64_t count)
{
    rp_view digits =
        rp_div(b, rp_unsqueeze(b, x, -1), place_values(b, rp_build_dtype(b, x), radix, count));
    digits = rp_build_with_scalar(b, RP_OP_REM, digits, (double)radix);
    return rp_merge_axes(b, digits, RP_MAX(x.shape.rank - 1, 0), x.shape.rank + 1);
}

static rp_view lower_pack(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    rp_dtype word = rp_onnx_type_attribute(c, "output_type", rp_onnx_type_of(RP_UINT8))->stored;
    packing p = read_packing(c, word);
    rp_view x = rp_onnx_input(c, 0);
    int axis = rp_onnx_axis(c, x, -1);
    x = rp_build_cast(b, rp_move_axis(b, x, axis, -1), p.dtype);
    rp_view stream = to_digits(b, from_digits(b, x, p.radix, p.group_size), 2, p.group_bits);
    return rp_move_axis(b, rp_build_cast(b, from_digits(b, stream, 2, p.word_bits), word), -1,
                        axis);
}

static rp_view lower_unpack(rp_onnx_call *c)
{
    rp_builder *b = c->b;
    int64_t count = rp_onnx_input_int(c, 1, -1);
    rp_view x = rp_onnx_input(c, 0);
    packing p = read_packing(c, rp_build_dtype(b, x));
    int axis = rp_onnx_axis(c, x, -1);
    if (!rp_require(b, count >= 0 && count <= (int64_t)1 << 48, "its count is out of range"))
        return RP_NO_VIEW;
    int64_t bits = RP_DIV_UP(count, p.group_size) * p.group_bits;
    rp_require(b, rp_dim(x, axis) == RP_DIV_UP(bits, p.word_bits),
               "its count does not fit its words");

    x = rp_build_cast(b, rp_move_axis(b, x, axis, -1), p.dtype);
    rp_view stream = rp_slice(b, to_digits(b, x, 2, p.word_bits), -1, 0, bits, 1);
    rp_view codes = to_digits(b, from_digits(b, stream, 2, p.group_bits), p.radix, p.group_size);
    return rp_move_axis(b, rp_build_cast(b, rp_slice(b, codes, -1, 0, count, 1), RP_UINT8), -1,
                        axis);
}

const rp_onnx_operator rp_onnx_packing[] = {
    {"Pack", lower_pack, .since_opset = 29, .inputs = 1},
    {"Unpack", lower_unpack, .since_opset = 29, .inputs = 2},
    {0},
};
