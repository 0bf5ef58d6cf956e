// A model made of another, with more inputs and other outputs. It lowers the first and builds on
// that, so sessions plan, place and replay it as they do any model.
#ifndef RP_TRAINING_DERIVED_H
#define RP_TRAINING_DERIVED_H

#include "model/model.h"

// A derived model's `parsed` starts with this.
typedef struct rp_derivation {
    rp_model *base;
    // Sets a view for each of the model's outputs. Errors go to the builder.
    void (*build)(const rp_model *model, rp_lowering *lowering, rp_memory_pool *scratch,
                  rp_view *outputs);
} rp_derivation;

// Has the base's inputs and room for the caller to describe more, and the outputs. `parsed` is
// `size` bytes, in which the caller sets `build`.
rp_status rp_derived_create(rp_model *base, size_t extra_inputs, size_t output_count, size_t size,
                            rp_model **out_model);

// Lowers the base as far as the named tensors.
void rp_derived_lower_base(const rp_model *model, rp_lowering *lowering, const char *const *names,
                           size_t count, rp_substitute *substitutes, size_t substitute_count,
                           rp_view *out_views);

#endif
