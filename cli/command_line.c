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

const option_entry *next_option(const command *chosen, const option_entry *entry)
{
    entry = entry ? entry + 1 : chosen->imitates ? chosen->imitates->options : shared_options;
    while (!chosen->imitates && entry->name && !(entry->commands & chosen->bit))
        entry++;
    return entry->name ? entry : NULL;
}

const option_entry *find_option(const command *chosen, const char *word)
{
    const option_entry *entry = NULL;
    while (word[0] == '-' && word[1] && (entry = next_option(chosen, entry))) {
        if (word[1] == '-' ? strcmp(word + 2, entry->name) == 0
                           : word[1] == entry->letter && !word[2])
            break;
    }
    return entry;
}

typedef struct getopt_tables {
    const char *letters;
    struct option *names;
} getopt_tables;

static getopt_tables describe_options(const command *chosen)
{
    getopt_tables tables = {"-:"};
    bool takes_booleans = chosen->imitates && chosen->imitates->flags_take_booleans;
    size_t count = 0;
    for (const option_entry *entry = NULL; (entry = next_option(chosen, entry)); count++) {
        int takes = entry->value_name ? required_argument
                    : takes_booleans  ? optional_argument
                                      : no_argument;
        tables.names = scratch_extend(tables.names, count, sizeof *tables.names);
        tables.names[count] = (struct option){entry->name, takes, NULL, LONG_CODE};
        if (entry->letter)
            tables.letters =
                format("%s%c%s", tables.letters, entry->letter, entry->value_name ? ":" : "");
    }
    tables.names = scratch_extend(tables.names, count, sizeof *tables.names);
    return tables;
}

static _Noreturn void refuse_unknown(const command *chosen, const char *word)
{
    const char *best = NULL;
    for (const option_entry *entry = NULL; word[1] == '-' && (entry = next_option(chosen, entry));)
        best = rp_suggest(word + 2, best, entry->name);
    fail_usage("'%s' has no option '%s'%s: see 'redpoll %s --help'", chosen->name, word,
               did_you_mean(best ? format("--%s", best) : NULL), chosen->name);
}

// Returns the option that getopt_long() met in `word`. An abbreviation is refused, since an option
// that is added later could change its meaning.
static const option_entry *identify(const command *chosen, int code, const char *word)
{
    const char *doubled = format("-%s", word); // -device would pass for -d evice.
    if (word[1] != '-' && find_option(chosen, doubled))
        fail_usage("a long option has two dashes, but got '%s'%s", word, did_you_mean(doubled));
    bool is_wrong = code == '?' || code == ':';
    word = word[1] == '-' ? format("%.*s", (int)strcspn(word, "="), word)
                          : format("-%c", is_wrong ? optopt : code);
    const option_entry *entry = find_option(chosen, word);
    if (!entry)
        refuse_unknown(chosen, word);
    if (is_wrong)
        fail_usage("--%s %s", entry->name,
                   code == ':' ? format("needs %s", entry->value_name) : "takes no value");
    return entry;
}

// Reads the value after a flag's equals sign, in the spellings that Arm NN's programs accept.
static bool is_true(const option_entry *entry, const char *value)
{
    static const char *const truths[] = {"true", "True", "t", "T", "1"};
    static const char *const falsehoods[] = {"false", "False", "f", "F", "0"};
    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        if (strcmp(value, truths[i]) == 0)
            return true;
        if (strcmp(value, falsehoods[i]) == 0)
            return false;
    }
    fail_usage("expected true or false after --%s=, but got '%s'", entry->name, value);
}

static void apply(const option_entry *entry, const char *value, arguments *args)
{
    if (!entry->value_name && value && !is_true(entry, value))
        return;
    if (entry->standing == OPTION_REFUSED)
        fail_usage("--%s is not supported: %s", entry->name, entry->help);
    if (entry->standing == OPTION_IDLE)
        note("--%s has no effect: %s", entry->name, entry->help);
    const char *expected = entry->parse ? entry->parse(value, (char *)args + entry->offset) : NULL;
    if (expected)
        fail_usage("expected %s after --%s, but got '%s'", expected, entry->name, value);
}

// After the model, bare words continue a list: -i a.npy b.npy
static void take_operand(const command *chosen, const option_entry *latest, const char *word,
                         arguments *args)
{
    if (chosen->bit & FOR_MODELS && !args->model)
        args->model = word;
    else if (latest && (latest->parse == append_word || latest->parse == append_words))
        apply(latest, word, args);
    else
        fail_usage("unexpected '%s'. Usage: redpoll %s %s", word, chosen->name, chosen->usage);
}

const arguments *parse_arguments(const command *chosen, int argc, char **argv)
{
    getopt_tables tables = describe_options(chosen);
    arguments *args =
        scratch_alloc(1, chosen->imitates ? chosen->imitates->arguments_size : sizeof *args);
    const option_entry *latest = NULL;
    for (int at = optind, code;
         (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1; at = optind) {
        if (code == OPERAND_CODE)
            take_operand(chosen, latest, optarg, args);
        else
            apply(latest = identify(chosen, code, argv[at]), optarg, args);
    }
    for (; optind < argc; optind++)
        take_operand(chosen, NULL, argv[optind], args);
    if (chosen->bit & FOR_MODELS && !args->model && !args->help)
        fail_usage("no model was named. Usage: redpoll %s %s", chosen->name, chosen->usage);
    return args;
}

const char *option_help(const option_entry *entry)
{
    static const char *const leads[] = {
        [OPTION_WORKS] = "", [OPTION_IDLE] = "no effect: ", [OPTION_REFUSED] = "refused: "};
    return format("%s%s", leads[entry->standing], entry->help);
}

void print_command_help(const command *chosen)
{
    printf("Usage: redpoll %s %s\n\n%s.\n%s\n\nOptions:\n", chosen->name, chosen->usage,
           chosen->summary, chosen->details);
    for (const option_entry *entry = NULL; (entry = next_option(chosen, entry));) {
        const char *left = format(
            "  %3s --%s%s%s", entry->letter ? format("-%c,", entry->letter) : "", entry->name,
            entry->value_name ? " " : "", entry->value_name ? entry->value_name : "");
        if (strlen(left) >= HELP_COLUMN) {
            puts(left);
            left = "";
        }
        char *rest = format("%s", option_help(entry));
        for (char *line; (line = strsep(&rest, "\n")); left = "")
            printf("%-*s%s\n", HELP_COLUMN, left, line);
    }
}
