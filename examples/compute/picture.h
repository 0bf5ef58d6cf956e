// PNG files as RGBA images on a device.
#ifndef EXAMPLES_COMPUTE_PICTURE_H
#define EXAMPLES_COMPUTE_PICTURE_H

#include <png.h>

#include "example.h"

static inline void check_png(bool succeeded, const char *path, const png_image *png)
{
    if (!succeeded) {
        fprintf(stderr, "%s: %s\n", path, png->message[0] ? png->message : "out of memory");
        exit(1);
    }
}

// `pixels` may be NULL.
static inline rp_tensor *make_picture(rp_device *device, int64_t height, int64_t width,
                                      const void *pixels)
{
    rp_image_options options = {.size = sizeof options,
                                .width = (uint32_t)width,
                                .height = (uint32_t)height,
                                .channels = 4,
                                .dtype = RP_UINT8,
                                .normalized = true};
    rp_tensor *image;
    check(rp_device_create_image(device, &options, pixels, &image));
    return image;
}

static inline rp_tensor *load_picture(rp_device *device, const char *path)
{
    png_image png = {.version = PNG_IMAGE_VERSION};
    check_png(png_image_begin_read_from_file(&png, path), path, &png);
    png.format = PNG_FORMAT_RGBA;
    void *pixels = calloc(png.height, (size_t)png.width * 4);
    check_png(pixels && png_image_finish_read(&png, NULL, pixels, 0, NULL), path, &png);
    rp_tensor *image = make_picture(device, png.height, png.width, pixels);
    free(pixels);
    return image;
}

// Reading a tensor waits for the work that writes it.
static inline void save_picture(rp_tensor *image, const char *path)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .height = (uint32_t)rp_tensor_shape(image)[0],
                     .width = (uint32_t)rp_tensor_shape(image)[1],
                     .format = PNG_FORMAT_RGBA};
    void *pixels = malloc(rp_tensor_byte_size(image));
    check_png(pixels, path, &png);
    check(rp_tensor_read(image, 0, pixels, rp_tensor_byte_size(image)));
    check_png(png_image_write_to_file(&png, path, 0, pixels, 0, NULL), path, &png);
    free(pixels);
}

#endif
