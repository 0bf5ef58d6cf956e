"""Loop and Scan with many trips: a body that is repeated, and when it must be unrolled instead."""

import numpy as np
import onnx
import pytest

import oracle
import redpoll

WIDTH = 70  # A body on tensors this large runs on the session's device, and not on the host.


def parse(text):
    """Each node is named for its first output."""

    def name_nodes(graph):
        for node in graph.node:
            node.name = node.output[0]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    name_nodes(attribute.g)

    model = onnx.load_from_string(oracle.parse_model(text.replace("WIDTH", str(WIDTH))))
    name_nodes(model.graph)
    return model.SerializeToString()


def count_layers(model, device, all_feeds):
    """Checks each run of one session against ONNX Runtime, and gives the sizes of the plans."""
    session = redpoll.InferenceSession(model, device)
    counts = []
    for feeds in all_feeds:
        results = session.run(None, feeds), oracle.run_onnxruntime(model, feeds)
        for actual, expected in zip(*results, strict=True):
            oracle.assert_close(actual, expected)
        counts.append(len(session.profile(feeds)))
    return counts


def rows(count):
    return {"x": oracle.random_array(count, WIDTH), "n": np.array(count)}


COUNTED = parse("""
    g (float[N, WIDTH] x, int64 n) => (float[WIDTH] last, float[M, WIDTH] all, int64[M] trips) {
        start = Einsum<equation = "ij->j">(x)
        shared = Sin(start)
        last, other, all, trips = Loop(n, "", start, shared) <body = b (int64 i, bool on,
                float[WIDTH] u, float[WIDTH] v)
                => (bool again, float[WIDTH] next, float[WIDTH] old, float[WIDTH] each, int64 j) {
            again = Identity(on)
            row = Gather(x, i)
            same = Cos(shared)
            each = Mul(row, same)
            sum = Add(each, v)
            next = Tanh(sum)
            old = Identity(u)
            j = Identity(i)
        }>
    }""")


def test_the_plan_of_a_loop_does_not_grow_with_its_trips(device):
    counts = count_layers(COUNTED, device, [rows(n) for n in (1, 4, 5, 64, 131, 300)])
    assert counts[-1] == counts[-2]


def test_no_trips_collect_nothing(device):
    feeds = [rows(3) | {"n": np.array(n)} for n in (0, -5)]
    session = redpoll.InferenceSession(COUNTED, device)
    for values in feeds:
        last, collected, trips = session.run(None, values)
        oracle.assert_close(last, values["x"].sum(0))
        assert (collected.shape, trips.shape) == ((0, WIDTH), (0,))


def test_a_profile_names_the_nodes_of_the_body_and_counts_all_their_trips(device):
    layers = redpoll.InferenceSession(COUNTED, device).profile(rows(200))
    gathers = [layer for layer in layers if layer.node == "row"]
    assert {layer.device.partition(":")[0] for layer in gathers} == {device}
    assert sum(layer.bytes for layer in gathers) >= 200 * 2 * 4 * WIDTH
    assert sum(layer.seconds for layer in gathers) > 0
    assert sum(layer.node == "same" for layer in layers) == 1, "it is the same in every trip"


def test_an_error_in_a_late_trip_names_its_node(device):
    session = redpoll.InferenceSession(COUNTED, device)
    with pytest.raises(redpoll.ArgumentError, match=r"node 'row' \(Gather\).*\b90\b"):
        session.run(None, rows(90) | {"n": np.array(91)})
    oracle.assert_close(
        session.run(None, rows(90))[0], oracle.run_onnxruntime(COUNTED, rows(90))[0]
    )


def test_a_hundred_thousand_trips_take_memory_in_proportion():
    feeds = rows(100_000)
    session = redpoll.InferenceSession(COUNTED, "cpu", memory_limit=4 * feeds["x"].nbytes)
    for actual, expected in zip(
        session.run(None, feeds), oracle.run_onnxruntime(COUNTED, feeds), strict=True
    ):
        oracle.assert_close(actual, expected, 1e-3)


COUNTDOWN = parse("""
    g (float[WIDTH] x, float n) => (float[WIDTH] last, float left, float[M, WIDTH] all)
        <float one = {1}, float zero = {0}> {
        go = Greater(n, zero)
        last, left, all = Loop("", go, x, n) <body = b (int64 i, bool on, float[WIDTH] v, float k)
                => (bool again, float[WIDTH] next, float less, float[WIDTH] each) {
            less = Sub(k, one)
            again = Greater(less, zero)
            next = Add(v, one)
            each = Mul(v, k)
        }>
    }""")


def countdown(n):
    return {"x": np.arange(WIDTH, dtype=np.float32), "n": np.array(n, np.float32)}


def test_a_loop_that_data_ends_collects_as_much_as_it_takes(device):
    counts = count_layers(COUNTDOWN, device, [countdown(n) for n in (0, 7, 30, 7)])
    assert counts[1] == counts[2]


def test_a_loop_that_data_ends_is_given_more_room():
    """It first has room for 932 trips, and then for four times as many."""
    counts = count_layers(COUNTDOWN, "cpu", [countdown(n) for n in (931, 932, 933, 4000, 20_000)])
    assert counts[0] < counts[2] == counts[3] < counts[4] < 100


