"""WAV files, whole and in chunks."""

import io
import json
import struct
import subprocess
import wave

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tflite_oracle
from oracle import make_model, node, run_onnxruntime
from tflite_metadata import with_metadata
from wav_files import chunk, sound, wav

MONO, STEREO = sound(11), sound(11, 2)
TAGS = chunk(b"LIST", b"INFO" + chunk(b"ISFT", b"Lavf61.7\0"))
ANY_LENGTH = ["batch", "time"]


def by_python(samples):
    stream = io.BytesIO()
    with wave.open(stream, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(np.int16(samples * 32768).tobytes())
    return stream.getvalue()


def as_rf64(samples):
    sizes = chunk(b"ds64", struct.pack("<QQQI", 0, 2 * len(samples), len(samples), 0))
    return b"RF64\xff\xff\xff\xffWAVE" + sizes + wav(samples, size=0xFFFFFFFF, after=TAGS)[12:]


FILES = {
    "python": by_python(MONO),
    **{kind: wav(MONO, kind, after=TAGS) for kind in ("u8", "s24", "s32", "f32", "f64")},
    "extensible": wav(MONO, "s24", extensible=True),
    "extensible floats": wav(MONO, "f32", extensible=True, before=chunk(b"fact", bytes(4))),
    "odd chunks": wav(MONO, before=chunk(b"bext", bytes(603)) + chunk(b"JUNK", b"data!")),
    "piped by ffmpeg": wav(MONO, before=TAGS, size=0xFFFFFFFF),
    "piped by arecord": wav(MONO, size=0x80000000),
    "piped by sox": wav(MONO, size=0x7FFFF000),
    "never finished": wav(MONO, size=0),
    "RF64": as_rf64(MONO),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_they_are_saved(tool, name):
    assert_array_equal(tool.read(tool.write("x.WAV", FILES[name]), ANY_LENGTH), MONO.T)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["time"], STEREO.mean(1)),
        (["n", 11], STEREO.mean(1)[None]),
        (["n", "time", 1], STEREO.mean(1)[None, :, None]),
        ([1, 2, "time"], STEREO.T[None]),
        ([11, 2], STEREO),
        ([1, 14], np.pad(STEREO.mean(1), (0, 3))[None]),
    ],
)
def test_channels_and_lengths(tool, shape, expected):
    actual = tool.read(tool.write("x.wav", wav(STEREO)), shape)
    assert_array_equal(actual, np.float32(expected), strict=True)


def test_inputs_of_integers(tool):
    file = tool.write("x.wav", wav(MONO, "f32"))
    assert_array_equal(tool.read(file, [11], dtype=np.int16), MONO[:, 0] * 32768)
    assert "but the input is int32" in tool.refusal(file, [11], dtype=np.int32)
    x = tflite_oracle.quantised((1, 11), np.uint8, 1 / 128, 128)
    graph = tflite_oracle.single("DEQUANTIZE", [x], outputs=[tflite_oracle.output()])
    tool("run", tool.write("q.tflite", graph.serialise()), "-d", "cpu", "-i", file, "-o", "y.npy")
    assert_array_equal(np.load(tool.folder / "y.npy"), MONO.T)


