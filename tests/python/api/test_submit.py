"""Runs that are submitted, and the futures of their outputs."""

import concurrent.futures
import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import redpoll
from oracle import parse_model
from redpoll import compute

# The host decides the length of `found` from the data, so the plan has two stages.
FINDER = parse_model(
    """
    finder (float[n] x) => (float[n] twice, int64[1, m] found) {
        twice = Add(x, x)
        limit = Constant<value = float {1.99}>()
        is_high = Greater(twice, limit)
        found = NonZero(is_high)
    }"""
)
# An index that is out of range fails the run after the next total has been computed.
COUNTER = parse_model(
    """
    counter (float[7] x, float[7] total, int64[1] at) => (float[7] next, float[1] y) {
        next = Add(total, x)
        y = Gather(next, at)
    }"""
)
SQUARE = parse_model("square (float[n] x) => (float[n] y) { y = Mul(x, x) }")
STAGED = 20001  # This many floats are copied outside the run.


def test_futures_give_each_runs_own_outputs(fast_device):
    session = redpoll.InferenceSession(FINDER, fast_device)
    inputs = np.random.default_rng(0).random((6, STAGED), np.float32)
    futures = [session.submit(["found", "twice"], {"x": x}, copy=False) for x in inputs]
    assert all(isinstance(future, concurrent.futures.Future) for future in futures)
    del session
    for x, future in zip(inputs, futures, strict=True):
        found, twice = future.result(60)
        np.testing.assert_array_equal(twice, x + x)
        np.testing.assert_array_equal(found, np.nonzero(x + x > np.float32(1.99)))


def test_a_run_that_fails_leaves_the_state_to_the_next(fast_device):
    session = redpoll.InferenceSession(COUNTER, fast_device, states={"total": "next"})
    futures = [session.submit(None, {"x": [1] * 7, "at": [at]}) for at in (0, 1, 99, 2)]
    assert session.run(None, {"x": [1] * 7, "at": [0]}) == [4]
    assert isinstance(futures.pop(2).exception(60), redpoll.ArgumentError)
    assert [future.result(60) for future in futures] == [[1], [2], [3]]


def test_arrays_are_copied_or_else_kept_alive():
    session, gate = redpoll.InferenceSession(SQUARE, "cpu"), compute.Event()
    x = np.full(STAGED, 2, np.float32)
    copied = session.submit(None, {"x": x}, after=gate)
    lent = session.submit(None, {"x": x}, copy=False)
    converted = session.submit(None, {"x": np.full(2 * STAGED, 4, np.float32)[::2]}, copy=False)
    x[:] = 3
    del x
    gc.collect()
    litter = [np.zeros(STAGED, np.float32) for _ in range(4)]
    assert not copied.done()
    gate.signal()
    assert [set(future.result(60)[0]) for future in (copied, lent, converted)] == [{4}, {9}, {16}]
    assert not np.any(litter)


def test_failures_have_the_classes_of_a_blocking_runs():
    session, gate = redpoll.InferenceSession(SQUARE, "cpu"), compute.Event()
    with pytest.raises(redpoll.ArgumentError, match="input 'x'"):
        session.submit(None, {})
    with pytest.raises(redpoll.ArgumentError, match="no output 'z'"):
        session.submit(["z"], {"x": [1]})

    future = session.submit(None, {"x": [1]}, after=[gate])
    assert not future.cancel()
    assert session.cancel()
    assert isinstance(future.exception(60), redpoll.CancelledError)
    session.timeout = 1e-12
    assert isinstance(session.submit(None, {"x": [1]}).exception(60), redpoll.TimedOutError)
    session.timeout = 0
    assert session.submit(None, {"x": [3]}).result(60) == [9]


def test_sessions_that_share_threads_start_them_once():
    feeds = {"x": np.ones(1 << 20, np.float32)}
    sessions = [
        redpoll.InferenceSession(SQUARE, "cpu", threads=5, share_threads=True) for _ in "ab"
    ]
    before = set(os.listdir("/proc/self/task"))
    for session in sessions:
        assert session.run(None, feeds)[0].all()
    assert len(set(os.listdir("/proc/self/task")) - before) == 4


def test_a_program_may_exit_with_runs_in_flight_and_memory_lent(tmp_path, require_device):
    require_device("vulkan")
    (tmp_path / "square.onnx").write_bytes(SQUARE)
    script = f"""
import numpy, redpoll
session = redpoll.InferenceSession("{tmp_path}/square.onnx", "vulkan")
gate = redpoll.compute.Event()
x = redpoll.compute.Device("vulkan").from_dlpack(numpy.ones({STAGED}, numpy.float32))
futures = [session.submit(None, {{"x": x}}, after=after) for after in ((), (), gate)]
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_the_child_of_a_fork_submits_with_threads_of_its_own(tmp_path):
    (tmp_path / "square.onnx").write_bytes(SQUARE)
    script = f"""
import os, redpoll
session = redpoll.InferenceSession("{tmp_path}/square.onnx", "cpu", share_threads=True)
assert session.submit(None, {{"x": [2]}}).result(60) == [4]
if os.fork() == 0:
    os._exit(int(session.submit(None, {{"x": [3]}}).result(60) != [9]))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
