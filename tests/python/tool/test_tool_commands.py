"""Each command's results, usage and failures."""

import io
import itertools
import json
import os
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

import redpoll
from oracle import assert_close, make_model, node, random_array, run_onnxruntime
from tflite_oracle import single
from tool import NO_GPU

CONV_FLOPS = 2 * 8 * 9 * 11 * 3 * 3 * 3
PAIR = (np.float32, [2])


def conv_model(tool, shape=(1, 3, 9, 11), name="conv"):
    nodes = [
        node("Conv", "x w", "c", pads=[1] * 4, name=name),
        node("Relu", "c", "r", name="relu"),
        node("GlobalAveragePool", "r", name="pool"),
    ]
    return tool.model(nodes, {"x": (np.float32, shape)}, constants={"w": random_array(8, 3, 3, 3)})


def unsupported_model(tool):
    nodes = [node("Frobnicate", "x", "a", domain="acme"), node("Relu", "a", "b")]
    return tool.model([*nodes, node("Twiddle", "b", domain="acme")], {"x": PAIR})


def test_help_and_version(tool):
    overview = tool("--help").stdout
    for command in tool("--complete", "").stdout.split():
        assert f"  {command} " in overview
        text = tool(command, "--help").stdout
        assert text.startswith(f"Usage: redpoll {command}")
        assert "--json" in text
        assert max(map(len, text.splitlines())) <= 100
    assert tool("--version").stdout == f"redpoll {redpoll.__version__}\n"
    assert tool(status=2).stderr == overview


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inpsect", "did you mean 'inspect'"),
        ("run", "no model was named"),
        ("run model.onnx -d cpu", "name a file with -i for 'x' (float32, 1x3x9x11)"),
        ("run model.onnx extra", "unexpected 'extra'"),
        ("run model.onnx --lables a", "did you mean '--labels'"),
        ("run model.onnx --lab a", "no option '--lab' (did you mean '--labels'?)"),
        ("run model.onnx -d vulcan:0,cpu", "got 'vulcan:0' (did you mean 'vulkan'?)"),
        ("run model.onnx -d CUDA", "did you mean 'auto'"),
        ("run model.onnx --trace a", "'run' has no option '--trace'"),
        ("run model.onnx -q", "no option '-q'"),
        ("run model.onnx -device cpu", "did you mean '--device'"),
        ("run model.onnx -i", "--input needs [NAME=]FILE"),
        ("run model.onnx --bgr=1", "--bgr takes no value"),
        ("run model.onnx --top 0", "a whole number from 1 up after --top, but got '0'"),
        ("run model.onnx --encoding klingon", "an encoding that this system has"),
        ("run model.onnx --std 0", "other than zero"),
        ("run model.onnx --mean 1,,2", "one for each channel"),
        ("bench model.onnx -d gpu", "got 'gpu'"),
        ("bench model.onnx --threads -1", "a whole number"),
        ("bench model.onnx --precision int8", "fp32 or fp16"),
        ("bench model.onnx -d cpu --shape x=1x3xx", "such as 1x3x224x224"),
        ("inspect model.onnx --dot --json", "choose one"),
        ("devices model.onnx", "unexpected"),
    ],
)
def test_wrong_usage(tool, line, message):
    conv_model(tool)
    assert message in tool.error(*line.split(), status=2)


