// Runs a model of any format once on made-up inputs: run_model MODEL [DEVICE [SIZE...]]
//
// A file does not say which sizes its open dimensions may take. The SIZE arguments fill them in
// order, and the program guesses any that remain.
//
// RP_OK is zero, so in a chain of calls joined by ||, the first failure ends the chain.
#include <redpoll/redpoll.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct size_arguments {
    char **next; // Points into argv, which ends with NULL.
} size_arguments;

// An open dimension that comes first, or between two fixed ones, is usually the batch. Any other is
// usually a picture's side or a signal's length, and 224 survives a network's five halvings.
static int64_t guess_size(const rp_port *port, size_t axis)
{
    bool is_batch = axis == 0 || (axis + 1 < port->rank && port->shape[axis - 1] >= 0 &&
                                  port->shape[axis + 1] >= 0);
    return is_batch ? 1 : 224;
}

// Binds an input that is filled with 0.5, which is 0 for integers.
static int feed(rp_session *session, const rp_port *port, size_arguments *sizes)
{
    int64_t shape[RP_MAX_RANK];
    for (size_t axis = 0; axis < port->rank; axis++) {
        shape[axis] = port->shape[axis];
        if (shape[axis] < 0)
            shape[axis] = *sizes->next ? strtoll(*sizes->next++, NULL, 10) : guess_size(port, axis);
    }
    rp_tensor *floats = NULL, *typed = NULL;
    if (rp_tensor_create(RP_FLOAT32, port->rank, shape, &floats) != RP_OK)
        return 1;
    float *values = rp_tensor_data(floats);
    for (size_t i = 0; i < rp_tensor_element_count(floats); i++)
        values[i] = 0.5f;

    int failed = rp_tensor_convert(floats, port->dtype, &typed) ||
                 rp_session_set_input(session, port->name, typed);
    rp_tensor_release(floats);
    rp_tensor_release(typed); // The session holds a reference of its own.
    return failed;
}

static int print(const rp_tensor *output)
{
    rp_tensor *floats;
    if (rp_tensor_convert(output, RP_FLOAT32, &floats) != RP_OK)
        return 1;
    size_t count = rp_tensor_element_count(floats);
    printf("%zu values, the first %.4f\n", count, count ? *(float *)rp_tensor_data(floats) : 0);
    rp_tensor_release(floats);
    return 0;
}

int main(int argc, char **argv)
{
    rp_session_options options = {.size = sizeof options, .device = argc > 2 ? argv[2] : "auto"};
    size_arguments sizes = {argv + (argc > 3 ? 3 : argc)};
    rp_model *model = NULL;
    rp_session *session = NULL;
    int failed = rp_model_load(argc > 1 ? argv[1] : "demo/upscaler.onnx", NULL, &model) ||
                 rp_session_create(model, &options, &session);
    for (size_t i = 0; !failed && rp_model_get_input(model, i); i++)
        failed = feed(session, rp_model_get_input(model, i), &sizes);
    failed = failed || rp_session_run(session);
    for (size_t i = 0; !failed && rp_session_get_output(session, i); i++)
        failed = print(rp_session_get_output(session, i));

    if (failed)
        fprintf(stderr, "%s\n", rp_last_error());
    rp_session_release(session);
    rp_model_release(model);
    return failed;
}
