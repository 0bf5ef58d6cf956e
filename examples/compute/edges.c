// Finds the edges in a picture.
#include "picture.h"

extern const rp_kernel_code sobel_kernel;

int main(int argc, char **argv)
{
    rp_device *device = open_device(argc, argv, 3, "DEVICE IN.png OUT.png");
    rp_tensor *picture = load_picture(device, argv[2]);
    const int64_t *shape = rp_tensor_shape(picture);
    rp_tensor *edges = make_picture(device, shape[0], shape[1], NULL);

    rp_sequence *sequence;
    check(rp_sequence_create(device, 0, &sequence));
    record(device, sequence, &sobel_kernel,
           (rp_dispatch){.bindings = (rp_range[]){{picture}, {edges}}, .binding_count = 2});
    check(rp_sequence_run(sequence));
    save_picture(edges, argv[3]);

    rp_sequence_release(sequence);
    rp_tensor_release(picture);
    rp_tensor_release(edges);
    rp_device_release(device);
    return 0;
}
