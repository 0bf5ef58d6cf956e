"""Standard input, and streams of frames."""

import io
import json
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from frame_oracle import fitted, noise
from oracle import node

UNSCALED = ("--mean", 0, "--std", 1)
TABLE = np.arange(6, dtype=np.float32).reshape(2, 3)


def piped(tool, contents, *arguments, **options):
    """Gives the tool a real pipe, in which it cannot seek."""
    with subprocess.Popen(["cat", tool.write("piped", contents)], stdout=subprocess.PIPE) as cat:
        return tool(*arguments, stdin=cat.stdout, **options)


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        saved(lambda stream: np.save(stream, TABLE)),
        saved(lambda stream: np.savez_compressed(stream, TABLE)),
        "0 1 2\n3 4 5\n" + "# Enough to pass the part that is judged.\n" * 200,
        "0,1,2,3,4,5".encode("utf-16"),
    ],
    ids=["npy", "npz", "text", "utf-16"],
)
def test_standard_input_is_known_by_its_content(tool, contents):
    piped(tool, contents, "run", tool.identity([2, 3]), "-d", "cpu", "-i", "-", "-o", "y.npy")
    assert_array_equal(np.load(tool.folder / "y.npy"), TABLE)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "PPM"])
def test_a_picture_on_standard_input(tool, kind):
    rgb = noise("rgb", 50, 40).rgb
    contents = saved(lambda stream: Image.fromarray(rgb).save(stream, kind))
    arguments = "run", tool.identity([40, 50, 3]), "-d", "cpu", "-i", "x=-", "-o", "y.npy"
    assert "warning" not in piped(tool, contents, *arguments, *UNSCALED).stderr
    assert_array_equal(np.load(tool.folder / "y.npy"), rgb)


def test_endless_video_without_its_format_is_refused(tool):
    with open("/dev/zero", "rb") as zeros:
        message = tool.error("run", tool.identity([4, 4, 3]), "-d", "cpu", "-i", "-", stdin=zeros)
    assert "--frames nv12:1280x720" in message


def test_standard_input_is_read_once_and_never_overwritten(tool):
    with open(tool.save("x.npy", TABLE), "rb") as file:
        arguments = "run", tool.identity([2, 3]), "-d", "cpu", "-i", "-", "-o", "x.npy"
        assert "would overwrite" in tool.error(*arguments, status=2, stdin=file)
    model = tool.model([node("Add", "a b")], {"a": TABLE, "b": TABLE})
    done = piped(tool, "1 2 3 4 5 6", "run", model, "-d", "cpu", "-i", "-", "-", status=1)
    assert "already read it" in done.stderr


@pytest.mark.parametrize(
    ("name", "kind"), [("nv12", "nv12"), ("yuv420p", "i420"), ("bgr24", "bgr")]
)
def test_a_line_for_each_frame(tool, name, kind):
    frames = [noise(kind, 21, 15, gap=3, seed=seed) for seed in range(3)]
    options = ["--frames", f"{name}:21x15", "--stride", frames[0].stride, "--fit", "letterbox"]
    options += ["--crop", "2,1,20,9", "--turn", 270, "--mirror", "--padding", 114, *UNSCALED]
    arguments = "run", tool.identity(["n", "h", "w", 3]), "--shape", "1x7x6x3", "-d", "cpu"
    contents = b"".join(frame.data.tobytes() for frame in frames)
    lines = lines_of(piped(tool, contents, *arguments, "-i", "-", "--json", *options))
    assert [line["frame"] for line in lines] == [0, 1, 2]
    for line, frame in zip(lines, frames, strict=True):
        expected = fitted(frame.rgb, 6, 7, "letterbox", (2, 1, 20, 9), 270, True, 114)
        assert_allclose(line["outputs"][0]["values"], expected.ravel(), atol=1)


def test_the_colour_options_reach_the_frames(tool):
    file = tool.write("red.yuv", bytes([54, 99, 54, 255]))  # BT.709's red, in full range.
    options = "--frames", "yuyv:2x1", "--colour-space", "bt709", "--colour-range", "full"
    line = tool.json("run", tool.identity([2, 2, 3]), "-d", "cpu", "-i", file, *options)
    assert_allclose(line["outputs"][0]["values"], [1, 0, 0] * 4, atol=0.005)


