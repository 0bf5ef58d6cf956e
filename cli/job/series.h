// Many files for one input, and the names of what is saved for each.
#ifndef CLI_JOB_SERIES_H
#define CLI_JOB_SERIES_H

#include "options.h"

// Replaces each folder by its files of one file_group, in natural order.
word_list list_files(const word_list *paths);

// Whether an output's path has "{}" in it.
bool is_pattern(const char *path);

// Replaces each "{}" by the name of `source`, without its folder and extension.
const char *fill_pattern(const char *pattern, const char *source);

#endif
