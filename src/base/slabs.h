#include "base/containers/slabs.h" // This header has moved.
