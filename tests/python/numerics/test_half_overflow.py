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
    run_nodes,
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


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
class TestOverflow:
    @pytest.mark.parametrize(
        "pool",
        [node("GlobalAveragePool", "x"), node("AveragePool", "x", kernel_shape=[256, 256])],
        ids=lambda pool: pool.op_type,
    )
    def test_a_large_average_is_exact(self, pool, precision, device):
        feeds = {"x": np.full((1, 2, 256, 256), 2, np.float32)}
        np.testing.assert_array_equal(
            run_nodes(device, [pool], feeds, precision=precision).ravel(), [2, 2]
        )

    @pytest.mark.parametrize("is_fused", [True, False])
    def test_a_variance_does_not_overflow(self, is_fused, precision, device):
        signs = np.float32([1, -1] * 32).reshape(2, 32)
        nodes = [
            node("ReduceMean", "x", "mean", axes=[-1]),
            node("Sub", "x mean", "centred"),
            node("Mul", "centred centred", "squares"),
            node("ReduceMean", "squares", "variance", axes=[-1]),
            node("Sqrt", "variance", "deviation"),
            node("Div", "centred deviation"),
        ]
        nodes = [node("LayerNormalization", "x ones")] if is_fused else nodes
        actual = run_nodes(
            device,
            nodes,
            {"x": 300 * signs},
            {"ones": np.ones(32, np.float32)},
            precision=precision,
        )
        np.testing.assert_allclose(actual, signs, rtol=1e-3)

    def test_softmax_takes_a_large_mask(self, precision, device):
        feeds = {
            "x": np.float32([[3, 3, 9], [1, 1, 1]]),
            "mask": np.float32([[0, 0, -1e9], [-1e9] * 3]),
        }
        nodes = [node("Add", "x mask", "masked"), node("Softmax", "masked")]
        actual = run_nodes(device, nodes, feeds, precision=precision)
        np.testing.assert_allclose(actual, [[0.5, 0.5, 0], [1 / 3] * 3], rtol=1e-3)
