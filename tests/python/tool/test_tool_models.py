"""The tool on real models."""

import numpy as np
import pytest

import real_models
from oracle import assert_close, run_onnxruntime


@pytest.mark.parametrize("name", real_models.INPUTS)
def test_inspect_then_run(tool, models, name):
    path = models / f"{name}.onnx"
    arrays = real_models.INPUTS[name](models)
    files = [tool.save(f"in{i}.npy", array) for i, array in enumerate(arrays)]
    report = tool.json("inspect", path, "-d", "cpu", "-i", *files)
    assert report["unsupported"] == []
    assert report["flops"] > 0

    feeds = {port["name"]: array for port, array in zip(report["inputs"], arrays, strict=True)}
    expected = run_onnxruntime(path, feeds)
    outputs = [tool.folder / f"out{i}.npy" for i in range(len(expected))]
    tool("run", path, "-d", "cpu", "-i", *files, "-o", *outputs)
    for output, wanted in zip(outputs, expected, strict=True):
        assert_close(np.load(output), wanted, real_models.tolerance(name))


def test_the_cat_is_an_egyptian_cat(tool, models):
    done = tool(
        *("run", models / "squeezenet_fp16.onnx", "-i", models / "cat_chelsea.png"),
        *("--bgr", "--mean", 0, "--std", 1, "--top", 3),
        *("--labels", models / "imagenet_labels_1001.txt"),
    )
    lines = done.stdout.splitlines()
    assert len(lines) == 3
    assert lines[0].startswith("Egyptian cat")
    assert "warning" not in done.stderr


def test_the_digit_is_a_seven(tool, models):
    picture = models / "digit_7.png"
    report = tool.json("run", models / "mnist_cntk.onnx", "-d", "cpu", "-i", picture, "--top", 1)
    assert [best["class"] for best in report["top"]] == [7]


def test_compare_through_branches(tool, models):
    options = ["-d", "cpu", "-i", "sr=16000", "--shape", "input=1x576", "--shape", "state=2x1x128"]
    assert tool.json("compare", models / "silero_vad.onnx", *options)["agrees"]
