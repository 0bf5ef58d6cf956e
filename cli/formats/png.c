#include <png.h>
#include <string.h>

#include "formats/image.h"
#include "support/scratch.h"

static void raise_error(png_structp png, const char *message)
{
    *(const char **)png_get_error_ptr(png) = format("%s", message);
    png_longjmp(png, 1);
}

// libpng's warnings concern colour profiles and text, which do not affect the samples.
static void ignore_warning(png_structp png, const char *message)
{
    (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep target, size_t size)
{
    bytes *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "the file ends early");
    memcpy(target, rest->data, size);
    *rest = (bytes){rest->data + size, rest->size - size};
}

// Takes the samples as they are stored, with no gamma correction, as training code does.
static void read_pixels(png_structp png, png_infop info, image *picture)
{
    png_read_info(png, info);
    const char *problem =
        image_allocate(picture, png_get_image_width(png, info), png_get_image_height(png, info));
    if (problem)
        png_error(png, problem);
    png_set_expand_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, SAMPLE_MAX, PNG_FILLER_AFTER);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);

    png_bytep *rows = scratch_alloc(picture->height, sizeof *rows);
    for (size_t y = 0; y < picture->height; y++)
        rows[y] = (png_bytep)image_pixel(picture, 0, y);
    png_read_image(png, rows);
    for (size_t i = 0; i < picture->width * picture->height * 4; i++)
        picture->samples[i] = png_get_uint_16(rows[0] + 2 * i);

    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &size, &exif))
        picture->exif = (bytes){memcpy(scratch_alloc(size, 1), exif, size), size};
}

static void try_reading(png_structp png, png_infop info, image *picture)
{
    if (!setjmp(png_jmpbuf(png)))
        read_pixels(png, info, picture);
}

const char *decode_png(bytes file, image *out_image)
{
    const char *problem = NULL;
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &problem, raise_error, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &file, read_bytes);
    if (info)
        try_reading(png, info, out_image);
    else
        problem = "no memory";
    png_destroy_read_struct(&png, &info, NULL);
    return problem;
}

const char *encode_png(FILE *stream, const bitmap *picture)
{
    static const png_uint_32 formats[] = {
        [1] = PNG_FORMAT_GRAY, [3] = PNG_FORMAT_RGB, [4] = PNG_FORMAT_RGBA};
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)picture->width,
                     .height = (png_uint_32)picture->height,
                     .format = formats[picture->channels]};
    if (!png_image_write_to_stdio(&png, stream, 0, picture->samples, 0, NULL))
        return format("%s", png.message);
    return NULL;
}
