// Reads a WAV file, and tells a nameless file's format.
#include "support.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const rp_port ports[] = {
        {"x", RP_FLOAT32, true, 2, {-1, -1}},
        {"x", RP_INT16, true, 3, {1, 2, -1}},
        {"x", RP_INT8, true, 2, {-1, 2}, .scale = 0.01F, .zero_point = 3},
    };
    const file_format *kind = recognise_format((bytes){data, size});
    promise(!kind || kind->read, "a format that is recognised can be read");
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        read_as_input(".wav", (bytes){data, size}, &ports[i]);
    return 0;
}
