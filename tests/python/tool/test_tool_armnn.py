"""`redpoll execute-network`, which takes the flags and files of Arm NN's ExecuteNetwork."""

import json
import os
import re

import numpy as np
import pytest

from oracle import assert_close, node, random_array, run_onnxruntime
from tflite_oracle import run_litert
from tool import NO_GPU, Tool

# Every flag of Arm NN's 2024 program, and two of older ones.
FLAGS = """
-c,--compute -m,--model-path -i,--input-name -o,--output-name -b,--dynamic-backends-path
-P,--thread-pool-size -d,--input-tensor-data -h,--help --infer-output-shape --allow-expanded-dims
-I,--iterations -l,--dequantize-output -p,--print-intermediate-layers
-F,--print-intermediate-layers-to-file --parse-unsupported -N,--do-not-print-output
-q,--quantize-input -r,--threshold-time -s,--input-tensor-shape -v,--visualize-optimized-model
-w,--write-outputs-to-file -x,--subgraph-number -T,--tflite-executor -C,--compare-output
-B,--compare-output-with-backend -A,--compare-with-tflite --serialize-to-armnn --enable-fast-math
--number-of-threads --save-cached-network --cached-network-filepath --fp16-turbo-mode --tuning-level
--tuning-path --MLGOTuningFilePath -R,--reuse-buffers -a,--enable-external-profiling
-g,--file-only-external-profiling --file-format -j,--outgoing-capture-file
-k,--incoming-capture-file --timeline-profiling -u,--counter-capture-period
-e,--event-based-profiling --output-network-details --output-network-details-only
--import-inputs-if-aligned -f,--model-format -n,--concurrent -y,--input-type -z,--output-type
--bf16-turbo-mode -D,--armnn-tflite-delegate --simultaneous-iterations
"""


@pytest.fixture
def execute(tool):
    """Runs a line of flags on a model whose outputs are y = a - b and n = -a."""
    port = (np.float32, [1, "width"])
    tool.model([node("Sub", "a b"), node("Neg", "a", "n")], {"a": port, "b": port}, ["y", "n"])
    tool.write("a.txt", "5\t7:\n0.1234567,")
    tool.write("b.raw", "1 2\r\n0\r\n")

    def run(line, status=0, backends="CpuAcc"):
        flags = ["-c", backends, "-m", "model.onnx", *line.split()]
        return tool("execute-network", *flags, status=status)

    return run


def save_values(tool, name, array):
    np.savetxt(tool.folder / name, array.ravel(), fmt="%.9g")


def read_values(tool, name, like):
    label, values = (tool.folder / name).read_text().split(" : ")
    return label, np.array(values.split(), like.dtype).reshape(like.shape)


@pytest.mark.parametrize(
    ("backends", "environment", "device"),
    [
        ("GpuAcc,CpuAcc", NO_GPU, "cpu"),
        ("GpuAcc", {}, "vulkan"),
        ("opencl,CpuAcc", {}, "opencl"),
        ("CpuRef", {}, "reference"),
    ],
)
@pytest.mark.parametrize("model", ["mnist_cntk.onnx", "micro_speech_int8.tflite"])
def test_real_models(tool, models, model, backends, environment, device):
    if model.endswith(".onnx"):
        x, label = random_array(1, 1, 28, 28), "Plus214_Output_0, Float32"
        (expected,) = run_onnxruntime(models / model, {"Input3": x})
    else:
        x = np.random.default_rng(0).integers(-128, -60, (1, 1960), np.int8)
        label = "labels_softmax, QAsymmS8"
        (expected,) = run_litert((models / model).read_bytes(), {"Reshape_1": x})
    save_values(tool, "in.txt", x)
    flags = ["-c", backends, "-m", models / model, "-d", "in.txt", "-w", "out.txt", "-I", 2]
    done = tool("execute-network", *flags, env=os.environ | environment)
    assert f"ran on {device}" in done.stderr
    assert ("going on without GpuAcc" in done.stderr) == bool(environment)
    assert len(re.findall(r"^Info: Inference time: \d+\.\d\d ms$", done.stdout, re.M)) == 2
    written_label, values = read_values(tool, "out.txt", expected)
    assert written_label == label
    assert_close(values, expected)


