"""Writes Arm NN's files, in the early form and in the later one."""

from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np

import redpoll
from oracle import assert_close

NHWC, NCHW, NDHWC, NCDHW = range(4)
TYPES = {"float16": 0, "float32": 1, "int32": 3, "bool": 4, "uint8": 6, "int16": 7, "int8": 8}
TYPES["int64"] = 10
SYMMETRIC_INT8 = 9

# The schema's union of layers, whose tags start from 1.
LAYERS = """Activation Addition BatchToSpaceNd BatchNormalization Constant Convolution2d
    DepthwiseConvolution2d FullyConnected Input Multiplication Output Permute Pooling2d Reshape
    Softmax SpaceToBatchNd Division Minimum Equal Maximum Normalization Pad Rsqrt Floor Greater
    ResizeBilinear Subtraction StridedSlice Gather Mean Merger L2Normalization Splitter
    DetectionPostProcess Lstm QuantizedLstm Quantize Dequantize Merge Switch Concat SpaceToDepth
    Prelu TransposeConvolution2d Resize Stack Abs ArgMinMax Slice DepthToSpace InstanceNormalization
    LogSoftmax Comparison StandIn ElementwiseUnary Transpose QLstm Fill Rank LogicalBinary Reduce
    Cast Shape UnidirectionalSequenceLstm ChannelShuffle Convolution3d Pooling3d GatherNd
    BatchMatMul ElementwiseBinary ReverseV2 Tile ScatterNd""".split()  # noqa: SIM905

# Each descriptor's fields in order. A field is an integer of 32 bits, unless a letter says that it
# is a byte, a float, a vector, a list of vectors, or an OriginsDescriptor.
_PADS = "padLeft padRight padTop padBottom"
_CONV = f"{_PADS} strideX strideY dilationX dilationY biasEnabled:b dataLayout:b"
_ROUNDING = "outputShapeRounding:b paddingMethod:b dataLayout:b"
_ORIGINS = "concatAxis numViews numDimensions viewOrigins:l"
_PARTS = "cifgEnabled:b peepholeEnabled:b projectionEnabled:b layerNormEnabled:b"
_LSTM = f"activationFunc clippingThresCell:f clippingThresProj:f {_PARTS}"
DESCRIPTORS = {
    "Activation": "activationFunction:b a:f b:f",
    "ArgMinMax": "argMinMaxFunction:b axis",
    "BatchMatMul": "transposeX:b transposeY:b adjointX:b adjointY:b dataLayoutX:b dataLayoutY:b",
    "BatchNormalization": "eps:f dataLayout:b",
    "BatchToSpaceNd": "blockShape:v crops:v dataLayout:b",
    "ChannelShuffle": "axis numGroups",
    "Comparison": "operation:b",
    "Concat": _ORIGINS,
    "Convolution2d": _CONV,
    "Convolution3d": f"""{_PADS} padFront padBack strideX strideY strideZ dilationX dilationY
        dilationZ biasEnabled:b dataLayout:b""",
    "DepthToSpace": "blockSize dataLayout:b",
    "DepthwiseConvolution2d": _CONV,
    "DetectionPostProcess": """maxDetections maxClassesPerDetection detectionsPerClass
        nmsScoreThreshold:f nmsIouThreshold:f numClasses useRegularNms:b scaleX:f scaleY:f scaleW:f
        scaleH:f""",
    "ElementwiseBinary": "operation:b",
    "ElementwiseUnary": "operation:b",
    "Fill": "value:f",
    "FullyConnected": "biasEnabled:b transposeWeightsMatrix:b constantWeights:b",
    "Gather": "axis",
    "InstanceNormalization": "gamma:f beta:f eps:f dataLayout:b",
    "L2Normalization": "dataLayout:b eps:f",
    "LogSoftmax": "beta:f axis",
    "LogicalBinary": "operation:b",
    "Lstm": _LSTM,
    "Mean": "axis:v keepDims:b",
    "Merger": _ORIGINS,
    "Normalization": "normChannelType:b normMethodType:b normSize alpha:f beta:f k:f dataLayout:b",
    "Pad": "padList:v padValue:f paddingMode:b",
    "Permute": "dimMappings:v",
    "Pooling2d": f"poolType:b {_PADS} poolWidth poolHeight strideX strideY {_ROUNDING}",
    "Pooling3d": f"""poolType:b {_PADS} padFront padBack poolWidth poolHeight poolDepth strideX
        strideY strideZ {_ROUNDING}""",
    "QLstm": f"""{_PARTS} cellClip:f projectionClip:f inputIntermediateScale:f
        forgetIntermediateScale:f cellIntermediateScale:f outputIntermediateScale:f
        hiddenStateZeroPoint hiddenStateScale:f""",
    "Reduce": "keepDims:b axis:v reduceOperation:b",
    "Reshape": "targetShape:v",
    "Resize": "targetHeight targetWidth method:b dataLayout:b alignCorners:b halfPixelCenters:b",
    "ResizeBilinear": "targetWidth targetHeight dataLayout:b alignCorners:b halfPixelCenters:b",
    "ScatterNd": "function:b inputEnabled:b axis axisEnabled:b",
    "Slice": "begin:v size:v",
    "Softmax": "beta:f axis",
    "SpaceToBatchNd": "blockShape:v padList:v dataLayout:b",
    "SpaceToDepth": "blockSize dataLayout:b",
    "Splitter": "origins:o viewSizes:l",
    "Stack": "axis numInputs inputShape:v",
    "StridedSlice": """begin:v end:v stride:v beginMask endMask shrinkAxisMask ellipsisMask
        newAxisMask dataLayout:b""",
    "Tile": "multiples:v",
    "Transpose": "dimMappings:v",
    "TransposeConvolution2d": f"{_PADS} strideX strideY biasEnabled:b dataLayout:b",
    "UnidirectionalSequenceLstm": f"{_LSTM} timeMajor:b",
}

