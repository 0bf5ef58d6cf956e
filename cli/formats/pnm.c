// Netpbm's PGM and PPM: a header of decimal numbers, and then the samples, as bytes or as text.
#include <ctype.h>
#include <stdbool.h>

#include "formats/image.h"
#include "support/scratch.h"

static void skip(bytes *file, size_t count)
{
    *file = (bytes){file->data + count, file->size - count};
}

static void skip_comment(bytes *file)
{
    while (file->size && *file->data != '\n' && *file->data != '\r')
        skip(file, 1);
}

// Reads a number after any space and comments. Returns false if there is none, or it is too large.
static bool take_number(bytes *file, uint32_t *out_number)
{
    while (file->size && (isspace(*file->data) || *file->data == '#')) {
        if (*file->data == '#')
            skip_comment(file);
        else
            skip(file, 1);
    }
    uint64_t number = 0;
    size_t digits = 0;
    for (; digits < file->size && isdigit(file->data[digits]) && number <= INT32_MAX; digits++)
        number = 10 * number + file->data[digits] - '0';
    skip(file, digits);
    *out_number = (uint32_t)number;
    return digits && number <= INT32_MAX;
}

// `size` is the bytes of a sample, with the high one first, or 0 for text.
static bool take_sample(bytes *file, size_t size, uint32_t *out_sample)
{
    if (!size)
        return take_number(file, out_sample);
    *out_sample = size == 1 ? file->data[0] : (uint32_t)file->data[0] << 8 | file->data[1];
    skip(file, size);
    return true;
}

static const char *take_pixels(bytes *file, size_t size, int channels, uint32_t white,
                               image *picture)
{
    uint16_t *pixel = picture->samples;
    for (size_t i = 0; i < picture->width * picture->height; i++, pixel += 4) {
        for (int channel = 0; channel < channels; channel++) {
            uint32_t sample;
            if (!take_sample(file, size, &sample))
                return file->size ? "a sample is not a number" : "the file ends early";
            if (sample > white)
                return format("a sample is %u, but the header's largest is %u", sample, white);
            pixel[channel] = (uint16_t)((sample * SAMPLE_MAX + white / 2) / white);
        }
        if (channels == 1)
            pixel[1] = pixel[2] = pixel[0];
        pixel[3] = SAMPLE_MAX;
    }
    return NULL;
}

const char *decode_pnm(bytes file, image *out_image)
{
    bool is_text = file.data[1] <= '3';
    int channels = file.data[1] == '3' || file.data[1] == '6' ? 3 : 1;
    uint32_t width, height, white;
    skip(&file, 2);
    if (!take_number(&file, &width) || !take_number(&file, &height) ||
        !take_number(&file, &white) || !white || white > SAMPLE_MAX)
        return "its header is damaged";
    if (file.size && *file.data == '#')
        skip_comment(&file);
    skip(&file, file.size > 0); // One space ends the header, since a sample may look like another.

    size_t size = is_text ? 0 : white > UINT8_MAX ? 2 : 1;
    if ((uint64_t)width * height > file.size / (size ? size : 1) / channels)
        return "the file ends early";
    const char *problem = image_allocate(out_image, width, height);
    if (problem || (problem = take_pixels(&file, size, channels, white, out_image)))
        return problem;
    return file.size > 1 && *file.data == 'P' && isdigit(file.data[1])
               ? "it holds several pictures: give raw video with --frames instead"
               : NULL;
}

const char *encode_pnm(FILE *stream, const bitmap *picture)
{
    if (picture->channels == 4)
        return "PGM and PPM have no alpha: save it as PNG";
    fprintf(stream, "P%c\n%zu %zu\n255\n", picture->channels == 1 ? '5' : '6', picture->width,
            picture->height);
    fwrite(picture->samples, picture->width * picture->channels, picture->height, stream);
    return NULL;
}
