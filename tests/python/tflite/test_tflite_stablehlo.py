"""StableHLO's operators that take windows, slices or a subgraph, and those that hash."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import redpoll
from test_tflite_operators import floats
from tflite_oracle import Graph, assert_matches_litert, constant, options, output, single

X = floats(4, 7, 5)
WHOLE = (X * 40).astype(np.int32)
BUILTIN = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def with_body(op, inputs, table, *combiners):
    graph = Graph()
    graph.add(op, inputs, table)
    body, scalar = Graph(graph), np.zeros((), inputs[0].dtype)
    first, result = body.tensor(scalar), body.tensor(scalar)
    body.graph.outputs = [result]
    for combiner in combiners:
        result = body.add(combiner, [first, result], None, [output(scalar.dtype)])
    return graph


def plain_windows(function, x, start, sizes=(2, 3, 1), strides=(1, 2, 2), dilations=(2, 1, 1)):
    lists = [constant(numbers, np.int64) for numbers in (sizes, strides, dilations)]
    table = options("ReduceWindow", reduceFunction=function)
    return single("REDUCE_WINDOW", [x, np.array(start, x.dtype), *lists], table)


def padded_windows(x, start, *combiners, **fields):
    table = options("StablehloReduceWindow", bodySubgraphIndex=1, **fields)
    return with_body("STABLEHLO_REDUCE_WINDOW", [x, np.array(start, x.dtype)], table, *combiners)


def gather(indices, own, dropped, start_axes, coordinate_axis, sizes):
    fields = {"offsetDims": own, "collapsedSliceDims": dropped, "startIndexMap": start_axes}
    table = options("StablehloGather", indexVectorDim=coordinate_axis, sliceSizes=sizes, **fields)
    result = output()
    rank = len(own) + indices.ndim - (coordinate_axis < indices.ndim)
    result.array = np.zeros([1] * rank, np.float32)  # LiteRT goes by the declared rank.
    return single("STABLEHLO_GATHER", [X, indices], table, [result])


def scatter(x, indices, shape, own, dropped, start_axes, coordinate_axis, *combiners):
    table = options(
        "StablehloScatter",
        updateWindowDims=own,
        insertedWindowDims=dropped,
        scatterDimsToOperandDims=start_axes,
        indexVectorDim=coordinate_axis,
        updateComputationSubgraphIndex=1,
    )
    updates = (floats(*shape, seed=3) * 9).astype(x.dtype)
    return with_body("STABLEHLO_SCATTER", [x, indices, updates], table, *combiners)


def random_bits(algorithm, dtype, *state):
    bits = output(dtype)
    bits.array = np.zeros((3, 7), dtype)
    following = output(np.uint64)
    following.array = np.uint64(state)
    table = options("StablehloRngBitGenerator", algorithm=algorithm)
    return single("STABLEHLO_RNG_BIT_GENERATOR", [np.uint64(state)], table, [following, bits])


def projection(form, item_bytes, *weights):
    items = np.random.default_rng(item_bytes).integers(0, 256, (5, item_bytes), np.uint8)
    inputs = [constant(floats(3, 29)), items, *weights]
    return single("LSH_PROJECTION", inputs, options("LSHProjection", type=form), [output(np.int32)])


POINTS = np.int32([[[0, 1], [3, 6], [2, 2]], [[9, 0], [1, 1], [3, 5]]])
SPREAD = {
    "windowDimensions": [2, 3, 2],
    "windowStrides": [3, 1, 2],
    "baseDilations": [2, 1, 3],
    "windowDilations": [1, 2, 1],
    "padding": [1, 2, -1, 3, 0, -2],
}
GRAPHS = {
    **{f"windows by function {f}": plain_windows(f, X, 0.5) for f in (1, 2, 3, 4)},
    "windows of all": plain_windows(5, X > -1.2, True),
    "windows of any": plain_windows(6, X > 1.2, False),
    "windows that wrap": plain_windows(1, WHOLE.astype(np.int8), 100),
    "windows that do not fit": plain_windows(4, X, 0, sizes=(3, 3, 2)),
    "padded sums": padded_windows(X, 0.25, "STABLEHLO_ADD", **SPREAD),
    "padded maxima": padded_windows(WHOLE, -7, "MAXIMUM", **SPREAD),
    "windows with defaults": padded_windows(X, 9, "STABLEHLO_MINIMUM", windowDimensions=[1, 2, 2]),
    "gather of rows": gather(np.int64([[3], [0], [7], [-1]]), [1, 2], [0], [0], 1, [1, 7, 5]),
    "gather of boxes": gather(POINTS, [1, 3], [0], [0, 1], 2, [1, 2, 3]),
    "gather across": gather(POINTS, [0, 1], [1], [2, 1], 0, [4, 1, 2]),
    "scatter of rows": scatter(X, np.int64([[3], [-1], [1], [4]]), (4, 7, 5), [1, 2], [0], [0], 1),
    **{
        f"scatter by {op}": scatter(x, POINTS, (2, 2, 3, 4), [1, 3], [0], [0, 1], 2, op)
        for x, op in ((X, "STABLEHLO_ADD"), (X, "STABLEHLO_MULTIPLY"), (WHOLE, "STABLEHLO_MAXIMUM"))
    },
    "scatter across": scatter(X, POINTS, (4, 3, 2, 2), [0, 3], [1], [2, 1], 0, "STABLEHLO_MINIMUM"),
    "default bits": random_bits(0, np.uint32, 2**63 + 12345, 2**32 - 2),
    "philox bits": random_bits(1, np.int64, 7, 2**64 - 3, 2**40 + 9),
    "threefry bits": random_bits(2, np.int32, 2**50 + 1, 5),
    "sparse projection": projection(1, 4, floats(5)),
    # The hash has a form for keys of under 8 bytes, up to 16, 32 and 64, and for longer ones.
    **{f"projection of {n} bytes": projection(2, n) for n in (3, 12, 13, 28, 29, 60, 61, 124, 201)},
}


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize("name", GRAPHS)
def test_an_operator_matches_litert(name, device):
    assert_matches_litert(GRAPHS[name].serialise(), GRAPHS[name].feeds, device, 0, BUILTIN)


def test_a_gather_takes_indices_with_no_axis_of_coordinates():
    """StableHLO allows that, but LiteRT crashes on it."""
    graph = gather(np.int32([-5, 2]), [1, 2, 3], [], [1], 1, [4, 3, 5])
    (y,) = redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
    np.testing.assert_array_equal(y, [X[:, :3], X[:, 2:5]])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (padded_windows(X, 0, "ADD", "ADD", **SPREAD), "its subgraph must be one sum"),
        (gather(POINTS, [1, 3], [0], [0, 0], 2, [1, 2, 3]), "repeat an axis"),
        (gather(POINTS, [1, 3], [0], [0, 1], 2, [1, 8, 3]), "slices of .* do not fit"),
        (scatter(X, POINTS, (2, 2, 4, 4), [1, 3], [0], [0, 1], 2), "the updates"),
        (random_bits(2, np.uint32, 1, 2, 3), "a state of 2 uint64"),
    ],
)
def test_bad_options_name_their_node(graph, message):
    with pytest.raises(redpoll.Error, match=rf"\(STABLEHLO_\w+\): .*{message}"):
        redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
