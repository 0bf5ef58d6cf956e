// Reading a command line by the tables of commands and options, and the help that they give.
#ifndef CLI_COMMAND_LINE_H
#define CLI_COMMAND_LINE_H

#include "options.h"

// What a front end's command has in order to pass for another runtime's program.
typedef struct imitation {
    const char *program;         // When the tool is started under this name, it runs the command.
    const option_entry *options; // These take the place of `shared_options`.
    size_t arguments_size; // The options fill a struct of this size, which begins with `arguments`.
    const char *devices;   // The names that a shell offers for a LIST, with | between them.
    bool flags_take_booleans; // Whether --flag=true and --flag=false are accepted.
} imitation;

typedef struct command {
    const char *name;
    unsigned bit; // The command takes those of `shared_options` that have this bit.
    int (*execute)(const arguments *args); // Returns the exit status.
    const char *summary;
    const char *usage;
    const char *details;
    const imitation *imitates; // It is NULL for the tool's own commands.
} command;

// Returns the option after `entry`, or the first if `entry` is NULL, or NULL after the last.
const option_entry *next_option(const command *chosen, const option_entry *entry);

// The option that "-x" or "--name" stands for, or NULL.
const option_entry *find_option(const command *chosen, const char *word);

// `argv` starts with the command's name. Wrong usage ends the program.
const arguments *parse_arguments(const command *chosen, int argc, char **argv);

// Returns the option's help, which starts with "no effect" or "refused" if it does not work.
const char *option_help(const option_entry *entry);

void print_command_help(const command *chosen);

#endif
