#include "base/containers/table.h" // This header has moved.
