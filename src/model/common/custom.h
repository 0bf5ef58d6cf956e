// The operators that users register, which serve the nodes of any format.
#ifndef RP_MODEL_COMMON_CUSTOM_H
#define RP_MODEL_COMMON_CUSTOM_H

#include "graph/build/builder.h"

typedef struct rp_user_operator rp_user_operator;

// Registers an operator for the life of the process. `is_reserved` says which names it may not
// have.
rp_status rp_user_operator_add(const rp_operator *custom, bool (*is_reserved)(const char *name));

// Returns NULL if there is none. A name starts with its domain and a dot, if it has a domain.
const rp_user_operator *rp_user_operator_find(const char *name);

// A node that such an operator runs. It lasts as long as its model.
typedef struct rp_user_node {
    const rp_user_operator *op;
    const rp_model_node *described;
    rp_operator_attribute (*get_attribute)(const void *attributes, const char *name);
    const void *attributes;
    const void *options;
    size_t options_size;
} rp_user_node;

// Computes one output from RP_MAX_OPERATOR_INPUTS inputs, of which any may be absent. Unless the
// operator describes it, the output is like the first input, but of `dtype` if that is known.
rp_view rp_user_node_output(rp_builder *b, const rp_user_node *node, const rp_view *inputs,
                            size_t output, rp_dtype dtype);

#endif
