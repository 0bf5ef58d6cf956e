// The runs of `execute-network`, and the checks on their results.
#include <stdlib.h>

#include "armnn/network.h"
#include "job/difference.h"
#include "job/outputs.h"
#include "support/console.h"
#include "support/tensors.h"

// Files of bare values have six decimals, so a smaller difference from them means nothing.
#define BARE_RESOLUTION 1e-6

typedef struct execution {
    network net;
    size_t iteration_count;
    rp_session *trusted; // NULL unless another back end checks the outputs.
    const char *trusted_name;
    yardstick rule;
    table times;
    table comparisons;
    size_t mismatch_count;
    size_t slow_count;
} execution;

// The iterations take the sets of files in turn, so only the last to take a set uses its files.
// Returns NULL for the earlier ones.
static const char *file_for(const execution *state, const word_list *files, size_t iteration,
                            size_t place)
{
    size_t size = state->net.output_names.count, sets = files->count / size;
    bool is_last = sets && iteration + sets >= state->iteration_count;
    return is_last ? files->words[iteration % sets * size + place] : NULL;
}

static void check_sets(const execution *state, size_t count, const char *option)
{
    if (count > state->iteration_count)
        warning("%s has %zu sets of files, but only %zu will be used: add -I %zu", option, count,
                state->iteration_count, count);
}

static void declare_files(const execution *state)
{
    const armnn_arguments *flags = state->net.flags;
    size_t size = state->net.output_names.count;
    check_sets(state, state->net.input_set_count, "-d");
    check_sets(state, count_sets(&flags->expected_files, size, "--compare-output"), "-C");
    check_sets(state, count_sets(&flags->output_files, size, "--write-outputs-to-file"), "-w");
    for (size_t i = 0; i < flags->expected_files.count; i++)
        declare_input_file(flags->expected_files.words[i]);
    for (size_t i = 0; i < flags->output_files.count; i++)
        declare_output_file(flags->output_files.words[i]);

    bool any_is_quantised = false;
    for (size_t i = 0; i < size; i++)
        any_is_quantised |= actual_output(&state->net, i).scale > 0;
    if (flags->dequantise && !any_is_quantised)
        note("--dequantize-output has no effect: no output has a scale");
}

static void open_trusted(execution *state)
{
    network *net = &state->net;
    word_list backends = net->flags->trusted_backends;
    if (net->flags->wants_interpreter && backends.count)
        fail_usage("choose one of --compare-with-tflite and --compare-output-with-backend");
    if (net->flags->wants_interpreter) {
        note("--compare-with-tflite compares with CpuRef: there is no TFLite interpreter here");
        add_word(&backends, "CpuRef");
    }
    if (!backends.count)
        return;
    rp_session_options options = net->options;
    options.device = choose_devices(&backends, &net->gpu);
    options.precision = RP_PRECISION_FP32;
    check(job_compute(&net->work, &options, &net->flags->output_names, &state->trusted));
    state->trusted_name = format("%s", rp_session_get_info(state->trusted)->device);
}

static void record(execution *state, size_t iteration, const char *against, const difference *found)
{
    // JSON gives an index into `iterations`, and the text counts from 1.
    cell number = {count_cell(iteration + 1).text, count_cell(iteration).json, true};
    table_add(&state->comparisons, (column[]){
                                       {"iteration", "Iteration", number},
                                       {"against", "Against", text_cell(against)},
                                       {0},
                                   });
    add_difference(&state->comparisons, found);
    if (found->too_large)
        warning("against %s: %s", against, describe_difference(found));
    state->mismatch_count += found->too_large;
}

static void compare_output(execution *state, size_t iteration, size_t place, const rp_port *port)
{
    const network *net = &state->net;
    size_t index = net->output_order[place];
    const rp_tensor *output = rp_session_get_output(net->session, index);
    const char *path = file_for(state, &net->flags->expected_files, iteration, place);
    if (path) {
        rp_tensor *expected = read_armnn_output(path, port, net->work.args);
        difference found = measure_difference(&state->rule, port->name, output, expected);
        found.too_large &= !net->flags->is_bare || found.largest > BARE_RESOLUTION;
        record(state, iteration, path, &found);
        rp_tensor_release(expected);
    }
    if (state->trusted && iteration < net->input_set_count) {
        difference found = measure_difference(&state->rule, port->name, output,
                                              rp_session_get_output(state->trusted, index));
        record(state, iteration, state->trusted_name, &found);
    }
}

