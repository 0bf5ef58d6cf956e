"""A model from a stranger gets a quick refusal, and reaches nothing that is not its own."""

import numpy as np
import pytest
from onnx import helper

import damaged_models
import redpoll
from oracle import make_model, node, random_array, run_onnxruntime

CASES = damaged_models.ONNX | damaged_models.TFLITE


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_model_is_refused(name):
    model, message = CASES[name]
    with pytest.raises(redpoll.Error, match=message):
        session = redpoll.InferenceSession(model, "cpu", node_limit=1000, memory_limit=2**26)
        session.run(None, {x.name: np.ones(x.shape, x.dtype) for x in session.get_inputs()})


def test_there_is_a_limit_on_ports():
    ports = [helper.make_tensor_value_info(str(i), 1, []) for i in range(2**14 + 1)]
    model = helper.make_model(helper.make_graph([], "g", ports, ports[:1]))
    with pytest.raises(redpoll.LimitError, match="16385 inputs and 1 outputs"):
        redpoll.InferenceSession(model.SerializeToString(), "cpu")


X = random_array(3, 4)
INDEXED = {
    "Gather": (lambda i: [0, i], None),
    "GatherElements": (lambda i: [[0, i]], None),
    "GatherND": (lambda i: [[0, 1], [i, 0]], None),
    "ScatterElements": (lambda i: [[0, i]], random_array(1, 2)),
    "ScatterND": (lambda i: [[0, 1], [i, 0]], random_array(2)),
}


@pytest.mark.parametrize("op", INDEXED)
@pytest.mark.parametrize("host", ["reference", "cpu"])
def test_an_index_out_of_range_fails_the_run(op, host):
    """2**62 rows of four, and 2**32 in 32 bits, would wrap around to row 0."""
    indices, updates = INDEXED[op]
    constants = {} if updates is None else {"updates": updates}
    feeds = {"x": X, "i": np.int64(indices(2))}
    model = make_model([node(op, [*feeds, *constants])], feeds, constants=constants)
    session = redpoll.InferenceSession(model, host)
    (expected,) = run_onnxruntime(model, feeds)
    for index in (3, -4, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63)):
        with pytest.raises(redpoll.ArgumentError, match=rf"'y' \({op}\).*out of range"):
            session.run(None, {"x": X, "i": np.int64(indices(index))})
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)


def test_a_name_cannot_command_the_terminal():
    model = make_model([node("Reshape", "x s", name="\x1b[2J\n\x9b")], {"x": X}, None, {"s": [5]})
    with pytest.raises(redpoll.Error) as caught:
        redpoll.InferenceSession(model, "cpu").run(None, {"x": X})
    assert r"node '\x1b[2J\x0a\xc2\x9b' (Reshape)" in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        f'y = AveragePool<kernel_shape = {[2**20] * 2}, auto_pad = "SAME_UPPER">(x)',
        damaged_models.ones("w", 1, 1, 2**20, 2**20, value="double[1] {1}")
        + 'y = Conv<auto_pad = "SAME_UPPER">(x, w)',
    ],
    ids=["pool", "conv"],
)
def test_a_timeout_ends_one_enormous_window(body):
    model = damaged_models.onnx_model(body, "double[1, 1, 2, 2] x")
    session = redpoll.InferenceSession(model, "cpu", timeout=0.05)
    with pytest.raises(redpoll.Error, match="timeout"):
        session.run(None, {"x": np.ones((1, 1, 2, 2))})


def test_a_billion_steps_of_an_empty_batch_take_no_time():
    (result,) = redpoll.InferenceSession(
        damaged_models.lstm_of_empty_steps(), "cpu", timeout=60
    ).run(None, {})
    assert result.shape == (2**30, 0, 1)
