"""Fusion and fast algorithms may change an element by the rounding of its own window, no more."""

import os

import numpy as np
import pytest

import redpoll
from bounded_graph import BoundedGraph

SEEDS = range(int(os.environ.get("REDPOLL_RANDOM_GRAPHS", "15")))


def assert_within_bounds(graph, session):
    for expected, actual in zip(graph.outputs, session.run(None, graph.feeds), strict=True):
        wrong = np.argwhere(~expected.allows(actual))
        if len(wrong):
            at = tuple(wrong[0])
            pytest.fail(
                f"With {graph.hazard}, {len(wrong)} of {expected.name} are wrong in "
                f"{[node.op_type for node in graph.nodes]}: {actual[at]} at {wrong[0]} "
                f"should be within {expected.error[at]:.2g} of {expected.value[at]}"
            )
    assert np.isfinite(graph.outputs[0].error).mean() > 0.5, "the bounds allow anything"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.gpu_sample(6)
def test_fused_layers_keep_to_their_bounds(seed, device):
    graph = BoundedGraph(seed, (2, 5, 13, 11), 3)
    assert_within_bounds(graph, redpoll.InferenceSession(graph.model(), device))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.gpu_sample(6)
def test_winograd_and_fft_do_too(seed, fast_device, monkeypatch):
    algorithm, window = "winograd", 3
    if fast_device != "cpu":
        # The cost model knows that a software GPU gains little by them.
        algorithm, window = [("winograd_2", 3), ("winograd_4", 3), ("fft_16", 5), ("fft_32", 7)][
            seed % 4
        ]
        monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", algorithm)
    graph = BoundedGraph(seed, (1, 32, 37, 43), window)
    session = redpoll.InferenceSession(graph.model(), fast_device, threads=1 + seed % 2)
    if graph.hazard != "whole numbers":
        harmless = {"x": np.ones_like(graph.feeds["x"])}
        assert algorithm in session.profile(harmless)[1].kernel
    assert_within_bounds(graph, session)
