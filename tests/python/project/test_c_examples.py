"""The C examples that run a model."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from oracle import make_model, node, run_onnxruntime
from real_models import INPUTS

# The shapes that run_model is to choose for the real models whose inputs are open beyond a batch.
GUESSED_SHAPES = {
    "ppocr_text_direction": {"x": (1, 3, 224, 224)},
    "silero_vad": {"input": (1, 224), "state": (2, 1, 128), "sr": ()},
    "waifu2x_vgg7_art_x2": {"image": (1, 3, 224, 224)},
    "yunet_n_dynamic": {"input": (1, 3, 224, 224)},
}


@pytest.fixture
def run_model(build):
    """Gives the size and the first value of each output."""

    def run(*arguments):
        text = subprocess.check_output([build / "examples/run_model", *arguments], text=True)
        return [(int(line.split()[0]), float(line.split()[-1])) for line in text.splitlines()]

    return run


def summary(outputs):
    return [(y.size, pytest.approx(float(y.flat[0]), abs=2e-4)) for y in outputs]


@pytest.mark.parametrize(("sizes", "shape"), [("", (1, 224)), ("3", (3, 224)), ("3 5", (3, 5))])
def test_run_model_takes_any_type_and_size(run_model, tmp_path, sizes, shape):
    feeds = {"a": np.full(shape, 0.5, np.float16), "b": np.zeros((), np.int64)}
    nodes = [node("Exp", "a", "y"), node("Equal", "b b", "z")]
    model = make_model(nodes, feeds | {"a": (np.float16, ["n", "m"])}, ["y", "z"])
    (tmp_path / "model.onnx").write_bytes(model)
    found = run_model(tmp_path / "model.onnx", "auto", *sizes.split())
    assert found == summary(run_onnxruntime(model, feeds))


@pytest.mark.parametrize("name", INPUTS)
def test_run_model_runs_a_real_onnx_model(run_model, models, name):
    path = models / f"{name}.onnx"
    found = run_model(path, "cpu")
    assert found and all(size > 0 and np.isfinite(first) for size, first in found)
    if shapes := GUESSED_SHAPES.get(name):
        types = {"sr": np.int64}
        feeds = {x: np.full(shapes[x], 0.5).astype(types.get(x, np.float32)) for x in shapes}
        assert found == summary(run_onnxruntime(path, feeds))


def test_run_model_runs_the_real_tflite_models(run_model, models):
    paths = sorted(models.glob("*.tflite"))
    assert paths
    for path in paths:
        sizes = [size for size, _ in run_model(path, "cpu")]
        if path.stem != "person_detect_int8":  # LiteRT refuses it.
            outputs = Interpreter(str(path)).get_output_details()
            assert sizes == [np.prod(output["shape"]) for output in outputs], path.name


def test_enlarge_frames(build, root):
    model = root / "demo/upscaler.onnx"
    frames = np.random.default_rng(0).integers(0, 256, (3, 5, 7, 3), np.uint8)
    command = [build / "examples/enlarge_frames", model, "7", "5"]
    found = np.frombuffer(subprocess.check_output(command, input=frames.tobytes()), np.uint8)
    (large,) = run_onnxruntime(model, {"picture": np.float32(frames.transpose(0, 3, 1, 2) / 255)})
    expected = large.transpose(0, 2, 3, 1).clip(0, 1).ravel() * 255
    np.testing.assert_allclose(found, expected, atol=0.51)

    done = subprocess.run(command, input=frames.tobytes()[:-1], capture_output=True)
    assert (done.returncode, len(done.stdout)) == (1, 2 * 10 * 14 * 3)
    assert b"whole frame" in done.stderr
