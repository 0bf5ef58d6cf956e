// The graph of a training step: the model, its loss, the gradients and the optimizer.
#include <math.h>

#include "graph/gradient/gradient.h"
#include "model/common/tensors.h"
#include "training/trainer.h"

static rp_view mean_of_all(rp_builder *b, rp_view x)
{
    rp_view mean = rp_build_reduce(b, RP_REDUCE_MEAN, x, (1U << x.shape.rank) - 1);
    return rp_build_reshape(b, mean, (rp_shape){0});
}

static rp_view cross_entropy(rp_builder *b, rp_view scores, rp_view classes)
{
    rp_shape each = scores.shape;
    each.dims[1] = 1;
    if (!rp_require_rank(b, scores, 2, RP_MAX_RANK, "the output") ||
        !rp_require(b, rp_view_count(&classes) == rp_shape_count(&each),
                    "the target: expected a class for each of %s, got the shape %s",
                    rp_shape_text(&each).text, rp_shape_text(&classes.shape).text))
        return RP_NO_VIEW;

    rp_view logs = rp_build_normalise(b, (rp_normalise_params){RP_NORMALISE_LOG_SOFTMAX}, scores, 1,
                                      2, RP_NO_VIEW, RP_NO_VIEW);

    // Unlike a gather, this gives -inf for a class that is out of range, which the loss then shows.
    rp_view all = rp_along(b, rp_build_iota(b, RP_FLOAT32, rp_dim(scores, 1)), 1, each.rank);
    rp_view is_right = rp_equal(b, all, rp_build_reshape(b, classes, each));
    rp_view picked = rp_select(b, is_right, logs, rp_like(b, logs, -INFINITY));
    return rp_neg(b, mean_of_all(b, rp_reduce_axis(b, RP_REDUCE_MAX, picked, 1)));
}

static rp_view mean_squared_error(rp_builder *b, rp_view output, rp_view target)
{
    rp_require_shape(b, target, output.shape, "the target");
    return mean_of_all(b, rp_square(b, rp_sub(b, output, target)));
}

static rp_view blend(rp_builder *b, rp_view old, double keep, rp_view latest)
{
    return rp_add(b, rp_times(b, old, keep), rp_times(b, latest, 1 - keep));
}

static void apply_sgd(rp_builder *b, const rp_trainer_options *o, rp_view rates, rp_view gradient,
                      rp_view *state)
{
    rp_view weights = state[RP_STATE_WEIGHTS];
    if (o->weight_decay > 0)
        gradient = rp_add(b, gradient, rp_times(b, weights, o->weight_decay));
    if (o->momentum > 0)
        gradient = state[RP_STATE_VELOCITY] =
            rp_add(b, rp_times(b, state[RP_STATE_VELOCITY], o->momentum), gradient);
    state[RP_STATE_WEIGHTS] =
        rp_sub(b, weights, rp_mul(b, gradient, rp_pick(b, rates, 0, RP_RATE_LEARNING)));
}

static void apply_adamw(rp_builder *b, const rp_trainer_options *o, rp_view rates, rp_view gradient,
                        rp_view *state)
{
    state[RP_STATE_VELOCITY] = blend(b, state[RP_STATE_VELOCITY], o->momentum, gradient);
    state[RP_STATE_ENERGY] = blend(b, state[RP_STATE_ENERGY], o->beta2, rp_square(b, gradient));

    rp_view energy =
        rp_mul(b, state[RP_STATE_ENERGY], rp_pick(b, rates, 0, RP_RATE_ENERGY_CORRECTION));
    rp_view change =
        rp_div(b, state[RP_STATE_VELOCITY], rp_plus(b, rp_sqrt(b, energy), o->epsilon));
    change = rp_mul(b, change, rp_pick(b, rates, 0, RP_RATE_VELOCITY_CORRECTION));
    rp_view weights = state[RP_STATE_WEIGHTS];
    if (o->weight_decay > 0)
        change = rp_add(b, change, rp_times(b, weights, o->weight_decay));
    state[RP_STATE_WEIGHTS] =
        rp_sub(b, weights, rp_mul(b, change, rp_pick(b, rates, 0, RP_RATE_LEARNING)));
}

