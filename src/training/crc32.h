// The CRC-32 of zlib, gzip and PNG.
#ifndef RP_TRAINING_CRC32_H
#define RP_TRAINING_CRC32_H

#include <stddef.h>
#include <stdint.h>

uint32_t rp_crc32(const uint8_t *bytes, size_t size);

#endif
