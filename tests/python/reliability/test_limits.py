"""Limits on what a model may ask for, and ending a run early."""

import concurrent.futures
import ctypes
import logging
import subprocess
import time

import numpy as np
import onnx
import pytest

import redpoll
from oracle import assert_close, make_model, node, parse_model, random_array, run_onnxruntime

# It halves until the value is below a bound, which a bound of 0 never is.
HALVING = parse_model("""
g (float x, float bound) => (float y) {
    y = Loop("", "", x) <body = b (int64 i, bool on, float v) => (bool more, float next) {
        half = Constant<value = float {0.5}>()
        next = Mul(v, half)
        more = GreaterOrEqual(next, bound)
    }>
}""")
ENDLESS = {"x": np.float32(8), "bound": np.float32(0)}
BRIEF = {"x": np.float32(8), "bound": np.float32(1)}


def spread(op, count):
    """One number is spread over a square for `op`."""
    nodes = [node("Expand", "x shape", "a"), node(op, "a a")]
    return make_model(nodes, {"x": random_array(1)}, constants={"shape": np.array(count)})


def nested(depth):
    body = "y0 = Neg(x)"
    for level in range(depth):
        branch = f"t{level} () => (float y{level}) {{ {body} }}"
        other = f"e{level} () => (float z{level}) {{ z{level} = Identity(x) }}"
        body = f"y{level + 1} = If(c) <then_branch = {branch}, else_branch = {other}>"
    return parse_model(f"g (float x, bool c) => (float y{depth}) {{ {body} }}")


def test_a_timeout_ends_an_endless_loop_and_the_session_lives_on(device):
    session = redpoll.InferenceSession(HALVING, device, timeout=0.2, node_limit=2**60)
    with pytest.raises(redpoll.TimedOutError, match=r"timeout of 0\.2 s"):
        session.run(None, ENDLESS)
    session.timeout = 0
    assert session.run(None, BRIEF)[0] == 0.5


def test_another_thread_cancels_an_endless_loop():
    session = redpoll.InferenceSession(HALVING, "cpu", node_limit=2**60)
    assert not session.cancel()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        run = pool.submit(session.run, None, ENDLESS)
        while not session.cancel():
            time.sleep(0.01)
        with pytest.raises(redpoll.CancelledError):
            run.result()
    assert session.run(None, BRIEF)[0] == 0.5


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_timeout_ends_one_layer_that_would_take_minutes(device):
    x = random_array(1, 1, 1500, 1500)
    model = make_model([node("Conv", "x w")], {"x": x, "w": x[..., :750, :750]})
    session = redpoll.InferenceSession(model, device, threads=1, timeout=0.3)
    with pytest.raises(redpoll.TimedOutError, match="Conv"):
        session.run(None, {"x": x, "w": x[..., :750, :750]})


def test_a_timeout_ends_the_suppression_of_very_many_boxes():
    count = 400000
    boxes = np.arange(count, dtype=np.float32)[None, :, None] + np.float32([0, 0, 1, 1])
    feeds = {"boxes": boxes, "scores": random_array(1, 1, count)}
    suppression = node("NonMaxSuppression", "boxes scores most")
    model = make_model([suppression], feeds, constants={"most": [count]})
    with pytest.raises(redpoll.TimedOutError):
        redpoll.InferenceSession(model, "cpu", timeout=0.5).run(None, feeds)


@pytest.mark.parametrize("timeout", [-1, float("nan"), float("inf"), "soon"])
def test_a_timeout_must_be_seconds(timeout):
    with pytest.raises(redpoll.ArgumentError, match="timeout"):
        redpoll.InferenceSession(HALVING, "cpu", timeout=timeout)


def test_the_node_limit_counts_the_file_and_the_trips_of_a_loop():
    with pytest.raises(redpoll.LimitError, match="4 nodes, and the node limit is 3"):
        redpoll.InferenceSession(HALVING, "cpu", node_limit=3)
    session = redpoll.InferenceSession(HALVING, "cpu", node_limit=100)
    assert session.run(None, BRIEF)[0] == 0.5
    with pytest.raises(redpoll.LimitError, match="node limit of 100"):
        session.run(None, ENDLESS)


def test_the_nesting_limit_can_be_lowered_and_is_exact():
    feeds = {"x": np.float32(3), "c": np.True_}
    assert redpoll.InferenceSession(nested(5), "cpu", nesting_limit=5).run(None, feeds)[0] == -3
    with pytest.raises(redpoll.LimitError, match="nesting limit of 4"):
        redpoll.InferenceSession(nested(5), "cpu", nesting_limit=4)


