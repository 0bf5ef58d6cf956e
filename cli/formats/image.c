#include "formats/image.h"

#include "support/scratch.h"

enum {
    MAX_PIXELS = 1 << 27
};

const char *image_allocate(image *picture, size_t width, size_t height)
{
    if (!width || !height || width > MAX_PIXELS / height)
        return format("expected 1 to %d pixels, but the picture has %zux%zu", MAX_PIXELS, width,
                      height);
    picture->width = width;
    picture->height = height;
    picture->samples = scratch_alloc(width * height, 4 * sizeof *picture->samples);
    return NULL;
}

uint16_t *image_pixel(const image *picture, size_t x, size_t y)
{
    return picture->samples + 4 * (y * picture->width + x);
}

void image_set(image *picture, size_t x, size_t y, const uint8_t rgb[3], uint8_t alpha)
{
    uint16_t *pixel = image_pixel(picture, x, y);
    for (int channel = 0; channel < 4; channel++)
        pixel[channel] = (uint16_t)((channel < 3 ? rgb[channel] : alpha) * SAMPLES_PER_LEVEL);
}
