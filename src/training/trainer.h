// The inside of a trainer. One run of a derived model is a whole step: it takes the state, and
// gives the loss and the next state, which the session writes over the old.
#ifndef RP_TRAINING_TRAINER_H
#define RP_TRAINING_TRAINER_H

#include "redpoll/training.h"
#include "training/derived.h"

// The state is a few flat tensors, so the optimizer is a few maps for any number of weights.
typedef enum rp_state_kind {
    RP_STATE_WEIGHTS,
    RP_STATE_STATISTICS, // Of batch norms.
    RP_STATE_VELOCITY,   // SGD's momentum, or AdamW's first moment.
    RP_STATE_ENERGY,     // AdamW's second moment.
    RP_STATE_COUNT,
} rp_state_kind;

// The step model's inputs, after the base's own.
enum {
    RP_STEP_TARGET,
    RP_STEP_RATES,
    RP_STEP_STATE,
    RP_STEP_INPUT_COUNT = RP_STEP_STATE + RP_STATE_COUNT
};

// Its outputs, after the next state.
enum {
    RP_STEP_LOSS = RP_STATE_COUNT,
    RP_STEP_GRADIENT_SUM, // It is finite only if every gradient is.
    RP_STEP_OUTPUT_COUNT
};

// The numbers that change from step to step.
enum {
    RP_RATE_LEARNING,
    RP_RATE_VELOCITY_CORRECTION,
    RP_RATE_ENERGY_CORRECTION,
    RP_RATE_COUNT
};

// A weight that changes.
typedef struct rp_parameter {
    size_t weight; // Among the model's.
    rp_state_kind kind;
    int64_t offset, count;
} rp_parameter;

typedef struct rp_training {
    rp_derivation derivation;
    rp_trainer_options options; // With the defaults filled in, and no pointer but `output`.
    rp_parameter *parameters;   // Those of each kind in order of offset.
    size_t parameter_count;
    int64_t state_sizes[RP_STATE_COUNT];
} rp_training;

struct rp_trainer {
    rp_trainer_info info;
    rp_model *step_model;
    const rp_training *training; // Its `parsed`.
    rp_tensor *state[RP_STATE_COUNT];
    rp_tensor *rates;
};

// Chooses the parameters by the patterns in `options`, and lays them out.
rp_status rp_training_choose_parameters(rp_training *training, const rp_trainer_options *options,
                                        rp_memory_pool *pool);

void rp_training_build_step(const rp_model *model, rp_lowering *lowering, rp_memory_pool *scratch,
                            rp_view *outputs);

#endif