def test_quantised_values_as_floats(tool, models):
    model = models / "mlperf_anomaly_int8.tflite"
    report = tool.json("inspect", model, "-d", "cpu")
    (source,), (result,) = report["inputs"], report["outputs"]
    x = np.random.default_rng(0).integers(-40, 90, (1, 640), np.int8)
    (y,) = run_litert(model.read_bytes(), {source["name"]: x})
    save_values(tool, "in.txt", (x + 0.3 - source["zero_point"]) * source["scale"])
    flags = ["execute-network", "-c", "CpuAcc", "-m", model, "-d", "in.txt"]
    assert "for floats, add -q" in tool.error(*flags)

    done = tool(*flags, "-ql", "-w", "out.txt")
    assert "[1,640], QAsymmS8 Quantization Offset: 89 Quantization scale: 0.391015" in done.stdout
    expected = np.float32((y.astype(int) - result["zero_point"]) * result["scale"])
    label, values = read_values(tool, "out.txt", expected)
    assert label.endswith(", Float32")
    assert np.abs(values - expected).max() < 1.01 * result["scale"]
    tool(*flags, "-ql", "-C", "out.txt")


def test_the_forms_of_text(tool, execute):
    done = execute("-d a.txt,b.raw -w n.npy,y.txt")
    assert done.stdout.startswith("===== Network Info =====\nInputs in order:\na, [1,3], Float32\n")
    assert "\nn: -5.000000 -7.000000 -0.123457 \ny: 4.000000 5.000000 0.123457 \n" in done.stdout
    assert (tool.folder / "y.txt").read_text() == "y, Float32 : 4 5 0.123457 "
    assert_close(np.load(tool.folder / "n.npy"), np.float32([[-5, -7, -0.1234567]]), 0)

    for executor in ("-T delegate", "-T opaquedelegate", "-T tflite", "-D"):
        (tool.folder / "y.txt").unlink()
        assert "y: " not in execute(f"-d n.npy,b.raw -o y -w y.txt -N {executor}").stdout
        assert (tool.folder / "y.txt").read_text() == "-6.000000 -9.000000 -0.123457 "


def test_names_give_the_order_and_iterations_take_sets_in_turn(tool, execute):
    execute("-i b,a -d a.txt,b.raw,b.raw,a.txt -o n,y -w n0,y0,n1,y1 -I 3")
    assert (tool.folder / "y0").read_text() == "y, Float32 : -4 -5 -0.123457 "
    assert (tool.folder / "n1").read_text() == "n, Float32 : -5 -7 -0.123457 "
    execute("-d a.txt,b.raw,b.raw,a.txt -o y -w last -I 2")
    assert (tool.folder / "last").read_text() == "y, Float32 : -4 -5 -0.123457 "
    assert "only 1 will be used" in execute("-d a.txt,b.raw,b.raw,a.txt").stderr


def test_only_the_parser_sorts_the_outputs_by_name(tool):
    factors = {"out:2": 2, "a": 3, "out:10": 4, "Z": 5}
    nodes = [node("Sum", " ".join("x" * factor), [name]) for name, factor in factors.items()]
    model = tool.model(nodes, {"x": (np.float32, [1])}, list(factors))
    flags = ["execute-network", "-c", "CpuAcc", "-m", model, "-d", tool.write("in.txt", "1")]
    for executor, expected in (("parser", [5, 3, 4, 2]), ("delegate", [2, 3, 4, 5])):
        tool(*flags, "-T", executor, "-w", "0,1,2,3")
        assert [float((tool.folder / i).read_text().split()[-1]) for i in "0123"] == expected
        tool(*flags, "-T", executor, "-C", "0,1,2,3", "-B", "CpuRef")


