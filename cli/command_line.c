#include "command_line.h"

#include <getopt.h>
#include <string.h>

#include "support/console.h"
#include "support/text.h"

enum {
    OPERAND_CODE = 1, // What getopt_long() returns for a word that is no option.
    LONG_CODE = 256,
    HELP_COLUMN = 32,
};

const option_row *next_option(const command *chosen, const option_row *row)
{
    row = row ? row + 1 : chosen->own_options ? chosen->own_options : shared_options;
    while (row->name && !(row->commands & chosen->bit))
        row++;
    return row->name ? row : NULL;
}

const option_row *find_option(const command *chosen, const char *word)
{
    const option_row *row = NULL;
    while (word[0] == '-' && word[1] && (row = next_option(chosen, row))) {
        if (word[1] == '-' ? strcmp(word + 2, row->name) == 0 : word[1] == row->letter && !word[2])
            break;
    }
    return row;
}

typedef struct getopt_tables {
    const char *letters;
    struct option *names;
} getopt_tables;

static getopt_tables describe_options(const command *chosen)
{
    getopt_tables tables = {"-:"};
    size_t count = 0;
    for (const option_row *row = NULL; (row = next_option(chosen, row)); count++) {
        int takes = row->value_name           ? required_argument
                    : chosen->bit & FOR_ARMNN ? optional_argument
                                              : no_argument;
        tables.names = scratch_extend(tables.names, count, sizeof *tables.names);
        tables.names[count] = (struct option){row->name, takes, NULL, LONG_CODE};
        if (row->letter)
            tables.letters =
                format("%s%c%s", tables.letters, row->letter, row->value_name ? ":" : "");
    }
    tables.names = scratch_extend(tables.names, count, sizeof *tables.names);
    return tables;
}

static _Noreturn void refuse_unknown(const command *chosen, const char *word)
{
    const char *best = NULL;
    for (const option_row *row = NULL; word[1] == '-' && (row = next_option(chosen, row));)
        best = rp_suggest(word + 2, best, row->name);
    fail_usage("'%s' has no option '%s'%s: see 'redpoll %s --help'", chosen->name, word,
               did_you_mean(best ? format("--%s", best) : NULL), chosen->name);
}

// The option that getopt_long() met in `word`. An abbreviation is refused: a later option could
// take it over.
static const option_row *identify(const command *chosen, int code, const char *word)
{
    const char *doubled = format("-%s", word); // -device would pass for -d evice.
    if (word[1] != '-' && find_option(chosen, doubled))
        fail_usage("a long option has two dashes, but got '%s'%s", word, did_you_mean(doubled));
    bool is_wrong = code == '?' || code == ':';
    word = word[1] == '-' ? format("%.*s", (int)strcspn(word, "="), word)
                          : format("-%c", is_wrong ? optopt : code);
    const option_row *row = find_option(chosen, word);
    if (!row)
        refuse_unknown(chosen, word);
    if (is_wrong)
        fail_usage("--%s %s", row->name,
                   code == ':' ? format("needs %s", row->value_name) : "takes no value");
    return row;
}

// Arm NN's flags take these values after an equals sign.
static bool is_true(const option_row *row, const char *value)
{
    static const char *const truths[] = {"true", "True", "t", "T", "1"};
    static const char *const falsehoods[] = {"false", "False", "f", "F", "0"};
    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        if (strcmp(value, truths[i]) == 0)
            return true;
        if (strcmp(value, falsehoods[i]) == 0)
            return false;
    }
    fail_usage("expected true or false after --%s=, but got '%s'", row->name, value);
}

static void apply(const option_row *row, const char *value, arguments *args)
{
    if (!row->value_name && value && !is_true(row, value))
        return;
    if (row->standing == OPTION_REFUSED)
        fail_usage("--%s is not supported: %s", row->name, row->help);
    if (row->standing == OPTION_IDLE)
        note("--%s has no effect: %s", row->name, row->help);
    const char *expected = row->parse ? row->parse(value, (char *)args + row->offset) : NULL;
    if (expected)
        fail_usage("expected %s after --%s, but got '%s'", expected, row->name, value);
}

// After the model, bare words continue a list: -i a.npy b.npy
static void take_operand(const command *chosen, const option_row *latest, const char *word,
                         arguments *args)
{
    if (chosen->bit & FOR_MODELS && !args->model)
        args->model = word;
    else if (latest && (latest->parse == append_word || latest->parse == append_words))
        apply(latest, word, args);
    else
        fail_usage("unexpected '%s'. Usage: redpoll %s %s", word, chosen->name, chosen->usage);
}

arguments parse_arguments(const command *chosen, int argc, char **argv)
{
    getopt_tables tables = describe_options(chosen);
    arguments args = {0};
    const option_row *latest = NULL;
    for (int at = optind, code;
         (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1; at = optind) {
        if (code == OPERAND_CODE)
            take_operand(chosen, latest, optarg, &args);
        else
            apply(latest = identify(chosen, code, argv[at]), optarg, &args);
    }
    for (; optind < argc; optind++)
        take_operand(chosen, NULL, argv[optind], &args);
    if (chosen->bit & FOR_MODELS && !args.model && !args.help)
        fail_usage("no model was named. Usage: redpoll %s %s", chosen->name, chosen->usage);
    return args;
}

const char *option_help(const option_row *row)
{
    static const char *const leads[] = {
        [OPTION_WORKS] = "", [OPTION_IDLE] = "no effect: ", [OPTION_REFUSED] = "refused: "};
    return format("%s%s", leads[row->standing], row->help);
}

void print_command_help(const command *chosen)
{
    printf("Usage: redpoll %s %s\n\n%s.\n%s\n\nOptions:\n", chosen->name, chosen->usage,
           chosen->summary, chosen->details);
    for (const option_row *row = NULL; (row = next_option(chosen, row));) {
        const char *left =
            format("  %3s --%s%s%s", row->letter ? format("-%c,", row->letter) : "", row->name,
                   row->value_name ? " " : "", row->value_name ? row->value_name : "");
        if (strlen(left) >= HELP_COLUMN) {
            puts(left);
            left = "";
        }
        char *rest = format("%s", option_help(row));
        for (char *line; (line = strsep(&rest, "\n")); left = "")
            printf("%-*s%s\n", HELP_COLUMN, left, line);
    }
}
