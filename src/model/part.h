// What the formats share in making a part of a model: see rp_model_extract().
#ifndef RP_MODEL_PART_H
#define RP_MODEL_PART_H

#include "model/model.h"

#define RP_PART_PRODUCER "redpoll-part"
#define RP_PART_VERSION "1"
#define RP_PART_VALUE_NAME "%s.value"

// What a tensor is to the part. Each outranks those before it.
typedef enum rp_part_use {
    RP_PART_UNUSED,
    RP_PART_NEEDED,
    RP_PART_GIVEN,
} rp_part_use;

// Gives the index of a tensor of the main graph, or -1.
typedef ptrdiff_t rp_tensor_finder(const rp_model *model, const char *name);

// Checks the part's lists, and marks its inputs and outputs in `uses`.
rp_status rp_part_mark(const rp_model *model, const rp_model_part *part, rp_tensor_finder *find,
                       rp_part_use *uses);

// Checks one tensor, once the nodes are chosen. `is_stored` says that it needs no node, and
// `is_computed` that a chosen node gives it.
rp_status rp_part_check_use(const char *name, rp_part_use use, bool is_stored, bool is_computed);

#endif
