"""Unusual models and feeds, some against the specification, that ONNX Runtime accepts."""

import itertools

import numpy as np
import onnx
import pytest

import oracle
import redpoll
from oracle import assert_close, assert_matches_onnxruntime, parse_model, random_array

OVERRIDABLE = parse_model("""g (float[n, 2] x, float[2, m] w, int64[1] size) => (float[?] y)
    <float[2, 2] w = {1, 2, 3, 4}, int64[1] size = {-1}> {
    p = MatMul(x, w)
    y = Reshape(p, size)
}""")
OPTIONAL = parse_model("""g (optional(float[n]) b, float[n] x) => (float[n] y) {
    has = OptionalHasElement(b)
    y = If(has) <
        then_branch = t () => (float[n] sum) { e = OptionalGetElement(b) sum = Add(x, e) },
        else_branch = e () => (float[n] minus) { minus = Neg(x) }>
}""")


def check_runs(model, device, *series):
    """One session must follow the feeds as they come and go."""
    session = redpoll.InferenceSession(model, device)
    for feeds in series:
        assert_close(session.run(None, feeds)[0], oracle.run_onnxruntime(model, feeds)[0])
    return session


def test_an_input_overrides_its_initializer(fast_device):
    plain = {"x": random_array(3, 2)}
    square, wide = plain | {"w": random_array(2, 2)}, plain | {"w": random_array(2, 5)}
    other, sized = plain | {"w": random_array(2, 2, seed=1)}, plain | {"size": np.int64([6])}
    series = plain, square, other, square, plain, plain, plain, wide, sized, plain
    session = check_runs(OVERRIDABLE, fast_device, *series)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.shape for port in session.get_overridable_initializers()] == [[2, "m"], [1]]
    assert session.prepare({"x": (3, 2), "w": (2, 4)})[0].shape == [12]
    assert session.run(None, plain)[0].shape == (6,)
    with pytest.raises(redpoll.ArgumentError, match=r"input 'w': expected the shape \[2, m\]"):
        session.run(None, plain | {"w": random_array(3, 2)})


def test_an_override_reaches_nodes_that_plans_share():
    chain = " ".join(f"a{i + 1} = Add(a{i}, w)" for i in range(40))
    model = parse_model(f"""g (float[n] x, float[1] a0, float[1] w) => (float[n] y)
        <float[1] w = {{1}}> {{ {chain} y = Mul(x, a40) }}""")
    series = [{"x": random_array(n), "a0": random_array(1)} for n in range(1, 6)]
    check_runs(model, "cpu", *series, *(feeds | {"w": random_array(1)} for feeds in series))


def test_the_weights_of_an_old_file_are_not_inputs():
    model = onnx.load_from_string(OVERRIDABLE)
    model.ir_version = 3
    session = redpoll.InferenceSession(model.SerializeToString(), "cpu")
    assert session.get_overridable_initializers() == []


def test_an_optional_input_may_be_left_out(fast_device):
    plain = {"x": random_array(3)}
    both = plain | {"b": random_array(3, seed=1)}
    session = check_runs(OPTIONAL, fast_device, plain, both, both, both, plain)
    assert [port.optional for port in session.get_inputs()] == [True, False]
    assert session.prepare({"x": (4,)})[0].shape == [4]


def test_the_tool_leaves_out_an_optional_input(tool):
    found = tool.json("run", tool.write("m.onnx", OPTIONAL), "-d", "cpu", "-i", "x=1,2")
    assert found["outputs"][0]["values"] == [-1, -2]


def test_auto_tries_a_gpu_without_the_inputs_that_are_left_out():
    for model, feeds in (
        (OPTIONAL, {"x": random_array(3)}),
        (OVERRIDABLE, {"x": random_array(3, 2)}),
    ):
        session = redpoll.InferenceSession(model)
        session.choose_device(feeds)
        assert_close(session.run(None, feeds)[0], oracle.run_onnxruntime(model, feeds)[0])


