// Enlarges a grey square with the demo's model: run_model demo/upscaler.onnx [DEVICE]
#include <redpoll/redpoll.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    float pixels[3 * 16 * 16];
    for (int i = 0; i < 3 * 16 * 16; i++)
        pixels[i] = 0.5f;

    rp_session_options options = {.size = sizeof options, .device = argc > 2 ? argv[2] : "auto"};
    rp_model *model = NULL;
    rp_session *session = NULL;
    rp_tensor *in = NULL;
    // RP_OK is zero, so the first failure ends the chain.
    int failed =
        rp_model_load(argc > 1 ? argv[1] : "demo/upscaler.onnx", NULL, &model) ||
        rp_session_create(model, &options, &session) ||
        rp_tensor_wrap(RP_FLOAT32, 4, (int64_t[]){1, 3, 16, 16}, pixels, sizeof pixels, &in) ||
        rp_session_set_input(session, "picture", in) || rp_session_run(session);
    if (failed) {
        fprintf(stderr, "%s\n", rp_last_error());
    } else {
        const rp_tensor *out = rp_session_get_output(session, 0);
        const float *values = rp_tensor_data(out);
        printf("%zu values, the first %.4f\n", rp_tensor_element_count(out), values[0]);
    }
    rp_session_release(session);
    rp_tensor_release(in);
    rp_model_release(model);
    return failed;
}