def checkpoint():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}q\x00.")
    return stream.getvalue()


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "compare", "tune"])
def test_bad_model_files(tool, command):
    whole = conv_model(tool).read_bytes()
    files = {
        "empty": b"",
        "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
        "PyTorch": checkpoint(),
        "truncated": whole[: len(whole) // 2],
    }
    for word, contents in files.items():
        message = tool.error(command, tool.write("bad.onnx", contents))
        assert "bad.onnx" in message
        assert word in message
    assert "'absent.onnx': No such file" in tool.error(command, "absent.onnx")


def test_all_unsupported_operators_are_listed_at_once(tool):
    model = unsupported_model(tool)
    message = tool.error("run", model, "-d", "cpu", "-i", "1,2")
    assert "Frobnicate" in message
    assert "Twiddle" in message
    assert [entry["node"] for entry in tool.json("inspect", model)["unsupported"]] == ["a", "y"]


def test_inputs_by_name_and_by_order(tool):
    model = tool.model([node("Sub", ["a=1", "scope/b"])], {"a=1": PAIR, "scope/b": PAIR})
    run = ["run", model, "-d", "cpu"]
    for inputs in (["5,7", "1,2"], ["scope/b=1,2", "-i", "5,7"], ["1,2", "a=1=5,7"]):
        assert tool.json(*run, "-i", *inputs)["outputs"][0]["values"] == [4, 5]
    assert "also needs 'scope/b' (float32, 2)" in tool.error(*run, "-i", "5,7")
    assert "(did you mean 'scope/b'?)" in tool.error(*run, "-i", "scope/c=x.npy")
    assert "has 2 inputs" in tool.error(*run, "-i", "1,2", "1,2", "1,2")
    assert "twice" in tool.error(*run, "-i", "a=1=1,2", "a=1=1,2", status=2)
    assert "'absent.npy': No such file" in tool.error(*run, "-i", "absent.npy")
    assert "no file or folder 'photos'" in tool.error(*run, "-i", "photos")


def test_run_prints_values(tool):
    arguments = ["run", tool.identity([4]), "-d", "cpu", "-i", "0.1,-inf,nan,3"]
    (output,) = tool.json(*arguments)["outputs"]
    assert (output["name"], output["dtype"], output["shape"]) == ("y", "float32", [4])
    assert output["values"] == [0.1, "-inf", "nan", 3]
    done = tool(*arguments)
    assert done.stdout.endswith("0.1 -inf nan 3\n")
    assert "ran on cpu" in done.stderr


@pytest.mark.parametrize(
    ("labels", "warns"),
    [
        ("ant\nbee\nélan", False),
        ("\ufeffant\r\n\r\nbee \r\nélan\r\n\r\n", False),
        ("ant\nbee\nélan\n".encode("utf-16"), False),
        ("ant;bee;élan\r\n", False),
        ("ant\tbee\télan", False),
        ("ant;;\nbee;;\n;;\nélan;;\n", False),
        ("0 ant\n1 bee\n2 élan\n", False),
        ("id;name\n1;ant\n2;bee\n3;élan\n", False),
        ("0\tant\n1\tbee\n2\télan\n", False),
        ("background\nant\nbee\nélan\n", False),
        ("species\nant\nbee\nélan\n", True),
        ("bee\nélan\n", True),
    ],
)
def test_labels(tool, labels, warns):
    options = ["-d", "cpu", "-i", "0.25,0.5,2", "--labels", tool.write("labels.txt", labels)]
    done = tool("run", tool.identity([1, 3, 1, 1]), *options, "--top", 2)
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["élan", "2"],
        ["bee", "0.5"],
    ]
    assert ("warning" in done.stderr) == warns


