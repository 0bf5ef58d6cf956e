// Decoding a picture of any format: telling the format, and turning the picture upright.
#include <stdbool.h>
#include <string.h>

#include "formats/image.h"
#include "support/scratch.h"

// Reads a number, or gives 0 if it lies past the end of the data.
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
        {"PGM", "P2", 0, decode_pnm},
        {"PGM", "P5", 0, decode_pnm},
        {"PPM", "P3", 0, decode_pnm},
        {"PPM", "P6", 0, decode_pnm},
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
    return format("expected a PNG, JPEG, BMP, PGM or PPM picture, but the file is %s", found);
}
