// The derived model that computes another model's gradients.
#include "base/dtype.h"
#include "graph/gradient/gradient.h"
#include "redpoll/training.h"
#include "training/derived.h"

// A variable's index among the base's inputs or, if that is -1, among its weights.
typedef struct variable {
    ptrdiff_t input, weight;
} variable;

typedef struct differentiation {
    rp_derivation derivation;
    const char **outputs;
    size_t output_count;
    variable *variables; // One for each output of the derived model.
} differentiation;

static void build(const rp_model *model, rp_lowering *lowering, rp_memory_pool *scratch,
                  rp_view *gradients)
{
    const differentiation *d = model->parsed;
    const rp_model *base = d->derivation.base;
    rp_builder *b = &lowering->builder;
    size_t count = model->info.output_count;
    rp_view *variables = rp_pool_alloc(scratch, count, sizeof *variables);
    rp_view *results = rp_pool_alloc(scratch, d->output_count, sizeof *results);
    rp_substitute *substitutes = rp_pool_alloc(scratch, count, sizeof *substitutes);
    rp_seed *seeds = rp_pool_alloc(scratch, d->output_count, sizeof *seeds);
    if (!variables || !results || !substitutes || !seeds) {
        rp_build_check(b, RP_ERROR_MEMORY);
        return;
    }

    size_t substitute_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (d->variables[i].input >= 0) {
            variables[i] = lowering->inputs[d->variables[i].input];
            continue;
        }
        const rp_port *weight = &base->weights[d->variables[i].weight];
        const void *data = base->weight_data[d->variables[i].weight];
        variables[i] =
            rp_build_variable(b, rp_build_weights(b, weight->dtype, rp_port_shape(weight), data));
        substitutes[substitute_count++] = (rp_substitute){weight->name, variables[i]};
    }

    rp_derived_lower_base(model, lowering, d->outputs, d->output_count, substitutes,
                          substitute_count, results);
    for (size_t i = 0; i < d->output_count; i++) {
        seeds[i] = (rp_seed){results[i], lowering->inputs[base->info.input_count + i]};
        if (!rp_shape_equal(&results[i].shape, &seeds[i].gradient.shape))
            rp_build_fail(b, RP_ERROR_ARGUMENT,
                          "the gradient of '%s': expected the shape %s, got %s", d->outputs[i],
                          rp_shape_text(&results[i].shape).text,
                          rp_shape_text(&seeds[i].gradient.shape).text);
    }
    rp_build_gradients(b, seeds, d->output_count, variables, count, gradients);
}

// Adds to `ports` the gradient of `primal`, whose type may be left open.
static rp_status add_gradient_port(rp_model *model, const rp_port *primal, rp_port *ports,
                                   size_t index)
{
    if (primal->dtype != RP_DTYPE_UNKNOWN && !rp_dtype_is_float(primal->dtype))
        return rp_fail(RP_ERROR_UNSUPPORTED, "'%s' is %s, so it has no gradient", primal->name,
                       rp_dtype_name(primal->dtype));
    ports[index] = *primal;
    ports[index].dtype = primal->dtype ? primal->dtype : RP_FLOAT32;
    ports[index].name = rp_pool_format(&model->pool, "%s.grad", primal->name);
    if (!ports[index].name)
        return RP_ERROR_MEMORY;
    if (rp_port_find(ports, index, ports[index].name) >= 0)
        return rp_fail(RP_ERROR_ARGUMENT, "'%s' is named twice", ports[index].name);
    return RP_OK;
}

static rp_status describe(rp_model *model, const char *const *outputs, const char *const *variables)
{
    differentiation *d = model->parsed;
    const rp_model *base = d->derivation.base;
    d->derivation.build = build;
    d->output_count = model->info.input_count - base->info.input_count;
    d->outputs = rp_pool_alloc(&model->pool, d->output_count, sizeof(const char *));
    d->variables = rp_pool_alloc(&model->pool, model->info.output_count, sizeof(variable));
    if (!d->outputs || !d->variables)
        return RP_ERROR_MEMORY;

    for (size_t i = 0; i < d->output_count; i++) {
        ptrdiff_t at = rp_port_find(base->outputs, base->info.output_count, outputs[i]);
        if (at < 0)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no output '%s'",
                           outputs[i] ? outputs[i] : "");
        d->outputs[i] = base->outputs[at].name;
        rp_port output = base->outputs[at];
        // Files often declare a wrong shape, and the run checks the real one.
        output.has_shape = false;
        RP_TRY(add_gradient_port(model, &output, model->inputs, base->info.input_count + i));
    }
    for (size_t i = 0; i < model->info.output_count; i++) {
        variable *v = &d->variables[i];
        v->input = rp_port_find(base->inputs, base->info.input_count, variables[i]);
        v->weight = rp_port_find(base->weights, base->info.weight_count, variables[i]);
        if (v->input < 0 && v->weight < 0)
            return rp_fail(RP_ERROR_ARGUMENT, "the model has no input or float weight '%s'",
                           variables[i] ? variables[i] : "");
        RP_TRY(add_gradient_port(
            model, v->input >= 0 ? &base->inputs[v->input] : &base->weights[v->weight],
            model->outputs, i));
    }
    return RP_OK;
}

rp_status rp_model_differentiate(rp_model *model, const char *const *outputs, size_t output_count,
                                 const char *const *variables, size_t variable_count,
                                 rp_model **out_model)
{
    if (out_model)
        *out_model = NULL;
    if (!model || !out_model)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", model ? "out_model" : "model");
    if (!outputs || !output_count || !variables || !variable_count)
        return rp_fail(RP_ERROR_ARGUMENT, "expected at least one output and one variable");

    RP_TRY(
        rp_derived_create(model, output_count, variable_count, sizeof(differentiation), out_model));
    // Gradients keep no state: each run starts as after a reset.
    (*out_model)->variables = NULL;
    (*out_model)->variable_count = 0;
    rp_status status = describe(*out_model, outputs, variables);
    if (status != RP_OK) {
        rp_model_release(*out_model);
        *out_model = NULL;
    }
    return status;
}
