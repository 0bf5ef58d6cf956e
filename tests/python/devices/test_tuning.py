"""The tuner, from the tool and from Python. Its insides are in tests/c/runtime/test_tuning.c."""

import os
import pty
import subprocess

import pytest

import redpoll
from one_layer import FEEDS, MODEL
from oracle import assert_close, make_model, node, random_array, run_onnxruntime

THREE_LAYERS = make_model(
    [node("MatMul", "x w", "a"), node("MatMul", "a v", "b"), node("MatMul", "b u")],
    FEEDS,
    constants={"w": random_array(24, 16), "v": random_array(16, 32), "u": random_array(32, 16)},
)


def count_winners(path):
    return len(path.read_text().splitlines()) - 1


def test_the_tuner_keeps_its_winners(tool, require_device):
    model = tool.write("model.onnx", MODEL)
    options = ["-d", require_device("vulkan"), "--tuning-file", "kept/tuning.txt"]
    assert tool.json("tune", model, *options)["tuned_layer_count"] == 1
    assert tool.json("tune", model, *options)["tuned_layer_count"] == 0

    def kernel_with(text):
        tool.write("kept/tuning.txt", text)
        return tool.json("bench", model, *options, "--runs", 1, "--profile")["layers"][0]["kernel"]

    heading, line = (tool.folder / "kept/tuning.txt").read_text().splitlines()
    key = " ".join(line.split()[:2])
    assert kernel_with(f"{heading}\nrubbish\n{key} tiled_16x16x32 1\n") == "tiled_16x16x32"
    for unusable in (
        "pool 1",
        "of_a_later_release 1",
        "tiled_16x16x32 0",
        "tiled_16x16x32_split 999",
    ):
        assert kernel_with(f"{heading}\n{key} {unusable}\n").startswith("direct")
    assert kernel_with(f"redpoll tuning 2\n{key} tiled_16x16x32 1\n").startswith("direct")


def test_the_cpu_is_tuned_for_each_count_of_threads(tool):
    weights = {"w": random_array(16, 16, 3, 3)}
    conv = make_model([node("Conv", "x w")], {"x": random_array(1, 16, 14, 14)}, None, weights)
    options = [tool.write("model.onnx", conv), "-d", "cpu", "--tuning-file", "tuning.txt"]
    tuned = [tool.json("tune", *options, "--threads", n)["tuned_layer_count"] for n in (1, 1, 2)]
    assert tuned == [1, 0, 1]

    heading, line, _ = (tool.folder / "tuning.txt").read_text().splitlines()
    for kernel in ("gemm", "winograd_2"):
        tool.write("tuning.txt", f"{heading}\n{' '.join(line.split()[:2])} {kernel} 1\n")
        layers = tool.json("bench", *options, "--threads", 1, "--runs", 1, "--profile")["layers"]
        assert kernel in [layer["kernel"] for layer in layers]
    assert "no algorithms" in tool.error("tune", options[0], "-d", "reference")


def test_a_killed_tuner_goes_on_from_its_last_layer(tool, require_device):
    command = ["tune", tool.write("model.onnx", THREE_LAYERS), "-d", require_device("vulkan")]
    command += ["--tuning-file", tool.folder / "tuning.txt"]
    screen, terminal = pty.openpty()
    with subprocess.Popen([tool.program, *command], stderr=terminal) as tuner:
        os.close(terminal)
        shown = b""
        while b"1 of 3 layers" not in shown:
            shown += os.read(screen, 200)
        tuner.kill()
    os.close(screen)
    assert b"[###" in shown
    kept = count_winners(tool.folder / "tuning.txt")
    assert kept >= 1
    assert tool.json(*command)["tuned_layer_count"] == 3 - kept


def test_python_tunes_within_a_budget_and_can_be_stopped(tmp_path, require_device):
    file, heard = tmp_path / "tuning.txt", []

    def open_session(seconds, progress):
        tuning = {"tuning_file": file, "tuning_seconds": seconds, "tuning_progress": progress}
        return redpoll.InferenceSession(THREE_LAYERS, require_device("vulkan"), **tuning)

    def interrupt(*_):
        raise KeyboardInterrupt

    # The layer in hand is always finished.
    open_session(1e-6, lambda *step: heard.append(step)).run(None, FEEDS)
    assert heard == [(1, 3)]
    session = open_session(600, interrupt)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, FEEDS)
    assert_close(session.run(None, FEEDS)[0], run_onnxruntime(THREE_LAYERS, FEEDS)[0])
    assert count_winners(file) == 2


@pytest.mark.parametrize(
    "option", [{"tuning_seconds": -1}, {"tuning_seconds": "long"}, {"tuning_progress": 3}]
)
def test_a_wrong_tuning_option_is_named(option):
    with pytest.raises(redpoll.ArgumentError, match=next(iter(option))):
        redpoll.InferenceSession(MODEL, "cpu", **option)


def test_a_result_holds_for_nearby_sizes(tool):
    def conv(side):
        weights = {"w": random_array(16, 16, 3, 3)}
        x = {"x": random_array(1, 16, side, side)}
        model = tool.write("model.onnx", make_model([node("Conv", "x w")], x, None, weights))
        return [model, "-d", "cpu", "--threads", 1, "--tuning-file", "tuning.txt"]

    def kernels(side):
        layers = tool.json("bench", *conv(side), "--runs", 1, "--profile")["layers"]
        return [layer["kernel"] for layer in layers]

    far = kernels(40)
    tool.json("tune", *conv(28))
    heading, line = (tool.folder / "tuning.txt").read_text().splitlines()
    high, low, _, *rest = line.split()
    for kernel in ("gemm", "winograd_2"):
        tool.write("tuning.txt", f"{heading}\n{' '.join([high, low, kernel, *rest])}\n")
        assert kernel in kernels(31)
        assert kernels(40) == far
    assert tool.json("tune", *conv(31))["tuned_layer_count"] == 1
