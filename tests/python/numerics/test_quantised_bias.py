"""A bias near the limit of int32, as quantisers give a nearly dead channel, must not wrap a sum."""

import numpy as np
import pytest

import redpoll
import tflite_oracle as tflite
from oracle import make_model, node

TOP = 2**31 - 1
CHANNELS = 34  # Enough for the CPU's Winograd.
WINDOWS = {"conv": (3, 3), "depthwise": (3, 3), "pointwise": (1, 1), "volume": (1, 1, 1)}


def layer(kind, is_at_limit):
    """Inputs, weights and biases that all push one way, and their sums in int64, channels first.

    The even channels have the large biases. They are at the limit, or else as near to it as leaves
    room for any sum. The odd channels are ordinary ones.
    """
    rng = np.random.default_rng(1)
    window = WINDOWS.get(kind, ())
    x = rng.integers(100, 256, (2, CHANNELS, *(size + 5 for size in window)))
    w = rng.integers(60, 128, (CHANNELS, 1 if kind == "depthwise" else CHANNELS, *window))
    signs = np.resize([1, 1, -1, -1], CHANNELS)
    w = (w.T * signs).T
    large = TOP - (7 if is_at_limit else w[0].size * 255 * 255)
    bias = np.where(np.arange(CHANNELS) % 2, rng.integers(-999, 999, CHANNELS), large * signs)

    axes = tuple(range(2, x.ndim))
    windows = np.lib.stride_tricks.sliding_window_view(x - 3, window, axes)
    windows = windows.reshape(*windows.shape[: x.ndim], -1)
    taps = w.reshape(CHANNELS, w.shape[1], -1)
    if kind == "depthwise":
        sums = np.einsum("nc...t,ct->n...c", windows, taps[:, 0])
    else:
        sums = np.einsum("nc...t,oct->n...o", windows, taps)
    sums = sums + bias
    assert (np.abs(sums).max() > TOP) == is_at_limit
    # Every channel's results are near 100 steps.
    factors = (100 / np.abs(sums).reshape(-1, CHANNELS).max(0)).astype(np.float32)
    return x.astype(np.uint8), w.astype(np.int8), bias.astype(np.int32), factors, sums


def onnx_nodes(form, kind):
    attributes = (
        {"transB": 1} if kind == "dense" else {"group": CHANNELS * (kind == "depthwise") or 1}
    )
    if form in ("operator", "fed bias"):
        if kind == "dense":
            names = "x one xz w ws wz b one yz"
            return [node("QGemm", names, domain="com.microsoft", **attributes)]
        return [node("QLinearConv", "x one xz w ws wz one yz b", **attributes)]
    nodes = [
        node("DequantizeLinear", "x one xz", "X"),
        node("DequantizeLinear", "w ws", "W", axis=0),
        node("DequantizeLinear", "b ws", "B", axis=0),
        node("Gemm" if kind == "dense" else "Conv", "X W B", "real", **attributes),
    ]
    return nodes if form == "float output" else [*nodes, node("QuantizeLinear", "real one yz")]


@pytest.mark.parametrize("is_at_limit", [True, False])
@pytest.mark.parametrize(
    ("form", "kind"),
    [(form, kind) for form in ("qdq", "operator") for kind in ("conv", "depthwise", "dense")]
    + [("float output", "pointwise"), ("fed bias", "pointwise"), ("operator", "volume")],
)
@pytest.mark.gpu_sample(10)
def test_onnx(form, kind, is_at_limit, device):
    x, w, bias, factors, sums = layer(kind, is_at_limit)
    constants = {"one": np.float32(1), "xz": np.uint8(3), "yz": np.int8(0), "w": w, "ws": factors}
    constants |= {"wz": np.zeros(CHANNELS, np.int8)}
    feeds = {"x": x}
    (feeds if form == "fed bias" else constants)["b"] = bias
    model = make_model(onnx_nodes(form, kind), feeds, constants=constants)
    (y,) = redpoll.InferenceSession(model, device).run(None, feeds)
    error = np.abs(np.moveaxis(y, 1, -1) - sums * factors.astype(np.float64)).max()
    assert error < (1e-4 if form == "float output" else 0.5001)


