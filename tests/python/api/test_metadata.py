"""What a model says about itself, in Python and in the tool."""

import contextlib
import logging
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import redpoll
import tflite_oracle
from oracle import make_model, node, random_array
from tflite_metadata import (
    AXIS_LABELS,
    DESCRIPTIONS,
    VALUE_LABELS,
    port,
    with_archive,
    with_metadata,
)

ALPHABET = "".join(f"{chr(0x4E00 + i)}\n" for i in range(12_000))
FILES = {"notes.txt": "Notes", "en.txt": "cat\r\ndög\r\nhen\r\n", "fr.txt": "chat\nchien\npoule"}
PIXEL = np.uint8([10, 200, 90])


def described_onnx():
    model = onnx.load_from_string(make_model([node("Relu", "x")], {"x": random_array(2)}))
    model.producer_name, model.producer_version, model.domain = "maker", "1.2", "org.example"
    model.doc_string, model.graph.doc_string, model.model_version = "A model", "A graph", 7
    for key, value in [("a", "old"), ("character", ALPHABET), ("empty", ""), ("a", "x\0y")]:
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def classifier(mean=(100,), deviation=(2, 4, 8), kind=AXIS_LABELS, x=None, **options):
    """Its scores are the channels of its one pixel."""
    x = x or np.zeros((1, 1, 1, 3), np.float32)
    graph = tflite_oracle.single("RESHAPE", [x, tflite_oracle.integers(1, 3)])
    outputs = [port(notes=DESCRIPTIONS, en=kind, fr=kind)]
    return with_metadata(graph, [port(mean, deviation)], outputs, **{"files": FILES} | options)


def run_on_pixel(tool, model, *options):
    Image.fromarray(PIXEL.reshape(1, 1, 3)).save(tool.folder / "in.png")
    return tool.json("run", tool.write("m.tflite", model), "-d", "cpu", "-i", "in.png", *options)


def test_onnx_metadata_is_what_onnxruntime_reads(tmp_path):
    (tmp_path / "m.onnx").write_bytes(described_onnx())
    ours = redpoll.InferenceSession(tmp_path / "m.onnx", "cpu").metadata
    theirs = onnxruntime.InferenceSession(described_onnx()).get_modelmeta()
    for name in [
        "producer_name",
        "graph_name",
        "graph_description",
        "domain",
        "description",
        "version",
    ]:
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.properties == theirs.custom_metadata_map
    assert (ours.producer_version, ours.files) == ("1.2", {})


def test_inspect_abridges_long_properties_only_as_text(tool):
    model = tool.write("m.onnx", described_onnx())
    found = tool.json("inspect", model, "-d", "cpu")
    assert {"name": "character", "value": ALPHABET} in found["properties"]
    assert (found["description"], found["model_version"]) == ("A model", 7)
    text = tool("inspect", model, "-d", "cpu").stdout
    assert "\u4e00..." in text
    assert "\u4e01" not in text


@pytest.mark.parametrize("counts_from_archive", [False, True])
def test_tflite_metadata(counts_from_archive):
    model = classifier()
    if counts_from_archive:
        model = classifier(files={})[:-22] + with_archive(b"", FILES)
    session = redpoll.InferenceSession(model, "cpu")
    about = session.metadata
    assert (about.graph_name, about.description) == ("Pets", "Tells pets apart")
    assert about.properties == {"version": "v2", "author": "Zoë"}
    assert about.files == {name: text.encode() for name, text in FILES.items()}
    assert session.get_inputs()[0].normalization == ((100, 100, 100), (2, 4, 8))
    assert session.prepare()[0].labels == ("cat", "dög", "hen")


def test_the_metadata_of_a_real_face_detector(models):
    path = models / "tflite/face_detection_with_metadata.tflite"
    (picture,) = redpoll.InferenceSession(path, "cpu").get_inputs()
    assert picture.normalization == ((127.5,), (127.5,))


def test_the_tool_uses_the_normalisation_and_the_labels(tool):
    found = run_on_pixel(tool, classifier())
    assert found["outputs"][0]["values"] == [-45, 25, -1.25]
    assert [best["label"] for best in found["top"]] == ["dög", "hen", "cat"]
    described = tool.json("inspect", "m.tflite", "-d", "cpu")
    assert described["inputs"][0]["std"] == [2, 4, 8]
    assert described["outputs"][0]["labels"] == "en.txt"
    assert {"name": "notes.txt", "bytes": 5} in described["packed_files"]


def test_the_tool_quantises_what_it_has_normalised(tool):
    x = tflite_oracle.quantised((1, 1, 1, 3), np.int8, 0.5, 3)
    found = run_on_pixel(tool, classifier(deviation=(5,), x=x))
    assert found["outputs"][0]["values"] == [-33, 43, -1]


def test_options_override_the_metadata(tool):
    tool.write("own.txt", "a\nb\nc\n")
    found = run_on_pixel(tool, classifier(), "--std", 1, "--labels", "own.txt", "--top", 1)
    assert found["outputs"][0]["values"] == PIXEL.tolist()
    assert [best["label"] for best in found["top"]] == ["b"]


def test_a_detectors_labels_do_not_name_scores(tool):
    assert "top" not in run_on_pixel(tool, classifier(kind=VALUE_LABELS))


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"deviation": (0,)}, "metadata is damaged"),
        ({"mean": (1, 2)}, "metadata is damaged"),
        ({"compression": zipfile.ZIP_DEFLATED}, "'en.txt' is compressed"),
    ],
)
def test_bad_metadata_is_only_a_warning(options, warning, caplog):
    session = redpoll.InferenceSession(classifier(**options), "cpu")
    assert warning in caplog.text
    assert not (session.get_inputs()[0].normalization and session.get_outputs()[0].labels)


def test_any_damage_leaves_the_metadata_readable(caplog):
    caplog.set_level(logging.ERROR, "redpoll")
    model, loaded = classifier(), 0
    for position, byte in enumerate(model):
        damaged = model[:position] + bytes([byte ^ 0x8C]) + model[position + 1 :]
        for data in (damaged, model[:position]):
            with contextlib.suppress(redpoll.Error):
                session = redpoll.InferenceSession(data, "reference")
                assert sum(map(len, session.metadata.files.values())) <= len(data)
                loaded += len(session.get_inputs() + session.get_outputs()) == 2
    assert loaded > len(model) // 2


@pytest.mark.parametrize("start", [b"", b"\0\0"])
def test_a_bundle_names_its_models(start, tool):
    files = {"detector.tflite": classifier(), "geometry.binarypb": "x", "hand.task": "y"}
    tool.write("face.task", with_archive(start, files))
    message = tool.error("inspect", "face.task")
    assert "'unzip face.task'" in message
    assert message.endswith("'detector.tflite', 'hand.task'\n")
