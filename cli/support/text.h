// Unicode, the escaping that keeps a name from a stranger's model mere text, and lists of words.
// Results lie in scratch memory.
#ifndef CLI_SUPPORT_TEXT_H
#define CLI_SUPPORT_TEXT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// Spells out, as \xNN, the bytes of control characters and those that are not UTF-8.
const char *printable(const char *text);

// Writes as printable() does, but keeps line breaks. Later lines are indented, so that none can
// pass for a message of its own. Any thread may call it.
void write_message(FILE *stream, const char *text);

// These make string literals, with their quotes.
const char *json_string(const char *text);
const char *dot_string(const char *text);

// The number of characters in UTF-8 text.
size_t text_width(const char *text);

typedef struct word_list {
    size_t count;
    const char **words;
} word_list;

void add_word(word_list *list, const char *word);
// Returns the word's first position in the list, or else the list's count.
size_t find_word(const word_list *list, const char *word);

const char *join(const word_list *list, const char *separator);
// Joins the words with commas, for a message. A very long list is cut short, and ends in "...".
const char *enumerate(const word_list *list);

// Returns " (did you mean 'NAME'?)", or "" if `name` is NULL. rp_suggest() finds the name.
const char *did_you_mean(const char *name);

#endif
