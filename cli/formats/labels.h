// Class names in a text file.
#ifndef CLI_FORMATS_LABELS_H
#define CLI_FORMATS_LABELS_H

#include "support/files.h"
#include "support/text.h"

// The lines of a file, read as a number and a name each.
typedef struct numbered_labels {
    word_list names;
    size_t *numbers;
    size_t lowest;
    size_t highest;
    bool may_be_names; // As "1 euro" and "2 euro" are: a blank follows, and no number is 0.
} numbered_labels;

// Only the count of classes can tell which of these readings is meant.
typedef struct label_file {
    word_list labels;
    word_list lines;          // With "" for each blank line between labels.
    numbered_labels numbered; // Empty unless the numbers have gaps, or are out of order.
} label_file;

// Returns the problem as text, or NULL. The labels lie in scratch memory.
const char *parse_labels(bytes file, const char *encoding, label_file *out_file);

#endif