def test_the_nesting_limit_can_be_raised():
    calls = "".join(
        f'<domain: "l", opset_import: ["l": 1]> F{i} (p) => (q) {{ q = l.F{i + 1}(p) }}'
        for i in range(99)
    )
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17, "l": 1]>
        g (float x) => (float y) {{ y = l.F0(x) }} {calls}
        <domain: "l", opset_import: ["": 17]> F99 (p) => (q) {{ q = Neg(p) }}
    """).SerializeToString()
    with pytest.raises(redpoll.LimitError, match="nesting limit of 48"):
        redpoll.InferenceSession(model, "cpu")
    session = redpoll.InferenceSession(model, "cpu", nesting_limit=100)
    assert session.run(None, {"x": np.float32(3)})[0] == -3


@pytest.mark.parametrize(("op", "name"), [("MatMul", "node 'y'"), ("Add", "output 'y'")])
def test_more_memory_than_the_machine_has_is_refused_by_name(device, op, name):
    session = redpoll.InferenceSession(spread(op, [1 << 22, 1 << 22]), device)
    with pytest.raises(redpoll.LimitError, match=f"{name}.*memory limit"):
        session.run(None, {"x": random_array(1)})


def test_the_memory_limit_counts_tensors_that_live_together(fast_device):
    """Each tensor of the larger input is within the limit, and so is the result."""
    nodes = [node("Softmax", "x", f"s{i}", axis=i % 2) for i in range(2)]
    nodes += [node("Softmax", f"s{i}", f"s{i + 2}", axis=0) for i in range(6)]
    nodes += [node("Sum", [f"s{i}" for i in range(8)], "t"), node("ReduceMax", "t")]
    model = make_model(nodes, {"x": (np.float32, ["n", 1024])})
    session = redpoll.InferenceSession(model, fast_device, memory_limit=16 << 20)
    with pytest.raises(redpoll.LimitError, match=f"memory limit is {16 << 20}"):
        session.run(None, {"x": random_array(1024, 1024)})
    feeds = {"x": random_array(37, 1024)}
    assert_close(session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0])


def test_the_memory_limit_counts_what_plans_hold_and_drops_them_to_make_room(fast_device):
    """Each plan keeps a table of over 4 MB, so eight would pass the limit."""
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "length"),
        node("Mul", "length many", "count"),
        node("Range", "zero count one", "ramp"),
        node("Gather", "ramp x"),
    ]
    constants = {"zero": np.int64(0), "one": np.int64(1), "many": np.int64(5000)}
    model = make_model(nodes, {"x": (np.int64, ["n"])}, constants=constants)
    session = redpoll.InferenceSession(model, fast_device, memory_limit=24 << 20)
    heap = []
    for length in range(100, 116):
        x = np.arange(length) * 4999
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)
        heap.append(heap_bytes())
    if fast_device == "cpu":
        assert max(heap) - heap[0] < 20 << 20


def heap_bytes():
    class Info(ctypes.Structure):
        _fields_ = tuple((f"field_{i}", ctypes.c_size_t) for i in range(10))

    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = Info
    info = mallinfo()
    return info.field_4 + info.field_7  # The bytes in mapped blocks, and in the others.


def test_the_memory_limit_counts_the_model_in_each_run():
    size = 1 << 20
    model = make_model(
        [node("Add", "x w")], {"x": random_array(1)}, constants={"w": random_array(size)}
    )
    session = redpoll.InferenceSession(bytearray(model), "reference", memory_limit=6 * size)
    with pytest.raises(redpoll.LimitError, match=r"beside 4\d{6} in use"):
        session.run(None, {"x": random_array(1)})


def test_the_memory_limit_holds_while_loading():
    model = make_model(
        [node("Add", "x w")], {"x": random_array(1)}, constants={"w": random_array(1 << 18)}
    )
    with pytest.raises(redpoll.LimitError, match="memory limit is 500000"):
        redpoll.InferenceSession(bytearray(model), "cpu", memory_limit=500000)


@pytest.mark.parametrize("limit", [-1, 1.5, "1G"])
def test_a_limit_must_be_a_count(limit):
    with pytest.raises(redpoll.ArgumentError, match="memory_limit"):
        redpoll.InferenceSession(HALVING, "cpu", memory_limit=limit)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--timeout=0.1", "timeout of 0.1 s"),
        ("--node-limit=50", "node limit of 50"),
    ],
)
def test_the_tool_takes_limits(build, tmp_path, flag, message):
    (tmp_path / "loop.onnx").write_bytes(HALVING)
    words = [build / "redpoll", "run", tmp_path / "loop.onnx", "-dcpu", "-ix=8", "-ibound=0", flag]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and message in result.stderr


def test_the_tool_takes_a_memory_limit(build, tmp_path):
    (tmp_path / "large.onnx").write_bytes(spread("Add", [1000, 1000]))
    words = [build / "redpoll", "run", tmp_path / "large.onnx", "-dcpu", "-ix=8"]
    subprocess.run(words, capture_output=True, check=True)
    result = subprocess.run([*words, "--memory-limit=1.5M"], capture_output=True, text=True)
    assert result.returncode == 1 and "memory limit is 1572864" in result.stderr


def test_a_clone_runs_on_its_own():
    model = make_model(
        [node("MatMul", "x w")], {"x": (np.float32, ["n", 9])}, constants={"w": random_array(9, 7)}
    )
    session = redpoll.InferenceSession(model, "cpu", timeout=600)
    clone = session.clone()
    feeds = {"x": random_array(3, 9)}
    session.run(None, feeds)
    del session
    assert clone.timeout == 600
    assert_close(clone.run(None, feeds)[0], run_onnxruntime(model, feeds)[0])


def test_fallback_is_warned_of_once(gpu_device, caplog):
    model = make_model([node("Sqrt", "x")], {"x": (np.float64, ["n"])})
    session = redpoll.InferenceSession(model, f"{gpu_device},cpu")
    with caplog.at_level(logging.WARNING, "redpoll"):
        for count in 3, 4, 5:
            assert (session.run(None, {"x": np.full(count, 4.0)})[0] == 2).all()
    (warning,) = caplog.messages
    assert "fall back" in warning and "float64" in warning
