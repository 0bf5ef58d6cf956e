// The bytes of a text file, as UTF-8.
#ifndef CLI_FORMATS_ENCODING_H
#define CLI_FORMATS_ENCODING_H

#include "support/files.h"

// Gives the file as UTF-8 whose lines end in "\n", in scratch memory. A byte-order mark names its
// encoding, or else `encoding` does, where NULL means UTF-8. Returns the problem, or NULL.
const char *decode_text(bytes file, const char *encoding, char **out_text);

#endif
