"""State in the tool's commands."""

import numpy as np
import pytest

from oracle import node


@pytest.fixture
def model(tool):
    for i in 1, 2, 3:
        tool.save(f"{i}.npy", np.float32([i]))
    inputs = {"x": (np.float32, [1]), "total": (np.float32, [1])}
    return tool.model([node("Add", "x total")], inputs)


@pytest.mark.parametrize(("start", "totals"), [([], [1, 3, 6]), (["-i", "total=10"], [11, 13, 16])])
def test_state_is_carried_from_file_to_file(tool, model, start, totals):
    options = ["-d", "cpu", "--state", "total=y", *start, "-i", "1.npy", "2.npy", "3.npy"]
    files = tool.json("run", model, *options)["files"]
    assert [file["outputs"][0]["values"][0] for file in files] == totals


def test_bench_repeats_one_step_of_a_growing_past(tool):
    inputs = {"x": (np.float32, [1]), "past": (np.float32, ["n"])}
    model = tool.model(
        [node("Concat", "past x", axis=0), node("Neg", "y", "z")], inputs, ["y", "z"]
    )
    options = ["--state", "past=y", "--shape", "past=40", "--runs", 5, "--profile"]
    layers = tool.json("bench", model, "-d", "cpu", *options)["layers"]
    assert max(layer["shape"] for layer in layers) == [41]


def test_the_untimed_run_of_execute_network_draws_nothing(tool):
    model = tool.model([node("RandomUniformLike", "x", seed=7.0)], {"x": (np.float32, [3])})
    tool.write("in.txt", "0 0 0")
    report = tool.json("execute-network", "-c", "CpuAcc", "-m", model, "-d", "in.txt")
    assert report["outputs"][0]["values"] == pytest.approx(np.random.RandomState(7).rand(3))


def test_a_bad_pair_is_explained(tool, model):
    assert "INPUT=OUTPUT" in tool.error("run", model, "--state", "total", status=2)
    assert "did you mean 'total'" in tool.error("bench", model, "--state", "totl=y", status=2)
