// Reads an input file as the tool does. The first byte picks the format and the model's input.
#include <stdlib.h>

#include "formats/formats.h"
#include "support/scratch.h"
#include "support/text.h"
#include "target.h"

static const struct {
    const char *extension;
    rp_port port;
} cases[] = {
    {".npy", {"x", RP_FLOAT32}},
    {".pb", {"x", RP_INT32}},
    {".txt", {"x", RP_FLOAT16, true, 2, {-1, 3}}},
    {".txt", {"x", RP_INT16, true, 1, {-1}}},
    {".png", {"x", RP_UINT8, true, 4, {1, 5, 7, 4}}},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    size_t choice = data[0] % COUNT_OF(cases);
    const rp_port *port = &cases[choice].port;
    rp_tensor *tensor = NULL;
    const char *problem =
        find_format(cases[choice].extension)
            ->read((bytes){data + 1, size - 1}, port, &(picture_settings){0}, &tensor);
    if (problem) {
        json_string(problem);
        dot_string(problem);
    } else if (rp_tensor_dtype(tensor) != port->dtype) {
        abort();
    }
    rp_tensor_release(tensor);
    scratch_free_since(NULL);
    return 0;
}
