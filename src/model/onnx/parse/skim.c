// Finding the large tensors of a file before it is read, by the headers of its fields alone.
#include "base/numbers.h"
#include "model/onnx/parse/parser.h"

enum {
    LONGEST_HEADER = 20, // A tag and a length.
    DEEPEST = 16,        // Tensors in messages that lie deeper are just read.
};

typedef enum kind {
    OTHER,
    MODEL,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    ELEMENTS,
} kind;

static kind kind_of(kind outer, uint64_t number)
{
    static const struct {
        kind outer;
        uint32_t number;
        kind inner;
    } fields[] = {
        {MODEL, MODEL_GRAPH, GRAPH},         {GRAPH, GRAPH_INITIALIZER, TENSOR},
        {GRAPH, GRAPH_NODE, NODE},           {NODE, NODE_ATTRIBUTE, ATTRIBUTE},
        {ATTRIBUTE, ATTRIBUTE_GRAPH, GRAPH}, {ATTRIBUTE, ATTRIBUTE_TENSOR, TENSOR},
        {TENSOR, TENSOR_RAW, ELEMENTS},      {TENSOR, TENSOR_FLOATS, ELEMENTS},
    };
    for (size_t i = 0; i < RP_COUNT_OF(fields); i++) {
        if (fields[i].outer == outer && fields[i].number == number)
            return fields[i].inner;
    }
    return OTHER;
}

static void skim(rp_weight_file *file, rp_proto message, kind outer, int depth)
{
    uint64_t number;
    rp_proto field;
    while (rp_weight_file_fetch(file, message.data, RP_MIN(message.size, LONGEST_HEADER)) ==
               RP_OK &&
           rp_proto_take_field(&message, &number, &field)) {
        kind inner = field.size < RP_SMALLEST_SKIPPED_TENSOR ? OTHER : kind_of(outer, number);
        if (inner == ELEMENTS)
            rp_weight_file_skip(file, field.data, field.size);
        else if (inner != OTHER && depth < DEEPEST)
            skim(file, field, inner, depth + 1);
    }
}

void rp_onnx_skip_weights(rp_weight_file *file)
{
    bool is_damaged = false; // The parser will say so.
    if (file->contents.data[0] == MODEL_IR_VERSION << 3)
        skim(file, (rp_proto){file->contents.data, file->contents.size, &is_damaged}, MODEL, 0);
}
