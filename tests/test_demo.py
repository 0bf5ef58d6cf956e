"""The demo's upscaler, and the C example that runs it."""

import subprocess

import numpy as np
import pytest
from PIL import Image

from oracle import run_onnxruntime


def psnr(picture, truth):
    return 10 * np.log10(255**2 / np.mean((np.float64(picture) - np.float64(truth)) ** 2))


def test_upscaler_beats_bicubic_on_an_unseen_picture(tool, root, fast_device):
    model = root / "demo/upscaler.onnx"
    assert model.stat().st_size < 300_000
    truth = Image.open(root / "tests/data/cat_face.png")
    small = truth.resize((truth.width // 2, truth.height // 2), Image.BICUBIC)
    small.save(tool.folder / "small.png")
    tool("run", model, "-d", fast_device, "-i", "small.png", "-o", "large.png")
    bicubic = psnr(small.resize(truth.size, Image.BICUBIC), truth)
    assert psnr(Image.open(tool.folder / "large.png"), truth) > bicubic + 0.5


def test_c_example(root, build):
    model = root / "demo/upscaler.onnx"
    (expected,) = run_onnxruntime(model, {"picture": np.full((1, 3, 16, 16), 0.5, np.float32)})
    words = subprocess.check_output([build / "examples/run_model", model], text=True).split()
    assert int(words[0]) == expected.size
    assert float(words[-1]) == pytest.approx(expected.flat[0], abs=2e-4)
