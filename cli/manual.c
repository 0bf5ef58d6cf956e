#include "manual.h"

#include <string.h>

#include "support/scratch.h"

static void print_roff(const char *text)
{
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == '\n') && strchr(".'", *at))
            fputs("\\&", stdout);
        if (*at == '-' || *at == '\\' || *at == '\'')
            fputs(*at == '-' ? "\\-" : *at == '\\' ? "\\e" : "\\(aq", stdout);
        else
            putchar(*at);
    }
}

static void print_entry(const char *heading, const char *value, const char *text)
{
    fputs(".TP\n\\fB", stdout);
    print_roff(heading);
    fputs(value ? "\\fR \\fI" : "", stdout);
    print_roff(value ? value : "");
    fputs("\\fR\n", stdout);
    print_roff(text);
    putchar('\n');
}

static void print_section(const command *chosen)
{
    printf(".SS %s\n.B redpoll\n", chosen->name);
    print_roff(format("%s %s\n", chosen->name, chosen->usage));
    puts(".PP");
    print_roff(format("%s.\n%s\n", chosen->summary, chosen->details));
    for (const option_entry *entry = NULL; (entry = next_option(chosen, entry));)
        print_entry(
            format("%s--%s", entry->letter ? format("-%c, ", entry->letter) : "", entry->name),
            entry->value_name, option_help(entry));
}

static void print_other_name(const command *chosen)
{
    printf(".B %s\nis another name for\n.BR \"redpoll ", chosen->imitates->program);
    print_roff(chosen->name);
    puts("\" .");
}

void print_manual(const command *commands, size_t count)
{
    printf(".TH REDPOLL 1 \"\" \"Redpoll %s\"\n", rp_version());
    fputs(".SH NAME\nredpoll", stdout);
    for (size_t i = 0; i < count; i++) {
        if (commands[i].imitates)
            printf(", %s", commands[i].imitates->program);
    }
    puts(" \\- run ONNX, TFLite and Arm NN models on any GPU or CPU\n"
         ".SH SYNOPSIS\n.B redpoll\n.IR COMMAND \" [\" ARGUMENT ...]\n"
         ".SH DESCRIPTION\nResults go to standard output, and all else to standard error.");
    for (size_t i = 0; i < count; i++) {
        if (commands[i].imitates)
            print_other_name(&commands[i]);
    }
    puts(".SH COMMANDS");
    for (size_t i = 0; i < count; i++)
        print_section(&commands[i]);
    puts(".SH ENVIRONMENT");
    print_entry("REDPOLL_CACHE_DIR", NULL,
                "The folder for compiled kernels and measured choices, or none if it is empty.\n"
                "The default is $XDG_CACHE_HOME/redpoll or ~/.cache/redpoll.");
    puts(".SH EXIT STATUS");
    print_entry("0", NULL, "Success.");
    print_entry("1", NULL, "A failure or a mismatch.");
    print_entry("2", NULL, "Wrong usage.");
    puts(".SH SEE ALSO\nThe manual in\n.IR share/doc/redpoll ,\nunder the prefix of this page.");
}

static void offer(const char *typed, const char *candidate)
{
    if (strncmp(candidate, typed, strlen(typed)) == 0)
        puts(candidate);
}

// A list of devices goes on after its last comma.
static void offer_values(const command *chosen, const option_entry *entry, const char *typed)
{
    const char *choices = entry->value_name;
    if (strcmp(choices, "LIST") == 0)
        choices = chosen->imitates ? chosen->imitates->devices : "auto|cpu|reference|vulkan|opencl";
    if (!strchr(choices, '|'))
        return;
    const char *comma = strrchr(typed, ',');
    int kept = comma ? (int)(comma + 1 - typed) : 0;
    for (char *rest = format("%s", choices), *choice; (choice = strsep(&rest, "|"));)
        offer(typed, format("%.*s%s", kept, typed, choice));
}

static void offer_arguments(const command *chosen, const char *previous, const char *typed)
{
    const option_entry *entry = find_option(chosen, previous);
    if (entry && entry->value_name) {
        offer_values(chosen, entry, typed);
        return;
    }
    for (entry = NULL; *typed == '-' && (entry = next_option(chosen, entry));) {
        if (entry->standing == OPTION_WORKS)
            offer(typed, format("--%s", entry->name));
    }
}

void print_completions(const command *commands, size_t count, const word_list *words)
{
    const char *typed = words->count ? words->words[words->count - 1] : "";
    for (size_t i = 0; i < count; i++) {
        if (words->count < 2 || (words->count == 2 && strcmp(words->words[0], "help") == 0))
            offer(typed, commands[i].name);
        else if (strcmp(words->words[0], commands[i].name) == 0)
            offer_arguments(&commands[i], words->words[words->count - 2], typed);
    }
}
