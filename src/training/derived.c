#include "training/derived.h"

static void build_outputs(const rp_model *model, rp_lowering *lowering, rp_memory_pool *scratch)
{
    rp_builder *b = &lowering->builder;
    rp_view *views = rp_pool_alloc(scratch, model->info.output_count, sizeof *views);
    if (!views) {
        rp_build_check(b, RP_ERROR_MEMORY);
        return;
    }
    ((const rp_derivation *)model->parsed)->build(model, lowering, scratch, views);
    for (size_t i = 0; i < lowering->output_count; i++) {
        ptrdiff_t at =
            rp_port_find(model->outputs, model->info.output_count, lowering->output_names[i]);
        lowering->outputs[i] =
            at >= 0 ? views[at]
                    : rp_build_fail(b, RP_ERROR_ARGUMENT, "'%s' is not one of the gradients",
                                    lowering->output_names[i]);
    }
}

static rp_status lower(const rp_model *model, rp_lowering *lowering)
{
    if (lowering->substitute_count)
        return rp_fail(RP_ERROR_UNSUPPORTED, "a model of gradients has no weights of its own");
    rp_memory_pool scratch = {0};
    build_outputs(model, lowering, &scratch);
    rp_pool_free(&scratch);
    return lowering->builder.status;
}

static void release_base(rp_model *model)
{
    rp_model_release(((rp_derivation *)model->parsed)->base);
}

rp_status rp_derived_create(rp_model *base, size_t extra_inputs, size_t output_count, size_t size,
                            rp_model **out_model)
{
    static const rp_importer importer = {.lower = lower, .free_parsed = release_base};

    rp_model *model;
    *out_model = NULL;
    RP_TRY(rp_model_derive(base, extra_inputs, size, &model));
    model->info.output_count = output_count;
    model->outputs = rp_pool_alloc(&model->pool, output_count, sizeof(rp_port));
    if (!model->outputs) {
        rp_model_release(model);
        return RP_ERROR_MEMORY;
    }
    ((rp_derivation *)model->parsed)->base = rp_model_retain(base);
    model->importer = &importer;
    *out_model = model;
    return RP_OK;
}

void rp_derived_lower_base(const rp_model *model, rp_lowering *lowering, const char *const *names,
                           size_t count, rp_substitute *substitutes, size_t substitute_count,
                           rp_view *out_views)
{
    const rp_model *base = ((const rp_derivation *)model->parsed)->base;
    rp_lowering asked = *lowering;
    if (asked.builder.status != RP_OK)
        return;

    if (model->variables != base->variables)
        lowering->variables = lowering->next_variables = NULL;
    lowering->output_names = names;
    lowering->output_count = count;
    lowering->outputs = out_views;
    lowering->substitutes = substitutes;
    lowering->substitute_count = substitute_count;
    lowering->is_differentiated = true;
    rp_build_check(&lowering->builder, base->importer->lower(base, lowering));
    asked.builder = lowering->builder;
    *lowering = asked;
}
