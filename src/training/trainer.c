// The public calls on a trainer, except those that save and load.
#include "training/trainer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/tensor.h"
#include "redpoll/buffer.h"
#include "runtime/session_state.h"

static const char *const input_names[RP_STEP_INPUT_COUNT] = {"the target", "the rates"};
static const char *const output_names[RP_STEP_OUTPUT_COUNT] = {"the loss", "the gradients' sum"};
static const char *const state_names[RP_STATE_COUNT] = {"weights", "statistics", "velocity",
                                                        "energy"};

static rp_status check_rate(const char *name, float rate, float limit)
{
    if (rate >= 0 && rate < limit)
        return RP_OK;
    return rp_fail(RP_ERROR_ARGUMENT, "expected a %s from 0 up to %g, got %g", name, limit, rate);
}

static float or_default(float value, float otherwise)
{
    return value != 0 ? value : otherwise;
}

static rp_status complete_options(const rp_trainer_options *given, rp_trainer_options *o)
{
    if ((unsigned)given->loss > RP_LOSS_MEAN_SQUARED_ERROR ||
        (unsigned)given->optimizer > RP_OPTIMIZER_SGD)
        return rp_fail(RP_ERROR_ARGUMENT, "the loss or the optimizer is not one that Redpoll has");
    *o = (rp_trainer_options){
        .loss = given->loss,
        .optimizer = given->optimizer,
        .learning_rate = or_default(given->learning_rate, 1e-3F),
        .momentum = or_default(given->momentum, given->optimizer == RP_OPTIMIZER_ADAMW ? 0.9F : 0),
        .beta2 = or_default(given->beta2, 0.999F),
        .epsilon = or_default(given->epsilon, 1e-8F),
        .weight_decay = given->weight_decay,
    };
    RP_TRY(check_rate("learning rate", o->learning_rate, INFINITY));
    RP_TRY(check_rate("momentum", o->momentum, 1));
    RP_TRY(check_rate("beta2", o->beta2, 1));
    RP_TRY(check_rate("epsilon", o->epsilon, INFINITY));
    return check_rate("weight decay", o->weight_decay, INFINITY);
}

// Returns the tensor to fit if the caller names none. Cross-entropy applies its own softmax, so it
// takes the input of a final Softmax.
static const char *default_output(const rp_model *model, rp_loss loss)
{
    const char *name = model->info.output_count ? model->outputs[0].name : "";
    for (size_t n = model->info.node_count; n-- > 0 && loss == RP_LOSS_CROSS_ENTROPY;) {
        const rp_model_node *node = &model->nodes[n];
        if (node->depth || node->input_count != 1 || !node->output_count ||
            strcmp(node->outputs[0], name) != 0)
            continue;
        if (strcmp(node->op, "Softmax") == 0)
            return node->inputs[0];
        if (strcmp(node->op, "Identity") == 0)
            name = node->inputs[0];
    }
    return name;
}

// A trainer starts from the base model's weights.
static void initialise_state(const rp_variable *variable, void *data)
{
    const rp_training *training = variable->context;
    rp_state_kind kind = (rp_state_kind)(variable - training->variables);
    for (const rp_parameter *p = training->parameters;
         p < training->parameters + training->parameter_count; p++) {
        if (p->kind == kind)
            memcpy((float *)data + p->offset, training->derivation.base->weight_data[p->weight],
                   (size_t)p->count * sizeof(float));
    }
}

static rp_status describe_step(rp_trainer *trainer, const rp_trainer_options *options)
{
    rp_model *model = trainer->step_model;
    rp_training *training = model->parsed;
    const rp_model *base = training->derivation.base;
    trainer->training = training;
    training->derivation.build = rp_training_build_step;
    RP_TRY(complete_options(options, &training->options));
    RP_TRY(rp_training_choose_parameters(training, options, &model->pool));
    training->options.output =
        rp_pool_format(&model->pool, "%s",
                       options->output ? options->output : default_output(base, options->loss));
    const char **names = rp_pool_alloc(&model->pool, training->parameter_count, sizeof *names);
    if (!training->options.output || !names)
        return RP_ERROR_MEMORY;

    rp_port *inputs = model->inputs + base->info.input_count;
    for (size_t i = 0; i < RP_STEP_INPUT_COUNT; i++)
        inputs[i] = (rp_port){input_names[i], RP_FLOAT32};
    if (options->loss == RP_LOSS_CROSS_ENTROPY)
        inputs[RP_STEP_TARGET].dtype = RP_INT64;
    for (size_t i = 0; i < RP_STEP_OUTPUT_COUNT; i++)
        model->outputs[i] = (rp_port){output_names[i], RP_FLOAT32};
    for (int kind = 0; kind < RP_STATE_COUNT; kind++) {
        rp_port port = {state_names[kind], RP_FLOAT32, true, 1, {training->state_sizes[kind]}};
        training->variables[kind] = (rp_variable){port, initialise_state, training};
    }
    model->variables = training->variables;
    model->variable_count = RP_STATE_COUNT;

    for (size_t i = 0; i < training->parameter_count; i++)
        names[i] = base->weights[training->parameters[i].weight].name;
    trainer->info =
        (rp_trainer_info){0, training->options.learning_rate, training->parameter_count, names};
    return RP_OK;
}

