// What the reference kernels share: operands, and arithmetic on one element of any type.
#ifndef RP_BACKEND_REFERENCE_PRIMITIVES_H
#define RP_BACKEND_REFERENCE_PRIMITIVES_H

#include "base/budget.h"
#include "graph/graph.h"

typedef struct rp_operand {
    const rp_view *view;
    rp_dtype dtype;
    void *data; // NULL if the operand is absent.
} rp_operand;

typedef struct rp_reference_call {
    const rp_node *node;
    rp_operand inputs[RP_NODE_MAX_INPUTS];
    rp_operand output;
} rp_reference_call;

// The domain in which the reference computes on a type. It is float64 for all float types, so that
// sums are more exact than those of the kernels under test.
rp_domain rp_reference_domain(rp_dtype dtype);

rp_scalar rp_reference_load(const rp_operand *operand, int64_t position, rp_domain domain);
void rp_reference_store(const rp_operand *operand, int64_t position, rp_domain domain, rp_scalar x);

// These load and store an element by its indices in the operand's view.
rp_scalar rp_reference_get(const rp_operand *operand, const int64_t *indices, rp_domain domain);
void rp_reference_set(const rp_operand *operand, const int64_t *indices, rp_domain domain,
                      rp_scalar x);

// Whether a comes before b in ascending order, in which NaN is last.
bool rp_reference_precedes(rp_dtype dtype, rp_scalar a, rp_scalar b);

// Takes one more element into a running sum, mean, product, min, max or last.
rp_scalar rp_reference_combine(rp_reduction reduction, rp_dtype dtype, rp_scalar so_far,
                               rp_scalar next);

// Runs a program on RP_PROGRAM_MAX_INPUTS inputs.
rp_scalar rp_reference_run_program(const rp_program *program, const rp_scalar *inputs);

// Advances `at` to the output's next element. Returns false after the last one, and also at the end
// of a row if the run is cancelled or out of time.
static inline bool rp_reference_next(const rp_reference_call *call, int64_t *at)
{
    const rp_shape *shape = &call->output.view->shape;
    return rp_index_next(shape, at) && (at[shape->rank - 1] || rp_budget_check() == RP_OK);
}

rp_status rp_reference_map(const rp_reference_call *call);
rp_status rp_reference_copy(const rp_reference_call *call);
rp_status rp_reference_gather(const rp_reference_call *call);
rp_status rp_reference_scatter(const rp_reference_call *call);
rp_status rp_reference_reduce(const rp_reference_call *call);
rp_status rp_reference_scan(const rp_reference_call *call);
rp_status rp_reference_sort(const rp_reference_call *call);
rp_status rp_reference_resample(const rp_reference_call *call);
rp_status rp_reference_normalise(const rp_reference_call *call);
rp_status rp_reference_matmul(const rp_reference_call *call);
rp_status rp_reference_dynamic_matmul(const rp_reference_call *call);
rp_status rp_reference_attention(const rp_reference_call *call);
rp_status rp_reference_rotate(const rp_reference_call *call);
rp_status rp_reference_squeeze_excite(const rp_reference_call *call);
rp_status rp_reference_recurrent(const rp_reference_call *call);
rp_status rp_reference_sample(const rp_reference_call *call);
rp_status rp_reference_conv(const rp_reference_call *call);
rp_status rp_reference_pool(const rp_reference_call *call);

#endif
