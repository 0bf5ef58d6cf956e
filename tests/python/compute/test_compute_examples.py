"""The C examples of the compute API, on both GPU APIs."""

import math
import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from oracle import run_onnxruntime


@pytest.fixture
def example(build, gpu_device):
    def run(name, *arguments):
        command = [build / "examples/compute" / name, gpu_device, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0 and "validation" not in result.stderr, result.stderr
        return result.stdout.split()

    return run


@pytest.fixture
def picture(root, tmp_path):
    image = Image.open(root / "demo/cat.png").convert("RGB").resize((67, 45))
    image.save(tmp_path / "in.png")
    return np.asarray(image) / 255


def assert_picture(path, expected):
    difference = np.asarray(Image.open(path))[..., :3] - 255 * expected.clip(0, 1)
    assert abs(difference).max() < 1


def test_multiply(example):
    assert example("multiply") == ["3", "-4", "12"]


def test_logistic_regression(example):
    rows, columns = np.mgrid[-10:11, -10:11].reshape(2, -1)
    features = np.stack([columns / 10, rows / 10, np.ones(rows.size)], 1)
    labels, weights = 2 * rows > columns + 3, np.zeros(3)
    for step in range(200):
        errors = 1 / (1 + np.exp(-features @ weights)) - labels
        weights -= (4 - 3 * step / 200) * errors @ features / rows.size
    assert np.mean((features @ weights > 0) == labels) > 0.98
    np.testing.assert_allclose(np.float64(example("logistic_regression")), weights, rtol=1e-4)


def test_edges(example, picture, tmp_path):
    example("edges", tmp_path / "in.png", tmp_path / "out.png")
    grey = np.pad(picture @ [0.299, 0.587, 0.114], 1, "edge")
    windows = np.lib.stride_tricks.sliding_window_view(grey, (3, 3))
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    lengths = np.hypot(*((windows * kernel).sum((2, 3)) for kernel in (sobel, sobel.T)))
    assert_picture(tmp_path / "out.png", lengths[..., None])


def test_feed_model(example, picture, root, tmp_path):
    model = root / "demo/upscaler.onnx"
    example("feed_model", model, tmp_path / "in.png", tmp_path / "out.png")
    (large,) = run_onnxruntime(model, {"picture": np.float32(picture).transpose(2, 0, 1)[None]})
    assert_picture(tmp_path / "out.png", large[0].transpose(1, 2, 0))


def test_quantum(example):
    gates, _, _, found, _, _, probability = example("quantum")
    assert int(gates) > 1000 and found == "613"
    # Each of Grover's 25 rounds turns the state by twice the angle that it starts at.
    assert float(probability) == pytest.approx(math.sin(51 * math.asin(1 / 32)) ** 2, abs=2e-4)


def test_an_installed_package_builds_a_kernel(root, build, tmp_path, require_device):
    prefix, folder = tmp_path / "a prefix", tmp_path / "build"
    for arguments in (
        ["--install", build, "--prefix", prefix],
        ["-S", root / "examples/compute", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["--build", folder, "--target", "multiply"],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    assert subprocess.check_output([folder / "multiply", require_device("vulkan")]) == b"3 -4 12\n"


def test_the_page_lists_the_whole_dialect(root):
    preludes = "".join(path.read_text() for path in (root / "include/redpoll/dialect").iterdir())
    defined = re.findall(r"^(?:#define|(?:static inline )?\w+) (\w+)[( \n]", preludes, re.M)
    documented = re.findall(r"\w+", (root / "docs/compute.md").read_text())
    assert set(defined) - set(documented) == {"RP_BUFFER", "RP_KERNEL_TAKING", "rp_unfolded"}
