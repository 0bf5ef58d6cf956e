"""A mean is exact where its sum and quotient are, and a constant row normalises to the bias."""

import numpy as np
import pytest

import redpoll
import tflite_oracle as tflite
from oracle import make_model, node, random_array

LEVELS = np.array([1, 3, -7, 255, 0.375, 1000, 21, 49, 0], np.float32)


def run(device, nodes, x, constants=None, opset=17):
    model = make_model(nodes, {"x": x}, None, constants, opset)
    return redpoll.InferenceSession(model, device).run(None, {"x": x})[0]


def flat_image(height, width, levels=LEVELS):
    return np.tile(levels[:, None, None], (1, 1, height, width))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("AveragePool", {"kernel_shape": [11, 11], "pads": [10] * 4}),
        ("AveragePool", {"kernel_shape": [1, 41], "count_include_pad": 1}),
        ("GlobalAveragePool", {}),
        ("ReduceMean", {"axes": [3]}),
    ],
)
def test_mean_of_a_flat_image(op, attributes, device):
    y = run(device, [node(op, "x", **attributes)], flat_image(11, 47))
    np.testing.assert_array_equal(y, flat_image(*y.shape[2:]))


def test_mean_of_many_tensors(device):
    np.testing.assert_array_equal(run(device, [node("Mean", ["x"] * 41)], LEVELS), LEVELS)


def test_tflite_means(device):
    x = flat_image(11, 11).transpose(0, 2, 3, 1).copy()
    window = {"filterHeight": 11, "filterWidth": 11, "strideH": 1, "strideW": 1}
    for graph in (
        tflite.single("AVERAGE_POOL_2D", [x], tflite.options("Pool2D", **window)),
        tflite.single("MEAN", [x, tflite.integers(1, 2)]),
    ):
        (y,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
        np.testing.assert_array_equal(y, np.broadcast_to(LEVELS, y.shape))


CONSTANTS = np.array([0.1, -9.7, 1234.567, 1e-30, 7.7e18, -3e38, 1 / 3, 0, 5e7], np.float32)

SPELLED_OUT = [
    node("ReduceMean", "x", "mean", axes=[-1]),
    node("Sub", "x mean", "centred"),
    node("Pow", "centred two", "squares"),
    node("ReduceMean", "squares", "variance", axes=[-1]),
    node("Add", "variance epsilon", "padded"),
    node("Sqrt", "padded", "deviation"),
    node("Div", "centred deviation", "plain"),
    node("Mul", "plain scale", "scaled"),
    node("Add", "scaled bias"),
]


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize("length", [7, 768, 5001])
@pytest.mark.parametrize(
    "nodes", [[node("LayerNormalization", "x scale bias", epsilon=1e-12)], SPELLED_OUT]
)
def test_layer_norm_of_constant_rows(nodes, length, device):
    bias = random_array(length)
    constants = {"scale": bias + 2, "bias": bias, "two": np.float32(2)}
    constants["epsilon"] = np.float32(1e-12)
    y = run(device, nodes, np.repeat(CONSTANTS[:, None], length, 1), constants)
    np.testing.assert_array_equal(y, np.broadcast_to(bias, y.shape))


@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("InstanceNormalization", "t scale bias", {"epsilon": 1e-12}),
        ("GroupNormalization", "t scale bias", {"epsilon": 1e-12, "num_groups": 9}),
        ("MeanVarianceNormalization", "t", {}),
    ],
)
def test_norms_of_flat_images(op, inputs, attributes, is_channels_last, device):
    bias = random_array(9) * ("bias" in inputs)
    order = [0, 2, 3, 1] if is_channels_last else [0, 1, 2, 3]
    nodes = [node("Transpose", "x", "t", perm=np.argsort(order)), node(op, inputs, **attributes)]
    x = flat_image(51, 47, CONSTANTS).transpose(order).copy()
    y = run(device, nodes, x, {"scale": bias + 2, "bias": bias}, opset=21)
    np.testing.assert_array_equal(y, flat_image(51, 47, bias))
