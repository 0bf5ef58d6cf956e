// The command-line tool. Its main() is in frontends/main.c, which adds the front ends' commands.
#ifndef CLI_TOOL_H
#define CLI_TOOL_H

#include "command_line.h"

// Runs the command that `argv` names, which is one of the tool's own or one of `added`. Returns the
// exit status.
int run_tool(const command *added, size_t added_count, int argc, char **argv);

#endif
