// A derived model is made from another, its *base*, and has more inputs and other outputs. It
// lowers the base and builds on the result, so sessions plan, place and replay it as they do any
// model.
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

// Creates a model with the base's inputs, `extra_inputs` more, and `output_count` outputs. The
// caller describes the extra inputs and the outputs, and sets `build` in `parsed`, which has `size`
// bytes.
rp_status rp_derived_create(rp_model *base, size_t extra_inputs, size_t output_count, size_t size,
                            rp_model **out_model);

// Lowers the base as far as the named tensors.
void rp_derived_lower_base(const rp_model *model, rp_lowering *lowering, const char *const *names,
                           size_t count, rp_substitute *substitutes, size_t substitute_count,
                           rp_view *out_views);

#endif
