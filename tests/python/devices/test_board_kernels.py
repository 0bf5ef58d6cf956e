"""The conv and matmul kernels that a board gets, run under its profile."""

import numpy as np
import pytest

import redpoll
from oracle import assert_close, make_model, node, random_array, run_onnxruntime

BOARDS = ["rpi4", "rpi5", "mali-g52", "mali-g610-opencl", "adreno-650"]


def open_as(board, model, device="vulkan", **options):
    return redpoll.InferenceSession(model, device, device_profile=board, **options)


def kernels_of(session, feeds):
    return [layer.kernel for layer in session.profile(feeds)]


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("forced", ["tiled", "direct", "sliding", "fft"])
def test_a_kernel_that_cannot_fit_is_not_offered(require_device, monkeypatch, board, forced):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", forced)
    feeds = {"x": random_array(1, 4, 20, 20)}
    model = make_model([node("Conv", "x w")], feeds, constants={"w": random_array(8, 4, 5, 5)})
    device = require_device("opencl" if board.endswith("opencl") else "vulkan")
    kernels = kernels_of(open_as(board, model, device, preview=True), feeds)
    assert any(kernel.startswith("compact_") for kernel in kernels), kernels


@pytest.mark.parametrize(
    ("channels", "window"), [(8, (3, 3)), (8, (2, 7)), (8, (1, 5)), (6, (3, 2))]
)
def test_depthwise_takes_its_window_in_blocks(require_device, monkeypatch, channels, window):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "depthwise")
    feeds = {"x": random_array(2, channels, 9, 17)}
    conv = node("Conv", "x w", group=channels, pads=[1, 2, 0, 1], strides=[1, 2], dilations=[2, 2])
    model = make_model([conv], feeds, constants={"w": random_array(channels, 1, *window)})
    session = open_as("rpi5", model, require_device("vulkan"))
    assert_close(session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0])
    assert "depthwise_1" in kernels_of(session, feeds)


@pytest.mark.parametrize("depth", [4096, 4099, 70000])
def test_quantised_sums_are_exact_far_beyond_a_floats_whole_numbers(require_device, depth):
    random = np.random.default_rng(0)
    x = random.integers(250, 256, (5, depth)).astype(np.uint8)
    w = random.integers(0, 6, (depth, 9)).astype(np.uint8)
    w[:, 1::2] = random.integers(0, 256, (depth, 4))
    constants = {"w": w, "x_zero": np.array(0, np.uint8), "w_zero": np.array(255, np.uint8)}
    model = make_model([node("MatMulInteger", "x w x_zero w_zero")], {"x": x}, constants=constants)
    session = open_as("mali-g610", model, require_device("vulkan"))
    expected = (x.astype(np.int64) @ (w.astype(np.int64) - 255)).astype(np.int32)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], expected)
    assert any(kernel.startswith("compact_") for kernel in kernels_of(session, {"x": x}))


def multiply_in_halves(device, x, w):
    """The first node makes the product's input a tensor of halves."""
    nodes = [node("Abs", "x", "a"), node("MatMul", "a w", "s"), node("Relu", "s")]
    model = make_model(nodes, {"x": x}, constants={"w": w})
    return open_as("mali-g610", model, device, precision="fp16").run(None, {"x": x})[0]


def test_a_long_sum_of_halves_keeps_its_precision(require_device):
    x, w = random_array(64, 8200), np.abs(random_array(8200, 64))
    result = multiply_in_halves(require_device("vulkan"), x, w)
    np.testing.assert_allclose(result, np.abs(x).astype(np.float64) @ w, rtol=2e-3)


def test_an_activation_cannot_hide_an_overflow_of_halves(require_device):
    """Each sum is 150, but passes through -90,000 on the way."""
    x, w = np.full((4, 8), 300, np.float32), np.zeros((8, 8), np.float32)
    w[:3] = np.array([[-300], [300], [0.5]])
    np.testing.assert_allclose(multiply_in_halves(require_device("vulkan"), x, w), 150)
