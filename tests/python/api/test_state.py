"""State that a session keeps from run to run."""

import pickle

import numpy as np
import pytest

import redpoll
from oracle import assert_close, make_model, node, parse_model, random_array
from redpoll import compute

# An index that is out of range fails the run after the next total has been computed.
COUNTER = parse_model(
    """
    counter (float[7] x, float[7] total, int64[1] at) => (float[7] next, float[1] y) {
        next = Add(total, x)
        y = Gather(next, at)
    }"""
)
X = np.arange(1, 8, dtype=np.float32)


def open_counter(device, **options):
    return redpoll.InferenceSession(COUNTER, device, states={"total": "next"}, **options)


def count(session, at=0):
    (y,) = session.run(None, {"x": X, "at": np.int64([at])})
    return y[0]


def past_model(past="batch, before, 3", present="batch, after, 3"):
    return parse_model(
        f"""
        grow (float[batch, tokens, 3] x, float[{past}] past)
        => (float[{present}] present, float y) {{
            present = Concat<axis = 1>(past, x)
            y = ReduceMean<keepdims = 0>(present)
        }}"""
    )


def test_state_starts_as_zeros_and_can_be_read_written_and_reset(device):
    session = open_counter(device)
    assert [port.name for port in session.get_inputs()] == ["x", "at"]
    assert [port.name for port in session.get_outputs()] == ["y"]
    assert [(port.name, port.shape) for port in session.get_states()] == [("total", [7])]
    assert not session.read_state("total").any()
    assert [count(session) for _ in range(5)] == [1, 2, 3, 4, 5]
    kept = session.read_state("total")
    session.write_state("total", -X)
    assert [count(session, 6), count(session, 6)] == [0, 7]
    np.testing.assert_array_equal(kept, 5 * X)
    session.reset()
    assert count(session) == 1
    session.profile({"x": X, "at": [0]})
    assert count(session) == 3


def test_a_paired_output_can_be_asked_for_too(device):
    session = open_counter(device, outputs=["next"])
    for step in 1, 2, 3:
        np.testing.assert_array_equal(session.run(None, {"x": X, "at": [0]})[0], step * X)


def test_a_run_that_fails_or_times_out_leaves_the_state(device):
    session = open_counter(device)
    for step in range(1, 6):
        assert count(session) == step
        with pytest.raises(redpoll.ArgumentError, match="out of range"):
            count(session, 7)
        session.timeout = 1e-9
        with pytest.raises(redpoll.TimedOutError):
            count(session)
        session.timeout = 0


def test_a_run_that_a_gpu_repeats_advances_the_state_once(gpu_device):
    nodes = [node("MatMul", "x w", "h"), node("MatMul", "h w"), node("Add", "s y", "next")]
    inputs = dict.fromkeys(["x", "s"], (np.float32, [8, 8]))
    model = make_model(nodes, inputs, ["next", "y"], {"w": np.eye(8, dtype=np.float32)})
    session = redpoll.InferenceSession(model, gpu_device, "fp16", states={"s": "next"})
    for value in 32, 2**20, 64:  # The second is too large for a half.
        session.run(None, {"x": np.full((8, 8), value, np.float32)})
    assert (session.read_state("s") == 96 + 2**20).all()


def test_a_past_starts_empty_and_grows(device):
    session = redpoll.InferenceSession(past_model(), device, states={"past": "present"})
    with pytest.raises(redpoll.ArgumentError, match="no value yet"):
        session.read_state("past")
    for batch in 2, 1:
        chunks = [random_array(batch, n, 3, seed=n) + 1 for n in (5, 1, 1, 2, 1, 60, 1)]
        for step, x in enumerate(chunks):
            past = np.concatenate(chunks[: step + 1], 1)
            assert_close(session.run(None, {"x": x})[0], np.asarray(past.mean()))
        np.testing.assert_array_equal(session.read_state("past"), past)
        session.reset()


@pytest.mark.parametrize("past", ["batch, tokens, 3", "1, ?, 3", "?, ?, 3"])
def test_a_shape_that_the_inputs_do_not_settle_must_be_written(past):
    model = past_model(past, "?, ?, 3")
    session = redpoll.InferenceSession(model, "cpu", states={"past": "present"})
    x = np.ones((1, 2, 3), np.float32)
    with pytest.raises(redpoll.ArgumentError, match="write the state"):
        session.run(None, {"x": x})
    session.write_state("past", np.zeros((1, 0, 3), np.float32))
    assert session.run(None, {"x": x})[0] == 1


