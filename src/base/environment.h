#include "base/os/environment.h" // This header has moved.
