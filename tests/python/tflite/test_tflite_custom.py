"""Custom operators in TFLite files: those that a user registers, and where their options lie."""

import array
import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

import redpoll
import test_tflite_landmarks
from oracle import assert_close, random_array
from redpoll._native import check, ffi, lib, options, text
from tflite_oracle import Graph, output, single

ATTRIBUTES = {
    "count": -(2**40) - 1,
    "flag": True,
    "gain": 2.5,
    "mode": "same",
    "sizes": [3, 300, -7],
    "mixed": [1, 0.5],
    "typed": array.array("f", [0.25, 8]),
    "names": ["a", "bc"],
    "odd": [1, "a"],
}
X = random_array(3, 5)
seen = {}


def attribute(call, name):
    value = lib.rp_operator_get_attribute(call, name.encode())
    if value.strings:
        return [text(string) for string in value.strings[0 : value.count]]
    return list((value.integers or value.floats)[0 : value.count]) if value.count else None


def elements(tensor, dtype):
    size = tensor.element_count * np.dtype(dtype).itemsize
    return np.frombuffer(ffi.buffer(tensor.data, size), dtype)


@ffi.callback("rp_status(*)(rp_operator_call *, rp_operator_tensor *)")
def compute(call, result):
    """The first output is twice the input, and the second its signs, as int8."""
    seen["options"] = bytes(ffi.buffer(call.options, call.options_size))
    seen["attributes"] = {name: attribute(call, name) for name in [*ATTRIBUTES, "absent"]}
    x = elements(call.inputs[0], np.float32)
    if call.output_index:
        elements(result, np.int8)[:] = np.sign(x)
    else:
        elements(result, np.float32)[:] = 2 * x
    return lib.RP_OK


@pytest.fixture(scope="module", autouse=True)
def _registered():
    name = ffi.new("char[]", b"TestsTwice")
    check(lib.rp_operator_register(options("rp_operator", name=name, compute=compute)))


def run_twice(custom_options):
    graph = Graph()
    graph.add("TestsTwice", [graph.add("NEG", [X])], custom_options, [output(), output(np.int8)])
    doubled, signs = redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
    assert_close(doubled, -2 * X)
    assert_close(signs, np.sign(-X).astype(np.int8))
    assert seen["options"] == custom_options
    return {name: value for name, value in seen["attributes"].items() if value}


def test_a_map_of_options_gives_attributes():
    expected = {name: np.atleast_1d(value).tolist() for name, value in ATTRIBUTES.items()}
    del expected["odd"]
    assert run_twice(bytes(flexbuffers.Dumps(ATTRIBUTES))) == expected


def test_other_options_come_as_bytes():
    assert run_twice(struct.pack("<iif", 1, 2, 0.5)) == {}


def test_damaged_options_are_read_within_their_bounds():
    whole = bytes(flexbuffers.Dumps(ATTRIBUTES))
    for start in range(1, len(whole), 3):
        assert run_twice(whole[start:]).keys() <= ATTRIBUTES.keys()


def test_an_unknown_operator_suggests_registering_it():
    with pytest.raises(redpoll.UnsupportedError, match=r"TestsThrice.*register one from C"):
        redpoll.InferenceSession(single("TestsThrice", [X]).serialise(), "cpu")


def test_options_may_follow_the_flatbuffer_as_in_a_file_of_over_2_gb():
    graph = single(*test_tflite_landmarks.CASES[0])
    (expected,) = redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
    (operator,) = graph.graph.operators
    large, operator.customOptions = bytes(operator.customOptions), None
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 1 << 16, len(large)
    content = graph.serialise().ljust(1 << 16, b"\0") + large

    assert_close(redpoll.InferenceSession(content, "cpu").run(None, graph.feeds)[0], expected)
    with pytest.raises(redpoll.FormatError, match="options lie past the end"):
        redpoll.InferenceSession(content[:-1], "cpu")