@pytest.mark.parametrize(
    ("contents", "shape", "message"),
    [
        (b"", ANY_LENGTH, "it is empty"),
        (b"fLaC" + bytes(40), ANY_LENGTH, "it is FLAC"),
        (wav(MONO)[:30], ANY_LENGTH, "ends before its samples"),
        (wav(MONO)[:-3], ANY_LENGTH, "ends before its last sample"),
        (wav(MONO[:0], after=TAGS), ANY_LENGTH, "no samples"),
        (wav(MONO).replace(b"\x10\0\0\0\1\0", b"\x10\0\0\0\7\0"), ANY_LENGTH, "compressed"),
        (wav(MONO), [1, 8], "takes 8 samples, but the file has 11: run it in parts with --chunk 8"),
        (wav(MONO), [1, 80, "time"], "its shape is 1x80x<time>"),
        (wav(MONO), [2, 11], "the samples of 1 channel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tool, contents, shape, message):
    assert message in tool.refusal(tool.write("x.wav", contents), shape)


def test_the_sample_rate_in_a_models_metadata(tool):
    model = onnx.load_from_string(make_model([node("Identity", "x")], {"x": (np.float32, [11])}))
    onnx.helper.set_model_props(model, {"sample_rate": "16000"})
    graph = tflite_oracle.single("ABS", [np.zeros((1, 11), np.float32)])
    audio = {3: {0: 4, 1: {0: np.uint32(16000)}}}
    models = {"a.onnx": model.SerializeToString(), "a.tflite": with_metadata(graph, [audio], [])}
    right, wrong = tool.write("a.wav", wav(MONO)), tool.write("b.wav", wav(MONO, rate=44100))
    for name, contents in models.items():
        arguments = "run", tool.write(name, contents), "-d", "cpu", "-i"
        tool(*arguments, right)
        for more in ([], ["--chunk", 11]):
            message = tool.error(*arguments, wrong, *more)
            assert "44100 samples a second, but the model's metadata asks for 16000" in message


def test_an_input_for_the_rate(tool):
    inputs = {"x": (np.float32, ANY_LENGTH), "sr": (np.int64, [])}
    arguments = "run", tool.model([node("Identity", "sr")], inputs), "-d", "cpu", "-i"
    (tool.folder / "sounds").mkdir()
    for rate in (8000, 22050):
        file = tool.write(f"sounds/{rate}.wav", wav(MONO, rate=rate))
    assert tool.json(*arguments, file)["outputs"][0]["values"] == [22050]
    assert "but the input 'sr' is 16000" in tool.error(*arguments, file, "sr=16000")
    files = tool.json(*arguments, "x=sounds")["files"]
    assert [each["outputs"][0]["values"] for each in files] == [[8000], [22050]]
    files = tool.json(*arguments, "x=sounds", "sr=8000", status=1)["files"]
    assert [each["error"] is None for each in files] == [True, False]


def test_chunks_from_a_pipe_overlap_and_carry_state(tool):
    nodes = [node("Identity", "x"), node("Add", "x sum", "next"), node("Neg", "next", "z")]
    window = (np.float32, [1, 6])
    model = tool.model(nodes, {"x": window, "sum": window}, ["y", "next", "z"])
    file = tool.write("piped", wav(STEREO, "s24", 8, before=TAGS, size=0xFFFFFFFF))
    options = "--chunk", 4, "--overlap", 2, "--state", "sum=next", "--json"
    with subprocess.Popen(["cat", file], stdout=subprocess.PIPE) as cat:
        done = tool("run", model, "-d", "cpu", "-i", "-", *options, stdin=cat.stdout)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["chunk"], line["start_seconds"]) for line in lines] == [(0, 0), (1, 0.5), (2, 1)]
    padded = np.pad(STEREO.mean(1), (2, 1))
    windows = np.array([padded[start : start + 6] for start in (0, 4, 8)])
    values = np.array([[output["values"] for output in line["outputs"]] for line in lines])
    assert_allclose(values, np.stack([windows, -windows.cumsum(0)], 1), atol=1e-6)


def test_a_stream_that_is_cut_off_gives_what_it_had(tool):
    file = tool.write("x.wav", wav(MONO)[:-4])
    done = tool("run", tool.identity([4]), "-d", "cpu", "-i", file, "--chunk", 4, status=1)
    assert len(done.stdout.splitlines()) == 3
    assert "ends before its last sample" in done.stderr
    assert "add up to 5" in tool.refusal(file, [4], "--chunk", 4, "--overlap", 1)


def test_silero_vad_agrees_with_onnxruntime(tool, models):
    model, file = models / "silero_vad.onnx", models / "speech_yes_1s.wav"
    options = "--chunk", 512, "--overlap", 64, "--state", "state=stateN", "--json"
    lines = tool("run", model, "-d", "cpu", "-i", file, *options).stdout.splitlines()
    with wave.open(str(file)) as reader:
        samples = np.pad(np.frombuffer(reader.readframes(16000), np.int16) / np.float32(32768), 64)
    feeds = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}
    for index, line in enumerate(lines[:3]):
        feeds["input"] = samples[None, 512 * index : 512 * index + 576]
        expected, feeds["state"] = run_onnxruntime(model, feeds)
        assert_allclose(json.loads(line)["outputs"][0]["values"], expected[0], atol=1e-4)
    assert len(lines) == 32
    assert max(json.loads(line)["outputs"][0]["max"] for line in lines) > 0.9
