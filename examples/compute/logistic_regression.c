// Learns which points of a grid lie above a line. One step is recorded, and replayed at a falling
// rate; the weights never leave the device until the end.
#include "example.h"

extern const rp_kernel_code gradient_kernel, descend_kernel;

enum {
    SIDE = 21,
    STEPS = 200
};

int main(int argc, char **argv)
{
    rp_device *device = open_device(argc, argv, 1, "DEVICE");
    float grid[SIDE * SIDE * 4];
    float *next = grid;
    for (int row = -SIDE / 2; row <= SIDE / 2; row++) {
        for (int column = -SIDE / 2; column <= SIDE / 2; column++) {
            *next++ = (float)column / 10;
            *next++ = (float)row / 10;
            *next++ = 1;
            *next++ = 2 * row > column + 3;
        }
    }
    rp_tensor *samples = make_floats(device, SIDE * SIDE * 4, grid);
    rp_tensor *gradients = make_floats(device, SIDE * SIDE * 4, NULL);
    rp_tensor *weights = make_floats(device, 4, (float[4]){0});

    struct {
        int32_t count;
        float rate;
    } step = {SIDE * SIDE};
    rp_sequence *sequence;
    check(rp_sequence_create(device, 0, &sequence));
    record(device, sequence, &gradient_kernel,
           (rp_dispatch){.bindings = (rp_range[]){{gradients}, {samples}, {weights}},
                         .binding_count = 3,
                         .parameters = &step.count,
                         .parameter_size = sizeof step.count,
                         .invocations = {SIDE * SIDE}});
    record(device, sequence, &descend_kernel,
           (rp_dispatch){.bindings = (rp_range[]){{weights}, {gradients}},
                         .binding_count = 2,
                         .parameters = &step,
                         .parameter_size = sizeof step,
                         .groups = {1}});
    for (int i = 0; i < STEPS; i++) {
        step.rate = 4 - 3.0F * (float)i / STEPS;
        check(rp_sequence_set_parameters(sequence, 1, &step, sizeof step));
        check(rp_sequence_submit(sequence, NULL, 0, NULL));
    }

    float learnt[4];
    check(rp_tensor_read(weights, 0, learnt, sizeof learnt));
    printf("%f %f %f\n", learnt[0], learnt[1], learnt[2]);

    rp_sequence_release(sequence);
    rp_tensor_release(samples);
    rp_tensor_release(gradients);
    rp_tensor_release(weights);
    rp_device_release(device);
    return 0;
}
