// Reads text as labels, and as the numbers of inputs of several types and shapes.
#include "formats/labels.h"
#include "support.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const rp_port ports[] = {
        {"x", RP_FLOAT16, true, 2, {-1, 3}},
        {"x", RP_FLOAT64, true, 3, {2, 1, 3}},
        {"x", RP_INT16, true, 1, {-1}},
        {"x", RP_UINT64, true, 2, {-1, 1}},
    };
    label_file file;
    if (!parse_labels((bytes){data, size}, NULL, &file))
        promise(file.labels.count && file.labels.count <= file.lines.count, "a label has a line");
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        read_as_input(".txt", (bytes){data, size}, &ports[i]);
    return 0;
}
