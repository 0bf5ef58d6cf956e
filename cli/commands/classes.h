// A classifier's best classes, for --top and --labels.
#ifndef CLI_COMMANDS_CLASSES_H
#define CLI_COMMANDS_CLASSES_H

#include "commands/job.h"
#include "support/report.h"

// The lines of a file, less the blank ones.
word_list read_labels(const char *path);

// Ranks the first output that holds class scores and suits `labels`, which may be empty.
table rank_classes(const job *work, const rp_session *session, const word_list *labels);

#endif
