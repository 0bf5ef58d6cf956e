"""Compares with Debian's Arm NN 20.08. Run these with `pytest -m armnn`."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import redpoll
from armnn_cases import EARLY
from armnn_files import MOVED_TO_INPUTS, assert_near
from armnn_oracle import Armnn
from model_parts import extract, varying_steps
from redpoll import _model
from tflite_oracle import example_input, with_bias_axes_repaired

pytestmark = pytest.mark.armnn


@pytest.fixture(scope="module")
def armnn(tmp_path_factory):
    return Armnn(tmp_path_factory.mktemp("armnn"))


@pytest.mark.gpu_sample(24)
@pytest.mark.parametrize("case", EARLY, ids=lambda case: case.kind)
def test_layer(armnn, case, device):
    """Arm NN runs the early form. It also refuses a shape that it would not give itself."""
    network = case.network().settle_shapes()
    expected = armnn.run(network.serialise(), network.feeds)
    forms = [network, case.network(is_later=True)] if case.kind in MOVED_TO_INPUTS else [network]
    for form in forms:
        results = redpoll.InferenceSession(form.serialise(), device).run(None, form.feeds)
        first = case.kind == "Lstm"  # Its first output is scratch space.
        for actual, theirs in zip(results[first:], expected[first:], strict=True):
            assert_near(actual, theirs, case.steps)


# The shared models that Arm NN 20.08 can parse, and how many steps their outputs may be apart.
# Arm NN sums in floats, which now and then rounds an element the other way. Later layers spread
# that, so a later test takes each layer alone.
MODELS = {
    "micro_speech_int8": 0,
    "mlperf_anomaly_int8": 0,
    "mlperf_kws_int8": 0,
    "mlperf_resnet8_float": 0,
    "mlperf_resnet8_int8": 0,
    "mlperf_vww_float": 0,
    "mobilenet_v1_025_128_uint8": 2,
    "person_detect_int8": 0,
    "tflite/named_ports": 0,
}


def convert(armnn, models, name, folder):
    path = folder / "model.armnn"
    armnn.convert(models / f"{name}.tflite", path)
    ports = redpoll.InferenceSession(path, "reference").get_inputs()
    return path, {port.name: example_input(models, port) for port in ports}


@pytest.mark.parametrize("name", MODELS)
def test_execute_network_gives_its_results(armnn, models, tool, name):
    """Arm NN 20.08 cannot read most of these files back, so it runs the network that it parsed."""
    path, feeds = convert(armnn, models, name, tool.folder)
    source = with_bias_axes_repaired((models / f"{name}.tflite").read_bytes())
    expected = armnn.run(source, feeds)

    inputs = ",".join(str(tool.save(f"x{i}.npy", x)) for i, x in enumerate(feeds.values()))
    outputs = [f"y{i}.npy" for i in range(len(expected))]
    names = ",".join(port.name for port in redpoll.InferenceSession(source, "cpu").get_outputs())
    flags = ["-f", "armnn-binary", "-c", "CpuAcc", "-m", path, "-N", "-i", ",".join(feeds)]
    tool("execute-network", *flags, "-d", inputs, "-o", names, "-w", ",".join(outputs))
    for output, theirs in zip(outputs, expected, strict=True):
        assert_near(np.load(tool.folder / output), theirs, MODELS[name])


@pytest.mark.parametrize(
    "name", ["mlperf_kws_int8", "mlperf_resnet8_int8", "mobilenet_v1_025_128_uint8"]
)
def test_each_layer_of_a_quantised_model(armnn, models, tmp_path, name):
    """Arm NN runs each as a part that Redpoll wrote, on Redpoll's own results of the last."""
    path, values = convert(armnn, models, name, tmp_path)
    model = _model.load_model(path, None, None)
    steps = varying_steps(model, values)
    whole = redpoll.InferenceSession(path, "cpu", outputs=list(steps))
    values |= zip(steps, whole.run(None, values), strict=True)

    different = total = 0
    for result, reads in steps.items():
        feeds = {read: values[read] for read in reads}
        (theirs,) = armnn.run(extract(model, feeds, {result: values[result]}), feeds)
        assert_near(values[result], theirs, steps=1)
        different += np.count_nonzero(values[result] != theirs)
        total += theirs.size
    assert different < total / 10_000


def convolve_in_floats(model, operator, x):
    """As CpuRef does: each dequantised product is rounded, and added in turn, in float32."""
    source, weights, bias, result = (
        model.subgraphs[0].tensors[i] for i in (*operator.inputs, *operator.outputs)
    )

    def real(tensor, stored):
        (scale,), (zero,) = tensor.quantization.scale, tensor.quantization.zeroPoint
        return (stored.astype(np.int64) - zero).astype(np.float32) * scale

    taps = real(weights, model.buffers[weights.buffer].data.reshape(weights.shape))
    size, stride, count = taps.shape[1], operator.builtinOptions.strideH, result.shape[1]
    margin = max((count - 1) * stride + size - x.shape[1], 0)
    image = np.pad(real(source, x)[0], [(margin // 2, margin - margin // 2)] * 2 + [(0, 0)])
    is_depthwise = hasattr(operator.builtinOptions, "depthMultiplier")
    channels = [slice(None)] if is_depthwise else [slice(c, c + 1) for c in range(x.shape[3])]
    sums = np.zeros(result.shape[1:], np.float32)
    for channel, row, column in itertools.product(channels, range(size), range(size)):
        pixels = image[row::stride, column::stride, channel][:count, :count]
        sums += pixels * taps[:, row, column, channel].ravel()
    sums += real(bias, model.buffers[bias.buffer].data.view(np.int32))
    steps = (sums / result.quantization.scale[0]).astype(np.float64)
    steps = np.trunc(steps + np.copysign(0.5, steps)) + result.quantization.zeroPoint[0]
    return steps.clip(0, 255).astype(np.uint8)[None]


def test_float_sums_are_all_that_sets_a_mobilenet_apart(armnn, models):
    """With Arm NN's sums in its convolutions, the rest of the model gives its results exactly."""
    content = (models / "mobilenet_v1_025_128_uint8.tflite").read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, original = model.subgraphs[0], _model.load_model(content, None, None)
    x = np.random.default_rng(0).integers(0, 256, (1, 128, 128, 3), np.uint8)
    names = [tensor.name.decode() for tensor in graph.tensors]
    (expected,) = armnn.run(content, {names[graph.inputs[0]]: x})
    for operator in graph.operators:
        if len(operator.inputs) == 3:
            x = convolve_in_floats(model, operator, x)
            continue
        result = graph.tensors[operator.outputs[0]]
        feeds = {names[operator.inputs[0]]: x}
        part = extract(original, feeds, {result.name.decode(): np.zeros(result.shape, np.uint8)})
        (x,) = redpoll.InferenceSession(part, "cpu").run(None, feeds)
    np.testing.assert_array_equal(x, expected)
