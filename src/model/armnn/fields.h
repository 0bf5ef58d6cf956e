// The numbers of ArmnnSchema.fbs that the parser and the writer share. A field's number is its
// position in its table, in which a union takes two places: its tag, and then its value.
#ifndef RP_MODEL_ARMNN_FIELDS_H
#define RP_MODEL_ARMNN_FIELDS_H

enum {
    GRAPH_LAYERS,
    GRAPH_INPUT_IDS,
    GRAPH_OUTPUT_IDS,
    GRAPH_VERSIONS,
};

// Each is 0 in the first files, and 1 since the format changed.
enum {
    VERSION_OF_IDS,
    VERSION_OF_DEPTHWISE_WEIGHTS,
    VERSION_OF_CONSTANTS,
};

enum {
    ANY_LAYER_TAG,
    ANY_LAYER_VALUE,
};

// The tags of the layers that compute nothing.
enum {
    TAG_CONSTANT = 5,
    TAG_INPUT = 9,
    TAG_OUTPUT = 11,
};

// The second field of a constant layer is its ConstTensor. The first of an input or output layer is
// a table of its base and its id.
enum {
    LAYER_BASE = 0,
    LAYER_DESCRIPTOR = 1,
    LAYER_CONSTANT = 1,
    BINDABLE_BASE = 0,
    BINDABLE_ID = 1,
};

enum {
    BASE_INDEX,
    BASE_NAME,
    BASE_TYPE,
    BASE_INPUTS,
    BASE_OUTPUTS,
};

enum {
    SLOT_INDEX = 0,
    OUTPUT_SLOT_INFO = 1,
    INPUT_SLOT_CONNECTION = 1, // A struct of two uint32: a layer's index, and that of its output.
    INPUT_SLOT_IS_OVERRIDDEN = 2,
    INPUT_SLOT_INFO = 3,
};

enum {
    INFO_DIMENSIONS,
    INFO_TYPE,
    INFO_SCALE,
    INFO_ZERO_POINT,
    INFO_CHANNEL_SCALES,
    INFO_CHANNEL_AXIS,
    INFO_DIMENSIONALITY,
    INFO_KNOWN_DIMENSIONS,
    INFO_IS_CONSTANT,
};

enum {
    DIMENSIONALITY_OPEN,
    DIMENSIONALITY_GIVEN,
    DIMENSIONALITY_SCALAR,
};

// The data is a table of one vector. Its tag is from 1 to 4, for elements of 1, 2, 4 and 8 bytes.
enum {
    CONSTANT_INFO,
    CONSTANT_DATA_TAG,
    CONSTANT_DATA,
};

#endif
