// Runs any ONNX or TFLite model on made-up inputs: run_model MODEL [DEVICE]
//
// RP_OK is zero, so in a chain of calls joined by ||, the first failure ends the chain.
#include <redpoll/redpoll.h>
#include <stdio.h>

// Fills an input with 0.5. An open batch is 1, and any other open dimension 16.
static int feed(rp_session *session, const rp_port *port)
{
    int64_t shape[RP_MAX_RANK];
    for (size_t axis = 0; axis < port->rank; axis++)
        shape[axis] = port->shape[axis] >= 0 ? port->shape[axis] : axis == 0 ? 1 : 16;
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
    rp_model *model = NULL;
    rp_session *session = NULL;
    int failed = rp_model_load(argc > 1 ? argv[1] : "demo/upscaler.onnx", NULL, &model) ||
                 rp_session_create(model, &options, &session);
    for (size_t i = 0; !failed && rp_model_get_input(model, i); i++)
        failed = feed(session, rp_model_get_input(model, i));
    failed = failed || rp_session_run(session);
    for (size_t i = 0; !failed && rp_session_get_output(session, i); i++)
        failed = print(rp_session_get_output(session, i));

    if (failed)
        fprintf(stderr, "%s\n", rp_last_error());
    rp_session_release(session);
    rp_model_release(model);
    return failed;
}
