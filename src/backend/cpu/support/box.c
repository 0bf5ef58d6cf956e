#include "backend/cpu/support/box.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/numbers.h"

enum {
    SHORT_RUN = 8 // Below this many elements, a loop costs more than its work.
};

typedef uint32_t vec4 __attribute__((vector_size(16)));

typedef struct plane {
    ptrdiff_t rows, columns;
    ptrdiff_t to_row, to_column, from_row, from_column; // Strides in bytes.
} plane;

static plane flipped(plane p)
{
    return (plane){p.columns, p.rows, p.to_column, p.to_row, p.from_column, p.from_row};
}

static inline void copy_elements(plane p, char *to, const char *from, size_t element_size)
{
    for (ptrdiff_t row = 0; row < p.rows; row++) {
        char *target = to + row * p.to_row;
        const char *source = from + row * p.from_row;
#pragma GCC unroll 4
        for (ptrdiff_t column = 0; column < p.columns; column++)
            memcpy(target + column * p.to_column, source + column * p.from_column, element_size);
    }
}

static void copy_scattered(plane p, char *to, const char *from, size_t element_size)
{
    if (p.columns < SHORT_RUN && p.rows > p.columns)
        p = flipped(p);
    switch (element_size) {
    case 1: copy_elements(p, to, from, 1); break;
    case 2: copy_elements(p, to, from, 2); break;
    case 4: copy_elements(p, to, from, 4); break;
    default: copy_elements(p, to, from, 8); break;
    }
}

static inline vec4 zip_low(vec4 a, vec4 b)
{
    return (vec4){a[0], b[0], a[1], b[1]};
}

static inline vec4 zip_high(vec4 a, vec4 b)
{
    return (vec4){a[2], b[2], a[3], b[3]};
}

static inline vec4 load_vec4(const char *from)
{
    vec4 x;
    memcpy(&x, from, sizeof x);
    return x;
}

static inline void store_vec4(char *to, vec4 x)
{
    memcpy(to, &x, sizeof x);
}

// Transposes a 4x4 square, of which it reads `columns` columns and writes `rows` rows.
static inline void transpose_square(plane p, char *to, const char *from, int rows, int columns)
{
    vec4 a = load_vec4(from), b = load_vec4(from + p.from_column);
    vec4 c = columns > 2 ? load_vec4(from + 2 * p.from_column) : a;
    vec4 d = columns > 3 ? load_vec4(from + 3 * p.from_column) : b;
    store_vec4(to, zip_low(zip_low(a, c), zip_low(b, d)));
    store_vec4(to + p.to_row, zip_high(zip_low(a, c), zip_low(b, d)));
    if (rows > 2)
        store_vec4(to + 2 * p.to_row, zip_low(zip_high(a, c), zip_high(b, d)));
    if (rows > 3)
        store_vec4(to + 3 * p.to_row, zip_high(zip_high(a, c), zip_high(b, d)));
}

// The next three functions copy 4-byte elements that are neighbours along the target's rows and
// down the source's columns. This one needs at least four rows and four columns, and lets the last
// square overlap the one before.
static void transpose(plane p, char *to, const char *from)
{
    for (ptrdiff_t next_row = 0; next_row < p.rows; next_row += 4) {
        ptrdiff_t row = RP_MIN(next_row, p.rows - 4);
        for (ptrdiff_t next_column = 0; next_column < p.columns; next_column += 4) {
            ptrdiff_t column = RP_MIN(next_column, p.columns - 4);
            transpose_square(p, to + row * p.to_row + column * 4,
                             from + row * 4 + column * p.from_column, 4, 4);
        }
    }
}

// Interleaves two or three planes into dense pixels. A store may run on into the next pixel, whose
// own store then overwrites the excess.
static void interleave(plane p, char *to, const char *from)
{
    for (; p.rows > 4; p.rows -= 4, to += 4 * p.to_row, from += sizeof(vec4)) {
        if (p.columns == 2) {
            vec4 a = load_vec4(from), b = load_vec4(from + p.from_column);
            store_vec4(to, zip_low(a, b));
            store_vec4(to + sizeof(vec4), zip_high(a, b));
        } else {
            transpose_square(p, to, from, 4, 3);
        }
    }
    copy_elements(p, to, from, 4);
}

// Splits dense pixels into two or three planes. A load may run on into the next pixel.
static void deinterleave(plane p, char *to, const char *from)
{
    for (; p.columns > 4; p.columns -= 4, to += sizeof(vec4), from += 4 * p.from_column) {
        if (p.rows == 2) {
            vec4 a = load_vec4(from), b = load_vec4(from + sizeof(vec4));
            store_vec4(to, (vec4){a[0], a[2], b[0], b[2]});
            store_vec4(to + p.to_row, (vec4){a[1], a[3], b[1], b[3]});
        } else {
            transpose_square(p, to, from, 3, 4);
        }
    }
    copy_elements(p, to, from, 4);
}

// Fills each row, of at least four 4-byte elements, with copies of one element.
static void fill_rows(plane p, char *to, const char *from)
{
    for (ptrdiff_t row = 0; row < p.rows; row++) {
        uint32_t x;
        memcpy(&x, from + row * p.from_row, sizeof x);
        for (ptrdiff_t column = 0; column < p.columns; column += 4)
            store_vec4(to + row * p.to_row + RP_MIN(column, p.columns - 4) * 4, (vec4){x, x, x, x});
    }
}

static void copy_plane(plane p, char *to, const char *from, size_t element_size)
{
    ptrdiff_t unit = (ptrdiff_t)element_size;
    if (p.to_column != unit && p.to_row == unit)
        p = flipped(p);
    bool is_run = p.to_column == unit && p.columns >= 4;
    bool is_transposed =
        unit == 4 && p.to_column == 4 && p.from_row == 4 && p.rows > 1 && p.columns > 1;
    if (is_run && p.from_column == unit) {
        for (ptrdiff_t row = 0; row < p.rows; row++)
            memcpy(to + row * p.to_row, from + row * p.from_row, (size_t)(p.columns * unit));
    } else if (is_run && unit == 4 && p.from_column == 0) {
        fill_rows(p, to, from);
    } else if (is_transposed && is_run && p.rows >= 4) {
        transpose(p, to, from);
    } else if (is_transposed && is_run && p.from_column == p.rows * 4) {
        deinterleave(p, to, from);
    } else if (is_transposed && !is_run && p.to_row == p.columns * 4) {
        interleave(p, to, from);
    } else {
        copy_scattered(p, to, from, element_size);
    }
}

void rp_copy_box(size_t element_size, const size_t *size, void *to, const ptrdiff_t *to_strides,
                 const void *from, const ptrdiff_t *from_strides)
{
    // The planes are stacked along the first axis, unless the second is too short to be worth a
    // loop.
    int outer = size[1] < 4 && size[0] > size[1] ? 1 : 0, rows = 1 - outer;
    ptrdiff_t unit = (ptrdiff_t)element_size;
    plane p = {(ptrdiff_t)size[rows], (ptrdiff_t)size[2],        to_strides[rows] * unit,
               to_strides[2] * unit,  from_strides[rows] * unit, from_strides[2] * unit};
    for (ptrdiff_t i = 0; i < (ptrdiff_t)size[outer]; i++)
        copy_plane(p, (char *)to + i * to_strides[outer] * unit,
                   (const char *)from + i * from_strides[outer] * unit, element_size);
}
