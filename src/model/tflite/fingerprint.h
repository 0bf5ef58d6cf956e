// FarmHash's Fingerprint64, by which LSH_PROJECTION is defined.
#ifndef RP_MODEL_TFLITE_FINGERPRINT_H
#define RP_MODEL_TFLITE_FINGERPRINT_H

#include <stddef.h>
#include <stdint.h>

// `size` is at least 4.
uint64_t rp_fingerprint(const uint8_t *bytes, size_t size);

#endif
