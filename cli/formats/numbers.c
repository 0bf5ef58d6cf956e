// Numbers as text: a flat list or a table, as programs and spreadsheets save them.
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/encoding.h"
#include "formats/formats.h"
#include "formats/sheet.h"
#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

// Stores into a float64, int64 or uint64 tensor. Long integers would not survive a double.
static bool store_value(const char *text, rp_tensor *tensor, size_t index)
{
    double real;
    if (!parse_real(text, &real))
        return false;
    if (rp_tensor_dtype(tensor) == RP_FLOAT64) {
        ((double *)rp_tensor_data(tensor))[index] = real;
        return true;
    }
    bool is_signed = rp_tensor_dtype(tensor) == RP_INT64;
    char *end;
    errno = 0;
    uint64_t integer = is_signed ? (uint64_t)strtoll(text, &end, 10) : strtoull(text, &end, 10);
    if (errno || (real < 0 && !is_signed) || (*end && (real != rint(real) || fabs(real) > 0x1p53)))
        return false;
    ((uint64_t *)rp_tensor_data(tensor))[index] = *end ? (uint64_t)(int64_t)real : integer;
    return true;
}

// Returns the likely reason why a table does not fit, to add to a message.
static const char *likely_cause(const sheet *table, const rp_port *port)
{
    if (table->had_index)
        return ": the first column has no heading, and is left out as an index";
    if (may_have_numbered_heading(table))
        return ": the first row may be a heading, since it counts from 0";
    if (may_have_index(table))
        return ": the first column may be an index, since it counts the rows";
    bool are_pairs = table->rows > 1 && table->columns == 2 && is_float(port->dtype);
    for (size_t i = 0; are_pairs && i < table->count; i++)
        are_pairs = table->fields[i].cell == i % 2 && !strchr(table->fields[i].text, '.');
    return are_pairs ? ": if this is one column with decimal commas, write points" : "";
}

// Describes the table's size, for the message about a wrong count of values.
static const char *describe_table(const sheet *table, const rp_port *port)
{
    if (table->odd_line)
        return format(": line %zu does not have the %zu of the first row", table->odd_line,
                      table->columns);
    return format(
        "%s%s", table->rows > 1 ? format(", in %zu rows of %zu", table->rows, table->columns) : "",
        likely_cause(table, port));
}

// Whether the table's rows are the tensor's. If not, it is transposed or has a column too many.
static bool has_rows_of(const sheet *table, const rp_port *port, const rp_tensor *tensor)
{
    size_t width = 1, fixed = 1, long_axes = 0;
    bool is_open = false;
    for (size_t axis = port->rank; axis--;) {
        size_t length = (size_t)rp_tensor_shape(tensor)[axis];
        width *= width < table->columns ? length : 1;
        fixed *= port->shape[axis] < 0 ? 1 : length;
        long_axes += length > 1;
        is_open |= port->shape[axis] < 0;
    }
    // One row or column is a flat list. Under a heading, an open shape must not regroup it.
    if (table->rows < 2 || table->columns < 2)
        return !table->has_heading || !is_open || fixed == 1 || fixed == table->columns;
    // A vector of a fixed length takes any table, such as a picture's pixels.
    return width == table->columns || (long_axes == 1 && fixed == table->count);
}

// A missing or extra value makes the count wrong for a fixed shape, but an open shape would absorb
// it. This looks for other signs of one.
static const char *check_open_shape(const sheet *table, const rp_port *port)
{
    size_t fixed;
    if (table->odd_line)
        return format("expected %zu values on line %zu, as in the first row: correct it, or give "
                      "the shape with --shape",
                      table->columns, table->odd_line);
    if (may_have_numbered_heading(table))
        return "the first row counts from 0, and may be a heading: remove it, or give the shape "
               "with --shape";
    if (table->columns && may_have_index(table) &&
        count_elements(port->rank, port->shape, &fixed) && fixed % table->columns)
        return "the first column counts the rows, and may be an index: remove it, or give the "
               "shape with --shape";
    return NULL;
}

static const char *check_rows(const sheet *table, const rp_port *port, const rp_tensor *tensor)
{
    if (!table->odd_line && !has_rows_of(table, port, tensor))
        return format("%zu rows of %zu values do not match the shape %s%s. Correct the table, or "
                      "put the values alone on one line",
                      table->rows, table->columns, port_shape_text(port),
                      likely_cause(table, port));
    bool is_open = memcmp(port->shape, rp_tensor_shape(tensor), port->rank * sizeof(int64_t)) != 0;
    return is_open ? check_open_shape(table, port) : NULL;
}

static const char *fill(const sheet *table, rp_tensor *tensor)
{
    for (size_t i = 0; i < table->count; i++) {
        const field *value = &table->fields[i];
        if (!store_value(value->text, tensor, i))
            return format("line %zu: expected %s, but got '%.40s'", value->line,
                          is_float(rp_tensor_dtype(tensor)) ? "a number" : "an integer",
                          value->text);
    }
    return NULL;
}

static const char *make_tensor(const sheet *table, const rp_port *port, rp_tensor **out_tensor)
{
    rp_dtype wide = is_float(port->dtype)      ? RP_FLOAT64
                    : port->dtype == RP_UINT64 ? RP_UINT64
                                               : RP_INT64;
    // A field that is no number explains a wrong count, so it is reported first.
    rp_tensor *flat, *shaped = NULL;
    check(rp_tensor_create(wide, 1, (int64_t[]){(int64_t)table->count}, &flat));
    const char *problem = fill(table, flat);
    if (!problem && (problem = create_for_count(port, wide, table->count, &shaped)))
        problem = format("%s%s", problem, describe_table(table, port));
    if (!problem) {
        memcpy(rp_tensor_data(shaped), rp_tensor_data(flat), rp_tensor_byte_size(flat));
        problem = check_rows(table, port, shaped);
    }
    rp_tensor_release(flat);
    if (!problem)
        return convert_within_kind(shaped, port->dtype, out_tensor);
    rp_tensor_release(shaped);
    return problem;
}

const char *read_text(bytes file, const rp_port *port, const file_settings *settings,
                      rp_tensor **out_tensor)
{
    char *text;
    sheet table;
    const char *problem = decode_text(file, settings->encoding, &text);
    if (problem || (problem = parse_sheet(text, !is_float(port->dtype), &table)))
        return problem;
    return make_tensor(&table, port, out_tensor);
}

const char *read_number_list(char *text, const char *separators, const rp_port *port,
                             rp_tensor **out_tensor)
{
    sheet table = {0};
    size_t line = 1;
    for (char *row; (row = strsep(&text, "\n")); line++) {
        for (char *word; (word = strsep(&row, separators));) {
            if (*word)
                add_field(&table, (field){word, line});
        }
    }
    return make_tensor(&table, port, out_tensor);
}

const char *write_text(FILE *stream, const saved_output *output)
{
    rp_tensor *wide = widen(output->tensor);
    size_t rank = rp_tensor_rank(wide), count = rp_tensor_element_count(wide);
    size_t columns = rank ? (size_t)rp_tensor_shape(wide)[rank - 1] : 1;
    for (size_t i = 0; i < count; i++) {
        fputs(element_text(wide, i).text, stream);
        fputc((i + 1) % columns ? output->format->delimiter : '\n', stream);
    }
    rp_tensor_release(wide);
    return NULL;
}
