// Multiplies two arrays.
#include "example.h"

extern const rp_kernel_code multiply_kernel;

int main(int argc, char **argv)
{
    rp_device *device = open_device(argc, argv, 1, "DEVICE");
    int32_t count = 3;
    rp_tensor *a = make_floats(device, count, (float[]){2, 4, 6});
    rp_tensor *b = make_floats(device, count, (float[]){1.5F, -1, 2});
    rp_tensor *product = make_floats(device, count, NULL);

    rp_kernel *kernel;
    rp_sequence *sequence;
    check(rp_kernel_create(device, &multiply_kernel, NULL, &kernel));
    check(rp_sequence_create(device, 0, &sequence));
    rp_dispatch dispatch = {.size = sizeof dispatch,
                            .kernel = kernel,
                            .bindings = (rp_range[]){{a}, {b}, {product}},
                            .binding_count = 3,
                            .parameters = &count,
                            .parameter_size = sizeof count};
    check(rp_sequence_dispatch(sequence, &dispatch));
    check(rp_sequence_run(sequence));

    float result[3];
    check(rp_tensor_read(product, 0, result, sizeof result));
    printf("%g %g %g\n", result[0], result[1], result[2]);

    rp_sequence_release(sequence);
    rp_kernel_release(kernel);
    rp_tensor_release(a);
    rp_tensor_release(b);
    rp_tensor_release(product);
    rp_device_release(device);
    return 0;
}
