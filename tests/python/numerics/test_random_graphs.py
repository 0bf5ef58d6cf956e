"""Seeded random graphs against ONNX Runtime: layouts, fusion and planning, all at once."""

import os

import pytest

from oracle import assert_matches_onnxruntime
from random_graph import LARGE, RandomGraph

SEEDS = range(int(os.environ.get("REDPOLL_RANDOM_GRAPHS", "16")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.gpu_sample(8)
def test_a_random_graph_matches_onnxruntime(seed, device):
    graph = RandomGraph(seed)
    assert_matches_onnxruntime(graph.model(), graph.feeds, device)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.gpu_sample(32)
def test_a_large_one_does_too(seed, fast_device):
    graph = RandomGraph(seed, LARGE)
    assert_matches_onnxruntime(graph.model(), graph.feeds, fast_device, threads=1 + seed % 3)
