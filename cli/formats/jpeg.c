#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

#include "formats/image.h"
#include "support/scratch.h"

enum {
    EXIF_MARKER = JPEG_APP0 + 1,
    QUALITY = 95,
};

typedef struct error_trap {
    struct jpeg_error_mgr manager;
    jmp_buf exit;
    const char *problem;
} error_trap;

static void raise_error(j_common_ptr codec)
{
    error_trap *trap = (error_trap *)codec->err;
    char message[JMSG_LENGTH_MAX];
    trap->manager.format_message(codec, message);
    trap->problem = format("%s", message);
    longjmp(trap->exit, 1);
}

// libjpeg only warns of lost data, and paints the rest grey. The warnings here lose no pixels.
static void raise_if_damaged(j_common_ptr codec, int level)
{
    int code = codec->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_ADOBE_XFORM)
        raise_error(codec);
}

static struct jpeg_error_mgr *set_trap(error_trap *trap)
{
    jpeg_std_error(&trap->manager);
    trap->manager.error_exit = raise_error;
    trap->manager.emit_message = raise_if_damaged;
    trap->problem = NULL;
    return &trap->manager;
}

static bytes find_exif(const struct jpeg_decompress_struct *codec)
{
    static const char prefix[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next) {
        if (marker->data_length > sizeof prefix && !memcmp(marker->data, prefix, sizeof prefix)) {
            size_t size = marker->data_length - sizeof prefix;
            return (bytes){memcpy(scratch_alloc(size, 1), marker->data + sizeof prefix, size),
                           size};
        }
    }
    return (bytes){0};
}

// Adobe's programs store the inks inverted.
static void cmyk_to_rgb(uint8_t *pixel, bool inverted)
{
    unsigned flip = inverted ? 0 : 255;
    for (int channel = 0; channel < 3; channel++)
        pixel[channel] = (uint8_t)(((pixel[channel] ^ flip) * (pixel[3] ^ flip) + 127) / 255);
}

static const char *read_pixels(struct jpeg_decompress_struct *codec, bytes file, image *picture)
{
    jpeg_create_decompress(codec);
    jpeg_mem_src(codec, file.data, file.size);
    jpeg_save_markers(codec, EXIF_MARKER, 0xffff);
    jpeg_read_header(codec, TRUE);
    const char *problem = image_allocate(picture, codec->image_width, codec->image_height);
    if (problem)
        return problem;
    picture->exif = find_exif(codec);

    bool inks = codec->num_components == 4;
    size_t channels = inks ? 4 : 3;
    codec->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(codec);
    JSAMPROW row = scratch_alloc(picture->width, channels);
    for (size_t y = 0; y < picture->height; y++) {
        jpeg_read_scanlines(codec, &row, 1);
        for (size_t x = 0; x < picture->width; x++) {
            if (inks)
                cmyk_to_rgb(row + x * channels, codec->saw_Adobe_marker);
            image_set(picture, x, y, row + x * channels, UINT8_MAX);
        }
    }
    return NULL;
}

static void try_reading(struct jpeg_decompress_struct *codec, bytes file, image *picture)
{
    error_trap *trap = (error_trap *)codec->err;
    if (!setjmp(trap->exit))
        trap->problem = read_pixels(codec, file, picture);
}

const char *decode_jpeg(bytes file, image *out_image)
{
    error_trap trap;
    struct jpeg_decompress_struct codec = {.err = set_trap(&trap)};
    try_reading(&codec, file, out_image);
    jpeg_destroy_decompress(&codec);
    return trap.problem;
}

static void try_writing(struct jpeg_compress_struct *codec, FILE *stream, const bitmap *picture)
{
    if (setjmp(((error_trap *)codec->err)->exit))
        return;
    jpeg_create_compress(codec);
    jpeg_stdio_dest(codec, stream);
    codec->image_width = (JDIMENSION)picture->width;
    codec->image_height = (JDIMENSION)picture->height;
    codec->input_components = (int)picture->channels;
    codec->in_color_space = picture->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, QUALITY, TRUE);
    jpeg_start_compress(codec, TRUE);
    while (codec->next_scanline < codec->image_height) {
        JSAMPROW row = picture->samples + codec->next_scanline * picture->width * picture->channels;
        jpeg_write_scanlines(codec, &row, 1);
    }
    jpeg_finish_compress(codec);
}

const char *encode_jpeg(FILE *stream, const bitmap *picture)
{
    if (picture->channels == 4)
        return "JPEG holds no fourth channel: write a .png";
    error_trap trap;
    struct jpeg_compress_struct codec = {.err = set_trap(&trap)};
    try_writing(&codec, stream, picture);
    jpeg_destroy_compress(&codec);
    return trap.problem;
}
