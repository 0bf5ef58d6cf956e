#include "formats/labels.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "formats/encoding.h"
#include "support/scratch.h"

// A spreadsheet leaves these characters for its empty cells.
#define PADDING " \t;"

static const char *trim(char *line)
{
    line += strspn(line, PADDING);
    for (size_t length = strlen(line); length && strchr(PADDING, line[length - 1]);)
        line[--length] = '\0';
    return line;
}

static label_file split(char *text, const char *delimiters)
{
    label_file file = {0};
    size_t end = 0;
    for (char *line; (line = strsep(&text, delimiters));) {
        const char *label = trim(line);
        if (*label)
            add_word(&file.labels, label);
        if (file.labels.count)
            add_word(&file.lines, label);
        end = *label ? file.lines.count : end;
    }
    file.lines.count = end;
    return file;
}

// Returns a cell without the separators after it, and without its quotes.
static const char *unquote(const char *cell)
{
    int length = (int)strlen(cell);
    while (length && cell[length - 1] == ',')
        length--;
    int quotes = length > 1 && cell[0] == '"' && cell[length - 1] == '"';
    return format("%.*s", length - 2 * quotes, cell + quotes);
}

// Gives an empty list unless each line has a number, a separator and a name. Headings may come
// first.
static numbered_labels read_numbers(const word_list *lines)
{
    numbered_labels list = {.numbers = scratch_alloc(lines->count, sizeof(size_t)),
                            .lowest = SIZE_MAX};
    for (size_t i = 0; i < lines->count; i++) {
        const char *digits = lines->words[i] + (lines->words[i][0] == '"');
        size_t length = strspn(digits, "0123456789");
        const char *mark = digits + length + (digits[length] == '"');
        const char *name = mark + strspn(mark, PADDING ",:");
        if (!length && (!*name || (!list.names.count && 2 * i < lines->count)))
            continue;
        if (!length || name == mark || !*name)
            return (numbered_labels){0};
        size_t number = list.numbers[list.names.count] = strtoul(digits, NULL, 10);
        add_word(&list.names, unquote(name));
        list.lowest = number < list.lowest ? number : list.lowest;
        list.highest = number > list.highest ? number : list.highest;
        list.may_be_names = *mark == ' ' && list.lowest > 0;
    }
    return list;
}

static bool counts_in_turn(const numbered_labels *list)
{
    for (size_t i = 0; i < list->names.count; i++) {
        if (list->numbers[i] != list->lowest + i)
            return false;
    }
    return list->lowest <= 1;
}

const char *parse_labels(bytes file, const char *encoding, label_file *out_file)
{
    char *text;
    const char *problem = decode_text(file, encoding, &text);
    if (problem)
        return problem;
    *out_file = split(text, "\n");
    if (out_file->labels.count == 0)
        return "the file is empty";
    if (out_file->labels.count == 1)
        *out_file = split(format("%s", out_file->labels.words[0]), "\t;");

    numbered_labels list = read_numbers(&out_file->labels);
    if (list.names.count < 2)
        return NULL;
    if (!counts_in_turn(&list))
        out_file->numbered = list;
    else if (!list.may_be_names)
        *out_file = (label_file){list.names, list.names};
    return NULL;
}
