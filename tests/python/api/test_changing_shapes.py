"""One session on a stream of requests whose shapes, or whose positions, keep changing."""

import logging
import re

import numpy as np
import pytest

import oracle
import redpoll
from oracle import random_array


def serve(model, requests, device="cpu", **options):
    session = redpoll.InferenceSession(model, device, **options)
    for feeds in requests:
        results = session.run(None, feeds), oracle.run_onnxruntime(model, feeds)
        for actual, expected in zip(*results, strict=True):
            oracle.assert_close(actual, expected)
    return session


def integers(**values):
    return {name: np.array(value, np.int64) for name, value in values.items()}


@pytest.mark.parametrize("step", [1, 2, 2**63 - 1])
def test_a_window_moves_and_is_cut_short_at_the_ends(device, step):
    model = oracle.parse_model(f"""
        g (float[7, 9] x, int64[2] starts, int64[2] ends) => (float[A, B] y)
                <int64[2] axes = {{-1, 0}}, int64[2] steps = {{{step}, 1}}> {{
            y = Slice(x, starts, ends, axes, steps)
        }}""")
    windows = [([n, 1], [n + 3, 4]) for n in range(-12, 11)]
    windows += [([0, 0], [2**63 - 1, 7]), ([-(2**63), -2], [-1, 99]), ([5, 5], [2, 6])]
    x = {"x": random_array(7, 9)}
    serve(model, [x | integers(starts=starts, ends=ends) for starts, ends in windows], device)


@pytest.mark.parametrize("delta", [1, 3, -2])
def test_a_range_starts_where_the_data_says(device, delta):
    model = oracle.parse_model(f"""
        g (int64 start, int64 limit) => (int64[A] fixed, int64[B] open)
                <int64 length = {{{7 * delta // abs(delta)}}}, int64 delta = {{{delta}}}> {{
            end = Add(length, start)
            fixed = Range(start, end, delta)
            open = Range(start, limit, delta)
        }}""")
    pairs = [(0, 5), (3, 8), (-4, 1), (9, 2), (2**40, 2**40 - 6), (6, 6)]
    serve(model, [integers(start=start, limit=limit) for start, limit in pairs], device)


def test_one_plan_serves_all_positions(caplog):
    model = oracle.parse_model("""
        g (float[40, 3] table, int64 at) => (float[4, 3] window, float[4, 3] rows)
                <int64 four = {4}, int64 one = {1}, int64[1] zero = {0}> {
            end = Add(at, four)
            starts = Unsqueeze(at, zero)
            ends = Unsqueeze(end, zero)
            window = Slice(table, starts, ends)
            places = Range(at, end, one)
            rows = Gather(table, places)
        }""")
    with caplog.at_level(logging.DEBUG, "redpoll"):
        serve(model, [{"table": random_array(40, 3)} | integers(at=at) for at in range(30)])
    assert sum("planning" in message for message in caplog.messages) == 1


def test_repeated_arithmetic_on_shapes_keeps_its_differences():
    """The nodes differ only in an attribute, a constant's type or value, or a tensor's shape."""
    model = oracle.parse_model("""
        g (float[A, B] x, float[C, D] z) => (int64[N] y, float[1] real) {
            one = Constant<value = int64[1] {1}>()
            same = Constant<value = int64[1] {1}>()
            zero = Constant<value = int64[1] {0}>()
            sx = Shape(x)
            sz = Shape(z)
            tail = Shape<start = 1>(x)
            a = Gather(sx, one)
            b = Gather(sx, same)
            c = Gather(sx, zero)
            d = Gather(sz, one)
            e = Sub(a, c)
            f = Sub(c, a)
            real = Cast<to = 1>(a)
            whole = Cast<to = 7>(a)
            y = Concat<axis = 0>(sx, sz, tail, a, b, c, d, e, f, whole)
        }""")
    shapes = [((2, 3), (2, 3)), ((2, 3), (3, 2)), ((4, 4), (4, 5))]
    serve(model, [{"x": random_array(*x), "z": random_array(*z)} for x, z in shapes])


def decoder(ending="y = Identity(h2)", outputs=""):
    """Two layers, each a long run on the new tokens and then attention to a growing past."""
    lines = ["h0 = Identity(x)"]
    for n in range(2):
        lines.append(f"a{n}_0 = MatMul(h{n}, w)")
        for i in range(9):
            lines.append(f"t{n}_{i} = Tanh(a{n}_{i})")
            lines.append(f"a{n}_{i + 1} = MatMul(t{n}_{i}, w)")
        lines += [
            f"size{n} = Shape(a{n}_9)",
            f"unread{n} = Exp(a{n}_3)",
            f"turned{n} = Transpose(a{n}_9)",
            f"keys{n} = Concat<axis = 1>(past, turned{n})",
            f"scores{n} = MatMul(a{n}_5, keys{n})",
            f"weights{n} = Softmax(scores{n})",
            f"values{n} = Transpose(keys{n})",
            f"mixed{n} = MatMul(weights{n}, values{n})",
            f"like{n} = Shape(unread{n})",
            f"shaped{n} = Reshape(mixed{n}, size{n})",
            f"again{n} = Reshape(shaped{n}, like{n})",
            f"h{n + 1} = Add(again{n}, h{n})",
        ]
    weights = ", ".join(f"{number:.6f}" for number in random_array(64) / 3)
    body = "\n".join([*lines, ending])
    return oracle.parse_model(f"""
        g (float[T, 8] x, float[8, P] past) => (float[A, B] y, float[8, Q] keys1{outputs})
                <float[8, 8] w = {{{weights}}}> {{ {body} }}""")