def test_a_next_value_that_does_not_fit_its_input_fails_the_run():
    session = redpoll.InferenceSession(past_model("1, 2, 3"), "cpu", states={"past": "present"})
    with pytest.raises(redpoll.ArgumentError, match=r"'past'.*\[1, 2, 3\], got \[1, 3, 3\]"):
        session.run(None, {"x": np.ones((1, 1, 3), np.float32)})
    assert not session.read_state("past").any()


def test_state_may_decide_a_shape(device):
    model = parse_model(
        """
        m (float[N] x, int64[1] n) => (int64[1] next, float[?] y)
        <int64[1] zero = {0}, int64[1] one = {1}> {
            next = Add(n, one)
            y = Slice(x, zero, next)
        }"""
    )
    session = redpoll.InferenceSession(model, device, states={"n": "next"})
    for _ in range(2):
        assert [len(session.run(None, {"x": X})[0]) for _ in range(3)] == [1, 2, 3]
        session.reset()


def test_a_plan_with_state_may_span_stages_and_devices(gpu_device):
    """No GPU does arithmetic in float64, so the second stage reads `twice` on the CPU too."""
    model = parse_model(
        """
        m (float[300] x, double[300] s) => (double[300] next, float[?] y)
        <int64[1] zero = {0}> {
            twice = Add(x, x)
            end = ArgMax(twice)
            y = Slice(twice, zero, end)
            wide = Cast<to = 11>(twice)
            next = Add(s, wide)
        }"""
    )
    session = redpoll.InferenceSession(model, f"{gpu_device},cpu", states={"s": "next"})
    total = np.zeros(300)
    for seed in 1, 1, 2, 1, 2:
        x = random_array(300, seed=seed)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], 2 * x[: x.argmax()])
        total += 2 * x
    np.testing.assert_array_equal(session.read_state("s"), total)


def test_a_clone_starts_afresh_and_a_pickle_goes_on(device):
    session = open_counter(device)
    assert [count(session), count(session)] == [1, 2]
    clone, copy = session.clone(), pickle.loads(pickle.dumps(session))
    assert [count(clone), count(copy), count(copy), count(session)] == [1, 3, 4, 3]


def test_sessions_can_share_state(fast_device):
    first, second = open_counter(fast_device), open_counter("cpu")
    count(second)
    second.share_state(first)
    assert [count(first), count(second), count(first)] == [1, 2, 3]
    del first
    assert count(second) == 4
    with pytest.raises(redpoll.ArgumentError, match="no state of the same name"):
        second.share_state(redpoll.InferenceSession(COUNTER, "cpu"))


def test_state_can_be_written_from_a_device(gpu_device):
    session = open_counter(gpu_device)
    session.write_state("total", compute.Device(gpu_device).tensor(X))
    assert count(session, 2) == 6


def test_reset_restarts_seeded_random_numbers():
    model = parse_model("m (float[7] x) => (float[7] y) { y = RandomUniformLike<seed = 1.0>(x) }")
    session = redpoll.InferenceSession(model, "cpu")
    first = np.array([session.run(None, {"x": X})[0] for _ in range(3)])
    assert (first[0] != first[1]).all()
    session.reset()
    np.testing.assert_array_equal([session.run(None, {"x": X})[0] for _ in range(3)], first)


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"totl": "next"}, "did you mean 'total'"),
        ({"total": "nxt"}, "did you mean 'next'"),
        ({"at": "y"}, "'y' is float32, so it cannot feed 'at'"),
        (["total"], "expected a dict"),
    ],
)
def test_a_bad_pair_is_refused(states, message):
    with pytest.raises(redpoll.ArgumentError, match=message):
        redpoll.InferenceSession(COUNTER, "cpu", states=states)


def test_misuse_of_a_state_is_explained_and_changes_nothing():
    session = open_counter("cpu")
    count(session)
    for call, message in [
        (lambda: session.run(None, {"x": X, "at": [0], "total": X}), "write the state instead"),
        (lambda: session.run(["next"], {"x": X, "at": [0]}), r"read_state\('total'\)"),
        (lambda: session.read_state("totl"), "did you mean 'total'"),
        (lambda: session.write_state("total", X[:3]), r"expected the shape \[7\]"),
        (lambda: session.write_state("total", np.arange(7)), "expected the type float32"),
    ]:
        with pytest.raises(redpoll.ArgumentError, match=message):
            call()
    assert count(session) == 2
