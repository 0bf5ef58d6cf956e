// One entry point of an interpreter: a session, under TFLite's cycle of resizing, allocating and
// invoking.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

#define TRY(call)                    \
    do {                             \
        TfLiteStatus tried = (call); \
        if (tried != kTfLiteOk)      \
            return tried;            \
    } while (0)

static TfLiteStatus list_ports(graph *g, const rp_port *(*get)(const rp_model *, size_t),
                               size_t count, tensor_list *list)
{
    list->indices = allocate(errors_of(g), count, sizeof(int));
    if (!list->indices)
        return kTfLiteError;
    for (; (size_t)list->count < count; list->count++) {
        const char *name = get(g->model, (size_t)list->count)->name;
        while (strcmp(g->tensors[list->indices[list->count]].shown.name, name) != 0)
            list->indices[list->count]++;
    }
    return kTfLiteOk;
}

static TfLiteStatus list_tensors(graph *g)
{
    size_t count = 0;
    while (rp_model_get_tensor(g->model, count))
        count++;
    g->tensors = allocate(errors_of(g), count, sizeof *g->tensors);
    g->variables.indices = allocate(errors_of(g), count, sizeof(int));
    if (!g->tensors || !g->variables.indices)
        return kTfLiteError;
    for (int i = 0; (size_t)i < count; i++) {
        tensor_describe(&g->tensors[g->tensor_count++], g,
                        rp_model_get_tensor(g->model, (size_t)i));
        if (g->tensors[i].shown.is_variable)
            g->variables.indices[g->variables.count++] = i;
    }
    const rp_model_info *info = rp_model_get_info(g->model);
    TRY(list_ports(g, rp_model_get_input, info->input_count, &g->inputs));
    return list_ports(g, rp_model_get_output, info->output_count, &g->outputs);
}

static bool have_common_state(const rp_session *one, const rp_session *other)
{
    const rp_port *left, *right;
    for (size_t i = 0; (left = rp_session_get_state(one, i)); i++) {
        for (size_t j = 0; (right = rp_session_get_state(other, j)); j++) {
            if (strcmp(left->name, right->name) == 0)
                return true;
        }
    }
    return false;
}

static TfLiteStatus create_session(graph *g)
{
    const TfLiteInterpreter *interpreter = g->interpreter;
    const char *device = getenv("REDPOLL_DEVICE");
    int32_t threads = interpreter->options.delegate_threads > 0
                          ? interpreter->options.delegate_threads
                          : interpreter->options.threads;
    rp_session_options options = {sizeof options, device && *device ? device : NULL,
                                  .threads = threads > 0 ? (uint32_t)threads : 1};
    TRY(report_status(errors_of(g), rp_session_create(g->model, &options, &g->session)));
    for (const graph *other = interpreter->graphs;
         other < interpreter->graphs + interpreter->graph_count; other++) {
        if (other != g && other->session && have_common_state(g->session, other->session))
            TRY(report_status(errors_of(g), rp_session_share_state(g->session, other->session)));
    }
    return kTfLiteOk;
}

TfLiteStatus graph_open(graph *g)
{
    if (g->session || (create_session(g) == kTfLiteOk && list_tensors(g) == kTfLiteOk))
        return kTfLiteOk;
    graph_close(g);
    return kTfLiteError;
}

void graph_close(graph *g)
{
    rp_session_release(g->session);
    for (int i = 0; i < g->tensor_count; i++)
        rp_tensor_release(g->tensors[i].storage);
    free(g->tensors);
    free(g->inputs.indices);
    free(g->outputs.indices);
    free(g->variables.indices);
    *g = (graph){g->interpreter, g->model};
}

tensor *graph_tensor(const graph *g, const tensor_list *list, int32_t position)
{
    return position >= 0 && position < list->count ? &g->tensors[list->indices[position]] : NULL;
}

