// The compute API: your own kernels on Vulkan and OpenCL. docs/compute.md is its guide.
#ifndef REDPOLL_COMPUTE_H
#define REDPOLL_COMPUTE_H

#include "redpoll/buffer.h"
#include "redpoll/device.h"
#include "redpoll/event.h"
#include "redpoll/interop.h"
#include "redpoll/kernel.h"
#include "redpoll/sequence.h"

#endif
