#include "armnn/network.h"

#include <stdlib.h>
#include <string.h>

#include "support/console.h"
#include "support/text.h"

size_t count_sets(const word_list *files, size_t size, const char *option)
{
    if (files->count && (!size || files->count % size))
        fail("expected a multiple of %zu files after %s, but got %zu", size, option, files->count);
    return files->count ? files->count / size : 0;
}

// The model's inputs, in the order in which the flags give their files and shapes.
static size_t *order_inputs(const network *net)
{
    const word_list *names = &net->flags->input_names;
    size_t count = net->work.info->input_count, *order = scratch_alloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] =
            i < names->count ? job_find_port(&net->work, rp_model_get_input, names->words[i]) : i;
    if (names->count && names->count != count)
        fail("expected a name for each of the model's %zu inputs after --input-name, but got %zu",
             count, names->count);
    for (size_t i = 0; i < names->count; i++) {
        if (find_word(names, names->words[i]) != i)
            fail_usage("--input-name names '%s' twice", names->words[i]);
    }
    return order;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(**(const char **const *)left, **(const char **const *)right);
}

// The outputs, in the order of their files. Arm NN's parser executor keeps them in a map, and so
// sorts them by the bytes of their names. Its other executors keep the model's order.
static size_t *order_outputs(const network *net)
{
    const word_list *names = &net->output_names;
    const char ***sorted = scratch_alloc(names->count, sizeof *sorted);
    for (size_t i = 0; i < names->count; i++)
        sorted[i] = &names->words[i];
    if (!net->flags->output_names.count && !net->flags->is_bare)
        qsort(sorted, names->count, sizeof *sorted, compare_names);
    size_t *order = scratch_alloc(names->count, sizeof *order);
    for (size_t i = 0; i < names->count; i++)
        order[i] = (size_t)(sorted[i] - names->words);
    return order;
}

static rp_port *shape_inputs(const network *net)
{
    rp_port *ports = job_input_ports(&net->work);
    if (!net->flags->shapes)
        return ports;
    size_t count = net->work.info->input_count, given = 0;
    for (char *rest = format("%s", net->flags->shapes), *shape; (shape = strsep(&rest, ":;"));) {
        if (given++ < count)
            settle_shape(&ports[net->input_order[given - 1]], shape, "--input-tensor-shape");
    }
    if (given != count)
        fail("expected a shape for each of the model's %zu inputs after --input-tensor-shape, but "
             "got %zu",
             count, given);
    return ports;
}

static void fill_with_zeros(network *net, rp_port *ports)
{
    check_problem(job_invent_inputs(&net->work, ports));
    warning("no input files were given, so the inputs are zeros");
    for (size_t i = 0; i < net->work.info->input_count; i++) {
        rp_tensor *tensor = net->input_sets[i] = rp_tensor_retain(net->work.inputs[i]);
        memset(rp_tensor_data(tensor), 0, rp_tensor_byte_size(tensor));
    }
}

static void read_inputs(network *net)
{
    const word_list *files = &net->flags->input_files;
    size_t count = net->work.info->input_count;
    net->input_order = order_inputs(net);
    rp_port *ports = shape_inputs(net);
    net->input_set_count = files->count ? count_sets(files, count, "--input-tensor-data") : 1;
    net->input_sets = scratch_alloc(net->input_set_count * count, sizeof(rp_tensor *));
    if (!files->count)
        fill_with_zeros(net, ports);

    bool any_is_quantised = false;
    for (size_t i = 0; i < files->count; i++) {
        size_t input = net->input_order[i % count];
        declare_input_file(files->words[i]);
        net->input_sets[i - i % count + input] =
            read_armnn_input(files->words[i], &ports[input], net->work.args);
        any_is_quantised |= ports[input].scale > 0;
    }
    if (net->flags->quantise && !any_is_quantised)
        note("--quantize-input has no effect: no input that is read has a scale");
}

void take_inputs(network *net, size_t iteration)
{
    size_t count = net->work.info->input_count;
    rp_tensor **set = &net->input_sets[iteration % net->input_set_count * count];
    for (size_t i = 0; i < count; i++) {
        rp_tensor_release(net->work.inputs[i]);
        net->work.inputs[i] = rp_tensor_retain(set[i]);
    }
    if (net->session)
        check(job_bind_inputs(&net->work, net->session));
}

void open_network(network *net, const arguments *args)
{
    const armnn_arguments *flags = armnn_flags(args);
    if (!args->model)
        fail_usage("no model was named: add -m MODEL, or see --help");
    if (!flags->backends.count)
        fail_usage("no back end was named: add -c GpuAcc,CpuAcc, for example");

    *net = (network){job_open(args), flags, .output_names = flags->output_names};
    const rp_port *port;
    for (size_t i = 0;
         !flags->output_names.count && (port = rp_model_get_output(net->work.model, i)); i++)
        add_word(&net->output_names, port->name);
    net->output_order = order_outputs(net);
    net->options = job_session_options(&net->work);
    net->options.device = choose_devices(&net->flags->backends, &net->gpu);
    if (args->tuning_file)
        note("the tuning file is '%s'", args->tuning_file);
    read_inputs(net);
    take_inputs(net, 0);
    check(job_compute(&net->work, &net->options, &flags->output_names, &net->session));
    net->options.tuning_seconds = 0;
}

void close_network(network *net)
{
    for (size_t i = 0; i < net->input_set_count * net->work.info->input_count; i++)
        rp_tensor_release(net->input_sets[i]);
    rp_session_release(net->session);
    rp_device_release(net->gpu);
    job_close(&net->work);
}

rp_port actual_output(const network *net, size_t index)
{
    const rp_tensor *tensor = rp_session_get_output(net->session, index);
    rp_port actual = {net->output_names.words[index], rp_tensor_dtype(tensor), true,
                      rp_tensor_rank(tensor)};
    memcpy(actual.shape, rp_tensor_shape(tensor), actual.rank * sizeof *actual.shape);
    const rp_port *declared;
    for (size_t i = 0; (declared = rp_model_get_output(net->work.model, i)); i++) {
        if (strcmp(declared->name, actual.name) == 0) {
            actual.scale = declared->scale;
            actual.zero_point = declared->zero_point;
        }
    }
    return actual;
}
