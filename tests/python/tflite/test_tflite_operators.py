"""Each TFLite operator against LiteRT's reference kernels."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers

import redpoll
from oracle import assert_close
from oracle import random_array as floats
from tflite_oracle import (
    SAME,
    VALID,
    Graph,
    Operand,
    assert_matches_litert,
    constant,
    integers,
    options,
    output,
    quantised,
    run_litert,
    single,
    state,
)

RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4

X = floats(2, 5, 7, 3) * 3
Y = floats(5, 1, 3, seed=1)
POSITIVE = np.abs(X) + 0.1
WHOLE, DIVISORS = (X * 9).astype(np.int32), np.where(Y > 0, 3, -4).astype(np.int32)
BOOL, INT32, INT64, FLOAT = ([output(t)] for t in (bool, np.int32, np.int64, np.float32))


def weights(*shape, seed=0):
    return constant(floats(*shape, seed=seed) / 2)


def pool(padding, activation=0):
    sizes = {"strideW": 2, "strideH": 1, "filterWidth": 2, "filterHeight": 3}
    return options("Pool2D", padding=padding, fusedActivationFunction=activation, **sizes)


def strided_slice(begin, end, strides, **masks):
    bounds = [integers(*begin), integers(*end), integers(*strides)]
    return "STRIDED_SLICE", [X, *bounds], options("StridedSlice", **masks)


def lstm_inputs(x, batch, coupled=False, peepholes=False, projected=False, normalised=False):
    cells, outputs = 5, 4 if projected else 5

    def per_gate(*shape, seed, present=True):
        gates = [weights(*shape, seed=seed + g) if present else None for g in range(4)]
        return [None if coupled else gates[0], *gates[1:]]

    return [
        x,
        *per_gate(cells, x.shape[-1], seed=0),
        *per_gate(cells, outputs, seed=4),
        *per_gate(cells, seed=8, present=peepholes)[:3],
        *per_gate(cells, seed=12),
        *([weights(outputs, cells), weights(outputs)] if projected else [None, None]),
        state(batch, outputs),
        state(batch, cells),
        *per_gate(cells, seed=16, present=normalised),
    ]


def sequence_lstm(time_major, **kind):
    table = options(
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=TANH,
        timeMajor=time_major,
        cellClip=0.7,
        projClip=0.6,
    )
    inputs = lstm_inputs(floats(3, 4, 6), 4 if time_major else 3, **kind)
    return "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, table


def detection(**settings):
    anchors = np.abs(floats(60, 4)) * 0.2 + 0.2
    scores = 1 / (1 + np.exp(-floats(1, 60, 4)))
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    limits = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
    thresholds = {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.2}
    table = bytes(flexbuffers.Dumps(scales | limits | thresholds | settings))
    inputs = [floats(1, 60, 4, seed=1), scores, constant(anchors)]
    return "TFLite_Detection_PostProcess", inputs, table, FLOAT * 4


def cases_of(names, *rest):
    return [(name, *rest) for name in names.split()]


FLOAT_CASES = [
    *cases_of("ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6", [X]),
    *cases_of("RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE", [X]),
    *cases_of("LOG RSQRT SQRT", [POSITIVE]),
    *cases_of("FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE", [X, Y]),
    *cases_of("FLOOR_DIV FLOOR_MOD BITWISE_XOR", [WHOLE, DIVISORS]),
    *cases_of(
        "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", [WHOLE, DIVISORS], None, BOOL
    ),
    *cases_of("LOGICAL_AND LOGICAL_OR", [X > 0, Y > 0]),
    *[
        (k.upper(), [X, Y], options(k, fusedActivationFunction=a))
        for k, a in (("Add", RELU), ("Sub", RELU6), ("Mul", RELU_N1_TO_1), ("Div", 0))
    ],
    ("ADD_N", [X, POSITIVE, -X * X]),
    ("POW", [POSITIVE, Y]),
    ("LOGICAL_NOT", [X > 0]),
    ("CAST", [X], None, INT32),
    ("CAST", [WHOLE], None, BOOL),
    ("LEAKY_RELU", [X], options("LeakyRelu", alpha=0.3)),
    *[("GELU", [X], options("Gelu", approximate=a)) for a in (False, True)],
    ("SELECT", [np.array([True, False]), X, POSITIVE], None, FLOAT),
    ("SELECT_V2", [Y > 0, X, Y], None, FLOAT),
    ("DEQUANTIZE", [constant(X, np.float16)], None, FLOAT),
    ("SOFTMAX", [X], options("Softmax", beta=0.7)),
    ("L2_NORMALIZATION", [X], options("L2Norm")),
    (
        "LOCAL_RESPONSE_NORMALIZATION",
        [floats(1, 2, 3, 9)],
        options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.6),
    ),
    *cases_of(
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", [X, integers(0, -2, 2)], options("Reducer")
    ),
    *cases_of("REDUCE_ALL REDUCE_ANY", [X > 0, integers(3)], options("Reducer", keepDims=True)),
    ("ARG_MAX", [X, integers(-2)], options("ArgMax", outputType=2), INT32),
    ("ARG_MIN", [X, integers(1)], options("ArgMin", outputType=4), INT64),
    ("TOPK_V2", [X, constant(2, np.int32)], None, FLOAT + INT32),
    ("TOPK_V2", [X, constant(2, np.int32)], None, [*FLOAT, output(np.int16)]),
    *[
        ("CUMSUM", [X, constant(1, np.int32)], options("Cumsum", exclusive=e, reverse=e))
        for e in (False, True)
    ],
    ("RESHAPE", [X, integers(3, -1, 5)]),
    ("RESHAPE", [X, np.array([-1, 10], np.int32)]),
    ("RESHAPE", [X], options("Reshape", newShape=[21, 10])),
    ("SQUEEZE", [floats(1, 3, 1, 2)], options("Squeeze", squeezeDims=[-2])),
    ("SQUEEZE", [floats(1, 3, 1, 2)], options("Squeeze")),
    ("EXPAND_DIMS", [X, integers(-2)]),
    ("TRANSPOSE", [X, integers(2, 0, 3, 1)]),
    ("REVERSE_V2", [X, integers(1, 2)]),
    ("BROADCAST_TO", [Y, integers(2, 5, 4, 3)]),
    ("TILE", [Y, integers(2, 3, 1)]),
    ("CONCATENATION", [X, POSITIVE[:, :, :2].copy()], options("Concatenation", axis=-2)),
    ("PACK", [X, POSITIVE], options("Pack", valuesCount=2, axis=2)),
    ("UNPACK", [X], options("Unpack", num=3, axis=-1), FLOAT * 3),
    ("SPLIT", [integers(1), floats(2, 6, 3)], options("Split", numSplits=3), FLOAT * 3),
    ("SPLIT_V", [X, integers(2, -1, 1), integers(2)], options("SplitV", numSplits=3), FLOAT * 3),
    ("PAD", [X, integers((0, 0), (1, 3), (2, 0), (0, 1))]),
    ("PADV2", [X, integers((0, 1), (1, 3), (2, 0), (0, 0)), weights(1)]),
    *[
        ("MIRROR_PAD", [X, integers((0, 0), (1, 3), (2, 0), (1, 2))], options("MirrorPad", mode=m))
        for m in (0, 1)
    ],
    ("SPACE_TO_BATCH_ND", [X, integers(2, 3), integers((1, 0), (0, 2))]),
    ("BATCH_TO_SPACE_ND", [floats(12, 2, 3, 2), integers(2, 3), integers((1, 0), (0, 2))]),
    ("SPACE_TO_DEPTH", [floats(2, 4, 6, 3)], options("SpaceToDepth", blockSize=2)),
    ("DEPTH_TO_SPACE", [floats(2, 3, 2, 12)], options("DepthToSpace", blockSize=2)),
    ("SHAPE", [X], options("Shape", outType=2), INT32),
    ("RANK", [X], None, INT32),
    ("FILL", [integers(2, 3), floats()], None, FLOAT),
    ("RANGE", [np.array(v, np.int32) for v in (9, -2, -3)]),
    ("RANGE", [np.array(v, np.int32) for v in (0, 2**24 + 1, 2**24)]),
    ("RANGE", [np.array(v, np.float32) for v in (0.1, 0.7, 0.2)]),
    ("SLICE", [X, integers(1, 0, 2, 1), integers(1, -1, 3, 2)]),
    strided_slice((0, 4, -6, 1), (9, 0, -1, 2), (1, -2, 2, 1), shrinkAxisMask=8),
    strided_slice((1, 1, 5, 0), (1, 3, 5, 2), (1, 1, -3, 1), beginMask=4, endMask=5),
    strided_slice((0, 0, 0, 1), (1, 0, 0, 3), (1, 1, 1, 1), ellipsisMask=2, newAxisMask=4),
    strided_slice((1, 1, 2, 0), (1, 3, 2, 2), (1, 1, 1, 1), offset=True),
    ("GATHER", [X, np.array([[4, 0], [1, 4]], np.int32)], options("Gather", axis=1)),
    ("GATHER", [X, np.array([[4, 0, 6], [1, 4, 2]])], options("Gather", axis=2, batchDims=1)),
    ("GATHER_ND", [X, np.array([[1, 4], [0, 2], [1, 0]], np.int32)]),
    (
        "SCATTER_ND",
        [np.array([[3], [0], [3]], np.int32), floats(3, 2), integers(5, 2)],
        None,
        FLOAT,
    ),
    ("EMBEDDING_LOOKUP", [np.array([3, 0, 3], np.int32), weights(5, 4)], None, FLOAT),
    (
        "EMBEDDING_LOOKUP",
        [np.array([3, 0], np.int32), constant(quantised((5, 4), np.int8, 0.1))],
        None,
        FLOAT,
    ),
    (
        "ONE_HOT",
        [np.array([2, -1, 0, 7], np.int32), constant(4, np.int32), weights(), weights(seed=1)],
        options("OneHot", axis=-1),
        FLOAT,
    ),
    *[
        case
        for p in (SAME, VALID)
        for case in cases_of("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", [X], pool(p, RELU6))
    ],
    *[
        (op, [X, integers(*size)], options(kind, alignCorners=corners, halfPixelCenters=centres))
        for op, kind in (
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for size in ((10, 4), (3, 13))
        for corners, centres in ((False, False), (True, False), (False, True))
    ],
    (
        "CONV_2D",
        [X, weights(4, 2, 3, 3), weights(4)],
        options("Conv2D", strideW=2, strideH=3, fusedActivationFunction=RELU),
    ),
    (
        "CONV_2D",
        [floats(1, 7, 9, 4), weights(6, 2, 3, 2), weights(6)],
        options(
            "Conv2D", padding=VALID, strideW=1, strideH=1, dilationWFactor=2, dilationHFactor=3
        ),
    ),
    (
        "DEPTHWISE_CONV_2D",
        [X, weights(1, 3, 2, 6), weights(6)],
        options("DepthwiseConv2D", strideW=1, strideH=2, depthMultiplier=2, dilationWFactor=2),
    ),
    (
        "CONV_3D",
        [floats(2, 5, 4, 6, 3), weights(2, 3, 2, 3, 4), weights(4)],
        options(
            "Conv3D",
            strideD=2,
            strideH=1,
            strideW=3,
            dilationHFactor=2,
            fusedActivationFunction=RELU,
        ),
    ),
    (
        "TRANSPOSE_CONV",
        [integers(2, 10, 21, 4), weights(4, 3, 4, 3), X, weights(4)],
        options("TransposeConv", strideH=2, strideW=3, fusedActivationFunction=RELU),
        FLOAT,
    ),
    # The last column is one that no input reaches.
    (
        "TRANSPOSE_CONV",
        [integers(1, 3, 8, 2), weights(2, 3, 3, 2), floats(1, 1, 3, 2)],
        options("TransposeConv", padding=VALID, strideH=2, strideW=2),
        FLOAT,
    ),
    (
        "FULLY_CONNECTED",
        [X, weights(4, 21), weights(4)],
        options("FullyConnected", fusedActivationFunction=RELU6),
    ),
    ("FULLY_CONNECTED", [X, floats(4, 3), None], options("FullyConnected", keepNumDims=True)),
    ("BATCH_MATMUL", [X, floats(5, 3, 4)], options("BatchMatMul")),
    ("BATCH_MATMUL", [X, weights(2, 1, 4, 7)], options("BatchMatMul", adjX=True, adjY=True)),
    ("LSTM", lstm_inputs(floats(3, 6), 3), options("LSTM", fusedActivationFunction=TANH)),
    sequence_lstm(True),
    sequence_lstm(False, coupled=True, peepholes=True),
    sequence_lstm(False, peepholes=True, projected=True, normalised=True),
    detection(),
    detection(max_classes_per_detection=2, max_detections=3),
    detection(use_regular_nms=True, detections_per_class=2),
    detection(use_regular_nms=True, nms_score_threshold=0.87),
]


def byte_cases(dtype):
    """Cases that match to the bit, and cases that may be one step off."""
    zero = 128 if dtype == np.uint8 else 0
    x = quantised((2, 7, 9, 3), dtype, 0.05, zero - 9)
    y = quantised((7, 1, 3), dtype, 0.021, zero + 30, seed=1)
    result = [output(dtype, 0.083, zero + 11)]
    wide = [output(dtype, 0.61, zero - 20)]

    def product(shape, axis=0, channel_scales=(0.02, 0.0003, 0.004)):
        """Only int8 has a scale for each channel, and only uint8 a zero point for its weights."""
        scales = np.array(channel_scales if dtype == np.int8 else channel_scales[:1], np.float32)
        w = quantised(shape, dtype, scales, zero and 120, axis)
        w.array = np.maximum(w.array, -127 if dtype == np.int8 else 0).astype(dtype)
        return constant(w), constant(quantised((3,), np.int32, scales * np.float32(x.scale)))

    transposed_weights, transposed_bias = product((3, 3, 2, 3))
    exact = [
        ("ADD", [x, y], options("Add", fusedActivationFunction=RELU), result),
        ("SUB", [x, y], options("Sub"), result),
        ("MUL", [x, y], options("Mul", fusedActivationFunction=RELU6), result),
        *cases_of("QUANTIZE RELU RELU6", [x], None, result),
        ("QUANTIZE", [X], None, result),
        ("DEQUANTIZE", [x], None, FLOAT),
        ("PAD", [x, integers((0, 0), (1, 3), (2, 0), (0, 1))]),
        *cases_of("AVERAGE_POOL_2D MAX_POOL_2D", [x], pool(SAME, RELU6)),
        ("RESIZE_NEAREST_NEIGHBOR", [x, integers(11, 4)], options("ResizeNearestNeighbor")),
        ("ARG_MAX", [x, integers(1)], options("ArgMax", outputType=2), INT32),
        ("LESS", [x, y], None, BOOL),
        ("CONV_2D", [x, *product((3, 3, 3, 3))], options("Conv2D", strideW=2, strideH=1), wide),
        (
            "CONV_2D",
            [x, *product((3, 1, 1, 3))],
            options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=RELU6),
            result,
        ),
        (
            "DEPTHWISE_CONV_2D",
            [x, *product((1, 3, 3, 3), 3)],
            options("DepthwiseConv2D", strideW=1, strideH=2, depthMultiplier=1),
            wide,
        ),
        ("FULLY_CONNECTED", [x, *product((3, 9), 0, (0.02,))], options("FullyConnected"), wide),
        (
            "TRANSPOSE_CONV",
            [integers(2, 14, 18, 3), transposed_weights, x, transposed_bias],
            options("TransposeConv", strideH=2, strideW=2),
            wide,
        ),
    ]
    near = [
        ("SOFTMAX", [x], options("Softmax", beta=1.0), [output(dtype, 1 / 256, zero - 128)]),
        ("LOGISTIC", [x], None, [output(dtype, 1 / 256, zero - 128)]),
        ("TANH", [x], None, [output(dtype, 1 / 128, zero)]),
        ("HARD_SWISH", [x], None, result),
        ("LEAKY_RELU", [x], options("LeakyRelu", alpha=0.3), result),
        ("PRELU", [x, y], None, result),
        ("MEAN", [x, integers(1, 2)], options("Reducer"), [output(dtype, 0.01, zero)]),
        ("RESIZE_BILINEAR", [x.array, integers(14, 18)], options("ResizeBilinear")),
        (
            "RESIZE_BILINEAR",
            [x, integers(14, 18)],
            options("ResizeBilinear", halfPixelCenters=True),
        ),
    ]
    if dtype == np.uint8:
        near.append(
            (
                "CONCATENATION",
                [x, quantised((2, 7, 9, 2), dtype, 0.11, 99)],
                options("Concatenation", axis=3),
                result,
            )
        )
    else:
        near.append(
            (
                "BATCH_MATMUL",
                [x, quantised((7, 3, 4), dtype, 0.02, 5)],
                options("BatchMatMul"),
                wide,
            )
        )
    return [(0, case) for case in exact] + [(1, case) for case in near]


def shorts(shape, scale, seed=0):
    """int16 activations, over their whole range."""
    values = np.random.default_rng([seed, *shape]).integers(-(2**15), 2**15, shape)
    values.flat[:2] = -(2**15), 2**15 - 1
    return Operand(values.astype(np.int16), scale=scale)


def short_cases():
    """With int8 weights and int64 biases. Each may be one step off."""
    x, y = shorts((2, 7, 9, 3), 2e-4), shorts((7, 1, 3), 1.3e-4, seed=1)
    result, wide = [output(np.int16, 3.1e-4)], [output(np.int16, 1.7e-3)]

    def product(shape, axis=0, scales=(0.02, 0.0003, 0.004)):
        scales = np.float32(scales)
        w = quantised(shape, np.int8, scales, 0, axis)
        w.array = np.maximum(w.array, np.int8(-127))
        bias = quantised((3,), np.int64, scales * np.float32(x.scale))
        bias.array *= 3000
        return constant(w), constant(bias)

    steps = {"strideW": 2, "strideH": 1}
    matrix, bias = product((3, 9), 0, (0.02,))
    cases = [
        ("ADD", [x, y], options("Add", fusedActivationFunction=RELU), result),
        ("SUB", [x, y], options("Sub"), result),
        ("MUL", [x, y], options("Mul", fusedActivationFunction=RELU6), result),
        *cases_of("QUANTIZE RELU", [x], None, result),
        ("QUANTIZE", [X], None, result),
        ("QUANTIZE", [x], None, [output(np.int8, 0.04, 5)]),
        ("DEQUANTIZE", [x], None, FLOAT),
        ("LEAKY_RELU", [x], options("LeakyRelu", alpha=0.3), result),
        ("PAD", [x, integers((0, 0), (1, 3), (2, 0), (0, 1))]),
        ("CONCATENATION", [x, shorts((2, 7, 9, 2), x.scale)], options("Concatenation", axis=3)),
        *cases_of("AVERAGE_POOL_2D MAX_POOL_2D", [x], pool(SAME, RELU6)),
        ("MEAN", [x, integers(1, 2)], options("Reducer"), [output(np.int16, 1e-4)]),
        ("RESIZE_BILINEAR", [x, integers(14, 18)], options("ResizeBilinear")),
        ("CONV_2D", [x, *product((3, 3, 3, 3))], options("Conv2D", **steps), wide),
        (
            "DEPTHWISE_CONV_2D",
            [x, *product((1, 3, 3, 3), 3)],
            options("DepthwiseConv2D", depthMultiplier=1, **steps),
            wide,
        ),
        ("FULLY_CONNECTED", [x, matrix, bias], options("FullyConnected"), wide),
        ("FULLY_CONNECTED", [x, matrix, constant(bias.array)], options("FullyConnected"), wide),
    ]
    return [(1, case) for case in cases]


CASES = [(0, case) for case in FLOAT_CASES]
CASES += byte_cases(np.int8) + byte_cases(np.uint8) + short_cases()


@pytest.mark.parametrize(("steps", "case"), CASES, ids=[case[0] for _, case in CASES])
@pytest.mark.gpu_sample(16)
def test_an_operator_matches_litert(steps, case, fast_device):
    graph = single(*case)
    # This reference kernel leaves out its window's last channel, as the one in use does not.
    is_flawed = case[0] == "LOCAL_RESPONSE_NORMALIZATION"
    resolver = OpResolverType.AUTO if is_flawed else OpResolverType.BUILTIN_REF
    assert_matches_litert(graph.serialise(), graph.feeds, fast_device, steps, resolver)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("TANH", np.tanh),
        ("LOGISTIC", lambda x: 1 / (1 + np.exp(-x))),
        ("SOFTMAX", lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
    ],
)
def test_a_function_of_int16_is_within_a_step_of_the_truth(op, function):
    """LiteRT looks these up in tables, which are coarser than that."""
    x = shorts((40, 5), 2**-12)
    table = options("Softmax", beta=1.0) if op == "SOFTMAX" else None
    graph = single(op, [x], table, [output(np.int16, 2**-15)])
    (y,) = redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
    assert y.dtype == np.int16
    np.testing.assert_allclose(y, function(x.array * x.scale) * 2**15, atol=1, rtol=0)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_quantised_resize_is_within_a_step_of_the_truth(dtype):
    """LiteRT's integer kernel keeps 10 bits of the scale, so its float kernel is the oracle."""
    limits = np.iinfo(dtype)
    codes = np.random.default_rng(0).integers(limits.min, limits.max, (1, 7, 100, 3), dtype)
    quantised_graph, float_graph = (
        single("RESIZE_BILINEAR", [x, integers(13, 301)], options("ResizeBilinear"))
        for x in (Operand(codes, scale=0.01), np.float32(codes))
    )
    session = redpoll.InferenceSession(quantised_graph.serialise(), "cpu")
    (y,) = session.run(None, quantised_graph.feeds)
    (truth,) = run_litert(float_graph.serialise(), float_graph.feeds)
    np.testing.assert_allclose(y, truth, atol=1, rtol=0)


