// Reports on the layers of a session's latest run.
#ifndef CLI_JOB_LAYERS_H
#define CLI_JOB_LAYERS_H

#include "redpoll/session.h"
#include "support/report.h"

uint64_t total_flops(const rp_session *session);

// Returns the name of the layer's node, or of its primitive at the model's edges.
const char *layer_name(const rp_layer *layer);

// Makes a table with a row for each layer. `seconds` holds their times, or is NULL.
table tabulate_layers(const rp_session *session, const double *seconds);

// Layers that have something in common.
typedef struct layer_group {
    const rp_layer *first;
    size_t count;
    uint64_t flops;
    double seconds;
} layer_group;

// Returns the groups in order of appearance, and then one with no layers. `seconds` may be NULL.
layer_group *group_layers(const rp_session *session, const double *seconds,
                          bool (*alike)(const rp_layer *a, const rp_layer *b));

#endif