TfLiteStatus graph_resize(tensor *input, const int *dims, int32_t rank)
{
    if (rank < 0 || rank > RP_MAX_RANK)
        return report(errors_of(input->owner), "input '%s': expected up to %d dimensions, got %d",
                      input->shown.name, RP_MAX_RANK, rank);
    int64_t shape[RP_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++)
        shape[axis] = dims[axis];
    TRY(tensor_reshape(input, (size_t)rank, shape));
    input->owner->is_allocated &= input->storage != NULL;
    return kTfLiteOk;
}

// A resource variable has no shape, and no value until some signature assigns it.
static bool has_resources(const graph *g)
{
    const rp_port *state;
    for (size_t i = 0; (state = rp_session_get_state(g->session, i)); i++) {
        if (!state->has_shape)
            return true;
    }
    return false;
}

// Plans from the inputs' shapes alone, since the program has yet to write them. A graph may read a
// resource that another will assign before it runs, so its errors wait for that run.
static TfLiteStatus plan(graph *g)
{
    rp_input_shape *shapes = allocate(errors_of(g), (size_t)g->inputs.count, sizeof *shapes);
    if (!shapes)
        return kTfLiteError;
    for (int32_t i = 0; i < g->inputs.count; i++) {
        const tensor *t = graph_tensor(g, &g->inputs, i);
        shapes[i] = (rp_input_shape){t->shown.name, rp_tensor_rank(t->storage),
                                     rp_tensor_shape(t->storage)};
    }
    rp_status status = rp_session_prepare(g->session, shapes, (size_t)g->inputs.count);
    free(shapes);
    return status == RP_ERROR_ARGUMENT && has_resources(g) ? kTfLiteOk
                                                           : report_status(errors_of(g), status);
}

static bool is_input(const graph *g, const tensor *t)
{
    for (int32_t i = 0; i < g->inputs.count; i++) {
        if (graph_tensor(g, &g->inputs, i) == t)
            return true;
    }
    return false;
}

TfLiteStatus graph_allocate(graph *g)
{
    if (g->is_allocated)
        return kTfLiteOk;
    for (int32_t i = 0; i < g->inputs.count; i++) {
        tensor *t = graph_tensor(g, &g->inputs, i);
        TRY(tensor_allocate(t));
        TRY(report_status(errors_of(g),
                          rp_session_set_input(g->session, t->shown.name, t->storage)));
    }
    TRY(plan(g));
    for (int32_t i = 0; i < g->outputs.count; i++) {
        tensor *t = graph_tensor(g, &g->outputs, i);
        const rp_port *port = rp_session_get_output_port(g->session, (size_t)i);
        bool is_known = !is_input(g, t);
        for (size_t axis = 0; axis < port->rank; axis++)
            is_known &= port->shape[axis] >= 0;
        if (is_known)
            TRY(tensor_reshape(t, port->rank, port->shape));
        TRY(tensor_allocate(t));
    }
    TRY(graph_reset_variables(g));
    g->is_allocated = true;
    return kTfLiteOk;
}

TfLiteStatus graph_reset_variables(graph *g)
{
    for (int32_t i = 0; i < g->variables.count; i++)
        TRY(tensor_reset(graph_tensor(g, &g->variables, i)));
    return kTfLiteOk;
}

// Outputs are copied and not bound, since their shapes may depend on the data.
TfLiteStatus graph_invoke(graph *g)
{
    if (!g->is_allocated)
        return report(errors_of(g), "the tensors must be allocated before the model is invoked");
    TRY(report_status(errors_of(g), rp_session_run(g->session)));
    for (int32_t i = 0; i < g->outputs.count; i++) {
        tensor *t = graph_tensor(g, &g->outputs, i);
        const rp_tensor *result = rp_session_get_output(g->session, (size_t)i);
        TRY(tensor_reshape(t, rp_tensor_rank(result), rp_tensor_shape(result)));
        TRY(tensor_allocate(t));
        if (t->shown.bytes)
            memmove(t->shown.data, rp_tensor_data(result), t->shown.bytes);
    }
    return kTfLiteOk;
}

TfLiteStatus graph_cancel(const graph *g)
{
    if (!g->interpreter->options.may_cancel)
        return kTfLiteError;
    rp_session_cancel(g->session);
    return kTfLiteOk;
}
