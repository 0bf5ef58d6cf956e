#include "base/containers/hash.h" // This header has moved.
