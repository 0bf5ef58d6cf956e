#include "support/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

enum {
    FIELD_TITLE_WIDTH = 16
};

static struct {
    bool json;
    enum {
        NOTHING,
        FIELD,
        BLOCK
    } latest;
    bool is_one_line;
    size_t item_count;
    const char *label; // The label of the list item that is open, or NULL.
} report;

cell null_cell(void)
{
    return (cell){"", "null"};
}

cell text_cell(const char *text)
{
    return text ? (cell){printable(text), json_string(text)} : null_cell();
}

cell flag_cell(bool flag, const char *if_true, const char *if_false)
{
    return flag ? (cell){if_true, "true"} : (cell){if_false, "false"};
}

cell count_cell(uint64_t count)
{
    const char *text = format("%" PRIu64, count);
    return (cell){text, text, true};
}

cell integer_cell(int64_t integer)
{
    const char *text = format("%" PRId64, integer);
    return (cell){text, text, true};
}

// JSON has no numbers that are not finite, so those are strings.
static cell number_cell(const char *text, double value)
{
    const char *special = isnan(value) ? "\"nan\"" : value > 0 ? "\"inf\"" : "\"-inf\"";
    return (cell){text, isfinite(value) ? format("%.15g", value) : special, true};
}

cell real_cell(double value)
{
    return number_cell(isnan(value) ? "nan" : format("%.4g", value), value);
}

cell share_cell(double fraction)
{
    return number_cell(format("%.1f%%", 100 * fraction), fraction);
}

cell seconds_cell(double seconds)
{
    double ms = seconds * 1e3;
    return number_cell(format("%.*f ms", ms < 10 ? 3 : ms < 100 ? 2 : 1, ms), seconds);
}

cell amount_cell(double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    size_t power = 0;
    double scaled = amount;
    for (; scaled >= 999.5 && power + 1 < COUNT_OF(prefixes); power++)
        scaled /= 1000;
    return number_cell(format("%.3g %s%s", scaled, prefixes[power], unit), amount);
}

cell bytes_cell(uint64_t count)
{
    return amount_cell((double)count, "B");
}

cell list_cell(size_t count, const cell *items)
{
    word_list texts = {0}, values = {0};
    for (size_t i = 0; i < count; i++) {
        add_word(&texts, items[i].text);
        add_word(&values, items[i].json);
    }
    return (cell){join(&texts, ", "), format("[%s]", join(&values, ", "))};
}

