// Pixels, and the codecs that read and write them. Pixels lie in scratch memory. Every call that
// can fail returns the problem as text, or NULL.
#ifndef CLI_FORMATS_IMAGE_H
#define CLI_FORMATS_IMAGE_H

#include <stdint.h>
#include <stdio.h>

#include "support/files.h"

enum {
    SAMPLE_MAX = 65535,
    SAMPLES_PER_LEVEL = SAMPLE_MAX / 255,
};

// A decoded picture: rows from the top, of RGBA pixels.
typedef struct image {
    size_t width;
    size_t height;
    uint16_t *samples;
    bytes exif; // A TIFF structure, or empty.
} image;

// A picture to encode: rows from the top, of grey, RGB or RGBA pixels.
typedef struct bitmap {
    size_t width;
    size_t height;
    size_t channels;
    uint8_t *samples;
} bitmap;

// Tells the format by the content, and turns the picture upright as its EXIF data says.
const char *image_decode(bytes file, image *out_image);

// A decoder calls this to set the size and allocate. It refuses a size that no real picture has.
const char *image_allocate(image *picture, size_t width, size_t height);
uint16_t *image_pixel(const image *picture, size_t x, size_t y);
// Sets a pixel from 8-bit samples.
void image_set(image *picture, size_t x, size_t y, const uint8_t rgb[3], uint8_t alpha);

typedef const char *image_decoder(bytes file, image *out_image);
image_decoder decode_png, decode_jpeg, decode_bmp, decode_pnm;

typedef const char *image_encoder(FILE *stream, const bitmap *picture);
image_encoder encode_png, encode_jpeg, encode_bmp, encode_pnm;

#endif
