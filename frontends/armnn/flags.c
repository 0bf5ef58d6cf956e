#include <string.h>

#include "armnn/armnn.h"
#include "support/scratch.h"

static const char *parse_executor(const char *text, void *field)
{
    bool is_parser = strcmp(text, "parser") == 0;
    *(bool *)field = !is_parser;
    return is_parser || !strcmp(text, "delegate") || !strcmp(text, "opaquedelegate") ||
                   !strcmp(text, "tflite")
               ? NULL
               : "parser, delegate, opaquedelegate or tflite";
}

static const char *parse_subgraph(const char *text, void *field)
{
    (void)field;
    return strcmp(text, "0") == 0 ? NULL : "0, since only the main subgraph can be run,";
}

static const char *parse_tuning_level(const char *text, void *field)
{
    static const double seconds[] = {0, 30, 120, 600};
    uint32_t level;
    if (parse_count(text, &level) || level >= COUNT_OF(seconds))
        return "0, 1, 2 or 3";
    *(double *)field = seconds[level];
    return NULL;
}

// Arm NN's own tuning file may be at the path, so Redpoll's goes beside it.
static const char *parse_tuning_path(const char *text, void *field)
{
    *(const char **)field = format("%s.redpoll", text);
    return *text ? NULL : "a value";
}

static const char *set_fp16(const char *text, void *field)
{
    (void)text;
    *(rp_precision *)field = RP_PRECISION_FP16;
    return NULL;
}

#define WORKS(name, letter, value, parse, field, text)                                     \
    {                                                                                      \
        name, letter, .value_name = (value), parse, offsetof(armnn_arguments, field), text \
    }
#define IDLE(name, letter, value, reason)                                  \
    {                                                                      \
        name, letter, .value_name = (value), .help = (reason), OPTION_IDLE \
    }
#define REFUSED(name, letter, value, reason)                                  \
    {                                                                         \
        name, letter, .value_name = (value), .help = (reason), OPTION_REFUSED \
    }

#define IN_TURN "the runs go one after another"
#define FROM_MODEL "the model says what it is"
#define CACHED "compiled kernels are always kept in the user's cache"
#define NO_SERVICE "there is no profiling service. Use -e"

