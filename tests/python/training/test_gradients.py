"""Gradients against central differences of the forward pass, in float64.

bench/training.py compares them with PyTorch's too.
"""

import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import redpoll
from oracle import assert_close, make_model, node, random_array
from random_graph import RandomGraph
from tflite_oracle import constant, options, single

TOLERANCE = 1e-4


def widened(array):
    return array.astype(np.float64) if array.dtype == np.float32 else array


def loss_in_float64(content, feeds, seeds, names):
    """Returns the loss as a function of changes to the named inputs and weights."""
    model = onnx.load_from_string(content)
    graph = model.graph
    values = {name: widened(value) for name, value in feeds.items()}
    for tensor in list(graph.initializer):
        value = widened(numpy_helper.to_array(tensor))
        if tensor.name in names:
            values[tensor.name] = value
            graph.initializer.remove(tensor)
            graph.input.append(
                onnx.helper.make_tensor_value_info(tensor.name, onnx.TensorProto.DOUBLE, None)
            )
        else:
            tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
    for port in (*graph.input, *graph.output):
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            port.type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    session = redpoll.InferenceSession(model.SerializeToString(), "reference")

    def loss(name, change):
        results = session.run(list(seeds), values | {name: np.asarray(values[name] + change)})
        return sum(
            (result * seed).sum() for result, seed in zip(results, seeds.values(), strict=True)
        )

    return loss


def assert_gradients_are_right(model, feeds, device, wrt=None):
    session = redpoll.InferenceSession(model, device)
    results = redpoll.InferenceSession(model, "reference").run(None, feeds)
    seeds = {
        port.name: random_array(*y.shape, seed=7)
        for port, y in zip(session.get_outputs(), results, strict=True)
    }
    wrt = wrt or [
        port.name
        for port in session.get_inputs() + session.get_weights()
        if port.dtype == "float32"
    ]
    loss = loss_in_float64(model, feeds, seeds, wrt)
    gradients = session.gradients(feeds, seeds, wrt)
    assert list(gradients) == wrt

    # Along a random direction, an error of a given norm shows with about that size.
    step = 1e-7
    floor = 1e-2 * max(np.linalg.norm(gradient) for gradient in gradients.values())
    for name, gradient in gradients.items():
        for seed in range(2):
            direction = random_array(*gradient.shape, seed=seed, dtype=np.float64)
            expected = (loss(name, step * direction) - loss(name, -step * direction)) / (2 * step)
            error = abs((gradient * direction).sum() - expected)
            assert error <= TOLERANCE * max(np.linalg.norm(gradient), floor, 1e-2), name


@pytest.mark.parametrize("seed", range(int(os.environ.get("REDPOLL_RANDOM_GRAPHS", "6"))))
@pytest.mark.gpu_sample(12)
def test_a_random_graph(seed, fast_device):
    graph = RandomGraph(seed)
    assert_gradients_are_right(graph.model(), graph.feeds, fast_device)


X = random_array(2, 4, 6, 5)
POSITIVE = np.abs(X) + 0.5
ROW = random_array(5, seed=1)
INDICES = np.random.default_rng(0).integers(-6, 6, (2, 4, 3, 5))
DISTINCT = np.argsort(X, axis=2)[:, :, :3]


def case(op, *inputs, opset=20, outputs="y", **attributes):
    """Float arrays are the model's inputs. Anything else is a constant."""
    named = {f"x{i}": value for i, value in enumerate(inputs) if value is not None}
    feeds = {
        n: v for n, v in named.items() if getattr(v, "dtype", None) == np.float32 and np.ndim(v)
    }
    names = [f"x{i}" * (value is not None) for i, value in enumerate(inputs)]
    constants = {name: value for name, value in named.items() if name not in feeds}
    model = make_model([node(op, names, outputs, **attributes)], feeds, ["y"], constants, opset)
    return pytest.param(model, feeds, id=op)


CASES = [
    *[
        case(op, X)
        for op in ("Abs", "Atan", "Cos", "Exp", "Gelu", "HardSwish", "Mish", "Sin", "Softplus")
    ],
    *[case(op, POSITIVE) for op in ("Log", "Sqrt", "Reciprocal")],
    case("Div", ROW, POSITIVE),
    case("Pow", POSITIVE, ROW),
    case("Min", X, ROW),
    case("Mod", X, ROW, fmod=1),
    case("Clip", X, np.float32(-0.5), np.float32(1)),
    case("Where", INDICES[0, 0, 0] > 0, X, ROW),
    case("ReduceProd", X * (np.arange(5) != 2).astype(np.float32), [3]),
    case("ReduceL2", X, [1, 3]),
    case("CumSum", X, 2, reverse=1),
    case("TopK", X, [2], outputs="y i", axis=2),
    case("Gather", X, INDICES[0, :2], axis=2),
    case("GatherElements", X, INDICES, axis=2),
    case("ScatterElements", X, DISTINCT, POSITIVE[:, :, :3].copy(), axis=2),
    case("ScatterElements", X, INDICES, POSITIVE[:, :, :3].copy(), axis=2, reduction="add"),
    case("Pad", X, [0, 0, 1, 2, 0, 0, 2, -1], ROW[:1].copy()),
    case("LayerNormalization", X, ROW, ROW[::-1].copy()),
    case("RMSNormalization", X, ROW, opset=23),
    case("InstanceNormalization", X, ROW[:4].copy(), ROW[1:].copy()),
    case(
        "BatchNormalization",
        X,
        *[POSITIVE[0, :, i, 0].copy() for i in range(4)],
        outputs="y m v",
        training_mode=1,
    ),
    case("LRN", X, size=3, alpha=0.5),
    case("Gemm", X[0, 0], X[1, 0], ROW, transA=1, alpha=0.5),
    case("MatMul", X, random_array(4, 5, 3)),
    case("Conv", X, random_array(4, 1, 3, 3), group=4, strides=[2, 1], pads=[1, 1, 1, 1]),
    case("MaxPool", X, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1),
    case("AveragePool", X, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1),
    case("Resize", X, None, None, [2, 4, 9, 3], mode="cubic"),
    case("GridSample", X, np.tanh(random_array(2, 3, 3, 2))),
    case("LSTM", X[0], random_array(1, 12, 5), random_array(1, 12, 3), hidden_size=3),
]


