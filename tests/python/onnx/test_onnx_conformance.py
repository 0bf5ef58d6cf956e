"""ONNX's own node tests, through redpoll.backend. With -s, it prints the counts."""

import collections
import fnmatch
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test import loader, runner

import oracle
import redpoll
from onnx_sampling import GPUS, is_sampled
from redpoll import backend

LISTED = [
    line.split()
    for line in (Path(__file__).parents[2] / "data/onnx_node_tests.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return loader.load_model_tests(kind="node")


def listed_outcome(name, device):
    for outcome, devices, pattern in LISTED:
        if (devices == "all" or device in GPUS) and fnmatch.fnmatchcase(name, f"test_{pattern}"):
            return outcome
    return "passed"


def flatten(values):
    """The tensors of a list of outputs, with each sequence's length before its own."""
    for value in values:
        if isinstance(value, list):
            yield np.array(len(value))
            yield from flatten(value)
        elif isinstance(value, onnx.TensorProto):
            yield onnx.numpy_helper.to_array(value)
        else:
            yield np.asarray(value)


def compare(case, outcome, actual, expected):
    if outcome == "random":
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert np.isin(actual, (0, 1)).all()
    elif outcome == "inexact":
        oracle.assert_close(actual, expected, 10 * np.finfo(expected.dtype).eps)
    else:
        runner.Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)


def check(case, device, outcome):
    """Raises AssertionError unless the case has the outcome."""
    try:
        prepared = backend.prepare(case.model, device, threads=1)
        results = [(prepared.run(inputs), outputs) for inputs, outputs in case.data_sets]
    except redpoll.Error as error:
        assert outcome == "refused" and isinstance(error, redpoll.UnsupportedError), error
        assert "node '" in str(error) or "has the type string" in str(error), error
        return
    assert outcome != "refused", "it is listed as refused, but it runs"
    for actual, expected in results:
        for pair in zip(flatten(actual), flatten(expected), strict=True):
            compare(case, outcome, *pair)


def test_node_tests(cases, device):
    counts, failures = collections.Counter(), []
    for case in cases:
        if is_sampled(case.name, device, one_in=400):
            outcome = listed_outcome(case.name, device)
            counts[outcome] += 1
            try:
                check(case, device, outcome)
            except AssertionError as error:
                failures.append(f"{case.name}: {error}")
    print(f"\n{device}: {dict(counts)}")
    assert not failures, "\n".join(failures)
    assert counts["passed"] > (0 if device in GPUS else 0.9 * len(cases))


def test_run_node_and_devices():
    x = oracle.random_array(2, 3)
    node = oracle.node("TopK", "x k", "values places")
    outputs = backend.run_node(node, [x, np.array([1])])
    np.testing.assert_array_equal(outputs["places"], x.argmax(axis=1, keepdims=True))
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
