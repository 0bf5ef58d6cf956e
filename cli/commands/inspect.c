#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "job/dot.h"
#include "job/job.h"
#include "job/layers.h"
#include "support/console.h"

// The outcome of running the model once.
typedef struct trial {
    rp_session *session; // It is NULL if the model did not run.
    const char *obstacle;
    bool failed; // The command itself failed, as opposed to finding a fault in the model.
} trial;

static cell numbers_cell(const float *numbers, size_t count)
{
    cell *items = scratch_alloc(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = real_cell(numbers[i]);
    return count ? list_cell(count, items) : null_cell();
}

static void report_ports(const char *key, const char *title, const rp_model *model,
                         port_getter *get)
{
    table ports = {0};
    const rp_port *port;
    for (size_t i = 0; (port = get(model, i)); i++) {
        bool has_scale = port->scale > 0;
        table_add(&ports,
                  (column[]){
                      {"name", "Name", text_cell(port->name)},
                      {"alias", "In the signature", text_cell(port->alias)},
                      {"dtype", "Type", text_cell(rp_dtype_name(port->dtype))},
                      {"shape", "Shape", port_shape_cell(port)},
                      {"scale", "Scale", has_scale ? real_cell(port->scale) : null_cell()},
                      {"zero_point", "Zero point",
                       has_scale ? integer_cell(port->zero_point) : null_cell()},
                      {"mean", "Mean", numbers_cell(port->mean, port->normalisation_count)},
                      {"std", "Std", numbers_cell(port->deviation, port->normalisation_count)},
                      {"labels", "Labels", text_cell(port->labels ? port->labels->name : NULL)},
                      {0},
                  });
    }
    report_table(key, title, &ports);
}

// As text, a long list is cut short unless it was asked for.
static void report_weights(const job *work)
{
    enum {
        USUAL_ROWS = 12
    };

    size_t count = work->info->weight_count;
    size_t shown =
        work->args->json || work->args->weights || count < USUAL_ROWS ? count : USUAL_ROWS;
    table weights = {0};
    for (size_t i = 0; i < shown; i++) {
        const rp_port *port = rp_model_get_weight(work->model, i);
        table_add(&weights, (column[]){
                                {"name", "Name", text_cell(port->name)},
                                {"dtype", "Type", text_cell(rp_dtype_name(port->dtype))},
                                {"shape", "Shape", port_shape_cell(port)},
                                {0},
                            });
    }
    report_table("weights",
                 shown < count ? format("Weights (%zu of %zu: --weights lists all)", shown, count)
                               : "Weights",
                 &weights);
}

static void report_signatures(const job *work)
{
    table signatures = {0};
    const char *name;
    for (size_t i = 0; (name = rp_model_get_signature(work->model, i)); i++)
        table_add(&signatures, (column[]){{"name", "Name", text_cell(name)}, {0}});
    report_table("signatures", "Signatures", &signatures);
}

// As text, a value such as an alphabet or a licence is cut to the start of its first line.
static cell abridged_cell(const char *value)
{
    enum {
        MOST_BYTES = 80
    };

    size_t length = strcspn(value, "\r\n");
    for (length = length < MOST_BYTES ? length : MOST_BYTES;
         length && (value[length] & 0xC0) == 0x80;)
        length--; // The cut must not fall inside a character.
    const char *start = format("%.*s%s", (int)length, value, value[length] ? "..." : "");
    return (cell){text_cell(*value ? start : NULL).text, text_cell(*value ? value : NULL).json};
}

static void report_metadata(const rp_model *model)
{
    const rp_model_metadata *about = rp_model_get_metadata(model);
    report_field("graph_name", "Name", abridged_cell(about->graph_name));
    report_field("description", "Description", abridged_cell(about->description));
    report_field("domain", "Domain", abridged_cell(about->domain));
    report_field("model_version", "Model version",
                 about->has_version ? integer_cell(about->version) : null_cell());

    table properties = {0}, files = {0};
    const rp_model_entry *entry;
    for (size_t i = 0; (entry = rp_model_get_property(model, i)); i++)
        table_add(&properties, (column[]){
                                   {"name", "Name", text_cell(entry->name)},
                                   {"value", "Value", abridged_cell(entry->data)},
                                   {0},
                               });
    for (size_t i = 0; (entry = rp_model_get_packed_file(model, i)); i++)
        table_add(&files, (column[]){
                              {"name", "Name", text_cell(entry->name)},
                              {"bytes", "Size", bytes_cell(entry->size)},
                              {0},
                          });
    report_table("properties", "Properties", &properties);
    report_table("packed_files", "Packed files", &files);
}

static int alphabetical(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void report_operators(const job *work)
{
    size_t count = work->info->node_count;
    const char **ops = scratch_alloc(count, sizeof *ops);
    for (size_t i = 0; i < count; i++)
        ops[i] = rp_model_get_node(work->model, i)->op;
    qsort(ops, count, sizeof *ops, alphabetical);

    table operators = {0};
    for (size_t first = 0, past = 0; first < count; first = past) {
        while (past < count && strcmp(ops[first], ops[past]) == 0)
            past++;
        table_add(&operators, (column[]){
                                  {"op", "Operator", text_cell(ops[first])},
                                  {"node_count", "Nodes", count_cell(past - first)},
                                  {0},
                              });
    }
    report_table("operators", "Operators", &operators);
}

static table list_unsupported(const rp_model *model)
{
    table nodes = {0};
    const rp_model_node *node;
    for (size_t i = 0; (node = rp_model_get_node(model, i)); i++) {
        if (node->unsupported)
            table_add(&nodes, (column[]){
                                  {"node", "Node", text_cell(node->name)},
                                  {"op", "Operator", text_cell(node->op)},
                                  {"reason", "Reason", text_cell(node->unsupported)},
                                  {0},
                              });
    }
    return nodes;
}

// An unsupported node in a branch matters only if the run takes that branch.
static bool can_never_run(const rp_model *model)
{
    const rp_model_node *node;
    for (size_t i = 0; (node = rp_model_get_node(model, i)); i++) {
        if (node->unsupported && !node->is_conditional)
            return true;
    }
    return false;
}

static trial try_running(job *work)
{
    const char *open_shapes = job_read_or_invent_inputs(work);
    rp_session_options options = job_session_options(work);
    options.preview = options.device_profile != NULL;
    // With open shapes the session is still made, which checks the devices.
    rp_session *session;
    rp_status status = open_shapes ? job_create_session(work, &options, &session)
                                   : job_compute(work, &options, &(word_list){0}, &session);
    if (status == RP_OK && !open_shapes)
        return (trial){session};

    const char *obstacle = status == RP_OK ? open_shapes : format("%s", rp_last_error());
    rp_session_release(session);
    return (trial){NULL, obstacle, status != RP_OK && status != RP_ERROR_UNSUPPORTED};
}

static bool same_placement(const rp_layer *a, const rp_layer *b)
{
    return !strcmp(a->device, b->device) &&
           !strcmp(a->fallback ? a->fallback : "", b->fallback ? b->fallback : "");
}

static void report_plan(const job *work, const rp_session *session)
{
    table placement = {0}, layers = tabulate_layers(session, NULL);
    for (layer_group *group = group_layers(session, NULL, same_placement); group->count; group++) {
        const rp_layer *first = group->first;
        const char *first_node = first->fallback ? layer_name(first) : NULL;
        table_add(&placement, (column[]){
                                  {"device", "Device", text_cell(first->device)},
                                  {"layer_count", "Layers", count_cell(group->count)},
                                  {"flops", "Work", amount_cell((double)group->flops, "FLOP")},
                                  {"first_node", "First node", text_cell(first_node)},
                                  {"fallback", "Fallback", text_cell(first->fallback)},
                                  {0},
                              });
    }
    report_session(work, session, true);
    report_field("flops", "Work", amount_cell((double)total_flops(session), "FLOP"));
    report_memory(session);
    report_table("placement", "Placement", &placement);
    report_table("layers", work->args->layers ? "Layers" : NULL, &layers);
}

static void report_model(const job *work, const table *unsupported, const trial *outcome)
{
    const rp_model_info *info = work->info;
    report_begin(work->args->json);
    report_field("model", "Model", text_cell(work->args->model));
    report_field("format", "Format", text_cell(info->format));
    report_field("version", strcmp(info->format, "onnx") == 0 ? "Opset" : "Version",
                 integer_cell(info->version));
    report_field("producer", "Producer", text_cell(info->producer));
    report_field("node_count", "Nodes", count_cell(info->node_count));
    report_field("weight_bytes", "Weights", bytes_cell(info->weight_bytes));
    report_field("signature", "Signature", text_cell(info->signature));
    report_metadata(work->model);
    report_signatures(work);
    report_ports("inputs", "Inputs", work->model, rp_model_get_input);
    report_ports("overridable_inputs", "Inputs with an initializer", work->model,
                 rp_model_get_overridable_input);
    report_ports("outputs", "Outputs", work->model, rp_model_get_output);
    report_weights(work);
    report_operators(work);
    report_table("unsupported", "Unsupported", unsupported);
    report_field("not_planned", "Not planned", text_cell(outcome->obstacle));
    if (outcome->session)
        report_plan(work, outcome->session);
    report_end();
}

int inspect_command(const arguments *args)
{
    if (args->dot && args->json)
        fail_usage("choose one of --dot and --json");
    job work = job_open(args);
    table unsupported = list_unsupported(work.model);
    trial outcome = can_never_run(work.model) ? (trial){NULL, "the model has unsupported nodes"}
                                              : try_running(&work);
    if (args->dot)
        write_dot(stdout, work.model, outcome.session);
    else
        report_model(&work, &unsupported, &outcome);
    if (outcome.failed)
        fail("%s", outcome.obstacle);

    rp_session_release(outcome.session);
    job_close(&work);
    return EXIT_SUCCESS;
}
