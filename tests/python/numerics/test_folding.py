"""Folding a constant into its neighbour may change rounding, and nothing else."""

import numpy as np
import pytest

import redpoll
from oracle import assert_close, make_model, node, random_array
from tflite_oracle import VALID, constant, options, quantised, single


def run(nodes, feeds, constants, device, **settings):
    """Constants are float32, unless they are arrays of bytes."""
    constants = {
        name: value if np.asarray(value).itemsize == 1 else np.float32(value)
        for name, value in constants.items()
    }
    model = make_model(nodes, feeds, constants=constants)
    return redpoll.InferenceSession(model, device, **settings).run(None, feeds)[0]


def whole_numbers(*shape, most=9):
    return np.random.default_rng(shape).integers(-most, most + 1, shape).astype(np.float32)


@pytest.mark.parametrize("step", [1, 2**-8, 2**-13])
def test_adding_a_constant_and_taking_it_away_rounds(device, step):
    # Each sum is one exact term, so that the constant causes the only rounding.
    x, w = np.float32([[1], [-2], [4], [0.5], [8]]), random_array(1, 19)
    c = np.float32(1.5 * 2**23 * step)
    nodes = [node("MatMul", "x w", "a"), node("Add", "a c", "b"), node("Sub", "b c")]
    y = run(nodes, {"x": x}, {"w": w, "c": c}, device)
    np.testing.assert_array_equal(y, x * w + c - c)


def test_a_huge_bias_rounds_the_sum_and_not_each_term(device):
    x, w = np.ones((5, 40), np.float32), 0.3 + random_array(40, 19) / 1000
    nodes = [node("MatMul", "x w", "a"), node("Add", "a c")]
    y = run(nodes, {"x": x}, {"w": w, "c": 1.5 * 2**23}, device)
    np.testing.assert_array_equal(y, np.full((5, 19), 1.5 * 2**23 + 12))


def test_the_mean_of_a_full_mask_is_one(device):
    nodes = [node("Conv", "x w", "a"), node("Div", "a n", "b"), node("GreaterOrEqual", "b one")]
    constants = {"w": np.ones((1, 1, 7, 7)), "n": 49, "one": 1}
    assert run(nodes, {"x": np.ones((1, 1, 32, 32), np.float32)}, constants, device).all()


@pytest.mark.parametrize(
    ("op", "function", "c"),
    [
        ("Div", np.divide, 3),
        ("Div", np.divide, np.arange(1, 20)),
        ("Mul", np.multiply, 0.1),
    ],
    ids=["a third", "a divisor for each channel", "a tenth"],
)
def test_a_floor_sees_the_whole_sum_scaled(device, op, function, c):
    x, w = whole_numbers(37, 21), whole_numbers(21, 19)
    nodes = [node("MatMul", "x w", "a"), node(op, "a c", "b"), node("Floor", "b")]
    y = run(nodes, {"x": x}, {"w": w, "c": c}, device)
    np.testing.assert_array_equal(y, np.floor(function(x @ w, np.float32(c))))


@pytest.mark.parametrize(
    ("precision", "x_size", "w_size", "scale"),
    [
        ("fp32", 1e-30, 1e20, 1e25),
        ("fp32", 1e30, 1e-20, 1e-30),
        ("fp16", 1e-2, 100, 1e4),
        ("fp16", 1e3, 0.01, 1e-6),
    ],
)
def test_an_extreme_scale_stays_off_the_weights(fast_device, precision, x_size, w_size, scale):
    x, w = x_size * abs(random_array(5, 21)), w_size * abs(random_array(21, 19))
    nodes = [node("MatMul", "x w", "a"), node("Mul", "a scale")]
    y = run(nodes, {"x": x}, {"w": w, "scale": scale}, fast_device, precision=precision)
    expected = x.astype(np.float64) @ w * np.float32(scale)
    np.testing.assert_allclose(y, expected, rtol=2e-3 if precision == "fp16" else 1e-5)


def batch_norm(x, device, gain, mean, variance):
    rows = {"gain": gain, "bias": 0, "mean": mean, "variance": variance}
    constants = {name: np.full(x.shape[1], value) for name, value in rows.items()}
    nodes = [node("BatchNormalization", ["x", *rows], epsilon=0.0)]
    return run(nodes, {"x": x}, constants, device)


def test_a_batch_norm_of_whole_numbers_is_whole(device):
    expected = whole_numbers(2, 3, 41, most=99)
    np.testing.assert_array_equal(batch_norm(expected * 41 + 5, device, 1, 5, 41**2), expected)


def test_a_batch_norm_keeps_the_digits_beside_a_large_mean(device):
    x = whole_numbers(2, 3, 41)
    y = batch_norm(x + 1e7, device, 0.7, 1e7, 2)
    np.testing.assert_allclose(y, x * 0.7 / np.sqrt(2), rtol=1e-6)


