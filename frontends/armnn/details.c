// What `execute-network` tells of a network, beside its outputs.
#include <inttypes.h>

#include "armnn/network.h"
#include "job/dataflow.h"
#include "job/dot.h"
#include "job/layers.h"
#include "support/console.h"
#include "support/text.h"

#define LAYERS_FOLDER "intermediate-layers"

static void print_port(const rp_port *port, const rp_tensor *tensor)
{
    printf("%s, [", printable(port->name));
    for (size_t axis = 0; axis < rp_tensor_rank(tensor); axis++)
        printf("%s%" PRId64, axis ? "," : "", rp_tensor_shape(tensor)[axis]);
    printf("], %s", armnn_type_name(port->dtype));
    if (port->scale > 0)
        printf(" Quantization Offset: %" PRId32 " Quantization scale: %g", port->zero_point,
               port->scale);
    putchar('\n');
}

void print_summary(const network *net)
{
    puts("===== Network Info =====\nInputs in order:");
    for (size_t i = 0; i < net->work.info->input_count; i++) {
        size_t input = net->input_order[i];
        print_port(rp_model_get_input(net->work.model, input), net->work.inputs[input]);
    }
    puts("Outputs in order:");
    for (size_t i = 0; i < net->output_names.count; i++) {
        rp_port port = actual_output(net, i);
        print_port(&port, rp_session_get_output(net->session, i));
    }
    putchar('\n');
}

void save_graph(const network *net)
{
    const char *model = net->work.args->model;
    const char *path = format("%.*s.dot", (int)(find_extension(model) - model), model);
    declare_output_file(path);
    draft file = draft_open(path);
    write_dot(file.stream, net->work.model, net->session);
    draft_close(&file, NULL);
    note("saved the graph as '%s'", path);
}

// Files go by number, since a model's names are not to be trusted as paths.
void show_intermediates(const network *net)
{
    dataflow flow = trace_dataflow(net->work.model);
    word_list names = list_results(flow.nodes, flow.node_count);
    rp_session *session;
    check(job_compute(&net->work, &net->options, &names, &session));
    for (size_t i = 0; i < names.count; i++) {
        const rp_tensor *tensor = rp_session_get_output(session, i);
        if (net->flags->prints_layers)
            print_armnn_output(names.words[i], tensor);
        if (net->flags->saves_layers) {
            const char *path = format(LAYERS_FOLDER "/%04zu.txt", i);
            make_folders(path);
            declare_output_file(path);
            write_armnn_output(path, names.words[i], tensor, false);
        }
    }
    if (net->flags->saves_layers)
        note("saved %zu tensors in '" LAYERS_FOLDER "'", names.count);
    rp_session_release(session);
}

void report_layers(const network *net)
{
    double *seconds = NULL;
    if (!net->work.args->layers) {
        check(rp_session_profile(net->session));
        size_t count = rp_session_get_info(net->session)->layer_count;
        seconds = scratch_alloc(count, sizeof *seconds);
        for (size_t i = 0; i < count; i++)
            seconds[i] = rp_session_get_layer(net->session, i)->seconds;
    }
    table layers = tabulate_layers(net->session, seconds);
    report_table("layers", "Layers", &layers);
}
