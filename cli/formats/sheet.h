// The values in a text file, without the headings, index and comments that stand around them.
#ifndef CLI_FORMATS_SHEET_H
#define CLI_FORMATS_SHEET_H

#include <stdbool.h>
#include <stddef.h>

typedef struct field {
    char *text;
    size_t line;
    size_t cell; // How many commas, semicolons and tabs come before it in its row.
} field;

// A sheet lies in scratch memory.
typedef struct sheet {
    field *fields;
    size_t count;
    size_t rows;
    size_t columns;    // The length of the first row.
    size_t odd_line;   // The first line whose row has another length, or 0.
    bool has_heading;  // A heading names the columns, so even one row or column is a table.
    bool had_index;    // A first column that the heading leaves unnamed was dropped.
    bool has_brackets; // Its rows are lists, as in JSON, and so have no heading or index.
} sheet;

// Splits the text into fields, with decimal commas as points. Returns the problem, or NULL.
const char *parse_sheet(const char *text, bool are_integers, sheet *out_table);

void add_field(sheet *table, field value);

// Reads a number, or "true" or "false".
bool parse_real(const char *text, double *out_value);

// Whether the first row or column looks like the 0, 1, 2 that pandas numbers them with. They could
// be values too.
bool may_have_numbered_heading(const sheet *table);
bool may_have_index(const sheet *table);

#endif
