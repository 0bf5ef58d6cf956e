// Saving the layer at which two devices differ, as a small model for a bug report.
#ifndef CLI_JOB_EXCERPT_H
#define CLI_JOB_EXCERPT_H

#include "job/dataflow.h"
#include "job/difference.h"
#include "job/job.h"

// Checks the path before any work.
void declare_excerpt(const job *work, const char *path);

// Saves the node that computes `tensor`, with the trusted side's values of its inputs, and with as
// few of the nodes before it as make the sides differ again. Returns whether they do.
bool save_excerpt(const job *work, const rp_session_options sides[2], yardstick *rule,
                  const dataflow *flow, const char *tensor, const char *path);

#endif