# The constants that follow a layer's descriptor. An LSTM has them in a table of their own.
_SHARED = """inputToForgetWeights inputToCellWeights inputToOutputWeights recurrentToForgetWeights
    recurrentToCellWeights recurrentToOutputWeights forgetGateBias cellBias outputGateBias
    inputToInputWeights recurrentToInputWeights"""
_NORMS = "inputLayerNormWeights forgetLayerNormWeights cellLayerNormWeights outputLayerNormWeights"
_FLOAT = f"""{_SHARED} cellToInputWeights inputGateBias projectionWeights projectionBias
    cellToForgetWeights cellToOutputWeights {_NORMS}"""
MOVED_TO_INPUTS = ("Convolution2d", "DepthwiseConvolution2d", "FullyConnected")
CONSTANTS = {
    **dict.fromkeys([*MOVED_TO_INPUTS, "TransposeConvolution2d"], "weights biases"),
    "BatchNormalization": "mean variance beta gamma",
    "Constant": "input",
    "DetectionPostProcess": "anchors",
    "Lstm": _FLOAT,
    "QLstm": f"""{_SHARED} inputGateBias projectionWeights projectionBias cellToInputWeights
        cellToForgetWeights cellToOutputWeights {_NORMS}""",
    "QuantizedLstm": """inputToInputWeights inputToForgetWeights inputToCellWeights
        inputToOutputWeights recurrentToInputWeights recurrentToForgetWeights recurrentToCellWeights
        recurrentToOutputWeights inputGateBias forgetGateBias cellBias outputGateBias""",
    "UnidirectionalSequenceLstm": _FLOAT,
}


@dataclass
class Tensor:
    """A description, with the values of an input or a constant. A size of None is open."""

    dtype: object = np.float32
    scale: object = 0
    zero_point: int = 0
    shape: tuple | None = None
    values: np.ndarray | None = None
    axis: int = 0
    is_constant: bool = False
    is_symmetric: bool = False  # The schema has a type of its own for such int8.


def tensor(values, scale=0, zero_point=0, **more):
    if isinstance(values, Tensor):
        return replace(values, **more)
    values = values.copy()  # In row-major order.
    return Tensor(values.dtype, scale, zero_point, values.shape, values, **more)


def constant(values, dtype=None):
    return tensor(values if dtype is None else np.asarray(values, dtype), is_constant=True)


@dataclass
class Layer:
    kind: str
    name: str
    inputs: list  # Each is a layer, an output's number, and perhaps a description to override.
    outputs: list
    fields: dict = field(default_factory=dict)