// Concatenates the views of one kind of parameter, in the order of the state. `views` has one for
// each parameter, and is overwritten.
static rp_view flatten(rp_builder *b, const rp_training *t, rp_state_kind kind, rp_view *views)
{
    size_t count = 0;
    for (size_t i = 0; i < t->parameter_count; i++) {
        if (t->parameters[i].kind == kind)
            views[count++] = rp_build_reshape(b, views[i], RP_SHAPE(t->parameters[i].count));
    }
    return count ? rp_build_concat(b, views, count, 0) : rp_filled(b, RP_FLOAT32, RP_SHAPE(0), 0);
}

// Gives each parameter its part of the state, and in `variables` the view that gets its gradient.
static void substitute_parameters(rp_builder *b, const rp_training *t, const rp_view *state,
                                  rp_substitute *substitutes, rp_view *variables)
{
    for (size_t i = 0; i < t->parameter_count; i++) {
        const rp_parameter *p = &t->parameters[i];
        const rp_port *weight = &t->derivation.base->weights[p->weight];
        rp_view view = rp_slice(b, state[p->kind], 0, p->offset, p->count, 1);
        view = rp_build_reshape(b, view, rp_port_shape(weight));
        bool is_learned = p->kind == RP_STATE_WEIGHTS;
        variables[i] = is_learned ? rp_build_variable(b, view) : rp_build_scalar(b, RP_FLOAT32, 0);
        substitutes[i] =
            (rp_substitute){weight->name, is_learned ? variables[i] : view, !is_learned};
    }
}

static rp_view is_finite(rp_builder *b, rp_view x)
{
    return rp_below(b, rp_abs(b, x), INFINITY);
}

void rp_training_build_step(const rp_model *model, rp_lowering *lowering, rp_memory_pool *scratch,
                            rp_view *outputs)
{
    const rp_training *t = model->parsed;
    rp_builder *b = &lowering->builder;
    const rp_view *inputs = lowering->inputs + t->derivation.base->info.input_count;
    const rp_view *state = lowering->variables;
    rp_view *next = lowering->next_variables;
    size_t count = t->parameter_count;
    rp_substitute *substitutes = rp_pool_alloc(scratch, count, sizeof *substitutes);
    rp_view *variables = rp_pool_alloc(scratch, count, sizeof *variables);
    rp_view *gradients = rp_pool_alloc(scratch, count, sizeof *gradients);
    rp_view *statistics = rp_pool_alloc(scratch, count, sizeof *statistics);
    if (!substitutes || !variables || !gradients || !statistics) {
        rp_build_check(b, RP_ERROR_MEMORY);
        return;
    }

    substitute_parameters(b, t, state, substitutes, variables);
    rp_view output = RP_NO_VIEW;
    rp_derived_lower_base(model, lowering, &t->options.output, 1, substitutes, count, &output);
    output = rp_build_cast(b, output, RP_FLOAT32);
    rp_view loss = (t->options.loss == RP_LOSS_CROSS_ENTROPY ? cross_entropy : mean_squared_error)(
        b, output, inputs[RP_STEP_TARGET]);
    rp_build_gradients(b, &(rp_seed){loss, rp_like(b, loss, 1)}, 1, variables, count, gradients);
    rp_view gradient = flatten(b, t, RP_STATE_WEIGHTS, gradients);
    outputs[RP_STEP_LOSS] = loss;
    outputs[RP_STEP_GRADIENT_SUM] = rp_reduce_axis(b, RP_REDUCE_SUM, gradient, 0);

    for (int kind = 0; kind < RP_STATE_COUNT; kind++)
        next[kind] = state[kind];
    (t->options.optimizer == RP_OPTIMIZER_SGD ? apply_sgd : apply_adamw)(
        b, &t->options, inputs[RP_STEP_RATES], gradient, next);
    for (size_t i = 0; i < count; i++)
        statistics[i] = substitutes[i].updated.value ? substitutes[i].updated : substitutes[i].view;
    next[RP_STATE_STATISTICS] = flatten(b, t, RP_STATE_STATISTICS, statistics);

    // One bad batch must not cost all that has been learned.
    rp_view is_sound = rp_and(b, is_finite(b, loss), is_finite(b, outputs[RP_STEP_GRADIENT_SUM]));
    for (int kind = 0; kind < RP_STATE_COUNT; kind++)
        next[kind] = rp_select(b, is_sound, next[kind], state[kind]);
}
