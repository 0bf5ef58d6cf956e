#include "tool.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "manual.h"
#include "support/console.h"
#include "support/text.h"

static const command own_commands[] = {
    {"run", FOR_RUN, run_command, "Run a model on files or a stream",
     "MODEL -i [NAME=]FILE... [-o [NAME=]FILE...] [OPTION...]",
     "Files go by their extension: .npy, .npz, .pb, .txt, .csv, .tsv, .raw, .bin, .png, .jpg,\n"
     ".jpeg, .bmp, .pgm, .ppm or .wav. A picture is resized to the model's input. Give one input\n"
     "many files or a folder, and the model runs on each. With --frames or --chunk, it runs on\n"
     "each part of a stream, and --json prints a line for each."},
    {"bench", FOR_BENCH, bench_command, "Time a model", "MODEL [OPTION...]",
     "Reports the load time, the first run, the median and spread of later runs, and peak memory.\n"
     "Inputs that are not given are random. A decoder is timed on a prompt, and then token by "
     "token."},
    {"inspect", FOR_INSPECT, inspect_command, "Describe a model and where it would run",
     "MODEL [OPTION...]",
     "Lists its inputs, outputs and operators, and all that is unsupported. Then runs it once to\n"
     "report FLOPs, memory, and each layer's device with the reason for any fallback."},
    {"compare", FOR_COMPARE, compare_command,
     "Find the first layer at which two devices or precisions differ",
     "MODEL [-d LIST] [--against LIST] [OPTION...]",
     "Inputs that are not given are random. The exit status is 1 if they differ."},
    {"tune", FOR_TUNE, tune_command,
     "Measure a device's algorithms for a model, and keep the fastest", "MODEL [OPTION...]",
     "Later runs at these shapes use the results. Each layer is saved when it is done, so a\n"
     "command that is stopped goes on from there when given again. Inputs that are not given\n"
     "are random."},
    {"devices", FOR_DEVICES, devices_command, "List the devices", "[OPTION...]",
     "Says why an API has none. With --verbose, adds each GPU's features and limits, and the\n"
     "boards that --as takes."},
    {"doctor", FOR_DOCTOR, doctor_command, "Say why a GPU is not in use, and what to do",
     "[OPTION...]",
     "Checks each API's library, drivers, variables and device nodes, describes each device, and\n"
     "tests it. The exit status is 1 if a driver crashes or hangs, or a device fails its test."},
};

typedef struct command_list {
    command *at;
    size_t count;
} command_list;

static void print_overview(command_list commands, FILE *stream)
{
    fputs("Usage: redpoll COMMAND [ARGUMENT...]\n\n"
          "Runs ONNX, TFLite and Arm NN models on any GPU or CPU.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < commands.count; i++)
        fprintf(stream, "  %-17s%s\n", commands.at[i].name, commands.at[i].summary);
    fputs("\nEach command has --help and --json. 'redpoll --version' prints the version.\n"
          "The exit status is 0 for success, 1 for a failure or mismatch, and 2 for wrong usage.\n",
          stream);
}

static const command *find_command(command_list commands, const char *name)
{
    const char *best = NULL;
    for (size_t i = 0; i < commands.count; i++) {
        if (strcmp(name, commands.at[i].name) == 0)
            return &commands.at[i];
        best = rp_suggest(name, best, commands.at[i].name);
    }
    fail_usage("there is no command '%s'%s: see 'redpoll --help'", name, did_you_mean(best));
}

static int dispatch(command_list commands, int argc, char **argv)
{
    if (argc < 1) {
        print_overview(commands, stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[0], "--version") == 0) {
        printf("redpoll %s\n", rp_version());
        return EXIT_SUCCESS;
    }
    // The build calls --manual, and the shells call --complete.
    if (strcmp(argv[0], "--manual") == 0) {
        print_manual(commands.at, commands.count);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[0], "--complete") == 0) {
        word_list words = {(size_t)argc - 1, (const char **)argv + 1};
        print_completions(commands.at, commands.count, &words);
        return EXIT_SUCCESS;
    }
    if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h") || !strcmp(argv[0], "help")) {
        if (argc > 1)
            print_command_help(find_command(commands, argv[1]));
        else
            print_overview(commands, stdout);
        return EXIT_SUCCESS;
    }

    const command *chosen = find_command(commands, argv[0]);
    const arguments *args = parse_arguments(chosen, argc, argv);
    if (args->help) {
        print_command_help(chosen);
        return EXIT_SUCCESS;
    }
    show_library_logs(args->verbose ? RP_LOG_DEBUG : RP_LOG_WARNING);
    return chosen->execute(args);
}

// Returns the command that passes for the program at `path`, or NULL.
static const command *find_imitation(command_list commands, const char *path)
{
    for (size_t i = 0; i < commands.count; i++) {
        const imitation *imitates = commands.at[i].imitates;
        if (imitates && strcmp(basename(path), imitates->program) == 0)
            return &commands.at[i];
    }
    return NULL;
}

int run_tool(const command *added, size_t added_count, int argc, char **argv)
{
    reserve_standard_streams();
    signal(SIGXFSZ, SIG_IGN); // A write past the limit on file sizes then fails like any other.
    command_list commands = {.count = COUNT_OF(own_commands) + added_count};
    commands.at = scratch_alloc(commands.count, sizeof *commands.at);
    memcpy(commands.at, own_commands, sizeof own_commands);
    memcpy(commands.at + COUNT_OF(own_commands), added, added_count * sizeof *added);

    const command *drop_in = argc > 0 ? find_imitation(commands, argv[0]) : NULL;
    if (drop_in)
        argv[0] = format("%s", drop_in->name);
    int status = drop_in ? dispatch(commands, argc, argv) : dispatch(commands, argc - 1, argv + 1);
    flush_results();
    scratch_free_since(NULL);
    return status;
}
