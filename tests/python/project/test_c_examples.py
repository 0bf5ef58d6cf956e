"""The C examples that run a model."""

import re
import subprocess
import threading
import wave
from pathlib import Path

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from frame_oracle import fitted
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


def as_nv12(bgr):
    planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    return np.vstack(
        [planes[: len(bgr)], planes[len(bgr) :].reshape(2, -1).T.reshape(-1, bgr.shape[1])]
    )


def test_detect_frames_finds_a_face_that_moves(build, root, models):
    assert len((root / "examples/detect_frames.c").read_text().splitlines()) < 60
    model = models / "ultraface_rfb_320.onnx"
    portrait = cv2.resize(cv2.imread(str(models / "face_astronaut.png")), (360, 360))
    frames = np.full((3, 360, 640, 3), 90, np.uint8)
    frames[0, :, :360], frames[2, :, 280:] = portrait, portrait
    command = [build / "examples/detect_frames", model, "640", "360", "cpu"]
    video = b"".join(as_nv12(frame).tobytes() for frame in frames)
    found = np.loadtxt(subprocess.check_output(command, input=video).splitlines())
    assert found[:, 0].tolist() == [0, 2]
    for number, score, *box in found:
        rgb = cv2.cvtColor(as_nv12(frames[int(number)]), cv2.COLOR_YUV2RGB_NV12)
        x = (fitted(rgb, 320, 240, "letterbox").transpose(2, 0, 1)[None] - 127) / 128
        (scores,), (boxes,) = run_onnxruntime(model, {"input": x})
        best = scores[:, 1].argmax()
        assert score == pytest.approx(scores[best, 1], abs=0.02)
        np.testing.assert_allclose(box, boxes[best] * ([640, 480] * 2) - [0, 60] * 2, atol=3)

    done = subprocess.run(command, input=video[:-1], capture_output=True)
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 1)
    assert b"whole frame" in done.stderr


def test_detect_frames_holds_its_memory_flat(build, tmp_path):
    """The model is a stand-in, which finds one box in each frame."""
    nodes = [
        node("Conv", "x w", "c"),
        node("Reshape", "c shape", "r"),
        node("Mul", "r zero", "z"),
        node("Add", "z box", "boxes"),
        node("Identity", "sure", "scores"),
    ]
    constants = {
        "w": np.ones((4, 3, 4, 4), np.float32),
        "shape": np.array([1, 1, 4]),
        "zero": np.float32(0),
        "box": np.float32([0.25, 0, 0.5, 1]),
        "sure": np.float32([[[0, 1]]]),
    }
    model = make_model(nodes, {"x": (np.float32, [1, 3, 4, 4])}, ["scores", "boxes"], constants)
    (tmp_path / "model.onnx").write_bytes(model)
    command = [build / "examples/detect_frames", tmp_path / "model.onnx", "8", "8", "cpu"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:

        def send(count):
            process.stdin.write(bytes(96 * count))
            process.stdin.flush()

        def kilobytes_after(count):
            sender = threading.Thread(target=send, args=[count])
            sender.start()
            assert all(process.stdout.readline().endswith(b" 1.00 2 0 4 8\n") for _ in range(count))
            sender.join()
            return int(
                re.search(r"VmData:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
            )

        assert kilobytes_after(100) == kilobytes_after(100_000)
    assert process.returncode == 0


def test_detect_speech(build, models):
    with wave.open(str(models / "speech_yes_1s.wav")) as reader:
        word = reader.readframes(16000)
    silence = bytes(32000)
    command = [build / "examples/detect_speech", models / "silero_vad.onnx"]
    text = subprocess.check_output(command, input=silence + word + silence + word[:20000])
    (first, second) = np.loadtxt(text.splitlines())
    assert 1 < first[0] < first[1] - 0.2 < 2
    assert 3 < second[0] < second[1] < 3.7
    assert not subprocess.check_output(command, input=silence)
