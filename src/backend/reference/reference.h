// The primitives in plain C. They are the oracle for every other kernel, and they fold small
// constants.
#ifndef RP_BACKEND_REFERENCE_REFERENCE_H
#define RP_BACKEND_REFERENCE_REFERENCE_H

#include "graph/graph.h"

// Runs any node, of any type. Each pointer is to element 0 of an operand's value, and need not be
// aligned. It fails for an index out of range, and when the thread's budget runs out.
rp_status rp_reference_evaluate(const rp_graph *graph, const rp_node *node,
                                const void *const *inputs, void *output);

// Calls rp_reference_evaluate(), as a builder's rp_node_evaluator. It needs no context.
rp_status rp_reference_fold(void *context, const rp_graph *graph, const rp_node *node,
                            const void *const *inputs, void *output);

// These compute one step of a program.
double rp_reference_real_op(rp_op op, double a, double b, double c);
int64_t rp_reference_integer_op(rp_op op, int64_t a, int64_t b, int64_t c);

#endif
