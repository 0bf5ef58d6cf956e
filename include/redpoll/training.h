// Gradients and training. docs/training.md is the guide.
#ifndef REDPOLL_TRAINING_H
#define REDPOLL_TRAINING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "redpoll/model.h"
#include "redpoll/session.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// Makes a model that computes the gradients of `model`, to be run by a session like any other.
//
// Its inputs are the model's own, and then for each name in `outputs` one called "NAME.grad": the
// gradient of some loss with respect to that output. For each input or weight in `variables` it has
// an output "NAME.grad". The caller owns one reference. Thread-safe.
RP_API rp_status rp_model_differentiate(rp_model *model, const char *const *outputs,
                                        size_t output_count, const char *const *variables,
                                        size_t variable_count, rp_model **out_model);

// One thread at a time may use a trainer.
typedef struct rp_trainer rp_trainer;

// Each loss is a mean over the batch.
typedef enum rp_loss {
    // The output is [N, classes, ...], before any softmax. The target is [N, ...] of int64 classes.
    RP_LOSS_CROSS_ENTROPY = 0,
    RP_LOSS_MEAN_SQUARED_ERROR = 1, // The target is float32, of the output's shape.
} rp_loss;

// These work as PyTorch's optimizers of the same names do.
typedef enum rp_optimizer {
    RP_OPTIMIZER_ADAMW = 0,
    RP_OPTIMIZER_SGD = 1,
} rp_optimizer;

// Set `size` to sizeof(rp_trainer_options). Zero means the default in every other field.
typedef struct rp_trainer_options {
    size_t size;
    const char *device; // The device and the threads are as for a session.
    uint32_t threads;
    rp_loss loss;
    // The tensor to fit. The default is the first output; for cross-entropy, if a Softmax makes
    // that, its input.
    const char *output;

    rp_optimizer optimizer;
    float learning_rate; // The default is 0.001.
    float momentum;      // The default is none for SGD, and 0.9 as AdamW's first decay rate.
    float beta2;         // AdamW's second decay rate. The default is 0.999.
    float epsilon;       // The default is 1e-8.
    float weight_decay;  // The default is none.

    // Shell patterns for the names of the weights to train (by default all), and of those among
    // them to leave as they are. Each must match some weight.
    const char *const *trained;
    size_t trained_count;
    const char *const *frozen;
    size_t frozen_count;
    // Makes each batch norm use its stored statistics and leave them as they are. Otherwise a batch
    // norm whose scale is trained uses each batch's statistics, and updates the stored ones.
    bool freeze_statistics;
} rp_trainer_options;

// Trains an ONNX model's float32 weights, in a copy on the device. `options` may be NULL. The
// trainer holds a reference to `model`, and the caller owns the trainer. Releasing accepts NULL.
RP_API rp_status rp_trainer_create(rp_model *model, const rp_trainer_options *options,
                                   rp_trainer **out_trainer);
RP_API void rp_trainer_release(rp_trainer *trainer);

// Binds a tensor to an input, as rp_session_set_input() does.
RP_API rp_status rp_trainer_set_input(rp_trainer *trainer, const char *name, rp_tensor *tensor);

// Runs the bound inputs forward and backward, and updates the weights. The loss is that before the
// update; `out_loss` may be NULL. If it or a gradient is not finite, the step fails and changes
// nothing. The trainer holds a reference to `target`, but reads it only here.
RP_API rp_status rp_trainer_step(rp_trainer *trainer, rp_tensor *target, float *out_loss);

// Sets the learning rate for the steps from now on. No new plan is needed.
RP_API rp_status rp_trainer_set_learning_rate(rp_trainer *trainer, float learning_rate);

// Later versions may add fields at the end.
typedef struct rp_trainer_info {
    uint64_t step_count;
    float learning_rate;
    // The names of the weights that change, running statistics included.
    size_t weight_count;
    const char *const *weight_names;
    // The session that runs the steps. Use it to ask about the device, or to profile one more step.
    rp_session *session;
} rp_trainer_info;

// Describes the trainer. The struct belongs to the trainer, and stays up to date.
RP_API const rp_trainer_info *rp_trainer_get_info(const rp_trainer *trainer);

// The present values of a weight that changes, in a new host tensor.
RP_API rp_status rp_trainer_read_weight(rp_trainer *trainer, const char *name,
                                        rp_tensor **out_tensor);

// A checkpoint holds the weights, the optimizer's state, the step count and the learning rate. It
// is written under another name and then renamed, so it is never seen half written. It loads into a
// trainer of the same weights and optimizer, on any device. A load that fails changes nothing.
RP_API rp_status rp_trainer_save_checkpoint(rp_trainer *trainer, const char *path);
RP_API rp_status rp_trainer_load_checkpoint(rp_trainer *trainer, const char *path);

// These give the model with its present weights. The first makes a new model, of which the caller
// owns one reference. The second writes an ONNX file as rp_model_save() does.
RP_API rp_status rp_trainer_build_model(rp_trainer *trainer, rp_model **out_model);
RP_API rp_status rp_trainer_save_model(rp_trainer *trainer, const char *path);

#ifdef __cplusplus
}
#endif

#endif
