// Windows bitmaps without compression. Their numbers are little-endian.
#include <stdbool.h>
#include <string.h>

#include "formats/image.h"
#include "support/scratch.h"

// Where the header's fields lie.
enum {
    AT_FILE_SIZE = 2,
    AT_PIXEL_OFFSET = 10,
    AT_INFO = 14, // The info header's first field is its size.
    AT_WIDTH = 18,
    AT_HEIGHT = 22,
    AT_PLANES = 26,
    AT_DEPTH = 28,
    AT_COMPRESSION = 30,
    AT_MASKS = 54,
    AT_ALPHA_MASK = 66,
};

enum {
    UNCOMPRESSED = 0,
    BIT_FIELDS = 3,
};

typedef struct pixel_format {
    uint32_t depth;
    uint32_t masks[4]; // Without a palette, these pick out red, green, blue and alpha.
    uint64_t palette;  // The palette's position in the file.
} pixel_format;

static uint64_t row_size(uint64_t width, uint32_t depth)
{
    return (width * depth + 31) / 32 * 4;
}

static const char *read_pixel_format(bytes file, pixel_format *pixels)
{
    uint32_t depth = read_little_endian(file, AT_DEPTH, 2);
    uint32_t compression = read_little_endian(file, AT_COMPRESSION, 4);
    uint64_t header_end = (uint64_t)AT_INFO + read_little_endian(file, AT_INFO, 4);
    if (header_end < AT_MASKS || header_end > file.size)
        return "its header is cut short, or of OS/2";
    if (compression != UNCOMPRESSED && (compression != BIT_FIELDS || depth < 16))
        return "it is compressed: save it without compression, or as PNG";
    if (depth != 1 && depth != 4 && (!depth || depth % 8 || depth > 32))
        return format("it has %u bits a pixel", depth);

    *pixels = depth == 16 ? (pixel_format){depth, {0x7c00, 0x3e0, 0x1f}}
                          : (pixel_format){depth, {0xff0000, 0xff00, 0xff}, header_end};
    int masks = compression != BIT_FIELDS ? 0 : header_end > AT_ALPHA_MASK ? 4 : 3;
    for (int channel = 0; channel < masks; channel++)
        pixels->masks[channel] = read_little_endian(file, AT_MASKS + 4 * channel, 4);
    return NULL;
}

static uint8_t extract(uint32_t pixel, uint32_t mask, uint8_t absent)
{
    return mask ? (uint8_t)(((uint64_t)(pixel & mask) * UINT8_MAX + mask / 2) / mask) : absent;
}

static uint32_t read_pixel(bytes file, const pixel_format *pixels, uint64_t row, size_t x)
{
    uint32_t depth = pixels->depth;
    uint64_t bit = (uint64_t)x * depth;
    uint32_t stored = read_little_endian(file, row + bit / 8, (depth + 7) / 8);
    if (depth > 8)
        return stored;
    uint32_t index = stored >> (8 - depth - bit % 8) & ((1u << depth) - 1);
    return read_little_endian(file, pixels->palette + 4 * index, 3);
}

const char *decode_bmp(bytes file, image *out_image)
{
    pixel_format pixels = {0};
    const char *problem = read_pixel_format(file, &pixels);
    if (problem)
        return problem;
    uint32_t width = read_little_endian(file, AT_WIDTH, 4),
             height = read_little_endian(file, AT_HEIGHT, 4);
    bool from_top = height > INT32_MAX; // The height is negative.
    height = from_top ? 0 - height : height;
    uint64_t start = read_little_endian(file, AT_PIXEL_OFFSET, 4),
             stride = row_size(width, pixels.depth);
    if (start > file.size || (height && stride > (file.size - start) / height))
        return "the file ends early";
    problem = image_allocate(out_image, width, height);

    for (size_t y = 0; !problem && y < height; y++) {
        uint64_t row = start + stride * (from_top ? y : height - 1 - y);
        for (size_t x = 0; x < width; x++) {
            uint32_t pixel = read_pixel(file, &pixels, row, x);
            uint8_t rgb[3];
            for (int channel = 0; channel < 3; channel++)
                rgb[channel] = extract(pixel, pixels.masks[channel], 0);
            image_set(out_image, x, y, rgb, extract(pixel, pixels.masks[3], UINT8_MAX));
        }
    }
    return problem;
}

const char *encode_bmp(FILE *stream, const bitmap *picture)
{
    if (picture->channels == 4)
        return "a plain BMP holds no fourth channel: write a .png";
    uint64_t stride = row_size(picture->width, 24), size = AT_MASKS + stride * picture->height;
    if (size > INT32_MAX)
        return "the picture is too large for BMP";

    const uint64_t fields[][2] = {
        {AT_FILE_SIZE, size},
        {AT_PIXEL_OFFSET, AT_MASKS},
        {AT_INFO, AT_MASKS - AT_INFO},
        {AT_WIDTH, picture->width},
        {AT_HEIGHT, picture->height},
        {AT_PLANES, 1},
        {AT_DEPTH, 24},
    };
    uint8_t header[AT_MASKS] = "BM";
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        memcpy(header + fields[i][0], &fields[i][1], 4);
    fwrite(header, 1, sizeof header, stream);

    uint8_t *row = scratch_alloc((size_t)stride, 1);
    for (size_t y = picture->height; y--;) {
        const uint8_t *samples = picture->samples + y * picture->width * picture->channels;
        for (size_t i = 0; i < picture->width * 3; i++)
            row[i] = picture->channels == 1 ? samples[i / 3] : samples[i / 3 * 3 + 2 - i % 3];
        fwrite(row, 1, (size_t)stride, stream);
    }
    return NULL;
}
