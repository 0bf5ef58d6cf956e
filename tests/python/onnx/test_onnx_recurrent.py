"""RNN, GRU and LSTM: as one node, and as loops."""

import logging

import numpy as np
import onnx
import pytest

import oracle
import redpoll

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5


def layer(op, units, batch=1, direction="forward", given="", weights_vary=False, **attributes):
    """Returns a model, and a function from a count of steps to its feeds.

    `given` names the optional inputs, of "b lengths h c p".
    """
    count = 2 if direction == "bidirectional" else 1
    width = GATES[op] * units
    shapes = {"w": (width, FEATURES), "r": (width, units), "b": (2 * width,), "p": (3 * units,)}
    present = {"x", "w", "r", *given.split()}
    weights = {
        name: oracle.random_array(count, *shape) / np.float32(np.sqrt(units + 1))
        for name, shape in shapes.items()
        if name in present
    }

    def feeds(steps):
        values = {
            "x": oracle.random_array(steps, batch, FEATURES),
            "lengths": np.int32([max(steps - 3 * row, 1) for row in range(batch)][::-1]),
            "h": oracle.random_array(count, batch, units, seed=1),
            "c": oracle.random_array(count, batch, units, seed=2),
        }
        values = {name: value for name, value in values.items() if name in present}
        return values | (weights if weights_vary else {})

    names = ["x", "w", "r", "b", "lengths", "h", "c", "p"][: 8 if op == "LSTM" else 6]
    node = oracle.node(
        op,
        [name if name in present else "" for name in names],
        "y last memory" if op == "LSTM" else "y last",
        name="layer",
        hidden_size=units,
        direction=direction,
        **attributes,
    )
    inputs = feeds(1) | {"x": (np.float32, ["steps", batch, FEATURES])}
    return oracle.make_model([node], inputs, constants={} if weights_vary else weights), feeds


def check(model, feeds, device, tolerance=oracle.FP32_TOLERANCE, **options):
    """Returns the layers."""
    session = oracle.assert_matches_onnxruntime(model, feeds, device, tolerance, **options)
    return session.profile(feeds)


def count_fused(layers):
    return sum(layer.primitive == "recurrent" for layer in layers)


USUAL = [
    ("LSTM", 37, 3, "bidirectional", "b lengths h c", {}),
    ("LSTM", 1, 1, "reverse", "", {}),
    ("GRU", 19, 5, "bidirectional", "b lengths h", {"linear_before_reset": 1}),
    ("GRU", 33, 2, "reverse", "b lengths h", {}),
    ("RNN", 9, 4, "bidirectional", "b h", {}),
    ("LSTM", 37, 3, "bidirectional", "b lengths h c p", {"clip": 0.9}),
]


@pytest.mark.parametrize(("op", "units", "batch", "direction", "given", "attributes"), USUAL)
def test_a_usual_cell_is_one_node(device, op, units, batch, direction, given, attributes):
    model, feeds = layer(op, units, batch, direction, given, **attributes)
    for steps in (2, 23):
        assert count_fused(check(model, feeds(steps), device)) == 1


@pytest.mark.parametrize(
    ("op", "given", "attributes"),
    [
        ("LSTM", "b c p", {}),
        ("LSTM", "b h", {"clip": 0.4}),
        ("GRU", "b h", {"clip": 0.4}),
        ("GRU", "b h", {"clip": 0.4, "linear_before_reset": 1}),
        ("RNN", "b", {"clip": 0.4}),
    ],
)
def test_peepholes_and_a_clip_are_part_of_the_node(op, given, attributes):
    model, feeds = layer(op, 11, 2, "bidirectional", given, **attributes)
    assert count_fused(check(model, feeds(9), "cpu")) == 1


UNUSUAL = [
    ("LSTM", "b lengths h c p", {"input_forget": 1}),
    ("LSTM", "b h p", {"clip": 0.4, "weights_vary": True}),
    ("LSTM", "b", {"input_forget": 1}),
    ("LSTM", "c", {"activations": ["Sigmoid", "Softsign", "Relu"] * 2}),
    ("GRU", "b lengths", {"activations": ["Sigmoid", "Relu"] * 2, "linear_before_reset": 1}),
    ("GRU", "b h", {"weights_vary": True}),
    ("RNN", "b lengths h", {"activations": ["Relu", "Tanh"]}),
]


def check_loop(device, op, given, attributes):
    model, feeds = layer(op, 7, 3, "bidirectional", given, **attributes)
    shorter, longer = (check(model, feeds(steps), device) for steps in (71, 150))
    assert len(shorter) == len(longer)
    assert not count_fused(longer)
    assert {layer.node for layer in longer} <= {"layer", None}
    assert {layer.device.partition(":")[0] for layer in longer} == {device}


@pytest.mark.parametrize("case", UNUSUAL)
def test_any_other_cell_is_a_loop_of_one_size(case):
    check_loop("cpu", *case)


def test_a_gpu_runs_a_layer_as_a_loop(gpu_device):
    check_loop(gpu_device, *UNUSUAL[0])


def test_the_reference_runs_a_layer_as_a_loop():
    model, feeds = layer("LSTM", 3, 2, "bidirectional", "b lengths h c p", input_forget=1)
    assert not count_fused(check(model, feeds(9), "reference"))


AS_NODE_AND_AS_LOOP = [{}, {"input_forget": 1}]


