// What the commands that list devices share.
#ifndef CLI_COMMANDS_DEVICES_H
#define CLI_COMMANDS_DEVICES_H

#include "redpoll/device.h"
#include "support/report.h"

// Adds a row that describes a GPU.
void add_gpu(table *devices, const rp_device_info *gpu);

#endif
