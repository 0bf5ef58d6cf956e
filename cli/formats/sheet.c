#include "formats/sheet.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "support/scratch.h"

#define DIGITS "0123456789"
#define BLANKS " \f\v[]{}"
#define DELIMITERS ",;\t"
#define TYPESET_MINUS "\xe2\x88\x92"

// A line that has fields, or one list in a line of nested lists.
typedef struct row {
    size_t start; // The index of its first field among the sheet's.
    size_t count;
    size_t delimiters;
    bool starts_empty;        // A comma or semicolon comes before its first field.
    bool has_gap;             // A field between two others is empty.
    bool has_other_delimiter; // Semicolons or tabs separate its fields, so commas cannot.
} row;

// A file's rows, before the headings are told from the values.
typedef struct grid {
    bool decimal_commas; // A comma between digits is part of a number.
    sheet all;
    row *rows;
    size_t row_count;
} grid;

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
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

// A spreadsheet's #DIV/0! or #N/A starts no comment: it is a value, and a wrong one.
static bool starts_comment(const char *text)
{
    return text[0] == '#' && !(isupper((unsigned char)text[1]) && !islower((unsigned char)text[2]));
}

void add_field(sheet *table, field value)
{
    table->fields = scratch_extend(table->fields, table->count, sizeof *table->fields);
    table->fields[table->count++] = value;
}

// Adds the row that starts `text`, and returns the rest of the line, or NULL if there is none.
static const char *split_row(grid *file, const char *text, size_t line)
{
    row next = {.start = file->all.count};
    const char *first = text + strspn(text, " \t,");
    bool is_list = is_one_of(*first, "[{");
    file->all.has_brackets |= is_list;
    if (is_list)
        text = first + strspn(first, BLANKS);
    // This is an empty cell in a table of one column.
    bool is_lone_quotes = strcmp(text, "\"\"") == 0;
    size_t run = 0; // It counts the commas and semicolons since the last field.
    while (*text && !starts_comment(text) && !(is_list && is_one_of(*text, "]}"))) {
        if (is_one_of(*text, BLANKS DELIMITERS)) {
            next.has_other_delimiter |=
                *text == ';' || (*text == '\t' && next.count && !is_one_of(text[-1], ", \t"));
            next.delimiters += is_one_of(*text, DELIMITERS);
            run += is_one_of(*text++, ",;"); // Tabs may also just line the columns up.
            continue;
        }
        const char *closing = is_one_of(*text, "\"'") ? strchr(text + 1, *text) : NULL;
        const char *start = closing ? text + 1 : text;
        size_t length =
            closing ? (size_t)(closing - start) : field_length(text, file->decimal_commas);
        text = closing ? closing + 1 : text + length;
        if (!length && !is_lone_quotes)
            continue;
        next.starts_empty |= run && !next.count;
        next.has_gap |= run > 1 && next.count;
        run = 0;
        add_field(&file->all, (field){trimmed_copy(start, length), line, next.delimiters});
        next.count++;
    }
    if (next.count) {
        file->rows = scratch_extend(file->rows, file->row_count, sizeof *file->rows);
        file->rows[file->row_count++] = next;
    }
    return is_one_of(*text, "]}") ? text + strspn(text, "]} ") : NULL;
}

static grid split_lines(const char *text, bool decimal_commas)
{
    grid file = {decimal_commas};
    size_t number = 1;
    for (char *rest = format("%s", text), *line; (line = strsep(&rest, "\n")); number++) {
        for (const char *part = line; part;)
            part = split_row(&file, part, number);
    }
    return file;
}

bool parse_real(const char *text, double *out_value)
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

// Whether the text is what R, databases or spreadsheets write in place of a missing value.
static bool marks_missing_value(const char *text)
{
    static const char *const marks[] = {"",     "NA",   "N/A",  "#N/A", "<NA>",
                                        "NULL", "null", "None", "?"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strcmp(text, marks[i]) == 0)
            return true;
    }
    return text[0] == '#' && strpbrk(text, "!?");
}

static bool is_word(const char *text)
{
    double unused;
    bool wordy = isalpha((unsigned char)*text) || *text == '_' || !strpbrk(text, DIGITS);
    return wordy && !parse_real(text, &unused) && !marks_missing_value(text);
}

static const field *first_field(const grid *file, const row *line)
{
    return &file->all.fields[line->start];
}

static const field *last_field(const grid *file, const row *line)
{
    return first_field(file, line) + line->count - 1;
}

// A heading is mostly words. A line of numbers with a typing error in it is not a heading.
static bool is_wordy(const grid *file, const row *line)
{
    size_t words = 0;
    for (size_t i = 0; i < line->count; i++)
        words += is_word(first_field(file, line)[i].text);
    return 2 * words >= line->count;
}

// Whether `count` fields, `stride` apart, count up from `first`.
static bool counts_up(const field *fields, size_t count, size_t stride, size_t first)
{
    for (size_t i = 0; i < count; i++) {
        const char *text = fields[i * stride].text;
        if (!*text || text[strspn(text, DIGITS)] || strtoull(text, NULL, 10) != first + i)
            return false;
    }
    return true;
}