const option_entry armnn_options[] = {
    WORKS("compute", 'c', "LIST", append_words, backends,
          "GpuAcc, CpuAcc, CpuRef or our own names, in order of preference"),
    WORKS("model-path", 'm', "FILE", parse_word, common.model, "an ONNX, TFLite or .armnn model"),
    WORKS("input-name", 'i', "NAMES", append_words, input_names,
          "all the inputs, in the order of their files"),
    WORKS("input-tensor-data", 'd', "FILES", append_words, input_files,
          "one or more sets of a file for each input (default: zeros)"),
    WORKS("input-tensor-shape", 's', "1,8:1,3", parse_word, shapes,
          "the inputs' shapes, with colons between"),
    WORKS("quantize-input", 'q', NULL, set_flag, quantise, "read floats for quantised inputs"),
    WORKS("output-name", 'o', "NAMES", append_words, output_names,
          "the outputs to compute, in the order of their files"),
    WORKS("write-outputs-to-file", 'w', "FILES", append_words, output_files,
          "one or more sets of a file for each output, in the order of\n"
          "their names, or with -D the model's"),
    WORKS("dequantize-output", 'l', NULL, set_flag, dequantise, "give quantised outputs as floats"),
    WORKS("do-not-print-output", 'N', NULL, set_flag, is_quiet,
          "keep the outputs' values off the console"),
    WORKS("tflite-executor", 'T', "parser|delegate|opaquedelegate|tflite", parse_executor, is_bare,
          "only the files' form and order: all but parser write bare values"),
    WORKS("armnn-tflite-delegate", 'D', NULL, set_flag, is_bare, "as -T delegate"),
    WORKS("subgraph-number", 'x', "0", parse_subgraph, common, "only the main subgraph can be run"),
    WORKS("iterations", 'I', "N", parse_positive, common.runs,
          "how many runs, which take the sets of files in turn (default 1)"),
    WORKS("simultaneous-iterations", 0, "N", parse_positive, common.runs, "as -I: " IN_TURN),
    WORKS("threshold-time", 'r', "MS", parse_non_negative, threshold,
          "fail if a run takes longer (default 0, no limit)"),
    WORKS("compare-output", 'C', "FILES", append_words, expected_files,
          "fail unless the outputs match the files of an earlier -w"),
    WORKS("compare-output-with-backend", 'B', "LIST", append_words, trusted_backends,
          "fail unless the outputs match those of these back ends"),
    WORKS("compare-with-tflite", 'A', NULL, set_flag, wants_interpreter,
          "as -B CpuRef, since there is no TFLite interpreter here"),
    WORKS("print-intermediate-layers", 'p', NULL, set_flag, prints_layers,
          "print each node's results for the first set of inputs"),
    WORKS("print-intermediate-layers-to-file", 'F', NULL, set_flag, saves_layers,
          "save each node's results in the folder intermediate-layers"),
    WORKS("visualize-optimized-model", 'v', NULL, set_flag, common.dot,
          "save the graph and its devices beside the model, as .dot"),
    WORKS("event-based-profiling", 'e', NULL, set_flag, common.profile,
          "list the layers, with their times"),
    WORKS("output-network-details", 0, NULL, set_flag, common.profile, "as -e"),
    WORKS("output-network-details-only", 0, NULL, set_flag, common.layers,
          "list the layers without times"),
    WORKS("number-of-threads", 0, "N", parse_count, common.threads,
          "CPU threads (default: one for each core)"),
    WORKS("fp16-turbo-mode", 0, NULL, set_fp16, common.precision,
          "allow half storage and operands"),
    WORKS("tuning-path", 0, "FILE", parse_tuning_path, common.tuning_file,
          "keep measured choices in FILE.redpoll, and leave FILE alone"),
    WORKS("tuning-level", 0, "0|1|2|3", parse_tuning_level, common.tuning_seconds,
          "tune first, for up to 0, 30, 120 or 600 seconds"),

    IDLE("thread-pool-size", 'P', "N", IN_TURN),
    IDLE("concurrent", 'n', NULL, IN_TURN),
    IDLE("dynamic-backends-path", 'b', "FOLDER", "all back ends are built in"),
    IDLE("infer-output-shape", 0, NULL, "shapes always follow from the inputs"),
    IDLE("allow-expanded-dims", 0, NULL, "shapes always follow from the inputs"),
    IDLE("parse-unsupported", 0, NULL, "'redpoll inspect' lists what is unsupported"),
    IDLE("enable-fast-math", 0, NULL, "the fast algorithms are always allowed"),
    IDLE("bf16-turbo-mode", 0, NULL, "there is only --fp16-turbo-mode"),
    IDLE("save-cached-network", 0, NULL, CACHED),
    IDLE("cached-network-filepath", 0, "FILE", CACHED),
    IDLE("MLGOTuningFilePath", 0, "FILE", "its choices are for Arm NN's kernels"),
    IDLE("reuse-buffers", 'R', NULL, "buffers are always reused"),
    IDLE("import-inputs-if-aligned", 0, NULL, "inputs are read in place where they can be"),
    IDLE("model-format", 'f', "FORMAT", FROM_MODEL),
    IDLE("input-type", 'y', "TYPES", FROM_MODEL),
    IDLE("output-type", 'z', "TYPES", FROM_MODEL),

    REFUSED("serialize-to-armnn", 0, NULL, "models run as they are, with no converted form"),
    REFUSED("enable-external-profiling", 'a', NULL, NO_SERVICE),
    REFUSED("file-only-external-profiling", 'g', NULL, NO_SERVICE),
    REFUSED("file-format", 0, "FORMAT", NO_SERVICE),
    REFUSED("outgoing-capture-file", 'j', "FILE", NO_SERVICE),
    REFUSED("incoming-capture-file", 'k', "FILE", NO_SERVICE),
    REFUSED("timeline-profiling", 0, NULL, NO_SERVICE),
    REFUSED("counter-capture-period", 'u', "N", NO_SERVICE),

    WORKS("shape", 0, "[NAME=]1x3x8x8", append_word, common.shapes,
          "settle one input's open dimensions"),
    WORKS("encoding", 0, "NAME", parse_encoding, common.settings.encoding,
          "of text files with no byte-order mark (default UTF-8)"),
    WORKS("tolerance", 0, "X", parse_non_negative, common.tolerance,
          "for -A, -B and -C, as in 'redpoll compare'"),
    WORKS("json", 0, NULL, set_flag, common.json, "print the results as JSON"),
    WORKS("verbose", 0, NULL, set_flag, common.verbose, "print the library's whole log"),
    WORKS("help", 'h', NULL, set_flag, common.help, "print this help"),
    {0},
};
