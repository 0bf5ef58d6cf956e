#ifndef CLI_COMMANDS_DOT_H
#define CLI_COMMANDS_DOT_H

#include "redpoll/session.h"

// Prints the main graph for Graphviz, without the nodes that only make constants. Unsupported nodes
// are red. If `session` is not NULL, each node shows its device, and is yellow if it fell back.
void print_dot(const rp_model *model, const rp_session *session);

#endif
