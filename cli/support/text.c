#include "support/text.h"

#include <stdbool.h>
#include <string.h>

#include "support/scratch.h"

static bool is_surrogate(uint32_t code)
{
    return code >= 0xd800 && code < 0xe000;
}

// Returns the length of the character that starts `data`, or 0 if it is not valid UTF-8.
static size_t read_utf8(const uint8_t *data, size_t size, uint32_t *out_code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *out_code = data[0];
    if (data[0] < 0x80)
        return 1;
    size_t length = data[0] >= 0xf0 ? 4 : data[0] >= 0xe0 ? 3 : 2;
    if (data[0] < 0xc0 || data[0] > 0xf4 || length > size)
        return 0;
    uint32_t code = data[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((data[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (data[i] & 0x3f);
    }
    if (code < smallest[length] || code > 0x10ffff || is_surrogate(code))
        return 0;
    *out_code = code;
    return length;
}

// Control characters here include the line separators and the marks that reverse the direction of
// text.
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

// Returns the length of the character that starts a string, or 0 if it must be spelt out.
static size_t printable_length(const char *text)
{
    uint32_t code;
    size_t length = read_utf8((const uint8_t *)text, strnlen(text, 4), &code);
    return is_control(code) ? 0 : length;
}

const char *printable(const char *text)
{
    char *result = scratch_alloc(strlen(text) + 1, sizeof "\\xNN" - 1);
    for (char *out = result; *text;) {
        size_t length = printable_length(text);
        out += length ? sprintf(out, "%.*s", (int)length, text)
                      : sprintf(out, "\\x%02x", (uint8_t)*text);
        text += length ? length : 1;
    }
    return result;
}

void write_message(FILE *stream, const char *text)
{
    while (*text) {
        size_t length = printable_length(text);
        if (*text == '\n')
            fputs(strncmp(text, "\n  ", 3) == 0 ? "\n" : "\n  ", stream);
        else if (length)
            fwrite(text, 1, length, stream);
        else
            fprintf(stream, "\\x%02x", (uint8_t)*text);
        text += length ? length : 1;
    }
}

const char *json_string(const char *text)
{
    char *result = scratch_alloc(strlen(text) + 1, sizeof "\\uNNNN" - 1);
    char *out = stpcpy(result, "\"");
    while (*text) {
        uint32_t code;
        size_t length = read_utf8((const uint8_t *)text, strnlen(text, 4), &code);
        if (!length)
            out += sprintf(out, "\\\\x%02x", (uint8_t)*text);
        else if (is_control(code))
            out += sprintf(out, "\\u%04x", (unsigned)code);
        else
            out = mempcpy(code == '"' || code == '\\' ? stpcpy(out, "\\") : out, text, length);
        text += length ? length : 1;
    }
    *out = '"';
    return result;
}

const char *dot_string(const char *text)
{
    text = printable(text);
    char *result = scratch_alloc(strlen(text) + 1, sizeof "&amp;" - 1);
    char *out = stpcpy(result, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            *out++ = '\\';
        *out++ = *text;
        if (*text == '&') // Graphviz expands HTML entities in labels.
            out = stpcpy(out, "amp;");
    }
    *out = '"';
    return result;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void add_word(word_list *list, const char *word)
{
    list->words = scratch_extend(list->words, list->count, sizeof *list->words);
    list->words[list->count++] = word;
}

size_t find_word(const word_list *list, const char *word)
{
    size_t index = 0;
    while (index < list->count && strcmp(list->words[index], word) != 0)
        index++;
    return index;
}

const char *join(const word_list *list, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->words[i]) + strlen(separator);
    char *text = scratch_alloc(size, 1), *end = text;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->words[i]);
    return text;
}

const char *enumerate(const word_list *list)
{
    enum {
        MOST_WORDS = 100
    };
    if (list->count <= MOST_WORDS)
        return join(list, ", ");
    return format("%s, ...", join(&(word_list){MOST_WORDS, list->words}, ", "));
}

const char *did_you_mean(const char *name)
{
    return name ? format(" (did you mean '%s'?)", name) : "";
}