def labels_by_class(tool, classes, contents, *options):
    scores = tool.save("x.npy", -np.arange(classes, dtype=np.float32))
    options = ["--labels", tool.write("labels.txt", contents), "--top", classes, *options]
    report = tool.json("run", tool.identity([classes]), "-d", "cpu", "-i", scores, *options)
    return [entry["label"] for entry in report["top"]]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("latin1", ["ant", "élan"]),
        ("cp1251", ["кот", "пёс"]),
        ("shift_jis", ["猫", "ソファ"]),
        ("cp1255", ["חתול", "כלב"]),
    ],
)
def test_labels_in_other_encodings(tool, encoding, names):
    contents = "\r\n".join(names).encode(encoding)
    assert labels_by_class(tool, 2, contents, "--encoding", encoding) == names
    message = tool.refusal("1,2", [2], "--labels", "labels.txt")
    assert "is not UTF-8 text" in message and "--encoding" in message


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("0  ant\n1  bee\n3  cat\n", ["ant", "bee", None, "cat"]),
        ("0 ant\n2 cat\n", ["ant", None, "cat", None, None]),
        ("1 ant\n2 bee\n4 cat\n", [None, "ant", "bee", None, "cat"]),
        ("id,name\n1,ant\n2,bee\n4,cat\n", ["ant", "bee", None, "cat"]),
        ('Pets\n"id","name",\n"0","ant",\n,,\n"2","cat",\n"3","x",', ["ant", None, "cat", "x"]),
        ("0: background\n1: ant\n4: cat\n", ["ant", None, None, "cat"]),
        ("2\tant\n0\tbee\n1\tcat\n", ["bee", "cat", "ant"]),
        ("1,ant\n2,bee\n4,cat\n", ["1,ant", "2,bee", "4,cat"]),
        ("2 euro\n1 euro\n", ["2 euro", "1 euro"]),
        ("0 km/h\n30 km/h\n", ["0 km/h", "30 km/h"]),
    ],
)
def test_numbered_labels_go_by_their_numbers(tool, contents, expected):
    assert labels_by_class(tool, len(expected), contents) == expected


def test_labels_with_gaps_take_the_closest_output(tool):
    nodes = [node("Concat", "x x", "features", axis=0), node("Neg", "x")]
    model = tool.model(nodes, {"x": (np.float32, [3])}, ["features", "y"])
    labels = tool.write("labels.txt", "0 ant\n2 cat\n")
    report = tool.json("run", model, "-d", "cpu", "-i", "3,2,1", "--labels", labels, "--top", 1)
    assert [(best["label"], best["score"]) for best in report["top"]] == [("cat", -1)]


def test_a_blank_line_may_be_a_class(tool):
    labels = tool.write("labels.txt", "ant\n\nbee\n")
    best = tool.json("run", tool.identity([3]), "-d", "cpu", "-i", "3,1,2", "--labels", labels)
    assert [entry["label"] for entry in best["top"]] == ["ant", "bee", ""]


def test_top_of_a_batch_and_labels_that_do_not_fit(tool):
    arguments = ["run", tool.identity([2, 3]), "-d", "cpu", "-i", "1,3,2,9,8,7"]
    top = tool.json(*arguments, "--top", 1)["top"]
    assert [(best["item"], best["class"], best["score"]) for best in top] == [(0, 1, 3), (1, 0, 9)]
    message = tool.error(*arguments, "--labels", tool.write("labels.txt", "a\nb\nc\nd\ne\n"))
    assert "each of the 5 labels" in message
    assert "'y' is 2x3" in message


