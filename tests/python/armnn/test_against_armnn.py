"""Compares with Debian's Arm NN 20.08. Run these with `pytest -m armnn`."""

import numpy as np
import pytest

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
# that, so the last test takes each layer alone.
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
