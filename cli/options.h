// The options, and where their values go.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdbool.h>

#include "formats/formats.h"
#include "redpoll/session.h"
#include "support/text.h"

typedef struct frame_size {
    rp_frame_format format;
    uint32_t width, height;
} frame_size;

// Zero means that the option was not given.
typedef struct arguments {
    const char *model;
    bool help;
    bool json;
    bool verbose;

    const char *device;
    const char *device_profile;
    bool allow_denied;
    rp_precision precision;
    uint32_t threads;
    const char *cores;
    double timeout;
    const char *data_folder;
    const char *data_root;
    bool map_files;
    const char *signature;
    uint64_t memory_limit;
    uint32_t node_limit;
    uint32_t nesting_limit;
    word_list shapes;
    word_list inputs;
    word_list states;
    file_settings settings;

    frame_size frames;
    uint32_t stride;
    rp_colour_space colour_space;
    rp_colour_range colour_range;
    bool antialias;
    uint32_t chunk, overlap;

    word_list outputs;
    const char *labels;
    uint32_t top;

    uint32_t runs;
    uint32_t prompt;
    uint32_t tokens;
    bool profile;
    const char *trace;

    const char *tuning_file;
    double tuning_seconds;

    bool layers;
    bool weights;
    bool dot;

    const char *against;
    rp_precision against_precision;
    number_list tolerance;
    const char *save;
} arguments;

// Each of `shared_options` belongs to the commands whose bits it lists.
enum {
    FOR_RUN = 1 << 0,
    FOR_BENCH = 1 << 1,
    FOR_INSPECT = 1 << 2,
    FOR_COMPARE = 1 << 3,
    FOR_DEVICES = 1 << 4,
    FOR_TUNE = 1 << 5,
    FOR_DOCTOR = 1 << 6,
    FOR_MODELS = FOR_TUNE | FOR_RUN | FOR_BENCH | FOR_INSPECT | FOR_COMPARE, // These take a MODEL.
    FOR_FRAMES = FOR_RUN | FOR_BENCH,
    FOR_ALL = FOR_MODELS | FOR_DEVICES | FOR_DOCTOR,
};

// Stores a value. If it is wrong, returns what was expected.
typedef const char *value_parser(const char *text, void *field);

value_parser set_flag, parse_word, parse_count, parse_positive, parse_non_negative, parse_encoding;
value_parser append_word, append_words; // These add to a word_list. The second splits at commas.

typedef enum option_standing {
    OPTION_WORKS,
    // The option is accepted with a note. For this and the next, the help gives the reason.
    OPTION_IDLE,
    OPTION_REFUSED,
} option_standing;

// A table of these ends with {0}.
typedef struct option_entry {
    const char *name;
    char letter;
    unsigned commands;
    const char *value_name; // It is NULL for a flag. Shells complete the choices in "a|b".
    value_parser *parse;
    size_t offset;
    const char *help;
    option_standing standing;
} option_entry;

#define FIELD(name) offsetof(arguments, name)

extern const option_entry shared_options[];

const char *precision_name(rp_precision precision);

#endif
