#ifndef CLI_JOB_DOT_H
#define CLI_JOB_DOT_H

#include <stdio.h>

#include "redpoll/session.h"

// Writes the main graph for Graphviz, without the nodes that only make constants. Unsupported nodes
// are red. If `session` is not NULL, each node shows its device, and is yellow if it fell back.
void write_dot(FILE *stream, const rp_model *model, const rp_session *session);

#endif