def old_weights(*shape, zero_point=0):
    """Signed bytes, which old converters declared as uint8."""
    codes = np.rint(floats(*shape) * 30).astype(np.int8).view(np.uint8)
    return Operand(codes, "constant", 0.01, zero_point)


def lstm_with_old_weights():
    inputs = lstm_inputs(floats(3, 6), 3)
    inputs[1:9] = [old_weights(*matrix.array.shape) for matrix in inputs[1:9]]
    return "LSTM", inputs, options("LSTM", fusedActivationFunction=TANH)


@pytest.mark.parametrize(
    "case",
    [
        ("FULLY_CONNECTED", [X, old_weights(4, 21), None], options("FullyConnected")),
        (
            "CONV_2D",
            [X, old_weights(4, 2, 3, 3), weights(4)],
            options("Conv2D", strideW=1, strideH=1),
        ),
        ("EMBEDDING_LOOKUP", [np.int32([3, 0]), old_weights(5, 4)], None, FLOAT),
        lstm_with_old_weights(),
    ],
    ids=lambda case: case[0],
)
def test_the_uint8_weights_of_a_float_layer_are_signed(case):
    """LiteRT also quantises the activations, which costs it about 1%."""
    graph = single(*case)
    (y,) = redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
    assert_close(y, *run_litert(graph.serialise(), graph.feeds), 2e-2)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("FULLY_CONNECTED", [X, old_weights(4, 21, zero_point=9)]), "with a zero point"),
        (
            ("CONCATENATION", [X, X], options("Concatenation", fusedActivationFunction=RELU)),
            "fused",
        ),
        (
            (
                "EMBEDDING_LOOKUP",
                [np.int32([1]), constant(quantised((2, 4), np.int8, [1, 2], [0, 5]))],
                None,
                FLOAT,
            ),
            "with a zero point",
        ),
    ],
)
def test_what_is_not_supported_is_named(case, message):
    graph = single(*case)
    with pytest.raises(redpoll.UnsupportedError, match=f"node 't.*{message}"):
        redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)


