#include "model/armnn/layers.h"

#include "model/armnn/fields.h"

static void pass_on(const rp_armnn_call *call)
{
    rp_armnn_set_stored(call, 0, rp_armnn_stored(call, 0));
}

static void constant(const rp_armnn_call *call)
{
    rp_armnn_view_of(call, call->layer->outputs);
}

static const rp_armnn_kind structure[] = {
    {"Constant", TAG_CONSTANT, constant},
    {"Input", TAG_INPUT}, // It is no node, so it is never lowered.
    {"Merge", 39, .refusal = "Arm NN stores it, but none of its back ends runs it"},
    {"Output", TAG_OUTPUT, pass_on},
    {"StandIn", 54,
     .refusal = "it stands for an operator that Arm NN could not parse: give the model that the "
                "file was made from"},
    {"Switch", 40, .refusal = "Arm NN stores it, but none of its back ends runs it"},
    {0},
};

const rp_armnn_family rp_armnn_families[] = {
    {"Inputs, outputs and constants", structure},
    {"Arithmetic, logic and activations", rp_armnn_arithmetic},
    {"Shapes and movement", rp_armnn_movement},
    {"Indexing and detection", rp_armnn_indexing},
    {"Reductions and normalisation", rp_armnn_normalisations},
    {"Convolution and matrix products", rp_armnn_products},
    {"Pooling and resizing", rp_armnn_windows},
    {"Recurrent layers", rp_armnn_recurrent},
    {0},
};

const rp_armnn_kind *rp_armnn_find_kind(int tag)
{
    for (const rp_armnn_family *family = rp_armnn_families; family->title; family++) {
        for (const rp_armnn_kind *kind = family->kinds; kind->name; kind++) {
            if (kind->tag == tag)
                return kind;
        }
    }
    return NULL;
}
