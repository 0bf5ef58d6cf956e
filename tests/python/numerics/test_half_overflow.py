"""With fp16, a number that no half can hold sends the session back to fp32."""

import logging

import numpy as np
import pytest

import real_models
import redpoll
from oracle import (
    FP16_TOLERANCE,
    assert_close,
    make_model,
    node,
    random_array,
    run_onnxruntime,
)

WEIGHTS = {"u": random_array(24, 24) / 5, "v": random_array(24, 24, seed=1) / 5}
# Each takes `h`, which may be too large for a half, and would hide that in a way of its own.
ENDINGS = {
    "nothing": [node("MatMul", "h v")],
    "relu": [node("Relu", "h", "r"), node("MatMul", "r v")],
    "clip": [node("MatMul", "h v", "g"), node("HardSigmoid", "g", alpha=1e-6)],
    "arg_max": [node("MatMul", "h v", "g"), node("ArgMax", "g", axis=1)],
    "comparison": [node("MatMul", "h v", "g"), node("Greater", "g x")],
    "choice": [node("MatMul", "h v", "g"), node("Less", "g x", "c"), node("Where", "c x h")],
}


def warnings_of(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def assert_like_onnxruntime(session, model, feeds, *tolerance):
    results = session.run(None, feeds), run_onnxruntime(model, feeds)
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, *tolerance)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_activation_that_overflows_gives_the_result_of_fp32(gpu_device, ending, caplog):
    nodes = [node("MatMul", "x u", "h"), *ENDINGS[ending]]
    model = make_model(nodes, {"x": (np.float32, ["n", 24])}, constants=WEIGHTS)
    session = redpoll.InferenceSession(model, gpu_device, "fp16")
    small = {"x": random_array(5, 24)}
    assert_like_onnxruntime(session, model, small, FP16_TOLERANCE)
    assert not warnings_of(caplog)

    large = {"x": random_array(7, 24) * 1e5}
    for feeds in (large, large, small):
        assert_like_onnxruntime(session, model, feeds, 1e-5)
    (warning,) = warnings_of(caplog)
    assert "goes on in fp32" in warning


def test_a_weight_that_overflows_gives_the_result_of_fp32(gpu_device):
    feeds, w = {"x": random_array(5, 24) * 1e-6}, WEIGHTS["u"] * 1e6
    model = make_model([node("MatMul", "x w", "h"), node("Sigmoid", "h")], feeds, None, {"w": w})
    assert_like_onnxruntime(redpoll.InferenceSession(model, gpu_device, "fp16"), model, feeds, 1e-5)


def test_a_mask_of_minus_infinity_is_no_overflow(gpu_device, caplog):
    feeds = {"x": random_array(24, 24)}
    mask = np.triu(np.full((24, 24), -np.inf, np.float32), 1)
    nodes = [node("MatMul", "x u", "s"), node("Add", "s m", "t"), node("Softmax", "t", "p")]
    model = make_model([*nodes, node("MatMul", "p v")], feeds, None, WEIGHTS | {"m": mask})
    session = redpoll.InferenceSession(model, gpu_device, "fp16")
    assert_like_onnxruntime(session, model, feeds, FP16_TOLERANCE)
    assert not warnings_of(caplog)


def test_a_segmenter_survives_an_input_in_the_wrong_range(models, require_device):
    path = models / "sinet_portrait_320.onnx"
    session = redpoll.InferenceSession(path, require_device("vulkan"), "fp16")
    (x,) = real_models.picture(real_models.FACE, 320, 320)(models)
    assert_like_onnxruntime(session, path, {session.get_inputs()[0].name: x})
