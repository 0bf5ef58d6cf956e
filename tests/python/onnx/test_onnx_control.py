"""Branches, loops, functions and sequences."""

import numpy as np
import pytest

import oracle
import redpoll


def check(model, all_feeds, device="cpu"):
    """One session serves all the feeds, so a stale plan would show."""
    session = redpoll.InferenceSession(model, device)
    for feeds in all_feeds * 2:
        results = session.run(None, feeds), oracle.run_onnxruntime(model, feeds)
        for actual, expected in zip(*results, strict=True):
            oracle.assert_close(actual, expected)


BRANCHES = oracle.parse_model("""
    g (float[N] x) => (float[M] y) <float zero = {0}> {
        doubled = Add(x, x)
        total = ReduceSum<keepdims = 0>(x)
        is_positive = Greater(total, zero)
        y = If(is_positive) <
            then_branch = t () => (float[M] a) { a = Concat<axis = 0>(doubled, x) },
            else_branch = e () => (float[M] b) {
                peak = ReduceMax<keepdims = 0>(doubled)
                has_peak = Greater(peak, zero)
                b = If(has_peak) <then_branch = u () => (float[M] c) { c = Sub(doubled, peak) },
                                  else_branch = v () => (float[M] d) { d = Identity(x) }>
            }>
    }""")


def test_nested_branches_follow_the_data(device):
    rows = [[1, 2, 3], [-5, 1, 2], [-1, -2, -3], [4, 1], [2, 2, 9]]
    check(BRANCHES, [{"x": np.float32(row)} for row in rows], device)


LOOP = oracle.parse_model("""
    g (float[3] x, int64 most) => (float[3] last, float[N, 3] all) <float limit = {50}> {
        go = Less(limit, limit)
        start = Not(go)
        last, all = Loop(most, start, x) <body = b (int64 i, bool on, float[3] v)
                => (bool again, float[3] next, float[3] each) {
            step = Cast<to = 1>(i)
            each = Add(v, step)
            next = Mul(each, x)
            total = ReduceSum<keepdims = 0>(next)
            again = Less(total, limit)
        }>
    }""")


def test_a_loop_runs_until_its_data_says_stop(fast_device):
    runs = [([1.1, 1.2, 0.5], 99), ([3, 2, 1], 99), ([1.1, 1.2, 0.5], 2), ([1, 1, 1], 0)]
    check(LOOP, [{"x": np.float32(x), "most": np.array(n)} for x, n in runs], fast_device)


ENDLESS_LOOP = oracle.parse_model("""
    g (float[3] x) => (float[3] y) {
        y = Loop("", "", x) <body = b (int64 i, bool on, float[3] v) => (bool on, float[3] v) {}>
    }""")


def test_an_endless_loop_is_stopped():
    with pytest.raises(redpoll.LimitError, match="more trips than the node limit"):
        redpoll.InferenceSession(ENDLESS_LOOP, "cpu").run(None, {"x": np.ones(3, np.float32)})


SCAN = oracle.parse_model("""
    g (float[2] start, float[2, 5] a, float[5, 2] b) => (float[2] last, float[2, 5] all) {
        last, all = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [1, 0], scan_output_axes = [1],
                scan_output_directions = [1],
                body = s (float[2] v, float[2] p, float[2] q) => (float[2] next, float[2] each) {
            each = Mul(v, p)
            next = Add(each, q)
        }>(start, a, b)
    }""")


def test_a_scan_follows_its_axes_and_directions():
    shapes = {"start": (2,), "a": (2, 5), "b": (5, 2)}
    check(SCAN, [{name: oracle.random_array(*shape) for name, shape in shapes.items()}])


SEQUENCES = oracle.parse_model("""
    g (float[6, 2] x, int64 at) => (float[A, 2] y, float[B, 2] z, float[C, 2] w)
        <int64 four = {4}> {
        parts = SplitToSequence(x, four)
        negated = Neg(x)
        one = SequenceInsert(parts, x)
        other = SequenceInsert(parts, negated, at)
        fewer = SequenceErase(one, at)
        y = ConcatFromSequence<axis = 0>(one)
        z = ConcatFromSequence<axis = 0>(other)
        w = ConcatFromSequence<axis = 0>(fewer)
    }""")


def test_sequences_that_share_a_start_stay_apart():
    check(SEQUENCES, [{"x": oracle.random_array(6, 2), "at": np.array(at)} for at in (2, 0, -1)])


FUNCTIONS = oracle.parse_model("""
    g (float[2, 3] x) => (float[2, 3] y) {
        a = local.Outer<slope = 0.5>(x)
        y = local.Leaky(a)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <slope> (p) => (q) {
        r = local.Leaky<rate: float = @slope>(p)
        q = Add(r, p)
    }
    <domain: "local", opset_import: ["": 18]>
    Leaky <rate: float = 0.25> (u) => (v) { v = LeakyRelu<alpha: float = @rate>(u) }
    """)


def test_functions_pass_attributes_down_and_have_defaults():
    x = oracle.random_array(2, 3)
    (y,) = redpoll.InferenceSession(FUNCTIONS, "cpu").run(None, {"x": x})
    oracle.assert_close(y, np.where(x < 0, x * np.float32(1.5 * 0.25), 2 * x))


RECURSION = oracle.parse_model("""
    g (float[2] x) => (float[2] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local": 1]>
    Again (p) => (q) { q = local.Again(p) }
    """)


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(redpoll.LimitError, match="nesting limit"):
        redpoll.InferenceSession(RECURSION, "cpu").run(None, {"x": np.ones(2, np.float32)})


HALVES = oracle.parse_model("""
    g (float16[3] x, float[3] fine) => (float16[3] y, float[3] rounded) {
        square = Mul(x, x)
        y = Div(square, x)
        half = Cast<to = 10>(fine)
        rounded = Cast<to = 1>(half)
    }""")


def test_half_floats_work_as_float32_and_a_cast_rounds(device):
    feeds = {"x": np.float16([300, -1000, 0.5]), "fine": np.float32([0.1, 2049, 1e5])}
    y, rounded = redpoll.InferenceSession(HALVES, device).run(None, feeds)
    np.testing.assert_array_equal(y, feeds["x"], strict=True)
    np.testing.assert_array_equal(rounded, [np.float16(0.1), 2048, np.inf])