def test_a_spelled_out_norm_of_signs_is_whole(device):
    signs = np.sign(random_array(200, 16))
    x = signs * np.arange(1, 201, dtype=np.float32)[:, None]
    nodes = [
        node("Mul", "x x", "squares"),
        node("ReduceMean", "squares", "mean", axes=[1]),
        node("Sqrt", "mean", "root"),
        node("Div", "x root"),
    ]
    np.testing.assert_array_equal(run(nodes, {"x": x}, {}, device), signs)


def test_a_quantised_sum_between_two_codes_goes_to_the_even_one(device):
    x, w = np.arange(-128, 128).astype(np.int8)[:, None], np.arange(1, 14).astype(np.int8)[None]
    nodes = [
        node("DequantizeLinear", "x one zero", "real_x"),
        node("DequantizeLinear", "w one zero", "real_w"),
        node("MatMul", "real_x real_w", "sums"),
        node("QuantizeLinear", "sums step zero"),
    ]
    y = run(nodes, {"x": x}, {"w": w, "one": 1, "zero": np.int8(0), "step": 14}, device)
    np.testing.assert_array_equal(y, np.rint(x.astype(float) @ w / 14))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attend(feeds, factor, scoring, device):
    """Divides the queries and the keys by `factor`. `scoring` makes "logits" from "scores"."""
    nodes = [
        node("Div", "q factor", "queries"),
        node("Div", "k factor", "scaled"),
        node("Transpose", "scaled", "keys", perm=[0, 1, 3, 2]),
        node("MatMul", "queries keys", "scores"),
        scoring,
        node("Softmax", "logits", "weights"),
        node("MatMul", "weights v"),
    ]
    return run(nodes, feeds, {"factor": factor}, device)


@pytest.mark.parametrize(
    ("factor", "op", "function"), [(2.0**63, "Identity", np.positive), (11, "Ceil", np.ceil)]
)
def test_attention_scales_its_operands_where_the_order_shows(
    device, monkeypatch, factor, op, function
):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "attention")
    q, k = whole_numbers(2, 1, 2, 37, 8, most=2)
    feeds = {"q": q * factor, "k": k * factor, "v": random_array(1, 2, 37, 8)}
    y = attend(feeds, factor, node(op, "scores", "logits"), device)
    expected = softmax(function(q @ k.swapaxes(2, 3))) @ feeds["v"]
    np.testing.assert_allclose(y, expected, atol=1e-5)


def windows_of(x, axes):
    return np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), axes)


def test_weights_stored_as_bytes_do_not_count_as_whole_numbers():
    x, scales = random_array(1, 40, 40, 32), abs(random_array(32)) / 100
    w = quantised((32, 3, 3, 32), np.int8, scales, np.zeros(32, int))
    table = options("Conv2D", padding=VALID, strideW=1, strideH=1)
    model = single("CONV_2D", [x, constant(w), constant(np.zeros(32), np.float32)], table)
    session = redpoll.InferenceSession(model.serialise(), "cpu")
    feeds = {session.get_inputs()[0].name: x}
    expected = np.einsum("nhwcij,oijc->nhwo", windows_of(x, (1, 2)), w.array, optimize=True)
    assert_close(session.run(None, feeds)[0], np.float32(expected * scales))
    assert "winograd" in session.profile(feeds)[0].kernel


def sparse_filters(kind, channels):
    same = np.eye(channels)[:, :, None, None]
    blocks = np.kron(np.eye(2), np.ones((channels // 2,) * 2))[:, :, None, None]
    masks = {
        "shift": same * np.array([[0, 0, 1], [0, 0, 0], [0, 0, 0]]),
        "causal": np.array([[1, 1, 1], [1, 1, 0], [0, 0, 0]]),
        "block-diagonal": blocks,
    }
    return np.float32(random_array(channels, channels, 3, 3) * masks[kind])


@pytest.mark.parametrize("kind", ["shift", "causal", "block-diagonal"])
def test_a_weight_of_zero_keeps_its_input_out(fast_device, monkeypatch, kind):
    """Every window has a large value, so no tile's range looks wider than its windows' do."""
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "winograd_4")
    x, w = random_array(1, 32, 40, 40), sparse_filters(kind, 32)
    x[:, 0, ::3, ::3] = 1e7
    x[:, 31, 20, 20] = 1e7
    y = run([node("Conv", "x w")], {"x": x}, {"w": w}, fast_device)
    windows = windows_of(x, (2, 3))
    expected, sizes = (
        np.einsum("nchwij,ocij->nohw", f(windows), f(w), optimize=True) for f in (np.positive, abs)
    )
    assert (abs(y - expected) <= 1e-5 * sizes).all()