def test_an_input_with_no_dimensions_takes_any_shape(tool):
    model = parse_model("g (float x) => (float y) { y = Neg(x) }")
    check_runs(model, "cpu", *({"x": random_array(*shape)} for shape in [(), (1,), (2, 3)]))
    tool.save("x.npy", random_array(2, 3))
    found = tool.json("run", tool.write("m.onnx", model), "-d", "cpu", "-i", "x.npy")
    assert found["outputs"][0]["shape"] == [2, 3]


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize(
    ("op", "outputs", "attributes"),
    [
        ("AveragePool", "y", {"count_include_pad": 1, "pads": [0, 1, 0, 0]}),
        ("MaxPool", "y where", {}),
        ("AveragePool", "y", {}),
        ("LpPool", "y", {}),
    ],
)
def test_a_pool_may_be_larger_than_its_input(op, outputs, attributes, fast_device):
    feeds = {"x": random_array(1, 2, 6, 3)}
    windows = [(7, 7), (5, 2), (4, 2), (4, 1), (6, 2)][: 5 if fast_device == "cpu" else 1]
    for (size, stride), ceil_mode in itertools.product(windows, (0, 1)):
        window = {"kernel_shape": [3, size], "strides": [2, stride], "ceil_mode": ceil_mode}
        nodes = [oracle.node(op, "x", outputs, **window, **attributes)]
        ports = {"x": (np.float32, None)}
        assert_matches_onnxruntime(oracle.make_model(nodes, ports, opset=19), feeds, fast_device)


def test_an_attribute_with_two_underscores_is_a_note():
    feeds = {"x": random_array(3)}
    model = oracle.make_model([oracle.node("Relu", "x", __note=1)], feeds)
    assert_matches_onnxruntime(model, feeds, "cpu")
    with pytest.raises(redpoll.UnsupportedError, match="'_note'"):
        oracle.run_nodes("cpu", [oracle.node("Relu", "x", _note=1)], feeds)


def test_squeeze_may_name_an_axis_twice():
    feeds = {"x": random_array(1, 3, 1)}
    constants = {"axes": np.int64([0, -3, 0])}
    model = oracle.make_model([oracle.node("Squeeze", "x axes")], feeds, constants=constants)
    assert_matches_onnxruntime(model, feeds, "cpu")


def test_an_output_that_is_not_supported_matters_only_if_it_is_read():
    feeds = {"x": random_array(3)}
    model = oracle.make_model([oracle.node("Relu", "x", "y extra")], feeds, ["y"])
    assert_close(redpoll.InferenceSession(model, "cpu").run(None, feeds)[0], feeds["x"].clip(0))
    with pytest.raises(redpoll.UnsupportedError, match=r"output 1 \('extra'\)"):
        redpoll.InferenceSession(model, "cpu", outputs=["extra"]).run(None, feeds)


BRANCHES = """y = If(rare) <
    then_branch = t () => (float[1, 3] a) { a = ai.onnx.ml.Binarizer(x) },
    else_branch = e () => (float[1, 3] b) { b = Neg(x) }>"""


@pytest.mark.parametrize(
    "body",
    [
        BRANCHES,
        f"""n = Constant<value = int64 {{9}}>()
        y = Loop(n, , x) <body = b (int64 i, bool c, float[1, 3] v) => (bool c, float[1, 3] z) {{
            {BRANCHES.replace("y =", "z =")} }}>""",
    ],
    ids=["alone", "in a loop"],
)
def test_an_unsupported_operator_fails_only_the_runs_that_reach_it(body):
    model = parse_model(f"g (float[1, 3] x, bool rare) => (float[1, 3] y) {{ {body} }}")
    session, x = redpoll.InferenceSession(model, "cpu"), random_array(1, 3)
    for _ in range(2):
        assert_close(session.run(None, {"x": x, "rare": False})[0], -x)
        with pytest.raises(redpoll.UnsupportedError, match=r"Binarizer.*classical"):
            session.run(None, {"x": x, "rare": True})
