"""Which cases run on a GPU. Software GPUs compile slowly, so by default only a sample does."""

import os
import zlib

GPUS = ("vulkan", "opencl")


def is_sampled(name, device, one_in):
    """Each GPU gets another part of the cases, or all if REDPOLL_EXHAUSTIVE is set."""
    if device not in GPUS or os.environ.get("REDPOLL_EXHAUSTIVE"):
        return True
    return zlib.crc32(name.encode()) % one_in == GPUS.index(device)
