"""One-layer networks in Arm NN's format.

EARLY has what Arm NN 20.08 runs. LATER has the rest, each with its results from another oracle.
That includes what 20.08 writes but misreads: SoftReLu, ElementwiseUnary, L2 pools and Fill's value.
"""

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto

import oracle
import tflite_oracle
from armnn_files import NCDHW, NCHW, NHWC, Tensor, constant, single, tensor
from oracle import random_array as floats


@dataclass
class Case:
    kind: str
    inputs: list
    outputs: list | None
    fields: dict = field(default_factory=dict)
    steps: int = 0  # How far a quantised result may be from the oracle's.
    expected: object = None

    def network(self, is_later=False):
        return single(self.kind, self.inputs, self.outputs, is_later, **self.fields)


EARLY, LATER = [], []


def early(kind, inputs, outputs=None, steps=0, **fields):
    EARLY.append(Case(kind, inputs, outputs, fields, steps))


def later(kind, inputs, expected, outputs=None, steps=0, **fields):
    """`expected` is the results, or a function that gives them."""
    LATER.append(Case(kind, inputs, outputs, fields, steps, expected))


def codes(shape, dtype=np.uint8, scale=0.047, zero_point=None, seed=0, **more):
    stored = tflite_oracle.quantised(shape, dtype, scale, seed=seed).array
    usual = {np.uint8: 117, np.int8: -9}.get(dtype, 0)
    return tensor(stored, scale, usual if zero_point is None else zero_point, **more)


def real(t):
    return ((t.values.astype(np.float32) - t.zero_point) * np.float32(t.scale)).astype(np.float32)


def stored(values, t):
    limits = np.iinfo(t.dtype)
    steps = np.trunc(values / t.scale + np.copysign(0.5, values)) + t.zero_point
    return np.clip(steps, limits.min, limits.max).astype(t.dtype)


def whole(*shape, seed=0):
    return np.round(floats(*shape, seed=seed) * 9).astype(np.int32)


def onnx_node(op, *arrays, **attributes):
    """Returns a function that runs one node in ONNX Runtime."""
    feeds = {f"x{i}": x for i, x in enumerate(arrays)}
    nodes = [oracle.node(op, list(feeds), **attributes)]
    return lambda: oracle.run_onnxruntime(oracle.make_model(nodes, feeds, opset=20), feeds)


X, Y = floats(2, 5, 7, 3), floats(2, 5, 7, 3, seed=1)
Q, R = codes(X.shape), codes(X.shape, scale=0.031, zero_point=90, seed=1)
BYTES, BOOLS, INTEGERS = Tensor(np.uint8, 0.083, 131), [Tensor(np.bool_)], [Tensor(np.int32)]
PADS = {"padLeft": 1, "padRight": 2, "padTop": 2, "padBottom": 0}
STRIDES = {"strideX": 2, "strideY": 1}


