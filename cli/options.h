// The command line.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdbool.h>

#include "formats/formats.h"
#include "redpoll/session.h"

typedef struct word_list {
    size_t count;
    const char **words;
} word_list;

// Zero means that the option was not given.
typedef struct arguments {
    const char *model;
    bool help;
    bool json;
    bool verbose;

    const char *device;
    rp_precision precision;
    uint32_t threads;
    word_list shapes;
    word_list inputs;
    picture_settings picture;

    word_list outputs;
    const char *labels;
    uint32_t top;

    uint32_t runs;
    bool profile;
    const char *trace;

    const char *tuning_file;
    uint32_t seconds;

    bool layers;
    bool dot;

    const char *against;
    rp_precision against_precision;
    number_list tolerance;
} arguments;

// Each option belongs to the commands whose bits it lists.
enum {
    FOR_RUN = 1 << 0,
    FOR_BENCH = 1 << 1,
    FOR_INSPECT = 1 << 2,
    FOR_COMPARE = 1 << 3,
    FOR_DEVICES = 1 << 4,
    FOR_TUNE = 1 << 5,
    FOR_MODELS = FOR_TUNE | FOR_RUN | FOR_BENCH | FOR_INSPECT | FOR_COMPARE, // These take a MODEL.
    FOR_ALL = FOR_MODELS | FOR_DEVICES,
};

typedef struct command {
    const char *name;
    unsigned bit;
    int (*execute)(const arguments *args); // Returns the exit status.
    const char *summary;
    const char *usage;
    const char *details;
} command;

// `argv` starts with the command's name. Wrong usage ends the program.
arguments parse_arguments(const command *chosen, int argc, char **argv);

void print_command_help(const command *chosen);

const char *precision_name(rp_precision precision);

#endif
