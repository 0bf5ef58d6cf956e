// One kernel prepares a model's input and another takes its output, all on the device. The model
// is demo/upscaler.onnx, or any other that doubles a picture's size.
#include "picture.h"

extern const rp_kernel_code to_planes_kernel, to_picture_kernel;

static rp_tensor *make_planes(rp_device *device, const rp_tensor *picture)
{
    int64_t shape[] = {1, 3, rp_tensor_shape(picture)[0], rp_tensor_shape(picture)[1]};
    rp_tensor *planes;
    check(rp_device_create_tensor(device, RP_MEMORY_DEVICE, RP_FLOAT32, 4, shape, NULL, &planes));
    return planes;
}

// It does not wait: what uses the result next is ordered behind it.
static void convert(rp_device *device, const rp_kernel_code *code, rp_tensor *picture,
                    rp_tensor *planes)
{
    rp_sequence *sequence;
    check(rp_sequence_create(device, 0, &sequence));
    record(device, sequence, code,
           (rp_dispatch){.bindings = (rp_range[]){{picture}, {planes}}, .binding_count = 2});
    check(rp_sequence_submit(sequence, NULL, 0, NULL));
    rp_sequence_release(sequence);
}

int main(int argc, char **argv)
{
    rp_device *device = open_device(argc, argv, 4, "DEVICE MODEL IN.png OUT.png");
    rp_tensor *small = load_picture(device, argv[3]);
    const int64_t *shape = rp_tensor_shape(small);
    rp_tensor *large = make_picture(device, 2 * shape[0], 2 * shape[1], NULL);
    rp_tensor *input = make_planes(device, small);
    rp_tensor *output = make_planes(device, large);

    rp_model *model;
    rp_session *session;
    rp_session_options options = {.size = sizeof options,
                                  .device = rp_device_get_info(device)->spec};
    check(rp_model_load(argv[2], NULL, &model));
    check(rp_session_create(model, &options, &session));
    check(rp_session_set_input(session, NULL, input));
    check(rp_session_set_output(session, 0, output));

    convert(device, &to_planes_kernel, small, input);
    check(rp_session_run(session));
    convert(device, &to_picture_kernel, large, output);
    save_picture(large, argv[4]);

    rp_session_release(session);
    rp_model_release(model);
    rp_tensor_release(small);
    rp_tensor_release(large);
    rp_tensor_release(input);
    rp_tensor_release(output);
    rp_device_release(device);
    return 0;
}
