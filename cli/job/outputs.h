// A run's outputs, saved and described.
#ifndef CLI_JOB_OUTPUTS_H
#define CLI_JOB_OUTPUTS_H

#include "job/job.h"
#include "support/report.h"

// Saves the tensor in the format that the path's extension names.
void save_output(const job *work, const char *name, const rp_tensor *tensor, const char *path);

// Adds a row for an output. `path` is where it was saved; if that is NULL, the row has its values.
// In the text report, a brief row has only the name, and the file or the values.
void add_output(table *outputs, const job *work, const char *name, const rp_tensor *tensor,
                const char *path, bool is_brief);

#endif
