"""`redpoll run` on many files."""

import pty
import subprocess

import numpy as np
import pytest
from PIL import Image

from oracle import assert_close, node

SHADES = {"b10.png": 30, "b9.png": 20, "a.BMP": 10}


@pytest.fixture
def run(tool):
    """The start of a command for a model that scales a picture, and a folder of pictures."""
    (tool.folder / "photos").mkdir()
    for name, shade in SHADES.items():
        Image.new("RGB", (shade, 4), (shade, 0, 255)).save(tool.folder / "photos" / name)
    tool.write("photos/labels.txt", "red\ngreen\n")
    inputs = {"gain": (np.float32, [1]), "x": (np.float32, [1, 3, "height", "width"])}
    model = tool.model([node("Mul", "x gain"), node("GlobalMaxPool", "y", "z")], inputs, ["z", "y"])
    return ["run", model, "-d", "cpu", "-i", "gain=255"]


def test_a_folder(tool, run):
    done = tool(*run, "photos", "-o", "y=out/{}/y.npy")
    assert [line.split() for line in done.stdout.splitlines()[:2]] == [
        ["photos/a.BMP", "z", "10", "0", "255"],
        ["photos/a.BMP", "y", "out/a/y.npy"],
    ]
    assert "passing over 1 of the 4 entries" in done.stderr
    for name, shade in SHADES.items():
        expected = np.float32([shade, 0, 255]).reshape(1, 3, 1, 1) * np.ones((4, shade), np.float32)
        assert_close(np.load(tool.folder / "out" / name[:-4] / "y.npy"), expected)


def test_files_come_in_natural_order_with_their_classes(tool, run):
    options = ["--labels", "photos/labels.txt", "--top", 1]
    files = tool.json(*run, "photos/", "photos/b9.png", *options)["files"]
    names = ["a.BMP", "b9.png", "b10.png", "b9.png"]
    assert [file["file"] for file in files] == [f"photos/{name}" for name in names]
    assert [file["outputs"][0]["values"][0] for file in files] == pytest.approx([10, 20, 30, 20])
    assert {file["top"][0]["label"] for file in files} == {"green"}
    assert tool(*run, "photos", *options).stderr.count("2 labels for 3 classes") == 1


def test_a_bad_file_does_not_stop_the_rest(tool, run):
    tool.write("photos/b1.png", b"\x89PNG\r\n\x1a\n")
    files = tool.json(*run, "photos", "absent.png", "-o", "{}.npy", status=1)["files"]
    assert [bool(file["error"]) for file in files] == [False, True, False, False, True]
    assert sorted(path.name for path in tool.folder.glob("*.npy")) == ["a.npy", "b10.npy", "b9.npy"]
    errors = tool(*run, "photos", status=1).stderr
    assert "warning: photos/b1.png: " in errors
    assert errors.endswith("1 of 4 files failed\n")


def test_a_pattern_serves_one_file_too(tool, run):
    tool(*run, "photos/b9.png", "-o", "out/{}.npy")
    assert np.load(tool.folder / "out/b9.npy").max() == 255


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("photos -o z.npy", 2, "put {} for its name"),
        ("photos -o out/", 2, "as in out/{}.npy"),
        ("photos -o y=photos/{}.png", 2, "would overwrite the input 'photos/b9.png'"),
        ("photos/a.BMP a.png -o {}.npy", 2, "would overwrite the output 'a.npy'"),
        ("photos -o model.onnx/{}.npy", 1, "error: cannot write 'model.onnx/a.npy': Not a dir"),
        ("empty", 1, "has no file that ends in"),
    ],
)
def test_refusals_come_before_any_work(tool, run, line, status, message):
    (tool.folder / "empty").mkdir()
    done = tool(*run, *line.split(), status=status)
    assert message in done.stderr
    assert not done.stdout


def test_only_one_input_varies(tool, run):
    assert "only one input" in tool(*run[:-1], "gain=photos", "x=photos", status=2).stderr


def test_the_bar_shows_only_on_a_terminal(tool, run):
    assert "\r" not in tool(*run, "photos").stderr
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        command = [tool.program, *run, "photos"]
        subprocess.run(command, cwd=tool.folder, stdout=subprocess.PIPE, stderr=stderr, check=True)
        text = b""
        while b"ran on" not in text:
            text += shown.read(4096)
    assert b"\r[" + b"#" * 27 + b" " * 13 + b"] 2 of 3 files" in text
    assert b" \rredpoll: ran on" in text
