// Reads a BMP, PGM or PPM file. Any other input becomes the EXIF data of a sound JPEG file, since
// the rest of that format is libjpeg's to read.
#include <stdlib.h>
#include <string.h>

#include "formats/image.h"
#include "support.h"
#include "support/scratch.h"

static bytes plain_jpeg(void)
{
    static char *data;
    static size_t size;
    if (!data) {
        FILE *stream = open_memstream(&data, &size);
        promise(stream && !encode_jpeg(stream, &(bitmap){3, 2, 1, (uint8_t[6]){9}}) &&
                    fclose(stream) == 0,
                "a JPEG file can be written");
    }
    return (bytes){(const uint8_t *)data, size};
}

static bytes jpeg_with_exif(bytes exif)
{
    enum {
        START_SIZE = 2,
        MARKER_OVERHEAD = 8
    };
    bytes plain = plain_jpeg();
    size_t length = exif.size + MARKER_OVERHEAD;
    const uint8_t head[] = {
        0xff, 0xd8, 0xff, 0xe1, (uint8_t)(length >> 8), (uint8_t)length, 'E', 'x', 'i', 'f', 0, 0};
    size_t size = sizeof head + exif.size + plain.size - START_SIZE;
    uint8_t *data = scratch_alloc(size, 1);
    uint8_t *rest = mempcpy(mempcpy(data, head, sizeof head), exif.data, exif.size);
    memcpy(rest, plain.data + START_SIZE, plain.size - START_SIZE);
    return (bytes){data, size};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    // Fewer channels would warn of transparency.
    static const rp_port ports[] = {
        {"x", RP_UINT8, true, 4, {1, 5, 7, 4}},
        {"x", RP_FLOAT32, true, 3, {4, -1, -1}},
    };
    bytes file = {data, size};
    bool is_ours = size >= 2 && (memcmp(data, "BM", 2) == 0 || data[0] == 'P');
    read_as_input(".bmp", is_ours ? file : jpeg_with_exif(file), &ports[size % COUNT_OF(ports)]);
    return 0;
}