@pytest.mark.parametrize(("model", "feeds"), CASES)
@pytest.mark.gpu_sample(16)
def test_an_operator(model, feeds, fast_device):
    assert_gradients_are_right(model, feeds, fast_device, list(feeds))


# Zero is where the pieces of these functions meet, and exp() overflows in a piece that is not used.
EDGES = np.array([0, 0, 0, -0.25, 0.25, -100, 100], np.float32)


@pytest.mark.parametrize(
    ("model", "feeds"),
    [case(op, EDGES) for op in ("Asinh", "Celu", "Elu", "Gelu", "Mish", "Softplus", "Softsign")],
)
def test_a_smooth_function_that_is_made_of_pieces(model, feeds):
    assert_gradients_are_right(model, feeds, "cpu")


def test_a_row_of_zeros_can_be_normalised():
    feeds = {"x": X[0, 0] * (np.arange(6) != 2)[:, None].astype(np.float32)}
    nodes = [
        node("ReduceL2", "x", "length", axes=[1]),
        node("Max", "length least", "divisor"),
        node("Div", "x divisor"),
    ]
    model = make_model(nodes, feeds, constants={"least": np.float32(0.5)})
    assert_gradients_are_right(model, feeds, "cpu", ["x"])


@pytest.mark.gpu_sample(4)
def test_rows_that_no_window_reaches_get_zeros(device):
    feeds = {"x": random_array(1, 2, 32, 32)}
    conv = node("Conv", "x w", strides=[3, 3], pads=[1, 1, 1, 1])
    model = make_model([conv], feeds, constants={"w": random_array(3, 2, 5, 5)})
    gradient = redpoll.InferenceSession(model, device).gradients(
        feeds, {"y": random_array(1, 3, 10, 10)}, ["x"]
    )["x"]
    assert not gradient[..., -1].any()
    assert not gradient[..., -1, :].any()
    assert gradient[..., :-1, :-1].all()
    assert_gradients_are_right(model, feeds, device)


def test_a_tflite_model_has_gradients():
    x, w, seed = random_array(3, 4), random_array(2, 4), random_array(3, 2)
    graph = single("FULLY_CONNECTED", [x, constant(w), None], options("FullyConnected"))
    gradients = redpoll.InferenceSession(graph.serialise(), "cpu").gradients(
        graph.feeds, {"t2": seed}, ["t0", "t1"]
    )
    assert_close(gradients["t0"], seed @ w)
    assert_close(gradients["t1"], seed.T @ x)


@pytest.mark.parametrize(
    ("blocker", "message"),
    [
        (
            node("QuantizeLinear", "x scale", "q"),
            r"node 'q' \(QuantizeLinear\): it has no gradient",
        ),
        (node("ArgMax", "x", "q"), r"node 'q' \(ArgMax\): it has no gradient"),
    ],
)
def test_an_operator_with_no_gradient_is_named(blocker, message):
    nodes = [blocker, node("Cast", "q", "real", to=1), node("Add", "real x")]
    session = redpoll.InferenceSession(
        make_model(nodes, {"x": ROW}, constants={"scale": np.float32(0.1)}), "cpu"
    )
    with pytest.raises(redpoll.UnsupportedError, match=message):
        session.gradients({"x": ROW}, {"y": ROW}, ["x"])


@pytest.mark.parametrize(
    ("seeds", "wrt", "message"),
    [
        ({"y": ROW}, ["z"], "no input or float weight 'z'"),
        ({"z": ROW}, ["x"], "no output 'z'"),
        ({"y": ROW[:3]}, ["x"], "expected the shape 5, got 3"),
        ({"y": ROW}, ["x", "x"], "named twice"),
        ({}, ["x"], "at least one output"),
    ],
)
def test_a_bad_request_is_explained(seeds, wrt, message):
    session = redpoll.InferenceSession(make_model([node("Relu", "x")], {"x": ROW}), "cpu")
    with pytest.raises(redpoll.ArgumentError, match=message):
        session.gradients({"x": ROW}, seeds, wrt)
