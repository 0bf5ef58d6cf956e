#include "base/os/clock.h" // This header has moved.
