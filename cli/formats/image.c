#include "formats/image.h"

#include <math.h>
#include <stdbool.h>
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

// Gives 0 past the end.
static uint32_t read_tiff_number(bytes tiff, uint64_t offset, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; offset + size <= tiff.size && i < size; i++)
        number = number << 8 | tiff.data[offset + (tiff.data[0] == 'M' ? i : size - 1 - i)];
    return number;
}

static uint32_t exif_orientation(bytes tiff)
{
    enum {
        ORIENTATION_TAG = 0x112,
        ENTRY_SIZE = 12,
        VALUE_OFFSET = 8,
    };
    uint64_t directory = read_tiff_number(tiff, 4, 4);
    uint32_t count = read_tiff_number(tiff, directory, 2);
    for (uint64_t entry = directory + 2; count--; entry += ENTRY_SIZE) {
        if (read_tiff_number(tiff, entry, 2) == ORIENTATION_TAG)
            return read_tiff_number(tiff, entry + VALUE_OFFSET, 2);
    }
    return 0;
}

static const char *turn_upright(image *picture)
{
    // For each orientation, how an upright position becomes a stored one.
    static const struct {
        bool transpose, mirror_x, mirror_y;
    } turns[] = {
        [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
        [5] = {true, false, false}, [6] = {true, false, true}, [7] = {true, true, true},
        [8] = {true, true, false},
    };
    uint32_t orientation = exif_orientation(picture->exif);
    if (orientation < 2 || orientation >= COUNT_OF(turns))
        return NULL;

    image stored = *picture;
    bool transpose = turns[orientation].transpose;
    const char *problem = image_allocate(picture, transpose ? stored.height : stored.width,
                                         transpose ? stored.width : stored.height);
    for (size_t y = 0; !problem && y < stored.height; y++) {
        for (size_t x = 0; x < stored.width; x++) {
            size_t across = turns[orientation].mirror_x ? stored.width - 1 - x : x;
            size_t down = turns[orientation].mirror_y ? stored.height - 1 - y : y;
            memcpy(image_pixel(picture, transpose ? y : x, transpose ? x : y),
                   image_pixel(&stored, across, down), 4 * sizeof *stored.samples);
        }
    }
    return problem;
}

const char *image_decode(bytes file, image *out_image)
{
    static const struct {
        const char *name;
        const char *signature;
        size_t offset;
        image_decoder *decode;
    } kinds[] = {
        {"PNG", "\x89PNG", 0, decode_png},
        {"JPEG", "\xff\xd8\xff", 0, decode_jpeg},
        {"BMP", "BM", 0, decode_bmp},
        {"a GIF picture", "GIF8"},
        {"a WebP picture", "WEBP", 8},
        {"a HEIC or AVIF picture", "ftyp", 4},
        {"a Git LFS pointer (run `git lfs pull`)", "version https://git-lfs"},
        {"HTML or XML", "<"},
    };
    *out_image = (image){0};
    const char *found = file.size ? "of another kind" : "empty";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].signature);
        if (file.size < kinds[i].offset + length ||
            memcmp(file.data + kinds[i].offset, kinds[i].signature, length) != 0)
            continue;
        found = kinds[i].name;
        if (kinds[i].decode) {
            const char *problem = kinds[i].decode(file, out_image);
            return problem ? format("cannot decode the %s picture: %s", found, problem)
                           : turn_upright(out_image);
        }
    }
    return format("expected a PNG, JPEG or BMP picture, but the file is %s", found);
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
