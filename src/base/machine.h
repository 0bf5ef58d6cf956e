#include "base/os/machine.h" // This header has moved.