@pytest.mark.parametrize("attributes", AS_NODE_AND_AS_LOOP)
def test_the_batch_may_come_first(attributes):
    """ONNX Runtime lacks this layout, so it is given the other."""
    model, feeds = layer("LSTM", 6, 2, "bidirectional", "b lengths h c p", **attributes)
    values = feeds(2) | {"x": oracle.random_array(11, 2, FEATURES), "lengths": np.int32([7, 11])}
    y, last, memory = oracle.run_onnxruntime(model, values)
    node_model = onnx.load_from_string(model)
    node_model.graph.node[0].attribute.append(onnx.helper.make_attribute("layout", 1))
    for port in (node_model.graph.input[0], *node_model.graph.output):
        port.type.tensor_type.ClearField("shape")
    swapped = {name: x.swapaxes(0, 1) if x.ndim == 3 else x for name, x in values.items()}
    results = redpoll.InferenceSession(node_model.SerializeToString(), "cpu").run(None, swapped)
    expected = y.transpose(2, 0, 1, 3), last.swapaxes(0, 1), memory.swapaxes(0, 1)
    for actual, wanted in zip(results, expected, strict=True):
        oracle.assert_close(actual, wanted)


@pytest.mark.parametrize("attributes", AS_NODE_AND_AS_LOOP)
def test_no_steps_leave_the_state_as_it_was(device, attributes):
    model, feeds = layer("LSTM", 4, 2, "bidirectional", "lengths h c", **attributes)
    session = redpoll.InferenceSession(model, device)
    for steps in (0, 6):
        values = feeds(steps) | {"lengths": np.int32([0, 0])}
        y, last, memory = session.run(None, values)
        np.testing.assert_array_equal(y, np.zeros((steps, 2, 2, 4)))
        np.testing.assert_array_equal(last, values["h"])
        np.testing.assert_array_equal(memory, values["c"])


def test_what_lies_past_a_length_is_not_read(device):
    model, feeds = layer("LSTM", 20, 2, "bidirectional", "b lengths h c")
    values = feeds(8)
    expected = oracle.run_onnxruntime(model, values)
    values["x"][values["lengths"][0] :, 0] = np.nan
    results = redpoll.InferenceSession(model, device).run(None, values)
    for actual, wanted in zip(results, expected, strict=True):
        oracle.assert_close(actual, wanted)


def test_a_length_past_the_input_is_an_error(device):
    model, feeds = layer("GRU", 4, 2, given="lengths")
    with pytest.raises(redpoll.ArgumentError, match=r"node 'layer' \(GRU\).*\b9\b"):
        redpoll.InferenceSession(model, device).run(None, feeds(8) | {"lengths": np.int32([8, 9])})


@pytest.mark.parametrize("algorithm", ["recurrent_whole", "recurrent_stepwise"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_both_gpu_algorithms(gpu_device, monkeypatch, algorithm, precision, tolerance):
    """The steps are too many for one dispatch."""
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", algorithm)
    model, feeds = layer("LSTM", 21, 2, "bidirectional", "b lengths h c")
    steps = 1500 if algorithm == "recurrent_whole" else 40
    layers = check(model, feeds(steps), gpu_device, tolerance, precision=precision)
    assert algorithm in {layer.kernel for layer in layers}


@pytest.mark.parametrize(("op", "units"), [("LSTM", 130), ("LSTM", 600), ("GRU", 512)])
def test_a_wide_layer_fits_a_raspberry_pi(require_device, op, units):
    model, feeds = layer(op, units, given="b h")
    assert count_fused(check(model, feeds(3), require_device("vulkan"), device_profile="rpi4")) == 1


def test_a_new_length_runs_while_its_steps_are_recorded(gpu_device, monkeypatch, caplog):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "recurrent_stepwise")
    caplog.set_level(logging.DEBUG, "redpoll")
    model, feeds = layer("LSTM", 21, 1, "bidirectional", "b h")
    session = redpoll.InferenceSession(model, gpu_device)
    for steps, is_streamed in (280, False), (300, True), (300, False), (289, True), (280, False):
        caplog.clear()
        values = feeds(steps)
        results = session.run(None, values), oracle.run_onnxruntime(model, values)
        for actual, expected in zip(*results, strict=True):
            oracle.assert_close(actual, expected)
        assert ("in pieces" in caplog.text) == is_streamed


@pytest.mark.parametrize(("op", "batch"), [("LSTM", 1), ("GRU", 1), ("LSTM", 9)])
def test_threads_share_a_layer(op, batch):
    model, feeds = layer(op, 250, batch, given="b lengths h")
    assert count_fused(check(model, feeds(12), "cpu", threads=3)) == 1


def test_a_long_sequence_takes_the_same_plan_and_memory_in_proportion():
    model, feeds = layer("LSTM", 8, 1, "bidirectional", "b")
    short = check(model, feeds(10), "cpu")
    steps = 200_000
    data = steps * 4 * (FEATURES + 2 * 8 * GATES["LSTM"] + 2 * 8)
    assert len(check(model, feeds(steps), "cpu", memory_limit=2 * data)) == len(short)


def test_a_sequence_too_large_for_a_binding_runs_in_stretches():
    model, feeds = layer("LSTM", 8, 500, "bidirectional", "b lengths h c")
    assert count_fused(check(model, feeds(1100), "cpu")) == 2


@pytest.mark.parametrize("attributes", AS_NODE_AND_AS_LOOP)
def test_a_timeout_ends_a_long_layer(device, attributes):
    """A GPU may beat the first limit. The last leaves a step less time than a barrier takes."""
    model, feeds = layer("LSTM", 512, **attributes)
    session = redpoll.InferenceSession(model, device)
    session.run(None, feeds(5))

    def run_in_less_and_less_time():
        for seconds in (0.2, 0.02, 0.002):
            session.timeout = seconds
            session.run(None, feeds(12_000))

    with pytest.raises(redpoll.TimedOutError):
        run_in_less_and_less_time()
