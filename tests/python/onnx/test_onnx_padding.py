"""Padding, alone and under the windows of convolutions and pools."""

import numpy as np
import pytest

from oracle import assert_matches_onnxruntime, make_model, node, random_array, run_nodes

PAD = node("Pad", "x pads", "padded")
PADS = {"pads": np.array([0, 0, 1, 2, 0, 0, 3, 0])}
RAMP = np.arange(-30, 30, dtype=np.float32).reshape(1, 3, 4, 5)


def test_pads_go_to_their_sides(device):
    expected = np.pad(RAMP, [(0, 0), (0, 0), (1, 3), (2, 0)])
    np.testing.assert_array_equal(run_nodes(device, [PAD], {"x": RAMP}, PADS), expected)


@pytest.mark.parametrize(
    "reader",
    [
        node("Conv", "padded w", strides=[2, 1]),
        node("Conv", "padded w", pads=[0, 1, 1, 0]),
        node("MaxPool", "padded", kernel_shape=[3, 2]),
        node("AveragePool", "padded", kernel_shape=[3, 2]),
        node("AveragePool", "padded", kernel_shape=[3, 2], pads=[1, 1, 1, 1]),
        node("AveragePool", "padded", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    ],
    ids=lambda reader: reader.op_type,
)
def test_pads_keep_their_sides_before_a_window(reader, device):
    model = make_model([PAD, reader], {"x": RAMP}, constants=PADS | {"w": random_array(2, 3, 3, 2)})
    assert_matches_onnxruntime(model, {"x": RAMP}, device)


@pytest.mark.parametrize("counts_padding", [0, 1])
def test_a_window_does_not_start_in_the_padding(counts_padding, device):
    pool = node(
        "AveragePool",
        "x",
        kernel_shape=[2, 2],
        strides=[2, 2],
        pads=[1, 1, 1, 1],
        ceil_mode=1,
        count_include_pad=counts_padding,
    )
    share = np.float32([0.5 if counts_padding else 1, 1, 1])
    actual = run_nodes(device, [pool], {"x": np.ones((1, 1, 5, 5), np.float32)}, opset=19)
    np.testing.assert_array_equal(actual[0, 0], np.outer(share, share))


def test_a_transposed_conv_takes_uneven_padding(device):
    conv = node("ConvTranspose", "x w", strides=[2], pads=[1, 2])
    actual = run_nodes(
        device, [conv], {"x": np.float32([[[1, 2, 3]]])}, {"w": np.float32([[[1, 1, 1]]])}
    )
    np.testing.assert_array_equal(actual, [[[1, 3, 2, 5]]])