def test_a_flag_takes_true_or_false(execute):
    for value in ("true", "True", "t", "1", "false", "False", "F", "0"):
        done = execute(f"-d a.txt,b.raw --do-not-print-output={value} --concurrent={value}")
        is_on = value[0] in "tT1"
        assert ("y: " not in done.stdout, "no effect" in done.stderr) == (is_on, is_on)
    execute("-d a.txt,b.raw --timeline-profiling=false")
    assert "not supported" in execute("--timeline-profiling=true", status=2).stderr
    assert "expected true or false" in execute("--fp16-turbo-mode=yes", status=2).stderr


def test_an_encoding(tool, execute):
    tool.write("wide.txt", "1 2 3".encode("utf-16le"))
    assert "--encoding" in execute("-d wide.txt,wide.txt", status=1).stderr
    assert "n: -1.000000 " in execute("-d wide.txt,wide.txt --encoding utf-16le").stdout


def test_zeros_and_shapes(execute):
    done = execute("-s 1,2:1,1")
    assert "y: 0.000000 0.000000 \n" in done.stdout
    assert "zeros" in done.stderr


@pytest.mark.parametrize(
    "contents", ["y, Float32 : 4 5 0.123457 ", "y:0: 4 5 0.123457", "4.000000 5.000000 0.123457 "]
)
def test_a_mismatch_sets_the_exit_status(tool, execute, contents):
    tool.write("old.txt", contents)
    assert "agrees" in execute("-d a.txt,b.raw -o y -C old.txt").stdout
    tool.write("old.txt", contents.replace("0.123457", "0.2"))
    done = execute("-d a.txt,b.raw -o y -C old.txt", status=1)
    assert "DIFFERS" in done.stdout
    assert "Element 2 is 0.123456" in done.stderr


def test_long_integers_differ_in_their_last_digit(tool):
    flags = ["execute-network", "-c", "CpuAcc", "-m", tool.identity([2], np.int64)]
    flags += ["-d", tool.write("in.txt", f"1 {2**60 + 1}")]
    tool(*flags, "-C", "in.txt")
    report = tool.json(*flags, "-C", tool.write("old.txt", f"1 {2**60}"), status=1)
    assert report["comparisons"][0]["max_abs_error"] == 1


def test_comparing_with_another_back_end(tool):
    model = tool.model(
        [node("MatMul", "x w")], {"x": random_array(9, 700)}, constants={"w": random_array(700, 9)}
    )
    save_values(tool, "zeros.txt", np.zeros((9, 700)))
    save_values(tool, "in.txt", random_array(9, 700))
    flags = ["execute-network", "-c", "CpuAcc", "-m", model, "-d", "zeros.txt,in.txt", "-I", 4]
    assert "no TFLite interpreter" in tool(*flags, "-A").stderr
    report = tool.json(*flags, "-B", "CpuRef", "--tolerance", 0, status=1)
    verdicts = [(row["iteration"], row["agrees"]) for row in report["comparisons"]]
    assert verdicts == [(0, True), (1, False)]
    assert len(report["iterations"]) == 4
    assert report["outputs"][0]["shape"] == [9, 9]


@pytest.mark.parametrize("seed", [{"seed": 1.0}, {}])
def test_both_back_ends_draw_the_same_random_numbers(tool, seed):
    model = tool.model([node("RandomUniformLike", "x", **seed)], {"x": (np.float32, [9])})
    flags = ["execute-network", "-c", "CpuAcc", "-m", model, "-B", "CpuRef"]
    assert [row["agrees"] for row in tool.json(*flags)["comparisons"]] == [True]


def test_threshold(execute):
    execute("-d a.txt,b.raw -r 600000")
    assert "longer than the threshold" in execute("-d a.txt,b.raw -r 1e-9", status=1).stderr


def test_layers_and_graph(tool):
    tool.model([node("Neg", "x", "../m"), node("Relu", "../m")], {"x": (np.float32, [2])})
    tool.write("in.txt", "-1 2")
    done = tool("execute-network", "-c", "CpuAcc", "-m", "model.onnx", "-d", "in.txt", "-pFve")
    assert "../m: 1.000000 -2.000000 \n" in done.stdout
    assert re.search(r"Kernel .* Time", done.stdout)
    assert (tool.folder / "intermediate-layers/0000.txt").read_text() == "../m, Float32 : 1 -2 "
    assert (tool.folder / "model.dot").read_text().startswith("digraph")


