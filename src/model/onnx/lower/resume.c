#include "model/onnx/lower/resume.h"

#include <string.h>

#include "model/onnx/lower/repeats.h"
#include "model/onnx/lower/scaled.h"

typedef struct resumption {
    rp_resumption base;
    size_t position;
    const bool *is_needed;
    bool has_substitutes;
    rp_memory_pool pool; // What the values point to.
    rp_onnx_recent recent;
    rp_onnx_value values[];
} resumption;

static void destroy(rp_resumption *base)
{
    rp_pool_free(&((resumption *)base)->pool);
    rp_free(base);
}

void rp_onnx_pause(const rp_onnx_frame *frame, const bool *is_needed)
{
    rp_onnx_run *run = frame->run;
    rp_builder *b = &run->lowering->builder;
    size_t size = frame->graph->slot_count * sizeof *frame->values;
    resumption *r = rp_build_alloc(b, 1, sizeof *r + size);
    if (!r)
        return;
    *r = (resumption){{destroy, sizeof *r + size + rp_pool_bytes(&run->pool)},
                      frame->position,
                      is_needed,
                      run->has_substitutes,
                      .recent = *frame->recent};
    memcpy(r->values, frame->values, size);
    if (!rp_build_check(b, run->lowering->pause(run->lowering, &r->base)))
        return;
    r->pool = run->pool;
    run->pool = (rp_memory_pool){0};
}

const bool *rp_onnx_resume(rp_onnx_frame *frame)
{
    const rp_lowering *lowering = frame->run->lowering;
    const resumption *r = (const resumption *)lowering->resumption;
    frame->position = r->position - 1;
    frame->run->has_substitutes = r->has_substitutes;
    *frame->recent = r->recent;
    for (size_t slot = 0; slot < frame->graph->slot_count; slot++) {
        frame->values[slot] = r->values[slot];
        // An earlier lowering may have computed the tensor, in a part of the graph that has gone.
        rp_onnx_scaled *scaled = r->values[slot].scaled;
        if (scaled && scaled->result.value >= lowering->builder.graph->value_count)
            scaled->result = RP_NO_VIEW;
    }
    return r->is_needed;
}
