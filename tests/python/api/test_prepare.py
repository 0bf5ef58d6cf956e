"""Planning for given shapes without a run."""

import numpy as np
import pytest

import redpoll
from oracle import parse_model

HEAD = parse_model(
    """
    head (float[N, 3] x, int64[1] n) => (float[rows, 6] y) <int64[1] zero = {0}> {
        wide = Concat<axis = 1>(x, x)
        end = Abs(n)
        y = Slice(wide, zero, end)
    }"""
)
GROW = parse_model(
    """
    grow (float[n] x, float[before] past) => (float[after] present, float[after] y) {
        present = Concat<axis = 0>(past, x)
        y = Neg(present)
    }"""
)


def shapes(outputs):
    return [output.shape for output in outputs]


def test_data_that_decides_a_shape_is_used_if_it_is_given(device):
    session = redpoll.InferenceSession(HEAD, device)
    assert shapes(session.prepare({"x": (9, 3)})) == [["rows", 6]]
    assert shapes(session.prepare({"x": (9, 3)}, {"n": [4]})) == [[4, 6]]
    assert shapes(session.prepare({"x": (9, 3)})) == [["rows", 6]]
    assert shapes(session.get_outputs()) == [["rows", 6]]
    x = np.arange(27, dtype=np.float32).reshape(9, 3)
    for n in 4, 2:
        np.testing.assert_array_equal(session.run(None, {"x": x, "n": [n]})[0], np.tile(x, 2)[:n])


def test_preparing_leaves_the_state(device):
    session = redpoll.InferenceSession(GROW, device, states={"past": "present"})
    assert shapes(session.prepare({"x": [2]})) == [[2]]
    session.run(None, {"x": [1, 2, 3]})
    assert shapes(session.prepare({"x": [2]})) == [[5]]
    assert shapes(session.prepare({"x": [2], "past": [40]})) == [[42]]
    assert session.run(None, {"x": [4, 5]})[0].tolist() == [-1, -2, -3, -4, -5]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "a shape or a tensor for input 'x'"),
        ({"x": (2, 4)}, r"expected the shape \[N, 3\]"),
        ({"x": (-1, 3)}, "a dimension of 'x'"),
        ({"x": (2**62, 3)}, "input 'x'"),
        ({"x": (1,) * 9}, "8 dimensions"),
        ({"x": 3}, "expected a tuple"),
        ({"z": (2, 3)}, "got 'z'"),
    ],
)
def test_a_bad_shape_is_refused(given, message):
    with pytest.raises(redpoll.Error, match=message):
        redpoll.InferenceSession(HEAD, "cpu").prepare(given)
