// The man page and the shells' completions, which come from the tables of commands and options.
#ifndef CLI_MANUAL_H
#define CLI_MANUAL_H

#include "command_line.h"

// Prints the man page, in roff.
void print_manual(const command *commands, size_t count);

// Prints what the last of `words`, which follow the program's name, could become: one on each line,
// or nothing where a file's name belongs.
void print_completions(const command *commands, size_t count, const word_list *words);

#endif
