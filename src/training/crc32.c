#include "training/crc32.h"

#include <string.h>

static const uint32_t polynomial = 0xedb88320; // The polynomial's lowest power is in the top bit.

uint32_t rp_crc32(const uint8_t *bytes, size_t size)
{
    // effects[k][x] is what the byte x does to the remainder when k more bytes follow it.
    uint32_t effects[sizeof(uint64_t)][256];
    for (uint32_t x = 0; x < 256; x++) {
        uint32_t remainder = x;
        for (int bit = 0; bit < 64; bit++)
            effects[bit / 8][x] = remainder = remainder >> 1 ^ (remainder & 1) * polynomial;
    }

    uint32_t crc = UINT32_MAX;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= effects[7 - i][word >> 8 * i & 0xff];
    }
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ effects[0][(crc ^ bytes[i]) & 0xff];
    return ~crc;
}
