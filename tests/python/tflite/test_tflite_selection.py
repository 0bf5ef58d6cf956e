"""TFLite's operators that select, group or place elements, and those on their bits."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import redpoll
from test_tflite_operators import floats, weights
from tflite_oracle import assert_matches_litert, constant, integers, options, output, single

X = floats(5, 3, 7)
WHOLE = (X * 40).astype(np.int32)
IDS = np.int32([3, -1, 0, 3, 1])
FLOAT, INT32, INT64 = [output()], [output(np.int32)], [output(np.int64)]
EDGES = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, 0.3])


def scalar(value, dtype=np.float32):
    return constant(value, dtype)


def suppression(most, overlap, *sigma):
    inputs = [floats(40, 4), floats(40), scalar(most, np.int32), scalar(overlap), scalar(0.1)]
    outputs = INT32 + FLOAT * len(sigma) + INT32
    return (
        f"NON_MAX_SUPPRESSION_V{4 + len(sigma)}",
        inputs + list(map(scalar, sigma)),
        None,
        outputs,
    )


def sparse_look_up(combiner):
    places = np.int32([[0, 0], [0, 2], [2, 1], [2, 2]])
    inputs = [np.int32([4, 0, 1, 4]), places, np.int32([4, 3]), np.abs(floats(4)), X]
    table = options("EmbeddingLookupSparse", combiner=combiner)
    return "EMBEDDING_LOOKUP_SPARSE", inputs, table, FLOAT


def transposed_volume(padding, *sizes):
    table = options("Conv3D", padding=padding, strideD=2, strideH=1, strideW=3)
    inputs = [integers(1, *sizes, 2), weights(2, 3, 4, 2, 3), floats(1, 3, 4, 2, 3), weights(2)]
    return "CONV_3D_TRANSPOSE", inputs, table, FLOAT


PADDING = {
    "edgePaddingLow": [1, -1, 0],
    "edgePaddingHigh": [0, 2, -3],
    "interiorPadding": [0, 1, 2],
}
CASES = [
    *[("WHERE", [x], None, INT64) for x in (X > 0, np.maximum(WHOLE[0], 0))],
    *[("UNIQUE", [x], options("Unique"), INT32 * 2) for x in (WHOLE.ravel() // 9, IDS[:1])],
    ("SEGMENT_SUM", [X, np.int32([0, 0, 1, 2, 2])]),
    *[
        (f"UNSORTED_SEGMENT_{kind}", [x, IDS, scalar(5, np.int32)])
        for kind in ("SUM", "PROD", "MIN", "MAX")
        for x in (X, WHOLE)
    ],
    *map(sparse_look_up, range(3)),
    ("BUCKETIZE", [np.round(X)], options("Bucketize", boundaries=[-1, 0, 0.5, 1]), INT32),
    *[
        ("DYNAMIC_UPDATE_SLICE", [X, floats(2, 3, 4), np.int32(starts)])
        for starts in ([1, 0, 2], [9, 9, -9])
    ],
    (
        "SPARSE_TO_DENSE",
        [np.int32([[0, 1], [2, 0]]), integers(3, 2), floats(2), scalar(7)],
        options("SparseToDense"),
        FLOAT,
    ),
    (
        "REVERSE_SEQUENCE",
        [X, np.int32([7, 2, 1])],
        options("ReverseSequence", seqDim=2, batchDim=1),
    ),
    ("MATRIX_DIAG", [X]),
    ("MATRIX_SET_DIAG", [X, floats(5, 3)]),
    ("MATRIX_SET_DIAG", [floats(4, 2), floats(2)]),
    ("BROADCAST_ARGS", [np.int32([3, 1]), np.int32([2, 1, 5])]),
    ("DILATE", [X, integers(1, 3, 2), scalar(9)]),
    ("STABLEHLO_PAD", [X, scalar(9)], options("StablehloPad", **PADDING)),
    ("BITCAST", [X], None, INT32),
    ("BITCAST", [WHOLE], None, [output(np.int16)]),
    ("BITCAST", [WHOLE[..., :4].astype(np.int8)], None, INT32),
    *[
        ("RIGHT_SHIFT", [WHOLE.astype(t), (WHOLE % 6).astype(t)])
        for t in (np.int32, np.int8, np.uint8)
    ],
    ("ATAN2", [np.repeat(EDGES, 7), np.tile(EDGES, 7)]),
    ("FAKE_QUANT", [X], options("FakeQuant", min=-0.77, max=1.3, numBits=5)),
    *[(f"STABLEHLO_{op}", [X, X[::-1].copy()]) for op in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")],
    *[(f"STABLEHLO_{op}", [WHOLE, WHOLE % 7]) for op in ("AND", "SHIFT_LEFT")],
    transposed_volume(0, 6, 4, 5),
    transposed_volume(1, 6, 6, 7),
    suppression(5, 0.2),
    suppression(50, 0.3),
    suppression(5, 0.0),
    suppression(30, 0.6, 0.4),
]


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_operator_matches_litert(case, device):
    graph = single(*case)
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    assert_matches_litert(graph.serialise(), graph.feeds, device, 0, resolver)


def test_where_may_find_nothing(device):
    graph = single("WHERE", [X > 99], None, INT64)
    (found,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
    assert found.shape == (0, 3)