// Whether the cells of `line` lie under those of `heading`, of which there are several.
static bool lies_under(const grid *file, const row *heading, const row *line)
{
    size_t last = last_field(file, heading)->cell;
    return last && last_field(file, line)->cell <= last && line->delimiters >= last;
}

// pandas and R leave the cell above their index empty. pandas numbers columns that have no names.
static bool heads_index(const grid *file, const row *heading, const row *line)
{
    const field *names = first_field(file, heading);
    return names->cell == 1 && first_field(file, line)->cell == 0 &&
           lies_under(file, heading, line) &&
           (is_wordy(file, heading) || counts_up(names, heading->count, 1, 0)) &&
           !is_word(last_field(file, line)->text);
}

// Whether each field has a cell to itself, and one of them is a number.
static bool has_number_cell(const grid *file, const row *line)
{
    const field *fields = first_field(file, line);
    bool found = false;
    for (size_t i = 0; i < line->count; i++) {
        double unused;
        if (i && fields[i].cell == fields[i - 1].cell)
            return false;
        found |= parse_real(fields[i].text, &unused);
    }
    return found;
}

// Returns the first row of values, and notes in `table` what the headings above it tell.
static size_t pass_headings(const grid *file, sheet *table)
{
    const row *rows = file->rows;
    size_t first = 0;
    for (; first < file->row_count; first++) {
        if (first + 1 < file->row_count && heads_index(file, &rows[first], &rows[first + 1])) {
            table->has_heading = table->had_index = true;
            return first + 1;
        }
        if (!is_wordy(file, &rows[first]))
            break;
    }
    if (!first || first == file->row_count || !lies_under(file, &rows[first - 1], &rows[first]))
        return first;
    table->has_heading = true;
    // A line such as "oops,2" is a row of values with an error, which must be reported.
    return has_number_cell(file, &rows[first - 1]) ? first - 1 : first;
}

static const char *take_values(const grid *file, size_t first, sheet *table)
{
    // The values move down within the same array.
    table->fields = file->all.fields;
    for (const row *line = file->rows + first; line < file->rows + file->row_count; line++) {
        field *values = &file->all.fields[line->start];
        size_t count = line->count, number = values->line;
        for (; table->had_index && count && values->cell == 0; count--)
            values++;
        if (!table->rows++)
            table->columns = count;
        bool is_shifted = table->count && count == table->columns &&
                          line->starts_empty != file->rows[first].starts_empty;
        if (line->has_gap || !count || !*values->text || is_shifted)
            return format("line %zu has an empty field: give each a value, such as nan",
                          is_shifted && !line->starts_empty ? table->fields->line : number);
        if (count != table->columns && !table->odd_line)
            table->odd_line = number;
        memmove(table->fields + table->count, values, count * sizeof *values);
        table->count += count;
    }
    return NULL;
}

static bool could_group_thousands(const char *text, char mark)
{
    text += is_one_of(*text, "+-");
    size_t leading = strspn(text, DIGITS);
    return *text != '0' && leading >= 1 && leading <= 3 && text[leading] == mark &&
           strspn(text + leading + 1, DIGITS) == 3 && !text[leading + 4];
}

// Turns decimal commas into points, unless a comma or a point could as well separate thousands.
static const char *settle_commas(sheet *table, bool points_may_group)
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
    if (pointed && (certain || points_may_group))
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

const char *parse_sheet(const char *text, bool are_integers, sheet *out_table)
{
    // Only the rows of values say what separates them: a title may have a semicolon of its own.
    grid file = split_lines(text, false);
    for (size_t i = 0; i < file.row_count && !file.decimal_commas; i++) {
        const row *line = &file.rows[i];
        if (line->has_other_delimiter && (i + 1 == file.row_count || !is_wordy(&file, line)))
            file = split_lines(text, true);
    }
    *out_table = (sheet){.has_brackets = file.all.has_brackets};
    if (!file.row_count)
        return NULL;
    size_t first = pass_headings(&file, out_table);
    if (first == file.row_count)
        return "expected numbers, but found only words";
    const char *problem = take_values(&file, first, out_table);
    return problem ? problem : settle_commas(out_table, are_integers && file.decimal_commas);
}

bool may_have_numbered_heading(const sheet *table)
{
    size_t columns = table->columns, fractions = 0;
    if (table->has_heading || table->has_brackets || table->rows < 2 ||
        !counts_up(table->fields, columns, 1, 0))
        return false;
    for (size_t i = columns; i < table->count; i++)
        fractions += strpbrk(table->fields[i].text, ".eE") != NULL;
    // A lone 0 is a likely value, but pandas would have written it as 0.0 among floats.
    if (columns == 1)
        return fractions == table->count - 1;
    return !counts_up(table->fields, table->count, 1, 0);
}

bool may_have_index(const sheet *table)
{
    return !table->had_index && !table->has_brackets && !table->odd_line && table->rows > 1 &&
           table->columns > 1 &&
           (counts_up(table->fields, table->rows, table->columns, 0) ||
            counts_up(table->fields, table->rows, table->columns, 1));
}