def _build(builder, value):
    """A list is a table, with None for an absent field, and a tuple is a vector of tables."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    is_inline = [item is None or isinstance(item, np.generic | bytes) for item in value]
    links = [None if flat else _build(builder, v) for v, flat in zip(value, is_inline, strict=True)]
    if isinstance(value, tuple):
        builder.StartVector(4, len(links), 4)
        for link in reversed(links):
            builder.PrependUOffsetTRelative(link)
        return builder.EndVector()
    builder.StartObject(len(value))
    for number, (item, link) in enumerate(zip(value, links, strict=True)):
        if link is not None:
            builder.PrependUOffsetTRelativeSlot(number, link, 0)
        elif item is not None:
            data = item if isinstance(item, bytes) else item.tobytes()
            builder.Prep(min(len(data), 4), len(data))
            for byte in reversed(data):
                builder.PrependByte(byte)
            builder.Slot(number)
    return builder.EndObject()


def _info(t):
    scales = np.float32(t.scale).ravel()
    has_channels = scales.size > 1
    is_symmetric = t.is_symmetric or (has_channels and t.dtype == np.int8)
    shape = t.shape or ()
    return [
        np.uint32([size or 0 for size in shape]),
        np.uint8(SYMMETRIC_INT8 if is_symmetric else TYPES[np.dtype(t.dtype).name]),
        scales[0],
        np.int32(t.zero_point),
        scales if has_channels else None,
        np.uint32(t.axis),
        np.uint32(0 if t.shape is None else 1 if shape else 2),
        np.uint8([size is not None for size in shape]) if None in shape else None,
    ]


def _constant(t):
    size = t.values.itemsize
    return [_info(t), np.uint8(size.bit_length()), [np.ravel(t.values).view(f"i{size}")]]


def _descriptor(schema, fields):
    """Takes the fields that it knows out of `fields`."""
    makers = {
        "": np.int32,
        "b": np.uint8,
        "f": np.float32,
        "v": lambda numbers: np.array(numbers, np.int32),
        "l": lambda lists: tuple([np.int32(numbers)] for numbers in lists),
        "o": lambda origins: _descriptor(_ORIGINS, dict(origins)),
    }
    entries = (entry.partition(":") for entry in schema.split())
    return [makers[kind](fields.pop(name)) if name in fields else None for name, _, kind in entries]


class Network:
    """The later form passes weights through constant layers, and has depthwise ones reordered."""

    def __init__(self, is_later=False):
        self.is_later, self.layers, self.feeds = is_later, [], {}

    def add(self, kind, inputs=(), outputs=None, name=None, **fields):
        """An input is an array, a Tensor, or one of the slots that an earlier call returned.

        The output is like the first input, with an open shape, unless `outputs` says otherwise.
        """
        if self.is_later and kind in MOVED_TO_INPUTS and "weights" in fields:
            held = [constant(fields.pop(key)) for key in ("weights", "biases") if key in fields]
            if kind == "DepthwiseConvolution2d":
                weights = held[0].values.transpose(2, 3, 1, 0)
                weights = weights.reshape(1, *weights.shape[:2], -1)
                held[0] = replace(held[0], values=weights, shape=weights.shape, axis=3)
            inputs = [*inputs, *held]
        slots = [x if isinstance(x, tuple) else self._add_source(tensor(x)) for x in inputs]
        if outputs is None:
            first = slots[0][0].outputs[slots[0][1]]
            outputs = [Tensor(first.dtype, first.scale, first.zero_point)]
        layer = Layer(kind, kind if name is None else name, slots, list(outputs), fields)
        self.layers.append(layer)
        return [(layer, i) for i in range(len(outputs))]

    def _add_source(self, t):
        if t.is_constant:
            return self.add("Constant", [], [t], f"c{len(self.layers)}", input=t)[0]
        self.feeds[name := f"x{len(self.feeds)}"] = t.values
        return self.add("Input", [], [t], name)[0]

    def give(self, *slots):
        for slot in slots:
            self.add("Output", [slot], [], f"y{len(self.outputs())}")
        return self

    def outputs(self):
        return [layer for layer in self.layers if layer.kind == "Output"]

    def settle_shapes(self):
        """Gives every open shape the one that Redpoll finds, for Arm NN to check or refuse."""
        slots = {
            f"{layer.name}:{i}" if i else layer.name: (layer, i)
            for layer in self.layers
            for i, output in enumerate(layer.outputs)
            if output.shape is None
        }
        if slots:
            session = redpoll.InferenceSession(self.serialise(), "reference", outputs=list(slots))
            for (layer, i), y in zip(slots.values(), session.run(None, self.feeds), strict=True):
                layer.outputs[i] = replace(layer.outputs[i], shape=y.shape)
        return self

    def _layer(self, layer, indices):
        index = np.uint32(indices[id(layer)])
        inputs = tuple(
            [np.uint32(i), np.uint32([indices[id(source)], output]).tobytes()]
            + ([np.uint8(True), _info(*override)] if override else [])
            for i, (source, output, *override) in enumerate(layer.inputs)
        )
        outputs = tuple([np.uint32(i), _info(t)] for i, t in enumerate(layer.outputs))
        base = [index, layer.name, None, inputs, outputs]
        table = [[base, index] if layer.kind in ("Input", "Output") else base]

        fields = dict(layer.fields)
        if layer.kind in DESCRIPTORS:
            table.append(_descriptor(DESCRIPTORS[layer.kind], fields))
        names = CONSTANTS.get(layer.kind, "").split()
        held = [_constant(tensor(fields.pop(name))) if name in fields else None for name in names]
        table += [held] if "Lstm" in layer.kind else held
        assert not fields, fields
        return [np.uint8(LAYERS.index(layer.kind) + 1 if layer.kind in LAYERS else 200), table]

    def serialise(self, order=None):
        """`order` rearranges the layers in the file, and leaves their indices as they were."""
        indices = {id(layer): i for i, layer in enumerate(self.layers)}
        layers = [self.layers[i] for i in order or range(len(self.layers))]
        ids = (
            np.int32([indices[id(layer)] for layer in layers if layer.kind == kind])
            for kind in ("Input", "Output")
        )
        versions = [np.uint32(1)] * (3 if self.is_later else 1)
        builder = flatbuffers.Builder()
        tables = tuple(self._layer(layer, indices) for layer in layers)
        builder.Finish(_build(builder, [tables, *ids, versions]))
        return bytes(builder.Output())


def single(kind, inputs, outputs=None, is_later=False, **fields):
    network = Network(is_later)
    return network.give(*network.add(kind, inputs, outputs, **fields))


def assert_near(actual, expected, steps):
    """Floats are near in relative L2, and integers no more than `steps` apart."""
    if steps and expected.dtype.kind in "iu":
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert np.abs(actual.astype(np.int64) - expected).max() <= steps
    else:
        assert_close(actual, expected)