def test_a_transposed_conv_keeps_the_width_that_was_asked_for(device):
    x, taps = np.float32([1, 2, 3]).reshape(1, 1, 3, 1), constant(np.ones((1, 1, 3, 1), np.float32))
    table = options("TransposeConv", padding=VALID, strideH=1, strideW=2)
    graph = single("TRANSPOSE_CONV", [integers(1, 1, 8, 1), taps, x], table, [output()])
    (y,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
    np.testing.assert_array_equal(y.ravel(), [1, 1, 3, 2, 5, 3, 3, 0])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_all_bytes_go_through_a_chain_as_in_litert(dtype, device):
    zero = np.iinfo(dtype).min + 128
    x = quantised((1, 8, 8, 4), dtype, 0.05, zero - 9)
    assert len(np.unique(x.array)) == 256
    taps = quantised((4, 3, 3, 4), dtype, 0.002, zero and 120)
    taps.array = np.maximum(taps.array, dtype(zero - 127))
    bias = quantised((4,), np.int32, np.float32(0.05) * np.float32(0.002))
    # Only uint8 may be joined at unequal scales.
    joined = output(dtype, 0.11, zero + 20)
    other = quantised((1, 8, 8, 4), dtype, 0.11, zero + 20, seed=1)
    if dtype == np.uint8:
        other = replace(other, scale=0.07, zero_point=99)

    graph = Graph()
    window = options("Conv2D", padding=SAME, strideW=1, strideH=1)
    y = graph.add(
        "CONV_2D", [x, constant(taps), constant(bias)], window, [output(dtype, 0.09, zero + 7)]
    )
    y = graph.add("ADD", [y, 0], options("Add"), [joined])
    y = graph.add("CONCATENATION", [y, other], options("Concatenation", axis=3), [joined])
    graph.add(
        "RESIZE_NEAREST_NEIGHBOR", [y, integers(13, 16)], options("ResizeNearestNeighbor"), [joined]
    )
    assert_matches_litert(graph.serialise(), graph.feeds, device)


@pytest.mark.gpu_sample(2)
@pytest.mark.parametrize("role", ["constant", "input"])
def test_an_int8_transposed_conv_gives_its_bias_where_no_tap_falls(role, device):
    taps = quantised((5, 2, 1, 3), np.int8, 0.004)
    taps.role, bias = (
        role,
        constant(quantised((5,), np.int32, np.float32(0.05) * np.float32(0.004))),
    )
    inputs = [integers(2, 11, 7, 5), taps, quantised((2, 4, 4, 3), np.int8, 0.05, 9), bias]
    table = options("TransposeConv", padding=VALID, strideH=3, strideW=2)
    graph = single("TRANSPOSE_CONV", inputs, table, [output(np.int8, 0.02, -4)])
    assert_matches_litert(graph.serialise(), graph.feeds, device)


def test_shuffled_weights_match_litert():
    shuffled = constant(quantised((8, 32), np.uint8, 0.002, 128))
    bias = constant(quantised((8,), np.int32, np.float32(0.05) * np.float32(0.002)))
    inputs = [quantised((4, 32), np.uint8, 0.05, 128), shuffled, bias]
    outputs = [
        output(np.int16, 2.0**-10),
        Operand(np.zeros((4, 32), np.uint8), "output", 0.05, 128),
    ]
    graph = single("FULLY_CONNECTED", inputs, options("FullyConnected", weightsFormat=1), outputs)
    del graph.graph.outputs[1]  # It is LiteRT's scratch space.
    assert_matches_litert(graph.serialise(), graph.feeds, "cpu", 1)


@pytest.mark.gpu_sample(2)
@pytest.mark.parametrize(
    ("op", "taps"), [("CONV_2D", (7, 5, 1, 7)), ("DEPTHWISE_CONV_2D", (1, 5, 1, 7))]
)
def test_an_int8_conv_along_a_column_matches_litert(op, taps, device):
    bias = constant(quantised((7,), np.int32, np.float32(0.05) * np.float32(0.004)))
    inputs = [
        quantised((2, 12, 1, 7), np.int8, 0.05, 9),
        constant(quantised(taps, np.int8, 0.004)),
        bias,
    ]
    table = options("Conv2D" if op == "CONV_2D" else "DepthwiseConv2D", strideH=3, strideW=2)
    graph = single(op, inputs, table, [output(np.int8, 0.05, -4)])
    assert_matches_litert(graph.serialise(), graph.feeds, device)


@pytest.mark.parametrize(("side", "channels"), [(7, 21), (1, 150)])
def test_a_conv_takes_in_a_prelu_with_a_slope_for_each_channel(side, channels):
    graph, x = Graph(), floats(1, side, side, 5)
    table = options("Conv2D", strideH=1, strideW=1)
    sums = graph.add("CONV_2D", [x, weights(channels, 2, 2, 5), weights(channels)], table)
    graph.add("PRELU", [sums, weights(1, 1, channels, seed=1)], None, [output()])
    assert_matches_litert(graph.serialise(), graph.feeds, "cpu")
