#include "model/onnx/operators.h"

#include <string.h>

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
    {"Sampling and regions", rp_onnx_sampling},
    {"Recurrent layers", rp_onnx_recurrent},
    {"Attention", rp_onnx_attention},
    {"Signals", rp_onnx_signals},
    {"N-grams", rp_onnx_grams},
    {"Random numbers", rp_onnx_random},
    {"Control flow", rp_onnx_control},
    {"Sequences and optionals", rp_onnx_sequences},
    {"Quantisation", rp_onnx_quantised},
    {"Bit packing", rp_onnx_packing},
    {"ONNX Runtime's quantised operators", rp_onnx_microsoft},
    {"ONNX Runtime's fused transformer layers", rp_onnx_transformers},
    {"ONNX Runtime's attention", rp_onnx_multi_head},
    {"ONNX Runtime's attention for decoders", rp_onnx_group_query},
    {"ONNX Runtime's other fusions", rp_onnx_fused},
    {"ONNX Runtime's extensions", rp_onnx_extensions},
    {0},
};

const rp_onnx_refusal rp_onnx_refusals[] = {
    {"String", "Redpoll has no strings"},
    {"Regex", "Redpoll has no strings"},
    {"ImageDecoder", "Redpoll takes pictures already decoded"},
    {"DequantizePacked", "GGUF's block formats are not supported"},
    {"com.microsoft.nchwc.", "ONNX Runtime laid the model out for one kind of CPU: use the "
                             "original, or save it at the level ORT_ENABLE_EXTENDED"},
    {"com.microsoft.EPContext",
     "The model was compiled for another runtime's device: use the original"},
    {"com.microsoft.QOrdered", "The model was laid out for CUDA: use the original"},
    {"ai.onnx.ml.", "Redpoll has no classical machine learning"},
    {"ai.onnx.preview.training.", "ONNX's training operators are not supported"},
    {0},
};

const rp_onnx_operator *rp_onnx_find_operator(const char *name)
{
    const rp_onnx_operator *op = NULL;
    for (const rp_onnx_family *family = rp_onnx_families; family->title && !op; family++)
        op = rp_onnx_find_in_table(family->operators, name);
    return op;
}

const char *rp_onnx_why_unsupported(const char *name)
{
    for (const rp_onnx_refusal *refusal = rp_onnx_refusals; refusal->prefix; refusal++) {
        if (strncmp(name, refusal->prefix, strlen(refusal->prefix)) == 0)
            return refusal->reason;
    }
    return "Redpoll does not have this operator";
}
