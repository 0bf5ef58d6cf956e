"""The examples whose results are pictures."""

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from PIL import Image, ImageOps

from oracle import run_onnxruntime
from tflite_oracle import run_litert

# In face_astronaut.png, from the brow to the chin.
FACE = np.array([178, 63, 270, 178])


def test_faces_get_boxes(python_example, models, tmp_path):
    one = Image.open(models / "face_astronaut.png")
    two = Image.new("RGB", (1030, 530))
    two.paste(one, (0, 0))
    two.paste(ImageOps.mirror(one), (518, 18))
    two.save(tmp_path / "two.png")
    model = models / "yunet_n_dynamic.onnx"
    lines = python_example(
        "pictures/detect_faces.py", model, "two.png", "out.png"
    ).stdout.splitlines()

    boxes = sorted([int(word) for word in line.split()[1:]] for line in lines)
    mirrored = [1030 - FACE[2], FACE[1] + 18, 1030 - FACE[0], FACE[3] + 18]
    np.testing.assert_allclose(boxes, [FACE, mirrored], atol=10)
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    for left, top, right, bottom in boxes:
        assert (drawn[[top, bottom], left:right] == [0, 255, 0]).all()
    assert not python_example(
        "pictures/detect_faces.py", model, models / "cat_chelsea.png", "cat.png"
    ).stdout


def test_a_portrait_loses_its_background(python_example, models, tmp_path):
    model, path = models / "selfie_segmentation.tflite", models / "face_astronaut.png"
    picture = Image.open(path).resize((256, 256))
    picture.save(tmp_path / "in.png")
    python_example(
        "pictures/segment_portrait.py", model, "in.png", "out.png", "--background", "blue"
    )
    pixels = np.asarray(picture, np.float32)
    (chances,) = run_litert(
        model.read_bytes(), {"input_1": pixels[None] / 255}, OpResolverType.AUTO
    )
    assert chances[0, 60, 112] > 0.9 and chances[0, 20, 20] < 0.1
    expected = pixels * chances[0] + [0, 0, 255] * (1 - chances[0])
    assert np.abs(np.asarray(Image.open(tmp_path / "out.png")) - expected).max() < 2


def test_a_folder_is_spread_over_a_local_cluster(python_example, root, tmp_path):
    (tmp_path / "small").mkdir()
    random = np.random.default_rng(0)
    pictures = {f"{i}.png": random.integers(0, 256, (5 + i % 3, 9, 3), np.uint8) for i in range(70)}
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(tmp_path / "small" / name)
    (tmp_path / "small/broken.png").write_bytes(b"no picture")

    model = root / "demo/upscaler.onnx"
    done = python_example(
        "pictures/enlarge_on_cluster.py", model, "small", "large", "--workers", "2", status=1
    )
    assert done.stdout == "enlarged 70 of 71 pictures\n"
    assert "small/broken.png: " in done.stderr
    for name, pixels in pictures.items():
        planes = np.float32(pixels).transpose(2, 0, 1)[None] / 255
        expected = run_onnxruntime(model, {"picture": planes})[0][0].clip(0, 1).transpose(1, 2, 0)
        actual = np.asarray(Image.open(tmp_path / f"large/{name}.png"))
        assert np.abs(actual - 255 * expected).max() < 0.6