def test_each_frame_is_answered_before_the_next_arrives(tool):
    command = [tool.program, "run", tool.identity([2, 2, 1]), "-d", "cpu", "-i", "-", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, "--frames", "grey:4x4"], **pipes) as process:
        for level in (0, 255, 51):
            process.stdin.write(bytes([level]) * 16)
            assert json.loads(process.stdout.readline())["outputs"][0]["mean"] == pytest.approx(
                level / 255
            )
    assert process.returncode == 0


def test_frames_with_other_inputs_state_classes_and_saved_outputs(tool):
    nodes = [
        node("ReduceMean", "x", "m", axes=[2, 3], keepdims=0),
        node("Mul", "m gain", "g"),
        node("Add", "g sum"),
    ]
    inputs = {
        "gain": (np.float32, [1]),
        "sum": (np.float32, [1, 3]),
        "x": (np.float32, [1, 3, 2, 2]),
    }
    file = tool.write("video.rgb", bytes([255, 0, 0] * 6 + [0, 255, 0] * 12))
    arguments = "run", tool.model(nodes, inputs), "-d", "cpu", "-i", "gain=2", f"x={file}"
    done = tool(
        *arguments, "--frames", "rgb:3x2", "--state", "sum=y", "--top", 1, "-o", "out/{}.npy"
    )
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [["frame", n] for n in "012"]
    assert "ran 3 frames" in done.stderr
    assert_allclose(np.load(tool.folder / "out/000002.npy"), [[2, 4, 0]], atol=1e-6)


def test_a_short_last_frame_loses_no_earlier_result(tool):
    arguments = "run", tool.identity([4, 4, 3]), "-d", "cpu", "-i", "-", "--frames", "nv12:8x6"
    done = piped(tool, bytes(2 * 72 + 30), *arguments, "--json", status=1)
    assert len(lines_of(done)) == 2
    assert "standard input: frame 2 has only 30 of the 72 bytes that nv12:8x6 takes" in done.stderr


@pytest.mark.parametrize(
    ("options", "contents", "status", "message"),
    [
        ("-i - --frames nv12:8x6", b"", 1, "no frames"),
        ("-i - --frames nv12:8x6", b"YUV4MPEG2 W8 H6" + bytes(99), 1, "-f rawvideo"),
        ("-i - --frames nv12:8x6 --stride 5", b"", 1, "a row takes 8 bytes"),
        ("-i - --frames nv13:8x6", b"", 2, "as in nv12:1280x720"),
        ("-i - --frames nv12:8", b"", 2, "as in nv12:1280x720"),
        ("-i - --frames nv12", b"", 2, "as in nv12:1280x720"),
        ("-i - --frames nv12:8x6 -o y.npy", bytes(72), 2, "put {} for its number"),
        ("-i - --frames nv12:8x6 --chunk 4", b"", 2, "choose one"),
        ("-i - --frames nv12:8x6 --fit squash", b"", 2, "stretch|letterbox|crop"),
        ("-i x.png --frames nv12:8x6", b"", 2, "takes raw video"),
        ("--frames nv12:8x6", b"", 2, "expected one stream"),
        ("-i - --stride 8", b"", 2, "describe --frames"),
        ("-i -", b"", 1, "it is empty"),
    ],
)
def test_refusals(tool, options, contents, status, message):
    arguments = "run", tool.identity([4, 4, 3]), "-d", "cpu", *options.split()
    assert message in piped(tool, contents, *arguments, status=status).stderr


def test_a_saved_frame_cannot_replace_the_stream(tool):
    file = tool.write("000000.raw", bytes(32))
    arguments = "run", tool.identity([4, 4, 3]), "-d", "cpu", "-i", file, "--frames", "grey:4x4"
    assert "would overwrite" in tool.error(*arguments, "-o", "{}.raw", status=2)
    assert file.read_bytes() == bytes(32)


def test_bench_times_the_conversion(tool):
    arguments = "bench", tool.identity([5, 5, 3]), "-d", "cpu", "--runs", 1, "--profile"
    layers = tool.json(*arguments, "--frames", "nv12:8x6", "--antialias")["layers"]
    assert [layer["primitive"] for layer in layers] == ["sample"]
