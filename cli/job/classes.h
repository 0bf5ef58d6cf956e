// A classifier's best classes, for --top and --labels.
#ifndef CLI_JOB_CLASSES_H
#define CLI_JOB_CLASSES_H

#include "formats/labels.h"
#include "job/job.h"
#include "support/report.h"

label_file read_labels(const char *path, const char *encoding);

typedef struct classifier {
    label_file file; // It may be empty.
    bool has_warned; // The user has been told that the labels do not quite fit.
} classifier;

// Ranks the first output that holds class scores and suits the labels: those of --labels, or else
// the model's own. With neither, and no --top, the table is empty.
table rank_classes(classifier *state, const job *work, const rp_session *session);

#endif