// Under "auto", a trainer takes a discrete GPU without a trial. Any other may well be slower than
// the CPU, and has to win one.
static rp_status take_discrete_gpu(rp_session *session)
{
    RP_TRY(rp_session_open_auto_gpu(session));
    const rp_backend *gpu = session->backends.auto_gpu;
    if (gpu && rp_device_get_info(gpu->gpu)->kind == RP_DEVICE_DISCRETE)
        session->backends.auto_gpu = NULL;
    rp_session_describe(session, NULL);
    return RP_OK;
}

static rp_status open_session(rp_trainer *trainer, const rp_trainer_options *options)
{
    rp_session_options chosen = {sizeof chosen, .device = options->device,
                                 .threads = options->threads};
    RP_TRY(rp_session_create(trainer->step_model, &chosen, &trainer->info.session));
    RP_TRY(rp_tensor_create(RP_FLOAT32, 1, &(int64_t){RP_RATE_COUNT}, &trainer->rates));
    RP_TRY(take_discrete_gpu(trainer->info.session));
    return rp_session_set_input(trainer->info.session, input_names[RP_STEP_RATES], trainer->rates);
}

rp_status rp_trainer_read_state(const rp_trainer *trainer, rp_state_kind kind, int64_t offset,
                                int64_t count, float *values)
{
    const rp_session_state *entry = &trainer->info.session->states[kind];
    RP_TRY(rp_session_state_fetch(entry));
    return rp_tensor_read(entry->state->current.bytes, (size_t)offset * sizeof *values, values,
                          (size_t)count * sizeof *values);
}

rp_status rp_trainer_write_state(rp_trainer *trainer, float *const values[RP_STATE_COUNT])
{
    const rp_session_state *states = trainer->info.session->states;
    for (int kind = 0; kind < RP_STATE_COUNT; kind++)
        RP_TRY(rp_state_write_next(states[kind].state,
                                   &RP_SHAPE(trainer->training->state_sizes[kind]), values[kind]));
    for (int kind = 0; kind < RP_STATE_COUNT; kind++)
        rp_state_commit(states[kind].state);
    return RP_OK;
}

rp_status rp_trainer_create(rp_model *model, const rp_trainer_options *options,
                            rp_trainer **out_trainer)
{
    if (out_trainer)
        *out_trainer = NULL;
    if (!model || !out_trainer)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", model ? "out_trainer" : "model");
    if (model->importer != &rp_onnx_importer)
        return rp_fail(RP_ERROR_UNSUPPORTED, "only an ONNX model or a network can be trained");
    rp_trainer_options given;
    RP_TRY(rp_options_read(options, &given, sizeof given, "rp_trainer_options"));
    // Saving the trained model needs all of the original, and must not fail after hours of work.
    RP_TRY(rp_store_fetch_all(model->constants));

    rp_trainer *trainer = rp_alloc(1, sizeof *trainer);
    if (!trainer)
        return RP_ERROR_MEMORY;
    rp_status status = rp_derived_create(model, RP_STEP_INPUT_COUNT, RP_STEP_OUTPUT_COUNT,
                                         sizeof(rp_training), &trainer->step_model);
    if (status == RP_OK)
        status = describe_step(trainer, &given);
    if (status == RP_OK)
        status = open_session(trainer, &given);
    if (status == RP_OK)
        *out_trainer = trainer;
    else
        rp_trainer_release(trainer);
    return status;
}

void rp_trainer_release(rp_trainer *trainer)
{
    if (!trainer)
        return;
    rp_session_release(trainer->info.session);
    rp_model_release(trainer->step_model);
    rp_tensor_release(trainer->rates);
    rp_free(trainer);
}