def run_tflite(kind, x, w, bias, factors, device):
    """Returns Redpoll's result and LiteRT's."""
    x = tflite.Operand(np.moveaxis(x ^ 128, 1, -1).view(np.int8).copy(), "input", 1.0, 3 - 128)
    w, axis = (
        (np.moveaxis(w, (0, 1), (3, 0)), 3) if kind == "depthwise" else (np.moveaxis(w, 1, -1), 0)
    )
    w = tflite.Operand(w, "constant", factors, 0, axis)
    bias = tflite.Operand(bias, "constant", factors)
    strides = {"strideW": 1, "strideH": 1, "padding": tflite.VALID}
    case = {
        "conv": ("CONV_2D", [x, w, bias], tflite.options("Conv2D", **strides)),
        "depthwise": (
            "DEPTHWISE_CONV_2D",
            [x, w, bias],
            tflite.options("DepthwiseConv2D", depthMultiplier=1, **strides),
        ),
        "dense": ("FULLY_CONNECTED", [x, w, bias], tflite.options("FullyConnected")),
        "pointwise": (
            "TRANSPOSE_CONV",
            [tflite.integers(*x.array.shape), w, x, bias],
            tflite.options("TransposeConv", **strides),
        ),
    }[kind]
    graph = tflite.single(*case, [tflite.output(np.int8, 1.0, 5)])
    (y,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
    return y.astype(int) - 5, tflite.run_litert(graph.serialise(), graph.feeds)[0].astype(int) - 5


TFLITE_KINDS = ["conv", "depthwise", "dense", "pointwise"]


@pytest.mark.parametrize("is_at_limit", [True, False])
@pytest.mark.parametrize("kind", TFLITE_KINDS)
@pytest.mark.gpu_sample(6)
def test_tflite(kind, is_at_limit, device):
    x, w, bias, factors, sums = layer(kind, is_at_limit)
    y, litert = run_tflite(kind, x, w, bias, factors, device)
    assert np.abs(y - sums * factors.astype(np.float64)).max() < 0.501
    fits = np.abs(sums) <= TOP  # LiteRT itself wraps beyond that.
    np.testing.assert_array_equal(y[fits], litert[fits])


@pytest.mark.parametrize("kind", TFLITE_KINDS)
@pytest.mark.parametrize("is_at_limit", [True, False])
@pytest.mark.gpu_sample(6)
def test_other_channels_round_their_ties_as_in_litert(kind, is_at_limit, device):
    """Small sums and simple factors give many ties, of both signs."""
    x, w, bias, _, _ = layer(kind, is_at_limit)
    x = x % 7
    w = w % 3 - 1
    bias[1::2] %= 5
    factors = np.full(CHANNELS, 2**-25, np.float32)
    factors[1::2] = np.resize([0.25, 0.375, 1.5 if is_at_limit else 0.25], CHANNELS // 2)
    y, litert = run_tflite(kind, x, w, bias, factors, device)
    np.testing.assert_array_equal(y[..., 1::2], litert[..., 1::2])


@pytest.mark.parametrize("kind", TFLITE_KINDS)
@pytest.mark.gpu_sample(8)
def test_a_factor_above_one_saturates_a_large_bias(kind, device):
    x, w, bias, _, _ = layer(kind, False)
    signs = np.sign(w.reshape(CHANNELS, -1)[:, 0])
    bias = signs.astype(np.int32) * (3 << 28)
    y, _ = run_tflite(kind, x, w, bias, np.full(CHANNELS, 3, np.float32), device)
    assert (y + 5 == np.where(signs > 0, 127, -128)).all()