def add_arithmetic():
    for function in (*range(5), *range(6, 12)):
        x = np.abs(X) if function == 8 else X * 3
        early("Activation", [x], activationFunction=function, a=1.5, b=-0.4)
    for x in (Q, codes(X.shape, np.int8), codes(X.shape, np.int16, 0.004)):
        early("Activation", [x], activationFunction=3)
        early("Activation", [x], activationFunction=4, a=3, b=-1)
        early("Activation", [x], steps=1, activationFunction=6, a=0.3)
    early("Activation", [codes(X.shape, scale=6 / 255, zero_point=0)], activationFunction=4, a=6)
    early("Activation", [Q], [BYTES], steps=1, activationFunction=4, a=3, b=-1)
    later("Activation", [X], onnx_node("Softplus", X), activationFunction=5)
    later("Activation", [X], onnx_node("Gelu", X), activationFunction=12)

    for kind in ("Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum"):
        early(kind, [X, Y[:1, :, :1]])
        early(kind, [whole(3, 5), constant(whole(1, 5, seed=1) | 1)])
    for kind in ("Addition", "Multiplication", "Maximum", "Prelu"):
        early(kind, [Q, R], [BYTES], steps=1)
    early("Addition", [X.astype(np.float16), Y.astype(np.float16)])
    early("Prelu", [X, constant(floats(1, 1, 1, 3))])
    base = np.abs(X)
    binary = (np.add, np.divide, np.maximum, np.minimum, np.multiply, np.subtract)
    binary += (lambda x, y: (x - y) ** 2, np.power, np.floor_divide)
    for operation, function in enumerate(binary):
        later("ElementwiseBinary", [base, Y[0]], [function(base, Y[0])], operation=operation)
    left, right = whole(4, 5), whole(4, 5, seed=1) | 1
    later("ElementwiseBinary", [left, right], [left // right], operation=8)

    unary = {0: np.abs, 1: lambda x: x**-0.5, 2: np.sqrt, 3: np.exp, 4: np.negative}
    for operation, function in (unary | {6: np.log, 7: np.sin, 8: np.ceil}).items():
        x = base if operation in (1, 2, 6) else X
        later("ElementwiseUnary", [x], [function(x)], operation=operation)
    later("ElementwiseUnary", [X > 0], [X <= 0], operation=5)
    early("Abs", [X])
    early("Rsqrt", [base])
    early("Floor", [X * 3])

    pair = [np.round(X), np.round(Y)]
    for operation in range(6):
        early("Comparison", pair, BOOLS, operation=operation)
    early("Comparison", [Q, R], BOOLS, operation=3)
    early("Equal", pair, BOOLS)
    early("Greater", pair, BOOLS)
    for operation, function in enumerate((np.logical_and, np.logical_or)):
        later("LogicalBinary", [X > 0, Y > 0], [function(X > 0, Y > 0)], operation=operation)

    early("Quantize", [np.round(X * 200) / 4], [Tensor(np.int8, 0.5, -3)])
    early("Quantize", [Q], [Tensor(np.int8, 0.03, 5)], steps=1)
    early("Dequantize", [Q], [Tensor()])
    channels = codes((4, 3), np.int8, [0.1, 0.2, 0.4], 0, axis=1, is_constant=True)
    later("Dequantize", [channels], [real(channels)], [Tensor()])
    later("Cast", [Q], [Q.values.astype(np.float32)], [Tensor()])
    later("Cast", [X * 9], onnx_node("Cast", X * 9, to=TensorProto.INT32), INTEGERS)
    later("Cast", [X * 99], [stored(X * 99, Tensor(np.uint8, 1))], [BYTES])


def add_movement():
    early("Reshape", [Q], targetShape=[7, 30])
    early("Permute", [X], dimMappings=[0, 2, 3, 1])
    early("Transpose", [X], dimMappings=[0, 2, 3, 1])
    early("Slice", [X], begin=[1, 0, 2, 1], size=[1, 4, 3, 2])
    early("Stack", [X[0], Y[0], X[1]], axis=2, numInputs=3, inputShape=X.shape[1:])
    early("Pad", [X], padList=[0, 1, 2, 0, 1, 3, 0, 0], padValue=1.5)
    early("Pad", [Q], padList=[0, 0, 2, 0, 1, 3, 0, 0], padValue=7)
    for mode, name in ((1, "reflect"), (2, "symmetric")):
        expected = np.pad(X[0, 0], [(2, 1), (0, 2)], name)
        later("Pad", [X[0, 0]], [expected], padList=[2, 1, 0, 2], paddingMode=mode)
    early("Fill", [constant([2, 1, 3, 2], np.int32)], [Tensor()], value=1)
    later("Fill", [np.int32([3, 2])], [np.full((3, 2), 132, np.uint8)], [BYTES], value=0.1)
    early("Rank", [X], [Tensor(np.int32, shape=())])
    later("Shape", [X], [np.int32(X.shape)], INTEGERS)
    later("Tile", [X], [np.tile(X, [1, 2, 1, 3])], multiples=[1, 2, 1, 3])
    later("ReverseV2", [X, np.int32([-1, 1])], [X[:, ::-1, :, ::-1]])
    deep = floats(2, 6, 5)
    later("ChannelShuffle", [deep], [deep[:, [0, 3, 1, 4, 2, 5]]], axis=1, numGroups=2)

    line = {"numViews": 2, "numDimensions": 4, "viewOrigins": [[0, 0, 0, 0], [0, 0, 7, 0]]}
    early("Concat", [X, Y[:, :, :4]], concatAxis=2, **line)
    early("Merger", [Q, R], [BYTES], steps=1, concatAxis=2, **line)
    tiles = [floats(2, 3, seed=seed) for seed in range(4)]
    corners = {"numViews": 4, "numDimensions": 2, "viewOrigins": [[2, 3], [0, 0], [0, 3], [2, 0]]}
    early("Concat", tiles, concatAxis=1, **corners)
    sizes = [[2, 5, 3, 3], [2, 5, 4, 3]]
    origins = line | {"viewOrigins": [[0, 0, 0, 0], [0, 0, 3, 0]]}
    early("Splitter", [X], [Tensor()] * 2, origins=origins, viewSizes=sizes)

    for layout in (NHWC, NCHW):
        early("DepthToSpace", [floats(2, 8, 3, 12)], blockSize=2, dataLayout=layout)
        early(
            "SpaceToDepth",
            [floats(2, 6, 6, 9 if layout == NHWC else 3)],
            blockSize=3,
            dataLayout=layout,
        )
        block = {"blockShape": [2, 3], "dataLayout": layout}
        early("SpaceToBatchNd", [codes((2, 5, 5, 5))], padList=[1, 2, 0, 1], **block)
        early("BatchToSpaceNd", [floats(12, 3, 4, 2)], crops=[1, 0, 2, 1], **block)


def add_indexing():
    bounds = {"begin": [1, -1, 0, 1], "end": [2, 0, 6, 2], "stride": [1, -2, 2, 1]}
    early("StridedSlice", [X], **bounds)
    early("StridedSlice", [Q], beginMask=8, endMask=6, shrinkAxisMask=1, **bounds)
    bounds = {"begin": [0, 0, 1], "end": [0, 0, 3], "stride": [1, 1, 1]}
    later("StridedSlice", [X], [X[..., None, 1:3]], ellipsisMask=1, newAxisMask=2, **bounds)
    early("Gather", [X[0], np.int32([[4, 0], [2, 2]])])
    later("Gather", [X, np.int32([6, 0, 3])], [X[:, :, [6, 0, 3]]], axis=-2)
    places, updates = np.int32([[1, 4], [0, 2], [1, 0]]), floats(3, 7, 3)
    later("GatherNd", [X, places], [X[tuple(places.T)]])
    for number, function in enumerate(
        (lambda _, y: y, np.add, np.subtract, np.maximum, np.minimum)
    ):
        expected = X.copy()
        expected[tuple(places.T)] = function(X[tuple(places.T)], updates)
        later("ScatterNd", [X, places, updates], [expected], function=number)
    expected = np.zeros_like(X)
    expected[tuple(places.T)] = updates
    later("ScatterNd", [np.int32(X.shape), places, updates], [expected], [Tensor()], inputEnabled=0)

    random = np.random.default_rng(0)
    anchors = random.uniform(0.2, 0.8, (12, 4)).astype(np.float32)
    inputs = [floats(1, 12, 4), random.uniform(size=(1, 12, 4)).astype(np.float32)]
    fields = {"maxDetections": 5, "maxClassesPerDetection": 1, "detectionsPerClass": 2}
    fields |= {"nmsScoreThreshold": 0.3, "nmsIouThreshold": 0.45, "numClasses": 3}
    fields |= {"scaleX": 10, "scaleY": 8, "scaleW": 5, "scaleH": 4, "anchors": anchors}
    for is_regular in (False, True):
        early("DetectionPostProcess", inputs, [Tensor()] * 4, useRegularNms=is_regular, **fields)


def add_normalisations():
    early("Mean", [X], axis=[1, 2], keepDims=True)
    early("Mean", [X], axis=[])
    early("Mean", [Q], [Tensor(np.uint8, 0.01, 120)], steps=1, axis=[0, 2])
    for operation, function in enumerate((np.sum, np.max, np.mean, np.min, np.prod)):
        later("Reduce", [X], [function(X, (1, 3))], axis=[1, 3], reduceOperation=operation)
    later("Reduce", [X], [X.max(keepdims=True)], axis=[], keepDims=True, reduceOperation=1)
    early("ArgMinMax", [np.round(X)], INTEGERS, argMinMaxFunction=1, axis=-2)
    early("ArgMinMax", [Q], INTEGERS, argMinMaxFunction=0, axis=1)
    later("ArgMinMax", [X], [X.argmax(3)], [Tensor(np.int64)], argMinMaxFunction=1, axis=3)
    early("Softmax", [X], beta=1.7)
    early("Softmax", [Q], [Tensor(np.uint8, 1 / 256)], steps=1, beta=1)
    later("Softmax", [X], onnx_node("Softmax", X, axis=1), beta=1, axis=1)
    early("LogSoftmax", [X])
    early("LogSoftmax", [X], beta=0.6, axis=1)

    local = {"normSize": 3, "alpha": 0.3, "beta": 0.75, "k": 2}
    early("Normalization", [X], normChannelType=1, **local)
    for layout, channels in ((NHWC, 3), (NCHW, 5)):
        held = {name: floats(channels, seed=i) for i, name in enumerate(("mean", "beta", "gamma"))}
        held["variance"] = np.abs(floats(channels, seed=3))
        early("BatchNormalization", [X], eps=0.01, dataLayout=layout, **held)
        early("InstanceNormalization", [X], gamma=1.5, beta=-2, eps=0.1, dataLayout=layout)
        early("Normalization", [X], dataLayout=layout, **local)
        early("L2Normalization", [X], dataLayout=layout, eps=2)
        early("L2Normalization", [X[0, 0]], dataLayout=layout)


def add_windows():
    window = {"poolWidth": 3, "poolHeight": 4, "strideX": 2, "strideY": 3, **PADS}
    for algorithm in range(2):
        for flag in (0, 1):
            fields = {"poolType": algorithm, "paddingMethod": flag, **window}
            early("Pooling2d", [floats(2, 8, 9, 3)], outputShapeRounding=flag, **fields)
            early("Pooling2d", [X], outputShapeRounding=1 - flag, dataLayout=NCHW, **fields)
        early("Pooling2d", [Q], steps=algorithm, poolType=algorithm, **window)
    squares = onnx_node("AveragePool", X * X, kernel_shape=[2, 3], strides=[1, 2])
    fields = {"poolType": 2, "poolWidth": 3, "poolHeight": 2, "dataLayout": NCHW, **STRIDES}
    later("Pooling2d", [X], lambda: np.sqrt(squares()), **fields)
    early("Pooling2d", [X], poolType=1, poolWidth=7, poolHeight=5)
    wide = {
        "poolWidth": 2,
        "poolHeight": 2,
        "strideX": 1,
        "strideY": 1,
        "padTop": 3,
        "padBottom": 2,
    }
    early("Pooling2d", [X], **wide)
    early("Pooling2d", [Q], **wide)

    volume = floats(2, 3, 5, 6, 7)
    fields = {"poolWidth": 3, "poolHeight": 4, "poolDepth": 2, "strideZ": 2, "padBack": 1}
    fields |= STRIDES | PADS
    same = {"kernel_shape": [2, 4, 3], "strides": [2, 1, 2], "pads": [0, 2, 1, 1, 0, 2]}
    later("Pooling3d", [volume], onnx_node("MaxPool", volume, **same), dataLayout=NCDHW, **fields)
    average = onnx_node("AveragePool", volume, **same)
    last = np.moveaxis(volume, 1, -1).copy()
    expected = lambda: [np.moveaxis(average()[0], 1, -1)]  # noqa: E731
    later("Pooling3d", [last], expected, poolType=1, paddingMethod=1, **fields)

    size = {"targetHeight": 9, "targetWidth": 4}
    for method in (0, 1):
        early("Resize", [X], method=method, dataLayout=NCHW, **size)
        early("Resize", [X], method=method, alignCorners=True, **size)
        early("Resize", [Q], steps=method, method=method, halfPixelCenters=True, **size)
    early("ResizeBilinear", [X], **size)


def quantised_product(x, shape, channels, scale):
    """The weights and biases for a quantised input. `scale` may have one for each channel."""
    weights = codes(shape, x.dtype.type, scale, 0 if np.ndim(scale) else None, seed=2)
    biases = tensor(whole(channels) * 99, np.float32(x.scale) * np.float32(scale))
    return {"weights": weights, "biases": biases, "biasEnabled": True}


def add_products():
    signed_output = [Tensor(np.int8, 0.083, 3)]
    for kind, shape in (
        ("Convolution2d", (6, 3, 2, 3)),
        ("DepthwiseConvolution2d", (2, 3, 3, 2)),
        ("TransposeConvolution2d", (6, 3, 4, 3)),
    ):
        # Arm NN 20.08 miscounts the channels of a transposed convolution with a larger batch.
        batch, fields = (1, {}) if kind.startswith("Transpose") else (2, {"dilationY": 2})
        fields |= PADS | STRIDES
        held = {"weights": floats(shape[0], 3, 2, 4), "biases": floats(6), "biasEnabled": True}
        early(kind, [floats(batch, 3, 5, 7)], **held, **fields)
        fields["dataLayout"] = NHWC
        early(kind, [X[:batch]], weights=floats(*shape), **fields)
        x = codes((batch, 5, 7, 3))
        early(kind, [x], [BYTES], 1, **quantised_product(x, shape, 6, 0.007), **fields)
        x, scales = codes(x.shape, np.int8), np.linspace(0.003, 0.009, 6)
        early(kind, [x], signed_output, 1, **quantised_product(x, shape, 6, scales), **fields)
    halves = X.astype(np.float16)
    early("Convolution2d", [halves], weights=halves[:, :2, :2].copy(), dataLayout=NHWC, **STRIDES)
    shorts = codes(X.shape, np.int16, 0.004)
    fields = quantised_product(shorts, (4, 2, 2, 3), 4, 0.001) | STRIDES
    early("Convolution2d", [shorts], steps=1, dataLayout=NHWC, **fields)

    # The output is a row and a column larger than the padding implies.
    first, weights = floats(2, 3, 5, 7), floats(3, 2, 3, 3)
    longer = onnx_node("ConvTranspose", first, weights, strides=[2, 2], output_padding=[1, 1])
    fields = {"weights": weights.swapaxes(0, 1).copy(), "strideX": 2, "strideY": 2}
    later("TransposeConvolution2d", [first], longer, [Tensor(shape=(2, 2, 12, 16))], **fields)
    volume, weights, biases = floats(2, 3, 5, 6, 7), floats(4, 3, 2, 3, 2), floats(4)
    same = {"strides": [2, 1, 2], "dilations": [1, 2, 1], "pads": [1, 2, 1, 0, 0, 2]}
    inputs = [volume, constant(weights.transpose(2, 3, 4, 1, 0).copy()), constant(biases)]
    fields = {"strideZ": 2, "padFront": 1, "dilationY": 2, "biasEnabled": True, **PADS, **STRIDES}
    expected = onnx_node("Conv", volume, weights, biases, **same)
    later("Convolution3d", inputs, expected, dataLayout=NCDHW, **fields)

    early("FullyConnected", [X], weights=floats(105, 4), biases=floats(4), biasEnabled=True)
    early("FullyConnected", [floats(3, 5)], weights=floats(4, 5), transposeWeightsMatrix=True)
    early("FullyConnected", [Q], [BYTES], 1, **quantised_product(Q, (105, 4), 4, 0.002))
    left, right = codes((3, 9)), codes((9, 4), scale=0.007, seed=1)
    expected = [stored(real(left) @ real(right), BYTES)]
    later("FullyConnected", [left, right], expected, [BYTES], 1, constantWeights=False)
    later("BatchMatMul", [left, right], expected, [BYTES], 1)
    later("BatchMatMul", [X, Y[0]], [X @ Y[0].swapaxes(1, 2)], transposeY=True)
    expected = [np.einsum("nkic,nkjc->nijc", X, Y)]
    later("BatchMatMul", [X, Y], expected, transposeX=True, dataLayoutX=NHWC, dataLayoutY=NHWC)


GATES = ("Input", "Forget", "Cell", "Output")
BIASES = ("inputGateBias", "forgetGateBias", "cellBias", "outputGateBias")
BATCH, FEATURES, UNITS = 2, 5, 6


def lstm_fields(make, outputs=UNITS, couples=False, peeps=False, normalises=False):
    """`make` gives a constant from its role, its shape and a seed."""
    fields = {}
    for seed, (gate, bias) in list(enumerate(zip(GATES, BIASES, strict=True)))[couples:]:
        fields[f"inputTo{gate}Weights"] = make("weights", (UNITS, FEATURES), seed)
        fields[f"recurrentTo{gate}Weights"] = make("weights", (UNITS, outputs), seed)
        fields[bias] = make("bias", (UNITS,), seed)
        if peeps and gate != "Cell":
            fields[f"cellTo{gate}Weights"] = make("peephole", (UNITS,), seed + 4)
        if normalises:
            fields[f"{gate.lower()}LayerNormWeights"] = make("norm", (UNITS,), seed + 8)
    if outputs != UNITS:
        fields["projectionWeights"] = make("weights", (outputs, UNITS), 12)
        fields["projectionBias"] = make("projection bias", (outputs,), 13)
    flags = {"cifgEnabled": couples, "peepholeEnabled": peeps, "layerNormEnabled": normalises}
    return fields | flags | {"projectionEnabled": outputs != UNITS}


def onnx_lstm(x, hidden, cell, weights):
    """Runs a plain LSTM over [time, batch, features], and returns its outputs and its state."""

    def gather(names):
        return np.concatenate([weights[names[gate]] for gate in (0, 3, 1, 2)])[None]

    inputs = [x, gather([f"inputTo{gate}Weights" for gate in GATES])]
    inputs += [gather([f"recurrentTo{gate}Weights" for gate in GATES])]
    inputs += [np.pad(gather(BIASES), [(0, 0), (0, 4 * UNITS)])]
    inputs += [np.full(BATCH, len(x), np.int32), hidden[None], cell[None]]
    y, hidden, cell = onnx_node("LSTM", *inputs, outputs="y h c", hidden_size=UNITS)()
    return y[:, 0], hidden[0], cell[0]


def add_recurrent():
    def make(_, shape, seed):
        return floats(*shape, seed=seed)

    x, hidden, cell = floats(BATCH, FEATURES), floats(BATCH, UNITS), floats(BATCH, UNITS, seed=1)
    for activation in (1, 3, 4, 6):
        # Arm NN 20.08 wants this constant even with no peepholes.
        fields = lstm_fields(make) | {"cellToInputWeights": floats(UNITS)}
        early("Lstm", [x, hidden, cell], [Tensor()] * 4, activationFunc=activation, **fields)
    for couples in (False, True):
        fields = lstm_fields(make, 4, couples, peeps=True, normalises=not couples)
        fields |= {"activationFunc": 4, "clippingThresCell": 0.9, "clippingThresProj": 1.2}
        early("Lstm", [x, floats(BATCH, 4), cell], [Tensor()] * 4, **fields)

    steps, plain = floats(3, BATCH, FEATURES), lstm_fields(make) | {"activationFunc": 4}

    def run_steps():
        return onnx_lstm(steps, hidden, cell, plain)

    kind = "UnidirectionalSequenceLstm"
    later(kind, [steps, hidden, cell], lambda: run_steps()[:1], timeMajor=True, **plain)
    expected = lambda: [*run_steps()[1:], run_steps()[0].swapaxes(0, 1)]  # noqa: E731
    later(kind, [steps.swapaxes(0, 1).copy(), hidden, cell], expected, [Tensor()] * 3, **plain)


def add_quantised_recurrent():
    def make(role, shape, seed):
        if role == "weights":
            return codes(shape, np.int8, 1 / 128, 0, seed, is_symmetric=True)
        if role.endswith("bias"):
            scale = 0.007 / 128 if role == "projection bias" else 0
            return tensor(whole(*shape, seed=seed) * (300 if scale else 30000), scale)
        return codes(shape, np.int16, 1 / 1024, seed=seed)

    cell = codes((BATCH, UNITS), np.int16, 2**-11)
    for size, couples, scale in ((UNITS, True, 0.007), (4, False, 0.011)):
        x = codes((BATCH, FEATURES), np.int8, 1 / 128)
        hidden = codes((BATCH, size), np.int8, scale, 3)
        fields = lstm_fields(make, size, couples, peeps=not couples, normalises=True)
        fields |= {f"{gate.lower()}IntermediateScale": 2**-11 for gate in GATES}
        fields |= {"hiddenStateScale": 0.007, "hiddenStateZeroPoint": 3, "cellClip": 0.8}
        outputs = [Tensor(t.dtype, t.scale, t.zero_point) for t in (hidden, cell, hidden)]
        early("QLstm", [x, hidden, cell], outputs, steps=QLSTM_STEPS, **fields)

    def make_unsigned(role, shape, seed):
        if role == "weights":
            return codes(shape, scale=0.004, seed=seed)
        return tensor(whole(*shape, seed=seed) * 999, 0.004 / 128)

    x, hidden = (codes((BATCH, size), np.uint8, 1 / 128, 128) for size in (FEATURES, UNITS))
    held = {k: v for k, v in lstm_fields(make_unsigned).items() if isinstance(v, Tensor)}

    def expected():
        weights = {name: real(t) for name, t in held.items()}
        _, new_hidden, new_cell = onnx_lstm(real(x)[None], real(hidden), real(cell), weights)
        return stored(new_cell, cell), stored(new_hidden, hidden)

    outputs = [Tensor(t.dtype, t.scale, t.zero_point) for t in (cell, hidden)]
    later("QuantizedLstm", [x, cell, hidden], expected, outputs, 1, **held)


# Arm NN rounds a gate's sum after each term, and then each gate. The cell's steps are 1/2048.
QLSTM_STEPS = 8

add_arithmetic()
add_movement()
add_indexing()
add_normalisations()
add_windows()
add_products()
add_recurrent()
add_quantised_recurrent()
