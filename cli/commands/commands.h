// The commands. Each returns the exit status, or ends the program with a message.
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "options.h"

int run_command(const arguments *args);
int bench_command(const arguments *args);
int inspect_command(const arguments *args);
int compare_command(const arguments *args);
int tune_command(const arguments *args);
int devices_command(const arguments *args);
int doctor_command(const arguments *args);

#endif
