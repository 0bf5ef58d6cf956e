// The table of operators. Each family keeps its entries in a file under operators/.
#ifndef RP_MODEL_ONNX_OPERATORS_H
#define RP_MODEL_ONNX_OPERATORS_H

#include "model/onnx/lower/operator.h"

typedef struct rp_onnx_family {
    const char *title;
    const rp_onnx_operator *operators; // The table ends with an entry that has no name.
} rp_onnx_family;

// The list ends with a family that has no title.
extern const rp_onnx_family rp_onnx_families[];

extern const rp_onnx_operator rp_onnx_arithmetic[], rp_onnx_functions[], rp_onnx_sources[],
    rp_onnx_shapes[], rp_onnx_indexing[], rp_onnx_reductions[], rp_onnx_normalisations[],
    rp_onnx_products[], rp_onnx_convolutions[], rp_onnx_pools[], rp_onnx_resizing[],
    rp_onnx_recurrent[], rp_onnx_control[], rp_onnx_sequences[], rp_onnx_sampling[],
    rp_onnx_signals[], rp_onnx_attention[], rp_onnx_packing[], rp_onnx_quantised[],
    rp_onnx_microsoft[], rp_onnx_random[], rp_onnx_grams[], rp_onnx_transformers[], rp_onnx_fused[],
    rp_onnx_extensions[], rp_onnx_multi_head[], rp_onnx_group_query[];

// Returns NULL if Redpoll has no operator of that name.
const rp_onnx_operator *rp_onnx_find_operator(const char *name);

// Gives a node the operator that a user has registered for it, if there is one.
rp_status rp_onnx_bind_custom(rp_model *model, rp_onnx_node *node);

// Operators that are left out on purpose, by the start of their names.
typedef struct rp_onnx_refusal {
    const char *prefix, *reason;
} rp_onnx_refusal;

extern const rp_onnx_refusal rp_onnx_refusals[];

// Returns the reason, as a static phrase, for an operator that is not in the table.
const char *rp_onnx_why_unsupported(const char *name);

// The note of operators that ONNX has dropped, and that old models still have.
#define RP_NOTE_DROPPED "Dropped from ONNX at opset 10"

// The note of operators whose result has a shape that depends on their data.
#define RP_NOTE_DATA_SHAPE "Its data decides its shape"

#endif
