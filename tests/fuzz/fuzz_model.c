// Loads a model of any format, reads all that it says of itself, then plans and runs it.
// Some models are also differentiated, some saved, and from some a part is extracted.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/containers/hash.h"
#include "base/file.h"
#include "base/numbers.h"
#include "dice.h"
#include "redpoll/redpoll.h"
#include "support.h"
#include "work_budget.h"

enum {
    OPEN_DIMENSION = 2,
    MAX_INPUT_ELEMENTS = 1 << 13,
    MAX_PART_TENSORS = 12,
    NODE_LIMIT = 1000,
    MEMORY_LIMIT = 16 << 20,
};

static volatile size_t sink; // Keeps the reads from being optimised away.

static void read_names(const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sink = strlen(names[i]);
}

static void read_entry(const rp_model_entry *entry)
{
    promise(entry->data[entry->size] == '\0', "an entry's data has a terminator");
    read_names(&entry->name, 1);
}

static void read_metadata(const rp_model *model)
{
    const rp_model_metadata *about = rp_model_get_metadata(model);
    read_names((const char *[]){about->producer_name, about->producer_version, about->graph_name,
                                about->graph_description, about->domain, about->description},
               6);
    for (size_t i = 0; rp_model_get_property(model, i); i++)
        read_entry(rp_model_get_property(model, i));
    for (size_t i = 0; rp_model_get_packed_file(model, i); i++)
        read_entry(rp_model_get_packed_file(model, i));
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_input(model, i)); i++) {
        for (size_t channel = 0; channel < port->normalisation_count; channel++)
            promise(port->deviation[channel] != 0, "a deviation may be divided by");
    }
}

static void read_description(const rp_model *model)
{
    read_metadata(model);
    sink = strlen(rp_model_get_info(model)->producer);
    const rp_model_node *node;
    for (size_t i = 0; (node = rp_model_get_node(model, i)); i++) {
        read_names((const char *[]){node->name, node->op, node->unsupported},
                   node->unsupported ? 3 : 2);
        read_names(node->inputs, node->input_count);
        read_names(node->outputs, node->output_count);
    }
}

// Small numbers of both signs make indices, axes and sizes that are sometimes valid.
static bool bind_input(rp_session *session, const rp_port *port, size_t seed)
{
    int64_t shape[RP_MAX_RANK];
    double count = 1;
    for (size_t axis = 0; axis < port->rank; axis++) {
        shape[axis] = port->shape[axis] < 0 ? OPEN_DIMENSION : port->shape[axis];
        count *= (double)shape[axis];
    }
    rp_tensor *numbers, *input = NULL;
    if (count > MAX_INPUT_ELEMENTS || rp_tensor_create(RP_INT8, port->rank, shape, &numbers))
        return false;
    int8_t *values = rp_tensor_data(numbers);
    for (size_t i = 0; i < rp_tensor_element_count(numbers); i++)
        values[i] = (int8_t)((int)((seed + 5 * i) % 7) - 2);
    bool bound = rp_tensor_convert(numbers, port->dtype, &input) == RP_OK &&
                 rp_session_set_input(session, port->name, input) == RP_OK;
    rp_tensor_release(numbers);
    rp_tensor_release(input);
    return bound;
}

typedef struct tensor_list {
    const char *names[MAX_PART_TENSORS];
    rp_tensor *values[MAX_PART_TENSORS];
    size_t count;
} tensor_list;

// Computes the model's outputs, or else those of `wanted`, whose values the caller then releases.
static bool run(rp_model *model, size_t seed, tensor_list *wanted)
{
    rp_session_options options = {sizeof options, "cpu", .threads = 1};
    if (wanted) {
        options.outputs = wanted->names;
        options.output_count = wanted->count;
    }
    rp_session *session;
    work_budget_renew();
    bool is_ready = rp_session_create(model, &options, &session) == RP_OK;
    const rp_port *port;
    for (size_t i = 0; is_ready && (port = rp_model_get_input(model, i)); i++)
        is_ready = (port->is_optional && seed % 2) || bind_input(session, port, seed + i);
    for (size_t i = 0; is_ready && seed % 2 && (port = rp_model_get_overridable_input(model, i));
         i++)
        is_ready = bind_input(session, port, seed + i);
    rp_status status = is_ready ? rp_session_run(session) : RP_ERROR_ARGUMENT;
    promise(status != RP_ERROR_INTERNAL, "a bad model is refused by name");
    for (size_t i = 0; status == RP_OK && wanted && i < wanted->count; i++)
        wanted->values[i] = rp_tensor_retain(rp_session_get_output(session, i));
    rp_session_release(session);
    return status == RP_OK;
}

