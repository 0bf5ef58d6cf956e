// Telling what a file is, when it is not a model that Redpoll reads.
#ifndef RP_MODEL_FOREIGN_H
#define RP_MODEL_FOREIGN_H

#include <stddef.h>
#include <stdint.h>

// Returns a phrase such as "a Git LFS pointer: ...", with the remedy if there is one, or NULL if
// the bytes have no known signature.
const char *rp_foreign_kind(const uint8_t *bytes, size_t size);

#endif
