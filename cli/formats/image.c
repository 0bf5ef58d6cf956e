#include "formats/image.h"

#include <math.h>
#include <string.h>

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

// The source positions that make one target position, and their weights.
typedef struct taps {
    size_t first;
    size_t count;
    float *weights;
} taps;

static taps *plan_taps(size_t source_length, size_t target_length)
{
    taps *plan = scratch_alloc(target_length, sizeof *plan);
    double scale = (double)source_length / (double)target_length, radius = fmax(scale, 1);
    for (size_t i = 0; i < target_length; i++) {
        double centre = ((double)i + 0.5) * scale;
        size_t first = (size_t)fmax(centre - radius + 0.5, 0);
        size_t count = (size_t)fmin(centre + radius + 0.5, (double)source_length) - first;
        float *weights = scratch_alloc(count, sizeof *weights), total = 0;
        for (size_t j = 0; j < count; j++) {
            weights[j] = (float)fmax(1 - fabs((double)(first + j) + 0.5 - centre) / radius, 0);
            total += weights[j];
        }
        for (size_t j = 0; j < count; j++)
            weights[j] /= total;
        plan[i] = (taps){first, count, weights};
    }
    return plan;
}

static void blend_rows(const image *source, const taps *down, float *row)
{
    size_t length = source->width * 4;
    memset(row, 0, length * sizeof *row);
    for (size_t j = 0; j < down->count; j++) {
        const uint16_t *samples = source->samples + (down->first + j) * length;
        for (size_t i = 0; i < length; i++)
            row[i] += down->weights[j] * (float)samples[i];
    }
}

float *image_resample(const image *source, size_t width, size_t height)
{
    const taps *across = plan_taps(source->width, width), *down = plan_taps(source->height, height);
    float *row = scratch_alloc(source->width, 4 * sizeof *row);
    float *result = scratch_alloc(width * height, 4 * sizeof *result), *sample = result;
    for (size_t y = 0; y < height; y++) {
        blend_rows(source, &down[y], row);
        for (size_t i = 0; i < width * 4; i++) {
            const taps *column = &across[i / 4];
            float sum = 0;
            for (size_t j = 0; j < column->count; j++)
                sum += column->weights[j] * row[(column->first + j) * 4 + i % 4];
            *sample++ = sum / SAMPLES_PER_LEVEL;
        }
    }
    return result;
}
