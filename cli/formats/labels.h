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
    // The numbers may belong to the names, as in "1 euro": a blank follows each, and none is 0.
    bool may_be_names;
} numbered_labels;

// A label file can be read in several ways, and only the count of classes tells which is meant.
typedef struct label_file {
    word_list labels;
    word_list lines;          // Each blank line between labels is "".
    numbered_labels numbered; // It is empty unless the numbers have gaps, or are out of order.
} label_file;

// Returns the problem as text, or NULL. The labels lie in scratch memory.
const char *parse_labels(bytes file, const char *encoding, label_file *out_file);

#endif
