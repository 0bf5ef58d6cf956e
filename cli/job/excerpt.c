#include "job/excerpt.h"

#include <strings.h>

#include "support/console.h"

enum {
    MOST_LEVELS = 8 // A fault that needs more levels of nodes is not one of fusion.
};

void declare_excerpt(const job *work, const char *path)
{
    const char *own = format(".%s", work->info->format);
    if (strcasecmp(find_extension(path), own) != 0)
        fail_usage("expected a name that ends in %s after --save, but got '%s': a layer is saved "
                   "in its model's own format, since only that repeats the fault exactly",
                   own, path);
    declare_output_file(path);
}

// Adds to the chosen nodes the producers of all that they read.
static void add_level(const dataflow *flow, bool *chosen)
{
    for (size_t index = 0; index < flow->node_count; index++) {
        const flow_node *node = &flow->nodes[index];
        for (size_t i = 0; chosen[index] && i < node->input_count; i++) {
            if (node->inputs[i]->producer)
                chosen[node->inputs[i]->producer - flow->nodes] = true;
        }
    }
}

static bool is_read_by(const flow_node *node, const flow_tensor *tensor)
{
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == tensor)
            return true;
    }
    return false;
}

// Lists the tensors that the chosen nodes read from the others, without the constants.
static word_list list_inputs(const dataflow *flow, const bool *chosen)
{
    word_list names = {0};
    for (size_t i = 0; i < flow->tensor_count; i++) {
        const flow_tensor *tensor = flow->by_name[i];
        if (!tensor->varies || (tensor->producer && chosen[tensor->producer - flow->nodes]))
            continue;
        size_t reader = 0;
        while (reader < flow->node_count &&
               !(chosen[reader] && is_read_by(&flow->nodes[reader], tensor)))
            reader++;
        if (reader < flow->node_count)
            add_word(&names, tensor->name);
    }
    return names;
}

// Makes a job of the chosen nodes. It has no model if they cannot stand alone.
static job cut_out(const job *work, const rp_session_options *trusted, word_list names,
                   const char *output)
{
    size_t count = names.count;
    add_word(&names, output);
    job part = {.args = work->args, .inputs = scratch_alloc(names.count, sizeof(rp_tensor *))};
    rp_session *session;
    if (job_compute(work, trusted, &names, &session) == RP_OK) {
        for (size_t i = 0; i < names.count; i++)
            part.inputs[i] = rp_session_get_output(session, i);
        rp_model_part wanted = {
            sizeof wanted, names.words, part.inputs, count, &output, &part.inputs[count], 1};
        if (rp_model_extract(work->model, &wanted, &part.model) == RP_OK)
            part.info = rp_model_get_info(part.model);
        for (size_t i = 0; part.model && i < count; i++)
            rp_tensor_retain(part.inputs[i]);
    }
    rp_session_release(session);
    return part;
}

static bool sides_differ(const job *part, const rp_session_options sides[2], yardstick *rule)
{
    rp_session *sessions[2];
    bool differ = job_compute_on_both(part, sides, &(word_list){0}, sessions) == RP_OK &&
                  measure_difference(rule, "", rp_session_get_output(sessions[0], 0),
                                     rp_session_get_output(sessions[1], 0))
                      .too_large;
    rp_session_release(sessions[0]);
    rp_session_release(sessions[1]);
    return differ;
}

bool save_excerpt(const job *work, const rp_session_options sides[2], yardstick *rule,
                  const dataflow *flow, const char *tensor, const char *path)
{
    bool *chosen = scratch_alloc(flow->node_count, sizeof *chosen);
    chosen[find_tensor(flow, tensor)->producer - flow->nodes] = true;
    rp_model *best = NULL;
    bool reproduces = false;
    for (int level = 0; level < MOST_LEVELS && !reproduces; level++) {
        job part = cut_out(work, &sides[1], list_inputs(flow, chosen), tensor);
        add_level(flow, chosen);
        if (!part.model)
            continue;
        reproduces = sides_differ(&part, sides, rule);
        if (reproduces || !best) {
            rp_model_release(best);
            best = rp_model_retain(part.model);
        }
        job_close(&part);
    }
    if (!best)
        fail("cannot save the node that computes '%s': %s", tensor, rp_last_error());
    check(rp_model_save(best, path));
    rp_model_release(best);
    return reproduces;
}
