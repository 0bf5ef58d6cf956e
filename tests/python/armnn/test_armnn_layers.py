"""The layers that Arm NN 20.08 lacks or cannot run, against NumPy and ONNX Runtime."""

import pytest

import redpoll
from armnn_cases import EARLY, LATER
from armnn_files import LAYERS, assert_near


@pytest.mark.gpu_sample(24)
@pytest.mark.parametrize("case", LATER, ids=lambda case: case.kind)
def test_layer(case, device):
    network = case.network(is_later=True)
    results = redpoll.InferenceSession(network.serialise(), device).run(None, network.feeds)
    expected = case.expected() if callable(case.expected) else case.expected
    for actual, theirs in zip(results, expected, strict=True):
        assert_near(actual, theirs, case.steps)


def test_every_layer_that_computes_has_a_case():
    rest = {"Constant", "Input", "Output", "Merge", "StandIn", "Switch"}
    assert {case.kind for case in EARLY + LATER} == set(LAYERS) - rest
