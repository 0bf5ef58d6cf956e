// Numbers as text: a flat list or a table, as programs and spreadsheets save them.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/formats.h"
#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

#define DIGITS "0123456789"
#define BLANKS " \f\v[]{}"
#define DELIMITERS ",;\t"
#define TYPESET_MINUS "\xe2\x88\x92"

typedef struct field {
    char *text;
    size_t line;
} field;

typedef struct sheet {
    bool decimal_commas; // A comma between digits is part of a number.
    field *fields;
    size_t count;
    size_t rows;
    size_t columns;  // Of the first row.
    size_t odd_line; // The first whose length differs from that, or 0.
} sheet;

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

// Where semicolons or tabs part the numbers, commas cannot.
static bool has_other_delimiter(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (is_digit(at[0]) && is_one_of(at[1], ";\t"))
            return true;
    }
    return false;
}

static size_t field_length(const char *text, bool decimal_commas)
{
    size_t length = strcspn(text, BLANKS DELIMITERS);
    while (decimal_commas && length && is_digit(text[length - 1]) && text[length] == ',' &&
           is_digit(text[length + 1]))
        length += 1 + strcspn(text + length + 1, BLANKS DELIMITERS);
    return length;
}

static char *trimmed_copy(const char *text, size_t length)
{
    for (; length && *text == ' '; length--)
        text++;
    while (length && text[length - 1] == ' ')
        length--;
    char *copy = memcpy(scratch_alloc(length + 1, 1), text, length);
    size_t sign = strlen(TYPESET_MINUS);
    return strncmp(copy, TYPESET_MINUS, sign) == 0 ? format("-%s", copy + sign) : copy;
}

// A spreadsheet's #DIV/0! or #N/A is a value, and a wrong one.
static bool starts_comment(const char *text)
{
    return text[0] == '#' && !(isupper((unsigned char)text[1]) && !islower((unsigned char)text[2]));
}

static void add_field(sheet *table, field value)
{
    table->fields = scratch_extend(table->fields, table->count, sizeof *table->fields);
    table->fields[table->count++] = value;
}

// Adds a line's fields. Returns whether one between two others is empty.
static bool split_line(sheet *table, const char *text, size_t line)
{
    size_t first = table->count, delimiters = 0;
    bool has_gap = false;
    while (*text && !starts_comment(text)) {
        if (is_one_of(*text, BLANKS DELIMITERS)) {
            // Tabs may also just line the columns up.
            delimiters += is_one_of(*text++, ",;");
            continue;
        }
        const char *closing = is_one_of(*text, "\"'") ? strchr(text + 1, *text) : NULL;
        const char *start = closing ? text + 1 : text;
        size_t length =
            closing ? (size_t)(closing - start) : field_length(text, table->decimal_commas);
        text = closing ? closing + 1 : text + length;
        if (!length)
            continue;
        has_gap |= delimiters > 1 && table->count > first;
        delimiters = 0;
        add_field(table, (field){trimmed_copy(start, length), line});
    }
    return has_gap;
}

static bool parse_real(const char *text, double *out_value)
{
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        *out_value = tolower((unsigned char)*text) == 't';
        return true;
    }
    char *end;
    errno = 0;
    *out_value = strtod(text, &end);
    return end != text && !*end && !(errno && isinf(*out_value));
}

// A heading is mostly words. A line of numbers with a slip in it is not one.
static bool is_heading(const field *fields, size_t count)
{
    size_t words = 0;
    for (size_t i = 0; i < count; i++) {
        double unused;
        const char *text = fields[i].text;
        bool wordy = isalpha((unsigned char)*text) || *text == '_' || !strpbrk(text, DIGITS);
        words += wordy && !parse_real(text, &unused);
    }
    return 2 * words >= count;
}

static const char *split_lines(char *text, sheet *table)
{
    size_t line = 0;
    bool has_heading = false;
    for (char *row; (row = strsep(&text, "\n"));) {
        size_t first = table->count;
        bool has_gap = split_line(table, row, ++line);
        size_t count = table->count - first;
        if (!count)
            continue;
        if (!first && is_heading(table->fields, count)) {
            table->count = 0;
            has_heading = true;
            continue;
        }
        if (has_gap)
            return format("line %zu has an empty field between its values", line);
        if (!table->rows++)
            table->columns = count;
        if (count != table->columns && !table->odd_line)
            table->odd_line = line;
    }
    if (has_heading && !table->count)
        return "expected numbers, but found only words";
    return NULL;
}

