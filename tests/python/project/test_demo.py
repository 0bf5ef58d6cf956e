"""The demo's upscaler."""

import numpy as np
from PIL import Image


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
