#include "model/common/fourier.h"

#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "model/common/tensors.h"

enum {
    DIRECT_LENGTH = 64,  // A longer transform is split in two, if its length has a factor.
    LONGEST_PRIME = 4096 // This bounds the size of a matrix.
};

// Stores the cosine and sine of `k / n` turns at `index`. Quarter turns are exact.
static void store_root(rp_dtype dtype, void *table, int64_t index, int64_t k, int64_t n,
                       bool is_inverse)
{
    k %= n;
    double angle = (is_inverse ? 2 : -2) * M_PI * (double)k / (double)n;
    bool is_on_axis = 4 * k % n == 0;
    rp_store_real(dtype, table, index, is_on_axis ? round(cos(angle)) : cos(angle));
    rp_store_real(dtype, table, index + 1, is_on_axis ? round(sin(angle)) : sin(angle));
}

// Makes a table of [rows, columns, 2], with the n-th root of unity to the power row x column.
static rp_view roots(rp_builder *b, rp_dtype dtype, int64_t rows, int64_t columns, int64_t n,
                     bool is_inverse)
{
    void *table;
    rp_view view = rp_build_table(b, dtype, RP_SHAPE(rows, columns, 2), &table);
    for (int64_t i = 0; table && i < rows * columns; i++)
        store_root(dtype, table, 2 * i, i / columns * (i % columns), n, is_inverse);
    return view;
}

static rp_view times_i(rp_builder *b, rp_view x)
{
    rp_view signs = rp_plus(b, rp_times(b, rp_build_iota(b, rp_build_dtype(b, x), 2), 2), -1);
    return rp_mul(b, rp_reverse(b, x, -1), signs);
}

// This function and the next take and give [batch, length, parts].
static rp_view transform_directly(rp_builder *b, rp_view x, int64_t count, bool is_inverse)
{
    int64_t n = rp_dim(x, 1);
    if (n > LONGEST_PRIME)
        return rp_build_fail(b, RP_ERROR_LIMIT,
                             "its length has the prime factor %" PRId64 ", and the limit is %d", n,
                             LONGEST_PRIME);
    rp_view matrix = roots(b, rp_build_dtype(b, x), n, count, n, is_inverse);
    if (rp_dim(x, 2) == 2)
        matrix = rp_merge_axes(b, rp_stack(b, (rp_view[]){matrix, times_i(b, matrix)}, 2, 1), 0, 2);
    rp_view y = rp_build_matmul(b, rp_merge_axes(b, x, 1, 3), rp_merge_axes(b, matrix, 1, 3));
    return rp_build_reshape(b, y, RP_SHAPE(rp_dim(x, 0), count, 2));
}

// This is Cooley and Tukey's split: transform the columns of a matrix, multiply by the twiddle
// factors, and transform its rows.
static rp_view transform(rp_builder *b, rp_view x, int64_t count, bool is_inverse)
{
    int64_t n = rp_dim(x, 1);
    int64_t rows = n > DIRECT_LENGTH ? (int64_t)sqrt((double)n) : 1;
    while (n % rows)
        rows--;
    if (rows == 1)
        return transform_directly(b, x, count, is_inverse);

    int64_t columns = n / rows;
    x = rp_fourier(b, rp_move_axis(b, rp_split_axis(b, x, 1, rows), 1, 2), rows, is_inverse);
    rp_view turns = roots(b, rp_build_dtype(b, x), columns, rows, n, is_inverse);
    x = rp_add(b, rp_mul(b, rp_slice(b, x, -1, 0, 1, 1), turns),
               rp_mul(b, rp_slice(b, x, -1, 1, 1, 1), times_i(b, turns)));
    x = rp_fourier(b, rp_move_axis(b, x, 1, 2), columns, is_inverse);
    return rp_slice(b, rp_merge_axes(b, rp_move_axis(b, x, 1, 2), 1, 3), 1, 0, count, 1);
}

rp_view rp_fourier(rp_builder *b, rp_view x, int64_t count, bool is_inverse)
{
    int64_t parts = rp_dim(x, -1);
    if (!rp_require(b, x.shape.rank >= 2 && rp_dim(x, -2) > 0 && (parts == 1 || parts == 2),
                    "expected a signal whose last axis has size 1 or 2, but it is %s",
                    rp_shape_text(&x.shape).text))
        return RP_NO_VIEW;
    rp_shape shape = x.shape;
    shape.dims[shape.rank - 2] = count;
    shape.dims[shape.rank - 1] = 2;
    rp_view batch = rp_merge_axes(b, x, 0, shape.rank - 2);
    return rp_build_reshape(b, transform(b, batch, count, is_inverse), shape);
}
