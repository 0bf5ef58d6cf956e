#include "graph/constants/source.h"

rp_source *rp_source_create(rp_constant_store *store, const void *stored)
{
    rp_source *source = rp_alloc(1, sizeof *source);
    if (!source)
        return NULL;
    rp_refcount_init(&source->refs);
    source->store = store;
    source->stored = stored;
    rp_hash_number(&source->identity, (intptr_t)stored);
    return source;
}

void rp_source_retain(rp_source *source)
{
    if (source)
        rp_refcount_add(&source->refs);
}

void rp_source_release(rp_source *source)
{
    if (!source || !rp_refcount_drop(&source->refs))
        return;
    for (rp_recipe_step *step = source->first_step, *next; step; step = next) {
        for (int id = RP_RECIPE_FIRST_OPERAND; id < RP_RECIPE_VALUES; id++) {
            rp_source_release(step->values[id].source);
            if (!step->values[id].is_persistent)
                rp_free((void *)step->values[id].data);
        }
        next = step->next;
        rp_free(step);
    }
    rp_free(source);
}
