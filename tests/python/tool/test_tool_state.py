"""State in the tool's commands."""

import numpy as np
import pytest

import decoders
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


@pytest.mark.parametrize("form", [decoders.group_query, decoders.concatenated])
def test_bench_times_a_decoders_prompt_and_tokens(tool, form):
    model = tool.write("decoder.onnx", decoders.Decoder.of(form).model)
    report = tool.json("bench", model, "-d", "cpu", "--prompt", 9, "--tokens", 3, "--profile")
    assert (report["prompt_token_count"], report["run_count"]) == (9, 3)
    assert report["min_seconds"] <= 1 / report["tokens_per_second"] <= report["max_seconds"]
    assert report["layers"][-1]["shape"][-2:] == [1, decoders.WORDS]
    assert "64 tokens in" in tool("bench", model, "-d", "cpu").stdout


def test_a_decoders_cache_is_found_by_its_names(tool):
    inputs = {"x": (np.float32, [1]), "past_sum": (np.float32, [1])}
    model = tool.model([node("Add", "x past_sum", "present_sum")], inputs)
    tool.save("x.npy", np.float32([2]))
    files = tool.json("run", model, "-d", "cpu", "--state", "cache", "-i", "x.npy", "x.npy")[
        "files"
    ]
    assert [file["outputs"][0]["values"][0] for file in files] == [2, 4]


def test_only_a_decoder_has_a_cache_and_tokens(tool, model):
    assert "the model has none" in tool.error("run", model, "--state", "cache", status=2)
    assert "need a decoder" in tool.error("bench", model, "--tokens", 2, status=2)


def test_the_untimed_run_of_execute_network_draws_nothing(tool):
    model = tool.model([node("RandomUniformLike", "x", seed=7.0)], {"x": (np.float32, [3])})
    tool.write("in.txt", "0 0 0")
    report = tool.json("execute-network", "-c", "CpuAcc", "-m", model, "-d", "in.txt")
    assert report["outputs"][0]["values"] == pytest.approx(np.random.RandomState(7).rand(3))


def test_a_bad_pair_is_explained(tool, model):
    assert "INPUT=OUTPUT" in tool.error("run", model, "--state", "total", status=2)
    assert "did you mean 'total'" in tool.error("bench", model, "--state", "totl=y", status=2)
