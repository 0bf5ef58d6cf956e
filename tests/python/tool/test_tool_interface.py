"""The tool's options and JSON keys are promises, so tests/data/tool.txt lists them."""

import json
import re

import numpy as np

import decoders
import tflite_oracle
from one_layer import FEEDS, MODEL
from oracle import make_model, node, random_array
from tflite_metadata import with_metadata
from wav_files import sound, wav

# No driver here has matrix units, so these are sought in the source.
MATRIX_KEY = re.compile(r"key \w+ devices\[\]\.matrix_shapes\[\]\.(\w+)")


def listed(root, kind):
    lines = (root / "tests/data/tool.txt").read_text().splitlines()
    return {line for line in lines if line.startswith(kind)}


def assert_as_listed(found, promised):
    gone, added = ("\n".join(sorted(lines)) for lines in (promised - found, found - promised))
    assert not gone, f"Scripts may rely on these, which are gone:\n{gone}"
    assert not added, f"Add these to tests/data/tool.txt:\n{added}"


def test_the_options_are_the_listed_ones(tool, root):
    found = set()
    for command in tool("--complete", "").stdout.split():
        text = tool(command, "--help").stdout
        for letter, name, value in re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)( \S)?", text, re.M):
            takes = " VALUE" if value else ""
            found |= {f"option {command} {word}{takes}" for word in (letter, name) if word}
    assert_as_listed(found, listed(root, "option"))


def paths(value, start=""):
    """Such as "outputs[].name". The keys of `details` are the driver's."""
    if isinstance(value, list):
        for item in value:
            yield from paths(item, f"{start}[]")
    elif isinstance(value, dict) and not start.endswith("details"):
        for key, member in value.items():
            path = f"{start}.{key}" if start else key
            yield path
            yield from paths(member, path)


def test_the_json_keys_are_the_listed_ones(tool, machine, root):
    tool.write("model.onnx", MODEL)
    tool.save("x.npy", FEEDS["x"])
    tool.write("odd.onnx", make_model([node("Odd", "x", domain="acme")], {"x": (np.float32, [2])}))
    tool.write(
        "overridable.onnx",
        make_model([node("Add", "x w")], FEEDS | {"w": FEEDS["x"]}, None, {"w": FEEDS["x"]}),
    )
    graph = tflite_oracle.single("LOGISTIC", [random_array(1, 3)])
    tool.write("packed.tflite", with_metadata(graph, [], [], {"labels.txt": "a"}))
    long_sums = {"x": random_array(9, 700)}, None, {"w": random_array(700, 9)}
    tool.write("sums.onnx", make_model([node("MatMul", "x w")], *long_sums))
    for name, shape in {"sound": [4], "picture": [2, 2, 3]}.items():
        tool.write(f"{name}.onnx", make_model([node("Relu", "x")], {"x": (np.float32, shape)}))
    tool.write("x.wav", wav(sound(4)))
    tool.write("frame.raw", bytes(4))
    tool.write("decoder.onnx", decoders.Decoder.of(decoders.group_query).model)
    machine.driver("vulkan", "sound")
    lines = [
        "run model.onnx -d cpu -i x.npy --top 1",
        "run model.onnx -d cpu -i x.npy x.npy --top 1",
        "run sound.onnx -d cpu -i x.wav --chunk 4",
        "run picture.onnx -d cpu -i frame.raw --frames grey:2x2",
        "bench model.onnx -d cpu --runs 1 --profile",
        "bench decoder.onnx -d cpu --tokens 1",
        "inspect model.onnx -d cpu",
        "inspect odd.onnx",
        "inspect overridable.onnx -d cpu",
        "inspect packed.tflite -d cpu",
        "compare sums.onnx -d cpu --tolerance 0 --layers --save part.onnx",
        "tune model.onnx -d cpu --tuning-file tuning.txt",
        "devices",
        "doctor",
        "execute-network -c CpuAcc -m model.onnx -d x.npy -B CpuRef -e",
    ]
    found = set()
    for words in map(str.split, lines):
        done = tool(*words, "--json", status=int(words[0] == "compare"), env=machine.environment)
        found |= {f"key {words[0]} {path}" for path in paths(json.loads(done.stdout))}

    promised, source = listed(root, "key"), (root / "cli/commands/devices.c").read_text()
    for match in filter(None, map(MATRIX_KEY.fullmatch, promised)):
        if f'{{"{match[1]}", ' in source:
            found.add(match[0])
    assert_as_listed(found, promised)


def test_the_manual_has_every_key_and_option(root):
    page = (root / "docs/json.md").read_text()
    keys = {re.split(r"[ .]", line)[-1] for line in listed(root, "key")}
    assert set(re.findall(r"`(\w+)`", page)) >= keys
    in_tables = "".join(re.findall(r"^\| (`[^|]*)\|", page, re.M))
    assert set(re.findall(r"`(\w+)`", in_tables)) <= keys

    # The help of execute-network is its own manual.
    manual = "".join(path.read_text() for path in root.glob("docs/**/*.md"))
    words = [line.split() for line in listed(root, "option")]
    options = {option for _, command, option, *_ in words if command != "execute-network"}
    assert options <= set(re.findall(r"(?<=`)--?[\w-]+", manual))
