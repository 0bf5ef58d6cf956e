"""Whole Arm NN files: names, order, open shapes, parts, the tool, and bad files."""

import numpy as np
import pytest

import redpoll
from armnn_cases import EARLY, LATER, codes
from armnn_files import MOVED_TO_INPUTS, NHWC, Network, Tensor, constant, single, tensor
from model_parts import extract
from oracle import assert_close, random_array
from redpoll import _model

X, W = random_array(3, 50), random_array(50, 4)
RELU = {"activationFunction": 3}


def dense(is_later=False):
    network = Network(is_later)
    sums = network.add("FullyConnected", [X], name="dense", weights=W)
    return network.give(*network.add("Activation", sums, **RELU)).settle_shapes()


def run(network, **options):
    return redpoll.InferenceSession(network.serialise(), "cpu", **options).run(None, network.feeds)


def test_layers_in_any_order():
    session = redpoll.InferenceSession(dense(is_later=True).serialise([4, 2, 0, 3, 1]), "cpu")
    assert_close(session.run(None, {"x0": X})[0], np.maximum(X @ W, 0))


def test_ports_keep_their_names_when_layers_share_them():
    network = Network()
    first = network.add("Abs", [X], name="y0")
    second = network.add("Rsqrt", first, name="x0")
    network.give(*network.add("Floor", second, name=""), *first, *first)
    session = redpoll.InferenceSession(network.serialise(), "cpu")
    assert [port.name for port in session.get_outputs()] == ["y0", "y1", "y2"]
    expected = [np.floor(np.abs(X) ** -0.5), np.abs(X), np.abs(X)]
    for actual, wanted in zip(session.run(None, {"x0": X}), expected, strict=True):
        assert_close(actual, wanted)
    assert_close(run(network, outputs=["Floor#3"])[0], expected[0])


def test_an_open_size():
    network = single("FullyConnected", [tensor(tensor(X), shape=(None, 50))], weights=W)
    session = redpoll.InferenceSession(network.serialise(), "cpu")
    for rows in (1, 3):
        assert_close(session.run(None, {"x0": X[:rows]})[0], X[:rows] @ W)


def overridden():
    network = Network(is_later=True)
    (slot,) = network.add("Abs", [X])
    return network.give(*network.add("Mean", [(*slot, Tensor(shape=(6, 25)))], axis=[1]))


def test_an_input_slot_may_override_a_shape():
    assert_close(run(overridden())[0], np.abs(X).reshape(6, 25).mean(1))


@pytest.mark.parametrize(
    "case", [c for c in EARLY if c.kind in MOVED_TO_INPUTS], ids=lambda c: c.kind
)
def test_both_forms_of_weights_agree(case):
    assert_close(run(case.network(is_later=True))[0], run(case.network())[0], 0)


def test_an_activation_that_the_range_implies_costs_nothing(tool):
    def count_layers(is_activated):
        network, output = Network(), [Tensor(np.uint8, 6 / 255)]
        y = network.add("FullyConnected", [codes((3, 50))], output, weights=codes((50, 4)))
        network.give(
            *(network.add("Activation", y, activationFunction=4, a=6) if is_activated else y)
        )
        path = tool.write("m.armnn", network.serialise())
        return len(tool.json("inspect", path, "-d", "cpu", "--layers")["layers"])

    assert count_layers(True) == count_layers(False)


def test_each_kind_of_layer_can_be_copied_to_a_part():
    for network in (overridden(), *(case.network() for case in EARLY + LATER)):
        results = run(network)
        outputs = {f"y{i}": y for i, y in enumerate(results)}
        part = extract(_model.load_model(network.serialise(), None, None), network.feeds, outputs)
        again = redpoll.InferenceSession(part, "cpu").run(None, network.feeds)
        for actual, expected in zip(again, results, strict=True):
            assert_close(actual, expected, 0, network.layers[-2].kind)


def test_the_tool(tool):
    path, expected = tool.write("m.armnn", dense().serialise()), np.maximum(X @ W, 0)
    report = tool.json("inspect", path, "-d", "cpu")
    assert (report["format"], report["weight_bytes"]) == ("armnn", W.nbytes)
    assert report["outputs"][0]["shape"] == [3, 4]
    tool("run", path, "-d", "cpu", "-i", tool.save("x.npy", X), "-o", "y.npy")
    assert_close(np.load(tool.folder / "y.npy"), expected)
    for flags in ([], ["-f", "armnn-binary"]):
        tool("execute-network", *flags, "-c", "CpuAcc", "-m", path, "-d", "x.npy", "-w", "z.npy")
        assert_close(np.load(tool.folder / "z.npy"), expected)

    options = ["-d", "cpu", "--tolerance", 0]
    whole = tool.json("compare", path, *options, "--save", "part.armnn", status=1)
    assert whole["first_difference"]["node"] == "dense"
    part = tool.json("compare", "part.armnn", *options, status=1)
    assert (
        part["first_difference"]["relative_l2_error"]
        == whole["first_difference"]["relative_l2_error"]
    )


IMAGE = random_array(1, 4, 4, 2)
CONV = {"weights": random_array(3, 2, 2, 2), "strideX": 1, "strideY": 1, "dataLayout": NHWC}
ROW = {"numViews": 2, "numDimensions": 2, "viewOrigins": [[0, 0]]}


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (single("StandIn", [X]), "Arm NN could not parse"),
        (single("Switch", [X, X]), "none of its back ends runs it"),
        (single("Merge", [X, X]), "none of its back ends runs it"),
        (single("Future", [X]), "no such Arm NN layer"),
        (single("Activation", [X], activationFunction=40), "function is of the unknown kind 40"),
        (single("BatchMatMul", [X, X], adjointY=True), "the adjoint"),
        (single("Normalization", [IMAGE], normMethodType=1), "local contrast"),
        (single("ScatterNd", [X, X, X], axisEnabled=True), "an axis is not supported"),
        (single("Abs", [X], [Tensor(shape=(50, 3))]), "declares the shape"),
        (single("Abs", [X], [Tensor()] * 2), "no output 1"),
        (single("Permute", [X], [Tensor(np.int32)], dimMappings=[1, 0]), "declares int32"),
        (single("Permute", [X], dimMappings=[1, 1]), "no order of axes"),
        (single("Concat", [X, X], **ROW), "does not place part 1"),
        (single("Convolution2d", [IMAGE], **CONV | {"strideX": 0}), "stride 0"),
        (single("Convolution2d", [IMAGE], biasEnabled=True, **CONV), "lacks its bias"),
        (
            single("FullyConnected", [X], weights=codes((50, 4), np.int8, [1, 2], 0)),
            "2 scales for 4",
        ),
        (single("Lstm", [X, X, X], [Tensor()] * 4), "lacks its inputToForgetWeights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused_names_its_node(network, message):
    with pytest.raises(redpoll.Error, match=message) as caught:
        run(network)
    assert f"'{network.outputs()[0].inputs[0][0].name}'" in str(caught.value)


def test_a_circle():
    network = dense()
    network.layers[1].inputs = [(network.layers[2], 0)]
    with pytest.raises(redpoll.FormatError, match="depends on itself"):
        run(network)


def test_a_constant_that_is_too_short():
    short = tensor(constant(X), shape=(4, 50))
    with pytest.raises(redpoll.FormatError, match="layer 'c0': expected 800 bytes"):
        run(single("Abs", [short]))


def test_a_truncated_file():
    content = dense().serialise()
    for size in range(20, len(content) - 4, 7):
        with pytest.raises(redpoll.FormatError, match="truncated or damaged"):
            redpoll.InferenceSession(content[:size], "cpu")