static bool could_group_thousands(const char *text, char mark)
{
    text += is_one_of(*text, "+-");
    size_t leading = strspn(text, DIGITS);
    return *text != '0' && leading >= 1 && leading <= 3 && text[leading] == mark &&
           strspn(text + leading + 1, DIGITS) == 3 && !text[leading + 4];
}

// Turns decimal commas into points, unless a comma or a point could as well part thousands.
static const char *settle_commas(sheet *table, bool are_integers)
{
    const field *doubtful = NULL, *pointed = NULL;
    bool certain = false;
    for (size_t i = 0; i < table->count; i++) {
        const field *value = &table->fields[i];
        if (!pointed && could_group_thousands(value->text, '.'))
            pointed = value;
        if (could_group_thousands(value->text, ','))
            doubtful = doubtful ? doubtful : value;
        else if (strchr(value->text, ','))
            certain = true;
    }
    doubtful = certain ? NULL : doubtful;
    if (pointed && (certain || (are_integers && table->decimal_commas)))
        doubtful = pointed;
    if (doubtful)
        return format("line %zu: the %s in '%s' could mark decimals or thousands: write "
                      "numbers without grouping, and with a point only before a fraction",
                      doubtful->line, doubtful == pointed ? "point" : "comma", doubtful->text);
    for (size_t i = 0; i < table->count; i++) {
        char *text = table->fields[i].text, *comma = strchr(text, ',');
        if (comma && comma == strrchr(text, ',') && !strchr(text, '.'))
            *comma = '.';
    }
    return NULL;
}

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

// pandas heads columns that have no names with 0, 1, 2 and so on.
static bool may_have_numbered_heading(const sheet *table)
{
    if (table->columns < 2 || table->rows < 2)
        return false;
    for (size_t i = 0; i < table->columns; i++) {
        if (strcmp(table->fields[i].text, format("%zu", i)) != 0)
            return false;
    }
    return strchr(table->fields[table->columns].text, '.');
}

// What to add to the message of a wrong count.
static const char *describe_table(const sheet *table)
{
    if (table->odd_line)
        return format(": line %zu does not have the %zu of the first row", table->odd_line,
                      table->columns);
    if (may_have_numbered_heading(table))
        return ": the first row may be a heading, since it counts from 0";
    return table->rows > 1 ? format(", in %zu rows of %zu", table->rows, table->columns) : "";
}

// A table's rows must be the tensor's, or it is transposed or has a column too many.
static const char *check_columns(const sheet *table, const rp_port *port, const rp_tensor *tensor)
{
    // In a fixed shape, the count would have shown a missing value.
    bool open = memcmp(port->shape, rp_tensor_shape(tensor), port->rank * sizeof(int64_t)) != 0;
    if (table->odd_line && open)
        return format("expected %zu values on line %zu, as in the first row: correct it, or give "
                      "the shape with --shape",
                      table->columns, table->odd_line);
    if (open && may_have_numbered_heading(table))
        return "the first row counts from 0, and may be a heading: remove it, or give the shape "
               "with --shape";
    if (table->odd_line || table->rows < 2 || table->columns < 2)
        return NULL;
    size_t trailing = 1;
    for (size_t axis = rp_tensor_rank(tensor); axis-- && trailing < table->columns;)
        trailing *= (size_t)rp_tensor_shape(tensor)[axis];
    bool is_vector = trailing == table->count;
    if (trailing == table->columns || is_vector)
        return NULL;
    return format("%zu rows of %zu values do not match the shape %s: correct the table, or put "
                  "all the values on one line",
                  table->rows, table->columns, tensor_shape_text(tensor));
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
        problem = format("%s%s", problem, describe_table(table));
    if (!problem) {
        memcpy(rp_tensor_data(shaped), rp_tensor_data(flat), rp_tensor_byte_size(flat));
        problem = check_columns(table, port, shaped);
    }
    rp_tensor_release(flat);
    if (!problem)
        return convert_within_kind(shaped, port->dtype, out_tensor);
    rp_tensor_release(shaped);
    return problem;
}

const char *read_text(bytes file, const rp_port *port, const picture_settings *settings,
                      rp_tensor **out_tensor)
{
    (void)settings;
    char *text = decode_text(file.data, file.size);
    if (!text)
        return "expected numbers as text, but the file is binary";
    sheet table = {.decimal_commas = has_other_delimiter(text)};
    const char *problem = split_lines(text, &table);
    if (problem || (problem = settle_commas(&table, !is_float(port->dtype))))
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
