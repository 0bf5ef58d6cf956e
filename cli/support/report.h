// A command's results on standard output. A command states them once, as fields and tables, and
// they come out either as text or as one JSON object.
#ifndef CLI_SUPPORT_REPORT_H
#define CLI_SUPPORT_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/model.h"
#include "support/scratch.h"

// A cell is one value, as text and as JSON. The text report leaves out fields and columns that have
// no text.
typedef struct cell {
    const char *text;
    const char *json;
    bool numeric;
} cell;

cell null_cell(void);
cell text_cell(const char *text); // NULL gives null_cell().
cell flag_cell(bool flag, const char *if_true, const char *if_false);
cell count_cell(uint64_t count);
cell integer_cell(int64_t integer);
cell real_cell(double value);
cell share_cell(double fraction);
cell seconds_cell(double seconds);
cell bytes_cell(uint64_t count);
cell amount_cell(double amount, const char *unit); // "1.5 GFLOP"
cell shape_cell(size_t rank, const int64_t *shape);
cell port_shape_cell(const rp_port *port);
cell list_cell(size_t count, const cell *items);

// One value of a row, which ends with {0}. `key` is its name in JSON, and `title` its name in text.
// Where one of them is NULL, that form leaves the value out. Fields and tables follow the same
// rule.
typedef struct column {
    const char *key;
    const char *title;
    cell value;
} column;

// Makes a JSON object of a row. The cell has no text.
cell object_cell(const column *row);

// A table starts as {0}. The columns that have titles must be the same, and in the same places, in
// each row.
typedef struct table {
    size_t row_count;
    const column **rows;
} table;

void table_add(table *rows, const column *row);
// Adds columns to the last row.
void table_extend(table *rows, const column *more);

void report_begin(bool json);
void report_field(const char *key, const char *title, cell value);
// A table whose title is "" is printed bare, without its headings.
void report_table(const char *key, const char *title, const table *rows);
// Adds a paragraph of the text report.
PRINTF_LIKE(1, 2) void report_sentence(const char *pattern, ...);
void report_end(void);

// A list of reports within the report, each printed as it comes. As text, an item's tables are
// bare, and each row starts with the item's label.
void report_list_begin(const char *key);
void report_item_begin(const char *key, const char *label);
void report_item_end(void);
void report_list_end(void);

// A report that stands alone, as one of a stream's. As JSON it is one line, and as text it is like
// a list's item.
void report_line_begin(bool json, const char *label);
void report_line_end(void);

#endif
