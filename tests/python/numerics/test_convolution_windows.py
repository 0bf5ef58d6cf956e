"""An input reaches only the outputs whose windows hold it, even through Winograd and FFT."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import redpoll
import redpoll.compute
from oracle import make_model, node, random_array

FLOAT_MAX = np.finfo(np.float32).max
# The algorithm, the input's shape, the window's side and the groups.
LAYERS = {
    "cpu": [("winograd", (2, 35, 29, 31), 3, 1), ("winograd", (1, 64, 9, 10), 3, 1)],
    "vulkan": [("winograd_4", (2, 10, 13, 15), 3, 2), ("fft_16", (1, 3, 23, 26), 5, 1)],
    "opencl": [("winograd_2", (1, 7, 13, 15), 3, 1), ("fft_16", (1, 4, 21, 19), 7, 4)],
}


def convolve(x, w):
    """A padded convolution in float64."""
    reach, groups = w.shape[-1] // 2, x.shape[1] // w.shape[1]
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (reach, reach), (reach, reach)])
    windows = sliding_window_view(padded, w.shape[2:], (2, 3))
    pairs = zip(np.split(windows, groups, 1), np.split(w.astype(np.float64), groups), strict=True)
    with np.errstate(invalid="ignore"):
        return np.concatenate([np.einsum("nchwyx,ocyx->nohw", *pair) for pair in pairs], 1)


def assert_right_within_each_window(actual, x, w):
    expected, size = convolve(x, w), convolve(np.abs(x), np.abs(w))
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    assert (np.abs(actual[finite] - expected[finite]) <= 2e-5 * size[finite]).all()


def with_one(value):
    def spoil(x):
        x[-1, 1, 4, 5] = value

    return spoil


def with_a_block_times(factor):
    def spoil(x):
        x[-1, :, 1:9, 2:10] *= factor

    return spoil


def with_tiny_numbers_around_zeros(x):
    x *= 1e-28
    x[-1, :, 1:9, 2:10] = 0


HOSTILE = {
    "a huge pixel": with_one(1e9),
    "no data": with_one(-FLOAT_MAX),
    "a NaN": with_one(np.nan),
    "an infinity": with_one(np.inf),
    "a hole of zeros": with_a_block_times(0),
    "a faint patch": with_a_block_times(1e-6),
    "squares that underflow": with_tiny_numbers_around_zeros,
}


@pytest.fixture(params=[0, 1])
def layer(request, fast_device, monkeypatch):
    """An input, weights, and the model's nodes, for a layer that takes a transform."""
    algorithm, shape, side, groups = LAYERS[fast_device][request.param]
    if fast_device != "cpu":
        monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", algorithm)
    filters = 44 if fast_device == "cpu" else 2 * shape[1]
    w = random_array(filters, shape[1] // groups, side, side) / 8
    conv = node("Conv", "x w", pads=[side // 2] * 4, group=groups)
    return algorithm, random_array(*shape), w, conv


def kernels_of(session, feeds):
    return [layer.kernel for layer in session.profile(feeds) if layer.primitive == "conv"]


def test_hostile_numbers_stay_in_their_windows(fast_device, layer):
    algorithm, plain, w, conv = layer
    model = make_model([conv], {"x": plain}, constants={"w": w})
    for name, spoil in HOSTILE.items():
        session = redpoll.InferenceSession(model, fast_device)
        for _ in range(2):
            assert kernels_of(session, {"x": plain})[0].startswith(algorithm), name
        hostile = plain.copy()
        spoil(hostile)
        for x in (hostile, plain, hostile):
            assert_right_within_each_window(session.run(None, {"x": x})[0], x, w)


def test_an_input_of_zeros_keeps_the_transform(fast_device, layer):
    algorithm, plain, w, conv = layer
    model = make_model([conv], {"x": plain}, constants={"w": w})
    session = redpoll.InferenceSession(model, fast_device)
    assert not session.run(None, {"x": 0 * plain})[0].any()
    assert kernels_of(session, {"x": plain})[0].startswith(algorithm)


def test_whole_numbers_give_whole_numbers(fast_device, layer):
    _, plain, w, conv = layer
    x, w = np.rint(40 * plain), np.rint(24 * w)
    nodes = [conv, node("Cast", "y", "z", to=6)]
    session = redpoll.InferenceSession(make_model(nodes, {"x": x}, constants={"w": w}), fast_device)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], convolve(x, w))


def test_direct_tiles_get_the_bias_the_residual_and_the_activation():
    x, w, bias = random_array(1, 40, 23, 25), random_array(40, 40, 3, 3) / 8, random_array(40)
    nodes = [node("Conv", "x w b", "c", pads=[1] * 4), node("Add", "c x", "s"), node("Tanh", "s")]
    model = make_model(nodes, {"x": x}, constants={"w": w, "b": bias})
    session = redpoll.InferenceSession(model, "cpu", threads=2)
    x[0, 3, 11, 11] = 1e9
    assert kernels_of(session, {"x": x})[0].startswith("winograd")
    expected = np.tanh(convolve(x, w) + bias[:, None, None] + x)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, atol=2e-4)


def test_a_repeated_run_reads_the_input_that_its_output_replaces(gpu_device, monkeypatch):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "winograd_4")
    x, w = random_array(1, 8, 9, 11), random_array(8, 8, 3, 3) / 8
    model = make_model([node("Conv", "x w", pads=[1] * 4)], {"x": x}, constants={"w": w})
    x[0, 0, 4, 4] = 1e9
    tensor = redpoll.compute.Device(gpu_device).tensor(x)
    redpoll.InferenceSession(model, gpu_device).run_into({"y": tensor}, {"x": tensor})
    assert_right_within_each_window(tensor.numpy(), x, w)


@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (4, 2), (5, 6), (7, 3)])
def test_hostile_numbers_stay_in_their_windows_along_a_line(taps, dilation):
    plain, w = random_array(2, 67, 700), random_array(61, 67, taps) / 8
    conv = node("Conv", "x w", dilations=[dilation])
    session = redpoll.InferenceSession(make_model([conv], {"x": plain}, constants={"w": w}), "cpu")
    assert kernels_of(session, {"x": plain}) == ["winograd_line"]

    def direct(x, filters):
        windows = sliding_window_view(x.astype(np.float64), (taps - 1) * dilation + 1, 2)
        with np.errstate(invalid="ignore"):
            return np.einsum("ncxt,oct->nox", windows[..., ::dilation], filters, optimize=True)

    x = plain.copy()
    x[0, 1, [50, 151, 252, 353]] = 1e9, -FLOAT_MAX / 4, np.nan, np.inf
    x[1, :, 30:90] = 0
    x[1, :, 201:260] *= 1e-6
    x[1, :, 400:] *= 1e-28
    x[1, :, 503:560] = 0
    actual, expected, size = session.run(None, {"x": x})[0], direct(x, w), direct(abs(x), abs(w))
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(actual), finite)
    assert (abs(actual[finite] - expected[finite]) <= 2e-5 * size[finite]).all()