rp_status rp_trainer_set_input(rp_trainer *trainer, const char *name, rp_tensor *tensor)
{
    if (!trainer)
        return rp_fail(RP_ERROR_ARGUMENT, "trainer is NULL");
    size_t index;
    RP_TRY(rp_model_find_input(trainer->training->derivation.base, name, &index));
    return rp_session_set_input(trainer->info.session, trainer->step_model->inputs[index].name,
                                tensor);
}

static float scalar_output(const rp_trainer *trainer, size_t index)
{
    return *(const float *)rp_session_get_output(trainer->info.session, index)->data;
}

// Fails if the loss or a gradient was not finite. In the same two cases, the step's graph has kept
// the old state.
static rp_status check_step(const rp_trainer *trainer)
{
    uint64_t step = trainer->info.step_count + 1;
    float loss = scalar_output(trainer, RP_STEP_LOSS);
    bool has_classes = trainer->training->options.loss == RP_LOSS_CROSS_ENTROPY;
    if (!isfinite(loss))
        return rp_fail(RP_ERROR_ARGUMENT,
                       "the loss of step %" PRIu64 " is %g, so the weights are unchanged: %san "
                       "input is not finite, or the learning rate is too high",
                       step, loss, has_classes ? "a class is out of range, " : "");
    if (!isfinite(scalar_output(trainer, RP_STEP_GRADIENT_SUM)))
        return rp_fail(RP_ERROR_ARGUMENT,
                       "a gradient of step %" PRIu64 " is not finite, so the weights are "
                       "unchanged: look for a square root or a power of 0, or lower the learning "
                       "rate",
                       step);
    return RP_OK;
}

rp_status rp_trainer_step(rp_trainer *trainer, rp_tensor *target, float *out_loss)
{
    if (!trainer || !target)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", trainer ? "target" : "trainer");
    RP_TRY(rp_session_set_input(trainer->info.session, input_names[RP_STEP_TARGET], target));

    const rp_trainer_options *options = &trainer->training->options;
    double step = (double)trainer->info.step_count + 1;
    float *rates = trainer->rates->data;
    rates[RP_RATE_LEARNING] = trainer->info.learning_rate;
    rates[RP_RATE_VELOCITY_CORRECTION] = (float)(1 / (1 - pow(options->momentum, step)));
    rates[RP_RATE_ENERGY_CORRECTION] = (float)(1 / (1 - pow(options->beta2, step)));
    // After a checkpoint is loaded, seeded random numbers go on from the step that it holds.
    trainer->info.session->run_count = trainer->info.step_count;
    RP_TRY(rp_session_run(trainer->info.session));
    RP_TRY(check_step(trainer));

    trainer->info.step_count++;
    if (out_loss)
        *out_loss = scalar_output(trainer, RP_STEP_LOSS);
    return RP_OK;
}

rp_status rp_trainer_set_learning_rate(rp_trainer *trainer, float learning_rate)
{
    if (!trainer)
        return rp_fail(RP_ERROR_ARGUMENT, "trainer is NULL");
    RP_TRY(check_rate("learning rate", learning_rate, INFINITY));
    trainer->info.learning_rate = learning_rate;
    return RP_OK;
}

const rp_trainer_info *rp_trainer_get_info(const rp_trainer *trainer)
{
    return &trainer->info;
}

rp_status rp_trainer_read_weight(rp_trainer *trainer, const char *name, rp_tensor **out_tensor)
{
    if (!out_tensor)
        return rp_fail(RP_ERROR_ARGUMENT, "out_tensor is NULL");
    *out_tensor = NULL;
    if (!trainer || !name)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", trainer ? "name" : "trainer");
    size_t i = 0;
    while (i < trainer->info.weight_count && strcmp(trainer->info.weight_names[i], name) != 0)
        i++;
    if (i == trainer->info.weight_count)
        return rp_fail(RP_ERROR_ARGUMENT, "the trainer changes no weight '%s'", name);

    const rp_parameter *p = &trainer->training->parameters[i];
    const rp_port *port = &trainer->training->derivation.base->weights[p->weight];
    RP_TRY(rp_tensor_create(RP_FLOAT32, port->rank, port->shape, out_tensor));
    rp_status status =
        rp_trainer_read_state(trainer, p->kind, p->offset, p->count, (*out_tensor)->data);
    if (status != RP_OK) {
        rp_tensor_release(*out_tensor);
        *out_tensor = NULL;
    }
    return status;
}
