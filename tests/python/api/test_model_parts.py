"""rp_model_extract(), against the runtimes whose formats it writes."""

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from onnx import TensorProto, parser

import redpoll
from model_parts import extract, varying_steps
from oracle import assert_close, make_model, node, parse_model, random_array, run_onnxruntime
from redpoll import _model
from tflite_oracle import run_litert


@pytest.mark.parametrize(
    "name",
    [
        "mnist_cntk.onnx",
        "mlperf_kws_int8.tflite",
        "mobilenet_v1_025_128_uint8.tflite",
        "blazeface_short_range.tflite",
    ],
)
def test_each_node_runs_alone(models, name):
    model = _model.load_model(models / name, None, None)
    (port,) = redpoll.InferenceSession(models / name, "cpu").get_inputs()
    shape = [size or 1 for size in port.shape]
    values = {port.name: np.random.default_rng(0).uniform(0, 99, shape).astype(port.dtype)}
    steps = varying_steps(model, values)
    whole = redpoll.InferenceSession(models / name, "cpu", outputs=list(steps))
    values |= zip(steps, whole.run(None, values), strict=True)

    for result, reads in list(steps.items())[-25:]:
        feeds = {read: values[read] for read in reads}
        part = extract(model, feeds, {result: values[result]})
        if name.endswith(".onnx"):
            (theirs,) = run_onnxruntime(part, feeds)
        else:
            (theirs,) = run_litert(part, feeds, OpResolverType.BUILTIN_REF)
        if theirs.dtype.kind == "f":
            assert_close(theirs, values[result], name=result)
        else:
            assert np.abs(theirs.astype(int) - values[result]).max() <= 1, result
        alone = redpoll.InferenceSession(part, "cpu", outputs=[result, f"{reads[0]}.value"])
        ours, stored = alone.run(None, feeds)
        assert_close(ours, values[result], name=result)
        assert_close(stored, feeds[reads[0]], 0)


def test_a_part_takes_small_floats_as_such():
    x = np.float32([0.5, -3, 20])
    nodes = [node("Cast", "x", "small", to=TensorProto.FLOAT8E4M3FN), node("Cast", "small", to=1)]
    model = _model.load_model(make_model(nodes, {"x": x}, opset=21), None, None)
    feeds = {"small": x.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)}
    part = redpoll.InferenceSession(extract(model, feeds, {"y": x}), "cpu")
    assert_close(part.run(None, feeds)[0], x, 0)


@pytest.mark.parametrize(
    ("source", "is_refused"),
    [
        ("small = Cast<to = 17>(x)", True),
        ("zero = Constant<value = float8e5m2 {0}>() small = CastLike(x, zero)", True),
        ("small = local.Narrow<type = 17>(x)", True),
        ("small = Cast<to = 2>(x)", False),
    ],
)
def test_a_part_does_not_guess_what_undeclared_bytes_are(source, is_refused):
    text = f"g (float[3] x) => (float[3] y) {{ {source} y = Cast<to = 1>(small) }}"
    if "local" in source:
        text += """<domain: "local", opset_import: ["": 21]>
            Narrow <type> (p) => (q) { q = Cast<to: int = @type>(p) }"""
    model = _model.load_model(parse_model(text, 21), None, None)
    feeds, y = {"small": np.uint8([1, 2, 60])}, np.float32([1, 2, 60])
    if is_refused:
        with pytest.raises(redpoll.UnsupportedError, match="whether 'small' holds bytes or small"):
            extract(model, feeds, {"y": y})
    else:
        part = redpoll.InferenceSession(extract(model, feeds, {"y": y}), "cpu")
        assert_close(part.run(None, feeds)[0], y, 0)


def test_a_part_has_the_limits_of_its_model():
    """Functions inside each other, deeper than the default allows."""
    calls = ["Neg", *(f"local.F{i}" for i in range(60))]
    functions = "".join(
        f'<domain: "local", opset_import: ["": 18, "local": 1]> F{i} (p) => (q) {{ q = {op}(p) }}'
        for i, op in enumerate(calls[:-1])
    )
    header = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
    source = parser.parse_model(
        f"{header} g (float[2] x) => (y) {{ y = {calls[-1]}(x) }} {functions}"
    )
    x = random_array(2)
    model = _model.load_model(source.SerializeToString(), None, None, nesting_limit=64)
    part = redpoll.InferenceSession(extract(model, {"x": x}, {"y": x}), "cpu", nesting_limit=64)
    assert_close(part.run(None, {"x": x})[0], -x)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ("a", "", "at least one output"),
        ("a", "y", "also needs 'x'"),
        ("x a", "y", "computes its own input 'a'"),
        ("x", "x", "names 'x' twice"),
        ("x", "z", "no tensor named 'z'"),
    ],
)
def test_wrong_parts(inputs, outputs, message):
    x = random_array(2)
    source = make_model([node("Split", "x", "a b"), node("Add", "a b")], {"x": x})
    model = _model.load_model(source, None, None)
    with pytest.raises(redpoll.ArgumentError, match=message):
        extract(model, dict.fromkeys(inputs.split(), x), dict.fromkeys(outputs.split(), x))
