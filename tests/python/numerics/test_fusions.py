"""Attention and squeeze-and-excite as exporters spell them, which a GPU runs as one launch each."""

import numpy as np
import pytest

import redpoll
from oracle import assert_close, assert_matches_onnxruntime, make_model, node, random_array

BATCH, HEADS, TIME, WIDTH = 2, 3, 37, 8


@pytest.fixture(autouse=True)
def force_attention(monkeypatch):
    """The cost model knows that a software GPU gains nothing by it."""
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "attention")


def primitives_of(session, feeds):
    return [layer.primitive for layer in session.profile(feeds)]


def attention(masking, mask):
    """`masking` makes "masked" from "scores". Returns the model and its feeds."""
    feeds = {name: random_array(BATCH, TIME, HEADS, WIDTH, seed=ord(name)) for name in "qkv"}
    nodes = [
        node("Transpose", "q", "queries", perm=[0, 2, 1, 3]),
        node("Transpose", "k", "keys", perm=[0, 2, 3, 1]),
        node("Transpose", "v", "values", perm=[0, 2, 1, 3]),
        node("Mul", "queries scale", "scaled"),
        node("MatMul", "scaled keys", "scores"),
        masking,
        node("Softmax", "masked", "unguarded"),
        node("IsNaN", "unguarded", "is_blind"),
        node("Where", "is_blind zero unguarded", "weights"),
        node("MatMul", "weights values", "heads"),
        node("Transpose", "heads", perm=[0, 2, 1, 3]),
    ]
    numbers = {"scale": WIDTH**-0.5, "zero": 0, "hidden": -np.inf}
    feeds["mask"] = mask
    return make_model(nodes, feeds, constants={k: np.float32(v) for k, v in numbers.items()}), feeds


def test_a_query_may_see_only_late_keys_or_none(fast_device):
    sees = np.triu(np.ones((TIME, TIME), bool), 1)
    model, feeds = attention(node("Where", "mask scores hidden", "masked"), sees)
    session = assert_matches_onnxruntime(model, feeds, fast_device)
    assert primitives_of(session, feeds) == ["attention"]


def test_a_mask_of_minus_1e9_does_not_overflow_halves(gpu_device):
    mask = np.where(random_array(BATCH, 1, 1, TIME) > 0, 0, -1e9).astype(np.float32)
    model, feeds = attention(node("Add", "scores mask", "masked"), mask)
    session = assert_matches_onnxruntime(model, feeds, gpu_device, 2e-3, precision="fp16")
    assert primitives_of(session, feeds) == ["attention"]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 2e-3)])
def test_squeeze_and_excite(gpu_device, precision, tolerance):
    feeds = {"x": random_array(2, 3, 5, 24)}
    constants = {
        "narrow": random_array(6, 24, 1, 1),
        "wide": random_array(24, 6, 1, 1),
        "bias": random_array(24),
    }
    nodes = [
        node("Transpose", "x", "image", perm=[0, 3, 1, 2]),
        node("GlobalAveragePool", "image", "means"),
        node("Conv", "means narrow", "squeezed"),
        node("Relu", "squeezed", "hidden"),
        node("Conv", "hidden wide bias", "excited"),
        node("HardSigmoid", "excited", "gates"),
        node("Mul", "image gates", "gated"),
        node("Transpose", "gated", perm=[0, 2, 3, 1]),
    ]
    model = make_model(nodes, feeds, constants=constants)
    session = assert_matches_onnxruntime(model, feeds, gpu_device, tolerance, precision=precision)
    assert primitives_of(session, feeds) == ["reduce", "excite"]


def test_gradients_pass_through_attention(gpu_device):
    model, feeds = attention(node("Add", "scores mask", "masked"), random_array(TIME, TIME))
    grads = {"y": random_array(BATCH, TIME, HEADS, WIDTH)}
    actual, expected = (
        redpoll.InferenceSession(model, device).gradients(feeds, grads, ["v"])["v"]
        for device in (gpu_device, "reference")
    )
    assert_close(actual, expected)