static void run_gradient(rp_model *model, size_t seed)
{
    const rp_port *input = rp_model_get_input(model, 0), *output = rp_model_get_output(model, 0);
    const rp_port *weight = rp_model_get_weight(model, 0);
    rp_model *gradient;
    if (!input || !output ||
        rp_model_differentiate(model, &output->name, 1,
                               (const char *[]){input->name, weight ? weight->name : NULL},
                               weight ? 2 : 1, &gradient) != RP_OK)
        return;
    run(gradient, seed, NULL);
    rp_model_release(gradient);
}

static void save(const rp_model *model)
{
    char path[sizeof WORK_FOLDER + 32];
    snprintf(path, sizeof path, WORK_FOLDER "/saved-%d", (int)getpid());
    if (rp_model_save(model, path) != RP_OK)
        return;
    rp_file_contents file;
    promise(rp_file_read(path, &file) == RP_OK && remove(path) == 0, "a saved model is a file");
    rp_model *again;
    promise(rp_model_load_memory(file.data, file.size, NULL, &again) == RP_OK &&
                rp_model_get_info(again)->node_count == rp_model_get_info(model)->node_count,
            "a saved model loads, with no other file");
    rp_model_release(again);
    rp_file_free(&file);
}

static void add_name(tensor_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0)
            return;
    }
    if (*name && list->count < MAX_PART_TENSORS)
        list->names[list->count++] = name;
}

// A node's first output, and then the inputs of a part that ends there: the model's own, and some
// of the node's.
static tensor_list choose_part(const rp_model *model, size_t seed)
{
    tensor_list list = {0};
    size_t node_count = rp_model_get_info(model)->node_count;
    const rp_model_node *node = rp_model_get_node(model, seed % RP_MAX(node_count, 1));
    if (!node || !node->output_count)
        return list;
    add_name(&list, node->outputs[0]);
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_input(model, i)); i++)
        add_name(&list, port->name);
    for (size_t i = 0; i < node->input_count; i++) {
        if ((seed + i) % 3 == 0)
            add_name(&list, node->inputs[i]);
    }
    return list;
}

// A model that does not run may be cut up too. All its tensors are then given as one scalar.
static void extract(rp_model *model, size_t seed)
{
    tensor_list list = choose_part(model, seed);
    if (list.count == 0)
        return;
    bool runs = run(model, seed, &list);
    for (size_t i = 0; !runs && i < list.count; i++)
        rp_tensor_create(RP_FLOAT32, 0, NULL, &list.values[i]);

    rp_model_part wanted = {.size = sizeof wanted,
                            .inputs = list.names + 1,
                            .input_values = list.values + 1,
                            .input_count = list.count - 1,
                            .outputs = list.names,
                            .output_values = list.values,
                            .output_count = 1};
    rp_model *part;
    rp_status status = rp_model_extract(model, &wanted, &part);
    if (status == RP_OK) {
        promise(rp_model_get_info(part)->input_count == wanted.input_count,
                "a part has the inputs that were asked for");
        read_description(part);
        run(part, seed, NULL);
        save(part);
    }
    rp_model_release(part);
    for (size_t i = 0; i < list.count; i++)
        rp_tensor_release(list.values[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rp_model_options options = {.size = sizeof options,
                                .data_folder = WORK_FOLDER "/external",
                                .borrow_memory = true,
                                .node_limit = NODE_LIMIT,
                                .memory_limit = MEMORY_LIMIT};
    rp_model *model;
    setenv("REDPOLL_CACHE_DIR", "", 0); // The user's tuning file must not choose the kernels.
    if (rp_model_load_memory(data, size, &options, &model) == RP_OK) {
        // Not by the size: a FlatBuffer's is always a multiple of four.
        rp_hash hash = {0};
        rp_hash_bytes(&hash, data, size);
        dice die = {hash.low};
        read_description(model);
        run(model, size, NULL);
        switch (roll(&die, 4)) {
        case 0: run_gradient(model, size); break;
        case 1: save(model); break;
        case 2: extract(model, roll(&die, UINT16_MAX)); break;
        default: break;
        }
        rp_model_release(model);
    }
    return 0;
}
