// The inside of a trainer. A whole training step is one run of a derived model, which gives the
// loss. The weights and the optimizer's tensors are that model's variables, so they are the state
// of the trainer's session.
#ifndef RP_TRAINING_TRAINER_H
#define RP_TRAINING_TRAINER_H

#include "redpoll/training.h"
#include "training/derived.h"

// The state is a few flat tensors, so the optimizer is a few maps for any number of weights.
typedef enum rp_state_kind {
    RP_STATE_WEIGHTS,
    RP_STATE_STATISTICS, // The running means and variances of batch norms.
    RP_STATE_VELOCITY,   // SGD's momentum, or AdamW's first moment.
    RP_STATE_ENERGY,     // AdamW's second moment.
    RP_STATE_COUNT,
} rp_state_kind;

// The step model's inputs, which follow those of the base model.
enum {
    RP_STEP_TARGET,
    RP_STEP_RATES,
    RP_STEP_INPUT_COUNT
};

// The step model's outputs.
enum {
    RP_STEP_LOSS,
    RP_STEP_GRADIENT_SUM, // This sum is finite only if every gradient is.
    RP_STEP_OUTPUT_COUNT
};

// The elements of the input RP_STEP_RATES: the numbers that change from step to step.
enum {
    RP_RATE_LEARNING,
    RP_RATE_VELOCITY_CORRECTION,
    RP_RATE_ENERGY_CORRECTION,
    RP_RATE_COUNT
};

// A weight that training changes, and its place in the state tensor of its kind.
typedef struct rp_parameter {
    size_t weight; // An index into the base model's weights.
    rp_state_kind kind;
    int64_t offset, count;
} rp_parameter;

typedef struct rp_training {
    rp_derivation derivation;
    // The defaults are filled in. Of the pointers, only `output` is set.
    rp_trainer_options options;
    rp_parameter *parameters; // The parameters of each kind are in order of offset.
    size_t parameter_count;
    int64_t state_sizes[RP_STATE_COUNT];
    rp_variable variables[RP_STATE_COUNT];
} rp_training;

struct rp_trainer {
    rp_trainer_info info;
    rp_model *step_model;
    const rp_training *training; // The step model's `parsed`.
    rp_tensor *rates;
};

// Copies `count` elements from `offset` on, of one kind of state, to host memory.
rp_status rp_trainer_read_state(const rp_trainer *trainer, rp_state_kind kind, int64_t offset,
                                int64_t count, float *values);

// Replaces every kind of state with the values in host memory. A failure changes none.
rp_status rp_trainer_write_state(rp_trainer *trainer, float *const values[RP_STATE_COUNT]);

// Chooses the parameters by the patterns in `options`, and lays them out.
rp_status rp_training_choose_parameters(rp_training *training, const rp_trainer_options *options,
                                        rp_memory_pool *pool);

void rp_training_build_step(const rp_model *model, rp_lowering *lowering, rp_memory_pool *scratch,
                            rp_view *outputs);

#endif
