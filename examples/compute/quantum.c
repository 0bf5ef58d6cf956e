// Simulates Grover's search on a state vector. Each gate is a submission that waits for the one
// before, and each event is released as soon as the next is made.
#include <math.h>

#include "example.h"

extern const rp_kernel_code gate_kernel;

enum {
    QUBITS = 10,
    STATES = 1 << QUBITS,
    WANTED = 613
};

#define ROOT_HALF 0.70710678F

typedef struct matrix {
    float parts[8]; // Real and imaginary, by rows.
} matrix;

static const matrix hadamard = {{ROOT_HALF, 0, ROOT_HALF, 0, ROOT_HALF, 0, -ROOT_HALF, 0}};
static const matrix pauli_x = {{0, 0, 1, 0, 1, 0, 0, 0}};
static const matrix pauli_z = {{1, 0, 0, 0, 0, 0, -1, 0}};

typedef struct gate {
    int32_t pair_count;
    int32_t target;
    int32_t controls;
    matrix matrix;
} gate;

typedef struct circuit {
    rp_sequence *sequence;
    rp_event *last;
    int gate_count;
} circuit;

static void apply(circuit *c, matrix m, int target, int controls)
{
    rp_event *before = c->last;
    gate parameters = {STATES / 2, target, controls, m};
    check(rp_sequence_set_parameters(c->sequence, 0, &parameters, sizeof parameters));
    check(rp_sequence_submit(c->sequence, &before, before != NULL, &c->last));
    rp_event_release(before);
    c->gate_count++;
}

static void apply_to_each(circuit *c, matrix m, int qubits)
{
    for (int target = 0; target < QUBITS; target++) {
        if (qubits >> target & 1)
            apply(c, m, target, 0);
    }
}

static void flip_sign_of(circuit *c, int state)
{
    apply_to_each(c, pauli_x, ~state);
    apply(c, pauli_z, 0, STATES - 2);
    apply_to_each(c, pauli_x, ~state);
}

int main(int argc, char **argv)
{
    rp_device *device = open_device(argc, argv, 1, "DEVICE");
    float state[2 * STATES] = {1};
    rp_tensor *amplitudes = make_floats(device, 2 * STATES, state);
    circuit c = {0};
    check(rp_sequence_create(device, 0, &c.sequence));
    record(device, c.sequence, &gate_kernel,
           (rp_dispatch){.bindings = &(rp_range){amplitudes},
                         .binding_count = 1,
                         .parameters = &(gate){0},
                         .parameter_size = sizeof(gate),
                         .invocations = {STATES / 2}});

    apply_to_each(&c, hadamard, ~0);
    for (int round = 0; round < (int)(atan(1) * sqrt(STATES)); round++) {
        flip_sign_of(&c, WANTED);
        apply_to_each(&c, hadamard, ~0);
        flip_sign_of(&c, 0);
        apply_to_each(&c, hadamard, ~0);
    }
    check(rp_event_wait(c.last, RP_FOREVER));
    check(rp_tensor_read(amplitudes, 0, state, sizeof state));

    int likeliest = 0;
    float highest = 0;
    for (int i = 0; i < STATES; i++) {
        float probability = state[2 * i] * state[2 * i] + state[2 * i + 1] * state[2 * i + 1];
        likeliest = probability > highest ? i : likeliest;
        highest = fmaxf(probability, highest);
    }
    printf("%d gates find %d with probability %.5f\n", c.gate_count, likeliest, highest);

    rp_event_release(c.last);
    rp_sequence_release(c.sequence);
    rp_tensor_release(amplitudes);
    rp_device_release(device);
    return 0;
}
