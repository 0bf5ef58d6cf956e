// How the algorithms for attention read their operands. A *head* is one of the node's matrices.
#ifndef RP_BACKEND_CPU_ATTENTION_OPERANDS_H
#define RP_BACKEND_CPU_ATTENTION_OPERANDS_H

#include "backend/cpu/support/step.h"

// The keys from `start` up to `end`, which is never less.
typedef struct rp_key_range {
    size_t start, end;
} rp_key_range;

// What turns a query's products with keys into scores.
typedef struct rp_scorer {
    rp_vector_program program;
    rp_scratch raw_mask, mask;
} rp_scorer;

// Returns where a head's row starts, in elements from the start of the view's value.
static inline int64_t rp_head_row(const rp_view *view, size_t head, size_t row)
{
    int64_t inner = view->shape.dims[1];
    return view->offset + (int64_t)head / inner * view->strides[0] +
           (int64_t)head % inner * view->strides[1] + (int64_t)row * view->strides[2];
}

// Whether the node has so few queries that packing its keys and values would not pay.
bool rp_attention_has_few_queries(const rp_host_step *step);

// Returns the least range that covers those of some of a head's queries.
rp_key_range rp_keys_seen(const rp_host_step *step, size_t head, size_t first, size_t queries);

// Reserves what rp_head_floats() needs for up to `most` rows.
rp_scratch rp_reserve_floats(rp_host_step *step, size_t most);

// Returns some of a head's keys or values as float32. Only narrower ones are copied, to `spare`.
const float *rp_head_floats(const rp_host_step *step, rp_attention_operand operand, size_t head,
                            rp_key_range rows, float *spare, ptrdiff_t *out_stride);

// Makes a scorer for up to `most` keys at a time.
rp_scorer rp_scorer_of(rp_host_step *step, size_t most);

// Replaces a query's products with `keys` by its scores.
void rp_score(const rp_host_step *step, const rp_scorer *scorer, size_t head, size_t query,
              rp_key_range keys, float *products, uint32_t thread);

#endif