// Returns a new reference to an output, as floats if -l asks for that.
static rp_tensor *reported_values(const network *net, size_t index, const rp_port *port)
{
    rp_tensor *output = rp_session_get_output(net->session, index);
    return net->flags->dequantise ? dequantise(output, port) : rp_tensor_retain(output);
}

static void deliver_output(const execution *state, size_t iteration, size_t place,
                           const rp_port *port)
{
    const network *net = &state->net;
    const armnn_arguments *flags = net->flags;
    rp_tensor *values = reported_values(net, net->output_order[place], port);
    const char *path = file_for(state, &flags->output_files, iteration, place);
    if (path)
        write_armnn_output(path, port->name, values, flags->is_bare);
    if (!flags->is_quiet && !net->work.args->json)
        print_armnn_output(port->name, values);
    rp_tensor_release(values);
}

static void iterate(execution *state, size_t iteration)
{
    network *net = &state->net;
    take_inputs(net, iteration);
    if (state->trusted && iteration < net->input_set_count) {
        check(job_bind_inputs(&net->work, state->trusted));
        check(rp_session_run(state->trusted));
        check(rp_session_repeat_draws(net->session, state->trusted));
    }
    double start = seconds_now();
    check(rp_session_run(net->session));
    double seconds = seconds_now() - start, limit = net->flags->threshold.values[0];

    for (size_t i = 0; i < net->output_names.count; i++) {
        rp_port port = actual_output(net, net->output_order[i]);
        deliver_output(state, iteration, i, &port);
        compare_output(state, iteration, i, &port);
    }
    state->slow_count += limit > 0 && seconds * 1e3 > limit;
    if (net->work.args->json)
        table_add(&state->times, (column[]){{"seconds", NULL, seconds_cell(seconds)}, {0}});
    else
        printf("Info: Inference time: %.2f ms\n", seconds * 1e3);
}

static table tabulate_outputs(const network *net)
{
    table outputs = {0};
    for (size_t i = 0; i < net->output_names.count; i++) {
        rp_port port = actual_output(net, i);
        rp_tensor *values = reported_values(net, i, &port);
        add_output(&outputs, &net->work, port.name, values, NULL, false);
        rp_tensor_release(values);
    }
    return outputs;
}

static void report_execution(const execution *state)
{
    const network *net = &state->net;
    const arguments *args = net->work.args;
    table outputs = args->json && !net->flags->is_quiet ? tabulate_outputs(net) : (table){0};
    report_begin(args->json);
    report_field("model", NULL, text_cell(args->model));
    report_session(&net->work, net->session, false);
    report_table("iterations", NULL, &state->times);
    report_table("outputs", NULL, &outputs);
    report_table("comparisons", "Comparisons", &state->comparisons);
    if (args->profile || args->layers)
        report_layers(net);
    report_end();
    if (!args->json)
        note("ran on %s", describe_device(net->session));
}

static int execute(const arguments *args)
{
    const armnn_arguments *flags = armnn_flags(args);
    if (args->json && flags->prints_layers)
        fail_usage("choose one of --print-intermediate-layers and --json");
    execution state = {.iteration_count = args->runs ? args->runs : 1,
                       .rule = {&args->tolerance, args->precision == RP_PRECISION_FP16}};
    open_network(&state.net, args);
    declare_files(&state);
    open_trusted(&state);

    if (!args->json)
        print_summary(&state.net);
    if (args->dot)
        save_graph(&state.net);
    if (flags->prints_layers || flags->saves_layers)
        show_intermediates(&state.net);
    for (size_t i = 0; i < state.iteration_count; i++)
        iterate(&state, i);
    report_execution(&state);
    rp_session_release(state.trusted);
    close_network(&state.net);

    if (state.mismatch_count)
        fail("%zu of %zu comparisons differ", state.mismatch_count, state.comparisons.row_count);
    if (state.slow_count)
        fail("%zu of %zu runs took longer than the threshold of %g ms", state.slow_count,
             state.iteration_count, flags->threshold.values[0]);
    return EXIT_SUCCESS;
}

const command execute_network = {
    .name = "execute-network",
    .execute = execute,
    .summary = "Run a model with the flags of Arm NN's ExecuteNetwork",
    .usage = "-c LIST -m MODEL [-d FILES] [-w FILES] [OPTION...]",
    .details =
        "Lists have commas between their items. The exit status is 1 if a comparison differs or a\n"
        "run takes longer than the threshold.",
    .imitates =
        &(const imitation){
            .program = "ExecuteNetwork",
            .options = armnn_options,
            .arguments_size = sizeof(armnn_arguments),
            .devices = "GpuAcc|CpuAcc|CpuRef",
            .flags_take_booleans = true,
        },
};