NESTED = parse("""
    g (float[N, WIDTH] x, int64 n) => (float[WIDTH] y) <int64 zero = {0}, int64 three = {3}> {
        start = Gather(x, zero)
        y = Loop(n, "", start) <body = outer (int64 i, bool on, float[WIDTH] u)
                => (bool on, float[WIDTH] next) {
            count = Mod(i, three)
            inner = Loop(count, "", u) <body = inner (int64 j, bool more, float[WIDTH] v)
                    => (bool more, float[WIDTH] w) {
                at = Sub(i, j)
                row = Gather(x, at)
                sum = Add(v, row)
                w = Tanh(sum)
            }>
            later = Add(i, three)
            is_inside = Less(later, n)
            next = If(is_inside) <
                then_branch = t () => (float[WIDTH] a) {
                    ahead = Gather(x, later)
                    a = Add(inner, ahead)
                },
                else_branch = e () => (float[WIDTH] b) { b = Neg(inner) }>
        }>
    }""")


def test_loops_and_branches_inside_a_repeated_body(device):
    """The branch that is not taken would read past the end."""
    counts = count_layers(NESTED, device, [rows(n) for n in (1, 9, 16)])
    assert counts[1] == counts[2]


SCAN = parse("""
    g (float[WIDTH, N] x, float[WIDTH, WIDTH] w) => (float[WIDTH] last, float[WIDTH, N] all) {
        start = Einsum<equation = "ii->i">(w)
        last, kept, all = Scan<num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [1], scan_output_axes = [1], scan_output_directions = [1],
                body = s (float[WIDTH] v, float[WIDTH, WIDTH] m, float[WIDTH] p)
                => (float[WIDTH] next, float[WIDTH, WIDTH] same, float[WIDTH] each) {
            each = MatMul(v, m)
            sum = Add(each, p)
            next = Tanh(sum)
            same = Identity(m)
        }>(start, w, x)
    }""")


def test_the_plan_of_a_scan_does_not_grow_with_its_length(device):
    w = oracle.random_array(WIDTH, WIDTH) / 10
    feeds = [{"x": oracle.random_array(WIDTH, n), "w": w} for n in (3, 17, 70, 201)]
    counts = count_layers(SCAN, device, feeds)
    assert counts[-1] == counts[-2]


def accumulate(body):
    return parse(f"""
        g (float[N] x, int64 n) => (float[M] y) <float[1] start = {{1}}, int64[1] zero = {{0}}> {{
            y = Loop(n, "", start) <body = b (int64 i, bool on, float[] v)
                    => (bool on, float[] w) {{
                {body}
            }}>
        }}""")


def series(n):
    return {"x": oracle.random_array(50), "n": np.array(n)}


GROWING = accumulate("w = Concat<axis = 0>(v, x)")


@pytest.mark.parametrize(
    "model",
    [
        GROWING,
        accumulate(
            "j = Unsqueeze(i, zero)\n s = Slice(x, zero, j)\n t = ReduceSum(s)\n w = Add(v, t)"
        ),
    ],
)
def test_trips_that_differ_are_unrolled(model):
    fewer, more = count_layers(model, "cpu", [series(8), series(20)])
    assert fewer < more


def test_a_shape_that_only_the_first_trip_changes_is_repeated():
    fewer, more = count_layers(accumulate("w = Add(v, x)"), "cpu", [series(8), series(20)])
    assert fewer == more


def test_a_body_may_ask_about_what_is_the_same_in_every_trip():
    body = "j = Unsqueeze(n, zero)\n s = Slice(x, zero, j)\n t = ReduceSum(s)\n w = Add(v, t)"
    fewer, more = count_layers(accumulate(body), "cpu", [series(8), series(20), series(8)])[:2]
    assert fewer == more


@pytest.mark.parametrize(
    ("model", "message"),
    [(GROWING, "unrolls past the node limit"), (accumulate("w = Sin(v)"), "more trips than")],
)
def test_too_many_trips_are_refused_before_the_work(model, message):
    """With so little memory, the work would fail for want of that instead."""
    session = redpoll.InferenceSession(model, "cpu", memory_limit=2**20)
    with pytest.raises(redpoll.LimitError, match=rf"node 'y' \(Loop\).*{message}"):
        session.run(None, series(1_000_001))


DRAWS = parse("""
    g (int64 n) => (float[M, WIDTH] all) {
        all = Loop(n, "") <body = b (int64 i, bool on) => (bool on, float[WIDTH] each) {
            each = RandomUniform<shape = [WIDTH], seed = 5.0>()
        }>
    }""")


def test_seeded_draws_advance_with_each_trip_as_they_do_unrolled(device):
    few, many = (
        redpoll.InferenceSession(DRAWS, device).run(None, {"n": np.array(n)})[0] for n in (3, 90)
    )
    np.testing.assert_array_equal(many[:3], few)
    oracle.assert_close(many[0], np.random.RandomState(5).uniform(size=WIDTH).astype(np.float32))
    assert len(np.unique(many, axis=0)) == 90