def conversation():
    """Prompts and single tokens, with a prompt so often at the end that regions are dropped."""
    counts = [3, 1, 1, 1, 1, 1, 4, 1, 1, *[2] * 12, 1, 1, 1, 1]
    for place, count in enumerate(counts):
        yield {"x": random_array(count, 8, seed=place), "past": random_array(8, place + 1)}


def test_a_decoder_is_right_while_its_past_grows(fast_device):
    session = serve(decoder(outputs=", float[T, 8] t1_4"), conversation(), fast_device)
    layers = session.profile({"x": random_array(1, 8), "past": random_array(8, 50)})
    assert sum(layer.primitive == "matmul" for layer in layers) >= 20


def test_a_question_may_come_after_many_shapes_without_one():
    ending = """
        length = Shape<start = 1>(past)
        bound = Constant<value = int64[1] {5}>()
        is_long = Greater(length, bound)
        y = If(is_long) <
            then_branch = t () => (float[A, B] a) {
                zero = Constant<value = float {0}>()
                is_positive = Greater(h2, zero)
                places = NonZero(is_positive)
                a = Cast<to = 1>(places)
            },
            else_branch = e () => (float[A, B] b) { b = Neg(h2) }>"""
    requests = list(conversation())
    again = [feeds | {"x": -feeds["x"]} for feeds in requests]
    serve(decoder(ending), requests + again)


def test_an_error_at_one_shape_spoils_no_later_one():
    ending = """
        index = Constant<value = int64[1] {3}>()
        y = Gather<axis = 1>(scores1, index)"""
    model, x = decoder(ending), random_array(1, 8)
    session = serve(model, [{"x": x, "past": random_array(8, n)} for n in range(3, 8)])
    with pytest.raises(redpoll.ArgumentError, match="Gather"):
        session.run(None, {"x": x, "past": random_array(8, 1)})
    feeds = {"x": x, "past": random_array(8, 9)}
    oracle.assert_close(session.run(None, feeds)[0], oracle.run_onnxruntime(model, feeds)[0])


BACKBONE_NODES = 60


def detector(head):
    """A long backbone makes `f60`, from which `head` makes `y`."""
    layers = [f"f{i + 1} = {'Tanh' if i % 2 else 'Neg'}(f{i})" for i in range(BACKBONE_NODES)]
    return oracle.parse_model(f"""
        g (float[1, 1, 24] f0, float[1, 24, 4] boxes, float least) => (float[N] y)
                <int64 most = {{24}}, float overlap = {{1}}, int64 two = {{2}},
                 int64[1] flat = {{-1}}, float step = {{0.0078125}}, int8 zero = {{3}}> {{
            {" ".join(layers)}
            {head}
        }}""")


SUPPRESS = """
    scores = Reshape(f60, flat)
    rows = NonMaxSuppression(boxes, f60, most, overlap, least)
    chosen = Gather<axis = 1>(rows, two)"""
HEADS = {
    "one question": f"{SUPPRESS} y = Gather(scores, chosen)",
    # Only the part after the question needs these tensors from before it.
    "late readers": f"""
        early = Reshape(f7, flat)
        codes = QuantizeLinear(early, step, zero)
        real = DequantizeLinear(codes, step, zero)
        list = SequenceConstruct(early)
        {SUPPRESS}
        squares = Mul(real, real)
        picked = Gather(squares, chosen)
        longer = SequenceInsert(list, picked)
        y = ConcatFromSequence<axis = 0>(longer)""",
    "two questions": f"""{SUPPRESS}
        picked = Gather(scores, chosen)
        bar = Neg(least)
        is_low = Less(picked, bar)
        y = Compress(picked, is_low)""",
}


@pytest.mark.parametrize("head", HEADS)
def test_a_new_count_of_boxes_does_not_lower_the_backbone_again(head, caplog):
    boxes = {"boxes": random_array(1, 24, 4)}
    requests = [
        boxes | {"f0": random_array(1, 1, 24, seed=n), "least": np.array(n % 7 / 15 - 0.25, "f")}
        for n in range(40)
    ]
    with caplog.at_level(logging.DEBUG, "redpoll"):
        serve(detector(HEADS[head]), requests)
    counts = [int(count) for count in re.findall(r"lowered (\d+) nodes", caplog.text)]
    assert len(counts) >= 8
    assert min(counts[:2]) > BACKBONE_NODES  # The second lowering leaves the bookmark.
    assert max(counts[2:]) < 10


def test_a_bookmark_outlives_evicted_plans_and_failed_lowerings(device):
    model = oracle.parse_model("""
        g (float[12] x, int64[2] shape) => (float[A, B] y) {
            e = Exp(x)
            shaped = Reshape(e, shape)
            y = Softmax(shaped)
        }""")
    session = redpoll.InferenceSession(model, device, plan_limit=1)
    for rows in (1, 5, 2, 3, 7, 4, 1):
        feeds = {"x": random_array(12, seed=rows)} | integers(shape=[rows, -1])
        if 12 % rows:
            with pytest.raises(redpoll.Error, match="Reshape"):
                session.run(None, feeds)
        else:
            oracle.assert_close(*session.run(None, feeds), *oracle.run_onnxruntime(model, feeds))
