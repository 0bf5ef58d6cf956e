#include "formats/encoding.h"

#include <iconv.h>
#include <string.h>

#include "support/scratch.h"

#define UTF8_MARK "\xef\xbb\xbf"

enum {
    LONGEST_UTF8_CHARACTER = 4
};

static const char *marked_encoding(bytes file, const char *otherwise)
{
    // The mark of UTF-32LE starts with that of UTF-16LE, so it comes first.
    static const struct {
        const char *mark;
        size_t size;
        const char *encoding;
    } marks[] = {
        {UTF8_MARK, 3, "UTF-8"},         {"\xff\xfe\0\0", 4, "UTF-32LE"},
        {"\0\0\xfe\xff", 4, "UTF-32BE"}, {"\xff\xfe", 2, "UTF-16LE"},
        {"\xfe\xff", 2, "UTF-16BE"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (file.size >= marks[i].size && memcmp(file.data, marks[i].mark, marks[i].size) == 0)
            return marks[i].encoding;
    }
    return otherwise;
}

// Drops byte-order marks, and ends each line in "\n". Returns the number of the last line.
static size_t tidy_lines(char *text)
{
    size_t line = 1;
    char *out = text;
    while (*text) {
        if (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0) {
            text += strlen(UTF8_MARK);
        } else if (*text == '\r' || *text == '\n') {
            text += text[0] == '\r' && text[1] == '\n' ? 2 : 1;
            *out++ = '\n';
            line++;
        } else {
            *out++ = *text++;
        }
    }
    *out = '\0';
    return line;
}

const char *decode_text(bytes file, const char *encoding, char **out_text)
{
    encoding = marked_encoding(file, encoding ? encoding : "UTF-8");
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return format("this system cannot read the encoding %s: save the file as UTF-8", encoding);

    char *text = *out_text = scratch_alloc(file.size + 1, LONGEST_UTF8_CHARACTER);
    char *in = (char *)file.data, *end = text;
    size_t unread = file.size, room = file.size * LONGEST_UTF8_CHARACTER;
    iconv(converter, &in, &unread, &end, &room);
    iconv(converter, NULL, NULL, &end, &room); // A last letter may be waiting for its accent.
    iconv_close(converter);

    bool is_text = !unread && strchr(text, '\0') == end;
    size_t line = tidy_lines(text);
    return is_text ? NULL
                   : format("line %zu is not %s text: unless the file is binary, name its encoding "
                            "with --encoding, such as latin1, cp1251 or shift_jis",
                            line, encoding);
}