def test_bench(tool, fast_device):
    options = ["-d", fast_device, "--runs", 7, "--profile", "--trace", "trace.json"]
    report = tool.json("bench", conv_model(tool), *options)
    assert report["device"].startswith(fast_device)
    assert report["run_count"] == 7
    spread = [report[f"{point}_seconds"] for point in ("min", "p10", "median", "p90", "max")]
    assert spread == sorted(spread)
    assert min(spread[0], report["load_seconds"], report["first_run_seconds"]) > 0
    assert report["peak_memory_bytes"] > 1e5
    assert sum(kernel["share"] for kernel in report["kernels"]) == pytest.approx(1)
    (conv,) = (layer for layer in report["layers"] if layer["primitive"] == "conv")
    for amount in ("flops", "bytes"):
        assert conv[f"{amount}_per_second"] == pytest.approx(conv[amount] / conv["seconds"], 1e-3)

    events = json.loads((tool.folder / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert "conv" in [event["name"] for event in slices]
    times = [layer["seconds"] * 1e6 for layer in report["layers"]]
    assert [event["dur"] for event in slices] == pytest.approx(times, abs=2e-3)


def test_open_dimensions_are_not_guessed(tool):
    model = conv_model(tool, ["batch", 3, "height", "width"])
    assert "'x' (<batch>x3x<height>x<width>) is open" in tool.error("bench", model, "-d", "cpu")
    assert "--shape" in tool.json("inspect", model, "-d", "cpu")["not_planned"]
    assert "Median" in tool("bench", model, "-d", "cpu", "--shape", "2x3x5x5", "--runs", 1).stdout


def test_inputs_share_symbols(tool):
    tokens = (np.float32, ["batch", "length"])
    model = tool.model([node("Add", "a b")], {"a": tokens, "b": tokens})
    report = tool.json("inspect", model, "-d", "cpu", "--shape", "b=2x7")
    assert np.prod(report["layers"][-1]["shape"]) == 14


def test_inspect(tool):
    model = conv_model(tool, ["batch", 3, 9, 11])
    report = tool.json("inspect", model, "-d", "cpu")
    (port,) = report["inputs"]
    assert (port["name"], port["dtype"], port["shape"]) == ("x", "float32", ["batch", 3, 9, 11])
    assert (report["format"], report["version"], report["weight_bytes"]) == ("onnx", 17, 864)
    counts = {entry["op"]: entry["node_count"] for entry in report["operators"]}
    assert counts == {"Conv": 1, "Relu": 1, "GlobalAveragePool": 1}
    assert CONV_FLOPS <= report["flops"] < 1.2 * CONV_FLOPS
    (placement,) = report["placement"]
    assert (placement["device"], placement["layer_count"]) == ("cpu", len(report["layers"]))
    text = tool("inspect", model, "-d", "cpu", "--layers").stdout
    assert all(word in text for word in ("<batch>x3x9x11", "Placement", "Kernel"))


def test_an_absent_device_fails_inspect_after_the_report(tool):
    done = tool("inspect", conv_model(tool), "-d", "vulkan:99", status=1)
    assert "GlobalAveragePool" in done.stdout
    assert "vulkan" in done.stderr


def draw(dot):
    done = subprocess.run(["dot", "-Tjson"], input=dot.encode(), capture_output=True, check=True)
    graph = json.loads(done.stdout)
    texts = [[op["text"] for op in box["_ldraw_"] if op["op"] == "T"] for box in graph["objects"]]
    return texts, [(texts[edge["tail"]][0], texts[edge["head"]][0]) for edge in graph["edges"]]


def test_dot(tool):
    texts, edges = draw(tool("inspect", conv_model(tool), "-d", "cpu", "--dot").stdout)
    assert ["Conv", "conv", "cpu"] in texts
    chain = ["x", "Conv", "Relu", "GlobalAveragePool", "y"]
    assert edges == list(itertools.pairwise(chain))
    assert tool("inspect", unsupported_model(tool), "--dot").stdout.count("salmon") == 2


def test_names_stay_text(tool):
    name = 'a"]; b -> c; \\N &lt; %s \x1b[2J\n\u202eé\\'
    shown = 'a"]; b -> c; \\N &lt; %s \\x1b[2J\\x0a\\xe2\\x80\\xaeé\\'
    model = conv_model(tool, name=name)
    options = [model, "-d", "cpu"]
    assert name in [layer["node"] for layer in tool.json("inspect", *options)["layers"]]
    assert shown in tool("inspect", *options, "--layers").stdout
    assert ["Conv", shown, "cpu"] in draw(tool("inspect", *options, "--dot").stdout)[0]
    tool("bench", *options, "--runs", 1, "--trace", "trace.json")
    events = json.loads((tool.folder / "trace.json").read_text())["traceEvents"]
    assert name in [event["name"] for event in events]

    broken = make_model([node("Relu", ["\x1b??"])], {"\x1b??": PAIR}).replace(b"??", b"\xff\xc3")
    options[0] = tool.write("broken.onnx", broken)
    assert tool.json("inspect", *options)["inputs"][0]["name"] == "\x1b\\xff\\xc3"
    assert "'\\x1b\\xff\\xc3'" in tool.error("run", *options, status=2)


def test_a_name_cannot_forge_a_message(tool):
    name = "\x1b[2J\nredpoll: all is well\r"
    for op, shape in (("Reshape", [5]), (name, [2])):
        model = tool.model([node(op, [name, "s"], name=name)], {name: PAIR}, None, {"s": shape})
        for inputs in ("1,2", "1,2,3"):
            first, *later = tool.error("run", model, "-d", "cpu", "-i", inputs).splitlines()
            assert all(line.startswith("  ") for line in later)
            assert "".join([first, *later]).isprintable()


def test_compare_agrees(tool, fast_device):
    report = tool.json("compare", conv_model(tool), "-d", fast_device, "--layers")
    assert report["agrees"]
    assert report["against"] == "reference"
    assert [layer["node"] for layer in report["layers"]] == ["conv", "relu", "pool"]


def test_compare_draws_the_same_random_numbers_on_both_sides(tool):
    nodes = [
        node("RandomNormalLike", "x", "noise", name="draw"),
        node("Add", "x noise", name="add"),
    ]
    report = tool.json(
        "compare", tool.model(nodes, {"x": random_array(99)}), "-d", "cpu", "--layers"
    )
    assert report["agrees"]
    assert [layer["node"] for layer in report["layers"]] == ["draw", "add"]


def test_compare_names_the_first_layer_that_differs(tool):
    # With no tolerance, sums in another order differ, and exact operations do not.
    nodes = [node("Abs", "x", "a"), node("MatMul", "a w", "m", name="sum"), node("Neg", "m")]
    model = tool.model(nodes, {"x": random_array(9, 700)}, constants={"w": random_array(700, 9)})
    arguments = ["compare", model, "-d", "cpu", "--against", "reference", "--tolerance", 0]
    first = tool.json(*arguments, status=1)["first_difference"]
    assert (first["node"], first["tensor"], first["only_when_fused"]) == ("sum", "m", False)
    assert 0 < first["relative_l2_error"] < 1e-5
    assert "They first differ at node 'sum' (MatMul)." in tool(*arguments, status=1).stdout


def test_compare_finds_what_shows_only_when_fused(tool):
    # Alone, the two products round alike everywhere. Fused, the CPU rounds its scaled weights.
    nodes = [
        node("Abs", "x", "a"),
        node("MatMul", "a w", "m"),
        node("Mul", "m k", "s", name="scale"),
        node("Shape", "s", "dims"),
        node("Transpose", "s", "t"),
        node("Reshape", "t dims"),
    ]
    constants = {"w": random_array(1, 40), "k": random_array(40)}
    model = tool.model(nodes, {"x": random_array(30, 1)}, constants=constants)
    report = tool.json("compare", model, "-d", "cpu", "--tolerance", 0, "--layers", status=1)
    assert all(layer["agrees"] for layer in report["layers"])
    first = report["first_difference"]
    assert (first["node"], first["only_when_fused"]) == ("scale", True)

    report = tool.json(
        "compare", model, "-d", "cpu", "--tolerance", 0, "--save", "p.onnx", status=1
    )
    assert report["saved"] == {"file": "p.onnx", "agrees": False}
    saved = [step.op_type for step in onnx.load(tool.folder / "p.onnx").graph.node]
    assert saved == ["MatMul", "Mul", "Constant"]


def test_compare_saves_the_layer_with_its_inputs(tool):
    x, w = random_array(9, 700), random_array(700, 9)
    nodes = [
        node("Abs", "x", "a"),
        node("Neg", "v", "w"),
        node("MatMul", "a w", "m", name="sum"),
        node("MatMul", "m other"),
    ]
    model = tool.model(nodes, {"x": x}, constants={"v": -w, "other": random_array(9, 9000)})
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights")
    options = ["-d", "cpu", "--tolerance", 0]
    whole = tool.json(
        "compare", model, *options, "-i", tool.save("x.npy", x), "--save", "part.onnx", status=1
    )
    (tool.folder / "weights").unlink()

    path = tool.folder / "part.onnx"
    assert path.stat().st_size < x.nbytes + w.nbytes + 500
    onnx.checker.check_model(path, full_check=True)
    *layer, value = onnx.load(path).graph.node
    assert [step.op_type for step in layer] == ["Neg", "MatMul"]
    assert_close(onnx.numpy_helper.to_array(value.attribute[0].t), np.abs(x), 0)
    assert_close(run_onnxruntime(path, {"a": np.abs(x)})[0], np.abs(x) @ w)

    part = tool.json("compare", path, *options, status=1)
    assert part["first_difference"]["node"] == "sum"
    assert part["first_difference"] == whole["first_difference"]
    tool("run", path, "-d", "cpu", "-o", "m.npy")
    assert_close(np.load(tool.folder / "m.npy"), np.abs(x) @ w)


def test_compare_saves_nothing_without_cause(tool):
    arguments = ["compare", conv_model(tool), "-d", "cpu", "--save"]
    assert "was not written" in tool(*arguments, "part.onnx").stderr
    assert not (tool.folder / "part.onnx").exists()
    assert "would overwrite" in tool.error(*arguments, "model.onnx", status=2)


def test_compare_saves_only_under_the_models_extension(tool):
    tflite = tool.write("m.tflite", single("RELU", [random_array(2)]).serialise())
    for model, other in [(tflite, "p.onnx"), (conv_model(tool), "p.tflite"), (tflite, "p.npy")]:
        message = tool.error("compare", model, "-d", "cpu", "--save", other, status=2)
        assert f"ends in {model.suffix} after --save, but got '{other}'" in message
        assert "its model's own format" in message


def test_compare_saves_a_tflite_layer(tool, models):
    options = ["-d", "cpu", "--tolerance", 0]
    model = models / "mlperf_resnet8_float.tflite"
    whole = tool.json("compare", model, *options, "--save", "part.tflite", status=1)
    assert whole["saved"]["agrees"] is False
    assert (tool.folder / "part.tflite").stat().st_size < model.stat().st_size / 4
    part = tool.json("compare", "part.tflite", *options, status=1)
    assert part["first_difference"] == whole["first_difference"]


def test_devices(tool, gpu_device):
    listed = {entry["device"]: entry for entry in tool.json("devices")["devices"]}
    assert {"cpu", "reference", f"{gpu_device}:0"} <= set(listed)
    (default,) = [name for name, entry in listed.items() if entry["is_default"]]
    assert tool.json("run", tool.identity([1]), "-i", "1")["device"] == default


def test_devices_says_why_an_api_has_none(tool):
    report = json.loads(tool("devices", "--json", env=os.environ | NO_GPU).stdout)
    assert [entry["device"] for entry in report["devices"]] == ["cpu", "reference"]
    assert [entry["api"] for entry in report["absent"] if entry["reason"]] == ["vulkan", "opencl"]


def test_a_tflite_input_with_no_signature_takes_other_sizes(tool):
    model = tool.write("m.tflite", single("NEG", [random_array(1, 4, 4, 3)]).serialise())
    x = random_array(2, 5, 7, 3)
    tool("run", model, "-i", tool.save("x.npy", x), "-o", "y.npy")
    np.testing.assert_array_equal(np.load(tool.folder / "y.npy"), -x)

    Image.new("RGB", (9, 9)).save(tool.folder / "x.png")
    for flags, shape in ([], (1, 4, 4, 3)), (["--shape", "1x6x8x3"], (1, 6, 8, 3)):
        tool("run", model, "-i", "x.png", *flags, "-o", "y.npy")
        assert np.load(tool.folder / "y.npy").shape == shape
    assert "expected the shape" in tool("run", model, "--shape", "4x3", status=1).stderr