def test_flags_that_set_up_the_session(tool, execute):
    flags = "--number-of-threads 3 --fp16-turbo-mode --simultaneous-iterations 2 -x 0 --json"
    report = json.loads(execute(f"-d a.txt,b.raw {flags} --output-network-details").stdout)
    assert (report["threads"], report["precision"], len(report["iterations"])) == (3, "fp16", 2)
    assert all(layer["seconds"] is not None for layer in report["layers"])
    report = json.loads(execute("-d a.txt,b.raw --output-network-details-only --json").stdout)
    assert {layer["seconds"] for layer in report["layers"]} == {None}


def test_tuning_leaves_arm_nns_file_alone(tool, execute):
    theirs = tool.write("tuned.bin", b"\x01theirs")
    done = execute("-d a.txt,b.raw --tuning-level 1 --tuning-path tuned.bin")
    assert "'tuned.bin.redpoll'" in done.stderr
    assert theirs.read_bytes() == b"\x01theirs"


def test_no_flag_is_unknown_or_ignored_silently(tool, execute):
    text = tool("execute-network", "--help").stdout
    for spellings in FLAGS.split():
        name = spellings.split(",")[-1]
        row = re.search(rf"^ +{spellings.replace(',', ', ')}( \S+)?\s+(\w+)", text, re.M)
        assert row, spellings
        line = f"-d a.txt,b.raw {name} {'1' if row[1] else ''}"
        if row[2] == "refused":
            assert f"{name} is not supported: " in execute(line, status=2).stderr
        elif row[2] == "no":
            assert f"{name} has no effect: " in execute(line).stderr
    assert execute("-d a.txt,b.raw -q -l").stderr.count("has no effect") == 2


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("-c CpuAc", 2, "did you mean 'CpuAcc'"),
        ("-c EthosNAcc", 2, "but got 'EthosNAcc'"),
        ("--iteration 2", 2, "did you mean '--iterations'"),
        ("-x 1", 2, "only the main subgraph"),
        ("-T armnn", 2, "parser, delegate"),
        ("-d a.txt", 1, "a multiple of 2 files"),
        ("-d a.txt,b.raw -w y.txt", 1, "a multiple of 2 files"),
        ("-d a.txt,b.raw -w y.txt,a.txt", 2, "would overwrite the input"),
        ("-d a.txt,b.raw -i a", 1, "a name for each of the model's 2 inputs"),
        ("-d a.txt,b.raw -i A,b", 1, "did you mean 'a'"),
        ("-d a.txt,b.raw -s 1,3", 1, "a shape for each"),
        ("-d a.txt,b.raw -s 1,4:1,3", 1, "expected 4 values for the shape 1x4, but got 3"),
        ("-d a.txt,bad.txt", 1, "line 2: expected a number, but got '2x'"),
        ("-d a.txt,headed.txt", 1, "line 1: expected a number, but got 'b'"),
    ],
)
def test_refusals(tool, execute, line, status, message):
    tool.write("bad.txt", "1\n2x 3")
    tool.write("headed.txt", "b\n1 2 3")
    done = execute(line, status)
    assert message in done.stderr
    assert not done.stdout


def test_gpuacc_alone_needs_a_gpu(tool, execute):
    flags = ["execute-network", "-c", "GpuAcc", "-m", "model.onnx"]
    assert "GpuAcc has no device" in tool.error(*flags, env=os.environ | NO_GPU)


def test_the_name_of_arm_nns_program(tool, execute):
    (tool.folder / "ExecuteNetwork").symlink_to(tool.program)
    drop_in = Tool(tool.folder / "ExecuteNetwork", tool.folder)
    flags = ["-c", "CpuAcc", "CpuRef", "-c", "CpuAcc", "-m", "model.onnx", "-d", "a.txt, b.raw"]
    assert "y: 4.000000 " in drop_in(*flags).stdout
