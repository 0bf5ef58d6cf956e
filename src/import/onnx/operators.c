#include "import/onnx/operators.h"

#include <string.h>

#include "base/numbers.h"

const rp_onnx_family rp_onnx_families[] = {
    {"Arithmetic, logic and casts", rp_onnx_arithmetic},
    {"Activations and other functions", rp_onnx_functions},
    {"Constants and ranges", rp_onnx_sources},
    {"Shapes and movement", rp_onnx_shapes},
    {"Indexing", rp_onnx_indexing},
    {"Reductions, scans and sorting", rp_onnx_reductions},
    {"Normalisation and losses", rp_onnx_normalisations},
    {"Matrix products", rp_onnx_products},
    {"Convolution", rp_onnx_convolutions},
    {"Pooling", rp_onnx_pools},
    {"Resizing", rp_onnx_resizing},
    {"Recurrent layers", rp_onnx_recurrent},
    {"Control flow", rp_onnx_control},
    {"Sequences and optionals", rp_onnx_sequences},
    {0},
};

const rp_onnx_operator *rp_onnx_find_operator(const char *name)
{
    for (const rp_onnx_family *family = rp_onnx_families; family->title; family++) {
        for (const rp_onnx_operator *op = family->rows; op->name; op++) {
            if (*op->name == *name && strcmp(op->name, name) == 0)
                return op;
        }
    }
    return NULL;
}

const char *rp_onnx_why_unsupported(const char *name)
{
    static const struct {
        const char *prefix, *reason;
    } reasons[] = {
        {"String", "Redpoll has no strings"},
        {"Regex", "Redpoll has no strings"},
        {"ImageDecoder", "decode the picture before you run the model"},
        {"ai.onnx.ml.", "the domain ai.onnx.ml is not supported"},
        {"ai.onnx.preview.training.", "ONNX's training operators are not supported"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(reasons); i++) {
        if (strncmp(name, reasons[i].prefix, strlen(reasons[i].prefix)) == 0)
            return reasons[i].reason;
    }
    return "Redpoll does not have this operator";
}