static const char *json_dims(size_t rank, const int64_t *shape, const char *const *symbols)
{
    cell dims[RP_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        dims[axis] =
            shape[axis] < 0 ? text_cell(symbols ? symbols[axis] : NULL) : integer_cell(shape[axis]);
    return list_cell(rank, dims).json;
}

cell shape_cell(size_t rank, const int64_t *shape)
{
    return (cell){shape_text(rank, shape), json_dims(rank, shape, NULL)};
}

cell port_shape_cell(const rp_port *port)
{
    return (cell){printable(port_shape_text(port)),
                  port->has_shape ? json_dims(port->rank, port->shape, port->dim_names) : "null"};
}

static size_t column_count(const column *row)
{
    size_t count = 0;
    while (row[count].key || row[count].title)
        count++;
    return count;
}

cell object_cell(const column *row)
{
    word_list members = {0};
    for (size_t i = 0, count = column_count(row); i < count; i++) {
        if (row[i].key)
            add_word(&members, format("%s: %s", json_string(row[i].key), row[i].value.json));
    }
    return (cell){"", format("{%s}", join(&members, ", "))};
}

void table_add(table *rows, const column *row)
{
    static const column empty = {0};
    rows->rows = scratch_extend(rows->rows, rows->row_count, sizeof(const column *));
    rows->rows[rows->row_count++] = &empty;
    table_extend(rows, row);
}

void table_extend(table *rows, const column *more)
{
    const column **last = &rows->rows[rows->row_count - 1];
    size_t kept = column_count(*last), added = column_count(more);
    column *row = scratch_alloc(kept + added + 1, sizeof *row);
    memcpy(mempcpy(row, *last, kept * sizeof *row), more, added * sizeof *row);
    *last = row;
}

void report_begin(bool json)
{
    report.json = json;
    report.latest = NOTHING;
    if (json)
        putchar('{');
}

static const char *line_start(void)
{
    return report.label ? "\n      " : "\n  ";
}

// Starts a member of an object, or an element of a list.
static void separate(bool is_first, const char *indent)
{
    if (report.is_one_line)
        fputs(is_first ? "" : ", ", stdout);
    else
        printf("%s%s%s", is_first ? "" : ",", line_start(), indent);
}

static void begin_member(const char *key)
{
    separate(report.latest == NOTHING, "");
    printf("\"%s\": ", key);
    report.latest = FIELD;
}

static void begin_block(void)
{
    if (report.latest != NOTHING)
        putchar('\n');
    report.latest = BLOCK;
}

void report_field(const char *key, const char *title, cell value)
{
    if (report.json && key) {
        begin_member(key);
        fputs(value.json, stdout);
    } else if (!report.json && title && *value.text) {
        printf("%s%-*s %s\n", report.latest == BLOCK ? "\n" : "", FIELD_TITLE_WIDTH, title,
               value.text);
        report.latest = FIELD;
    }
}

static void print_json_table(const table *rows)
{
    putchar('[');
    for (size_t row = 0; row < rows->row_count; row++) {
        scratch_mark mark = scratch_take_mark();
        separate(row == 0, "  ");
        fputs(object_cell(rows->rows[row]).json, stdout);
        scratch_free_since(mark);
    }
    printf("%s]", rows->row_count && !report.is_one_line ? line_start() : "");
}

typedef struct column_layout {
    size_t width; // It is 0 for a column that is left out.
    bool numeric;
} column_layout;

static column_layout measure_column(const table *rows, size_t index, bool headed)
{
    const char *title = rows->rows[0][index].title;
    column_layout layout = {0};
    for (size_t row = 0; title && row < rows->row_count; row++) {
        const cell *value = &rows->rows[row][index].value;
        size_t width = text_width(value->text);
        layout.width = width > layout.width ? width : layout.width;
        layout.numeric |= value->numeric;
    }
    if (layout.width && headed && strlen(title) > layout.width)
        layout.width = strlen(title);
    return layout;
}

static void print_text_row(const column *row, const column_layout *layouts, size_t count,
                           size_t indent)
{
    if (report.label)
        printf("%s  ", report.label);
    size_t spaces = indent; // Spaces are printed only when more text follows them.
    for (size_t i = 0; i < count; i++) {
        if (!layouts[i].width)
            continue;
        const char *text = row[i].value.text;
        size_t padding = layouts[i].width - text_width(text);
        spaces += layouts[i].numeric ? padding : 0;
        if (*text) {
            printf("%*s%s", (int)spaces, "", text);
            spaces = 0;
        }
        spaces += 2 + (layouts[i].numeric ? 0 : padding);
    }
    putchar('\n');
}

static void print_text_table(const char *title, const table *rows)
{
    size_t count = column_count(rows->rows[0]), indent = *title ? 2 : 0;
    column_layout *layouts = scratch_alloc(count, sizeof *layouts);
    column *headings = scratch_alloc(count, sizeof *headings);
    for (size_t i = 0; i < count; i++) {
        layouts[i] = measure_column(rows, i, *title);
        headings[i].value.text = rows->rows[0][i].title;
    }
    if (*title) {
        puts(title);
        print_text_row(headings, layouts, count, indent);
    }
    for (size_t row = 0; row < rows->row_count; row++)
        print_text_row(rows->rows[row], layouts, count, indent);
}

void report_table(const char *key, const char *title, const table *rows)
{
    if (report.json && key) {
        begin_member(key);
        print_json_table(rows);
    } else if (!report.json && title && rows->row_count) {
        if (!report.label)
            begin_block();
        print_text_table(report.label ? "" : title, rows);
    }
}

void report_sentence(const char *pattern, ...)
{
    if (report.json)
        return;
    va_list arguments;
    va_start(arguments, pattern);
    begin_block();
    puts(printable(format_list(pattern, arguments)));
    va_end(arguments);
}

void report_end(void)
{
    if (report.json)
        puts("\n}");
}

void report_list_begin(const char *key)
{
    report.item_count = 0;
    if (report.json) {
        begin_member(key);
        putchar('[');
    }
}

void report_item_begin(const char *key, const char *label)
{
    if (report.json)
        printf("%s\n    {", report.item_count++ ? "," : "");
    report.latest = NOTHING;
    report.label = printable(label);
    report_field(key, NULL, text_cell(label));
}

void report_item_end(void)
{
    report.label = NULL;
    if (report.json)
        fputs("\n    }", stdout);
    flush_results();
}

void report_list_end(void)
{
    if (report.json)
        fputs("\n  ]", stdout);
}

void report_line_begin(bool json, const char *label)
{
    report_begin(json);
    report.is_one_line = true;
    report.label = label;
}

void report_line_end(void)
{
    report.is_one_line = false;
    report.label = NULL;
    if (report.json)
        puts("}");
    flush_results();
}
