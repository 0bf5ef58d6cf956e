"""libtensorflowlite_c.so: each program is run on it and on TFLite's, and must see the same things.

The wheels of TensorFlow and LiteRT lack the C headers, so the oracle is the build of TFLite's
library in pymicro-wakeword. The programs also read tensors' fields, which checks their layout.
"""

import importlib.util
import re
import subprocess
from pathlib import Path

import cffi
import numpy as np
import pytest

import test_tflite_graphs as graphs
from oracle import make_model, node, random_array
from test_litert_interface import X, assert_alike, layer
from test_tflite_recurrent import CASES
from tflite_oracle import output, single, stream_litert

HEADER = Path(__file__).parents[3] / "frontends/tflite/c_api.h"
OK = 0

ffi = cffi.FFI()
ffi.cdef("typedef void *va_list;" + re.sub(r"^#.*|RP_API", "", HEADER.read_text(), flags=re.M))


class Library:
    """`library.ModelCreate` is its TfLiteModelCreate."""

    def __init__(self, path):
        self.path, self._symbols = path, ffi.dlopen(str(path), ffi.RTLD_NODELETE)

    def __getattr__(self, name):
        return getattr(self._symbols, f"TfLite{name}")


@pytest.fixture(scope="module")
def theirs():
    folder = Path(importlib.util.find_spec("pymicro_wakeword").origin).parent
    return Library(folder / "lib/libtensorflowlite_c.so")


@pytest.fixture
def ours(build, monkeypatch):
    monkeypatch.setenv("REDPOLL_DEVICE", "cpu")
    return Library(build / "libtensorflowlite_c.so")


@pytest.fixture
def compare(ours, theirs):
    def observe(c, program, content):
        model = c.ModelCreate(content, len(content))
        interpreter = c.InterpreterCreate(model, ffi.NULL)
        c.ModelDelete(model)
        seen = list(program(c, interpreter))
        c.InterpreterDelete(interpreter)
        return seen

    def run(program, graph):
        assert_alike(*(observe(c, program, graph.serialise()) for c in (ours, theirs)))

    return run


def listed(integers):
    return list(integers[1 : 1 + integers[0]]) if integers else []


def describe(c, tensor):
    dims = [c.TensorDim(tensor, axis) for axis in range(c.TensorNumDims(tensor))]
    params, kind = c.TensorQuantizationParams(tensor), c.TensorType(tensor)
    by_call = [kind, dims, params.scale, params.zero_point, c.TensorByteSize(tensor)]
    by_field = [tensor.type, listed(tensor.dims), tensor.params.scale, tensor.params.zero_point]
    assert by_call == [*by_field, tensor.bytes]
    assert (c.TensorData(tensor), c.TensorName(tensor)) == (tensor.data, tensor.name)
    more = [ffi.string(tensor.name), tensor.is_variable, listed(tensor.dims_signature)]
    if tensor.quantization.type:
        scales, zero_points = ffi.cast("int **", tensor.quantization.params)[0:2]
        more += [listed(scales), listed(zero_points)]
    return by_call, more


def write(c, tensor, array):
    return c.TensorCopyFromBuffer(tensor, ffi.from_buffer(array), array.nbytes)


def read(c, tensor):
    dtype = ffi.string(c.TypeGetName(tensor.type)).decode().lower()
    array = np.zeros(listed(tensor.dims), dtype)
    assert c.TensorCopyToBuffer(tensor, ffi.from_buffer(array), array.nbytes) == OK
    return array


def test_every_symbol_is_one_of_tflites_with_its_version(ours, theirs):
    def symbols(c):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", "-P", c.path], text=True)
        return {line.split()[0] for line in listing.splitlines() if line.startswith("TfLite")}

    declared = {f"{name}@@VERS_1.0" for name in re.findall(r"(TfLite\w+)\(", HEADER.read_text())}
    assert declared - {"TfLiteReporter@@VERS_1.0"} <= symbols(ours) <= symbols(theirs)
    for c in ours, theirs:
        assert c.SchemaVersion() == 3
    for kind in range(20):
        assert ffi.string(ours.TypeGetName(kind)) == ffi.string(theirs.TypeGetName(kind))


def test_the_usual_cycle(compare):
    def program(c, it):
        x, y = c.InterpreterGetInputTensor(it, 0), c.InterpreterGetOutputTensor(it, 0)
        yield c.InterpreterGetInputTensorCount(it), c.InterpreterGetOutputTensorCount(it)
        yield c.InterpreterInputTensorIndices(it)[0], c.InterpreterGetOutputTensorIndex(it, 0)
        yield c.InterpreterGetTensor(it, 1) == x, c.InterpreterGetTensor(it, 99) == ffi.NULL
        yield describe(c, x), c.InterpreterInvoke(it), c.InterpreterCancel(it)
        for shape in [2, 5], [7, 5], [2, 1, 10]:
            yield c.InterpreterResizeInputTensor(it, 0, shape, len(shape)), describe(c, x)
            yield c.InterpreterInvoke(it), c.InterpreterAllocateTensors(it), describe(c, y)
            results = c.TensorData(y)  # Programs keep this from run to run.
            yield write(c, x, random_array(3)), write(c, x, random_array(*shape))
            yield c.InterpreterInvoke(it), read(c, y), c.TensorData(y) == results

    compare(program, layer())


def test_an_output_whose_shape_depends_on_the_data(compare):
    def program(c, it):
        c.InterpreterAllocateTensors(it)
        for bound in 0, 1, 9, -1:
            write(c, c.InterpreterGetInputTensor(it, 0), bound < X)
            yield c.InterpreterInvoke(it), read(c, c.InterpreterGetOutputTensor(it, 0))

    compare(program, single("WHERE", [X > 0], None, [output(np.int64)]))


def test_variable_tensors_last_until_a_reset(compare):
    graph = single(*CASES["int8 lstm"])

    def program(c, it):
        x, y = c.InterpreterGetInputTensor(it, 0), c.InterpreterGetOutputTensor(it, 0)
        yield describe(c, x), c.InterpreterGetVariableTensorCount(it)
        for step in *[c.InterpreterAllocateTensors] * 2, c.InterpreterResetVariableTensors:
            yield step(it), write(c, x, *graph.feeds.values()), c.InterpreterInvoke(it), read(c, y)
        cell = c.InterpreterGetVariableTensor(it, 1)
        yield describe(c, cell), read(c, cell), write(c, cell, read(c, cell) // -3)
        yield c.InterpreterInvoke(it), read(c, y)

    compare(program, graph)


def test_a_wake_word_model_streams_as_on_the_reference_kernels(ours, theirs):
    path = theirs.path.parents[1] / "models/hey_mycroft.tflite"
    model = ours.ModelCreateFromFile(bytes(path))
    it = ours.InterpreterCreate(model, ffi.NULL)
    ours.InterpreterAllocateTensors(it)
    x, y = ours.InterpreterGetInputTensor(it, 0), ours.InterpreterGetOutputTensor(it, 0)
    frames = np.random.default_rng(0).integers(-128, 128, (300, *listed(x.dims)), np.int8)
    stream = [{ffi.string(x.name).decode(): frame} for frame in frames]
    expected = [result for (result,) in stream_litert(path.read_bytes(), stream)]
    assert len(np.unique(expected)) > 5
    for frame, result in zip(frames, expected, strict=True):
        assert (write(ours, x, frame), ours.InterpreterInvoke(it)) == (OK, OK)
        assert read(ours, y) == result
    ours.InterpreterDelete(it)
    ours.ModelDelete(model)


def test_signature_runners_share_variables(compare):
    def program(c, it):
        count = c.InterpreterGetSignatureCount(it)
        keys = [ffi.string(c.InterpreterGetSignatureKey(it, i)) for i in range(count)]
        yield keys, c.InterpreterGetSignatureRunner(it, b"other") == ffi.NULL
        for key in *keys, *keys, keys[0]:
            runner = c.InterpreterGetSignatureRunner(it, key)
            yield c.SignatureRunnerAllocateTensors(runner), c.SignatureRunnerGetOutputCount(runner)
            for i in range(c.SignatureRunnerGetInputCount(runner)):
                name = c.SignatureRunnerGetInputName(runner, i)
                yield ffi.string(name), c.SignatureRunnerResizeInputTensor(runner, name, [99], 1)
                yield write(c, c.SignatureRunnerGetInputTensor(runner, name), graphs.X)
            name = c.SignatureRunnerGetOutputName(runner, 0)
            yield c.SignatureRunnerInvoke(runner), ffi.string(name)
            yield read(c, c.SignatureRunnerGetOutputTensor(runner, name))
            yield c.SignatureRunnerGetInputTensor(runner, b"other") == ffi.NULL
            c.SignatureRunnerDelete(runner)

    compare(program, graphs.two_signatures())


def test_a_runner_sorts_its_names_and_resizes_open_dimensions(compare):
    graph = single("SUB", [X, X])
    for tensor in graph.graph.tensors[:2]:
        tensor.shapeSignature = [-1, 5]
    graph.sign("difference", ["minuend", "a subtrahend"], ["y"])

    def program(c, it):
        runner = c.InterpreterGetSignatureRunner(it, b"difference")
        names = [ffi.string(c.SignatureRunnerGetInputName(runner, i)) for i in range(2)]
        yield names, [c.SignatureRunnerResizeInputTensor(runner, n, [3, 5], 2) for n in names]
        c.SignatureRunnerAllocateTensors(runner)
        for seed, name in enumerate(names):
            write(c, c.SignatureRunnerGetInputTensor(runner, name), random_array(3, 5, seed=seed))
        yield c.SignatureRunnerInvoke(runner), read(c, c.InterpreterGetOutputTensor(it, 0))
        c.SignatureRunnerDelete(runner)

    compare(program, graph)


CLIENT = r"""
#include <stdio.h>
#include "c_api.h"

void TfLiteInterpreterOptionsAddOperator(TfLiteInterpreterOptions *options, void *custom);

static void report(void *prefix, const char *format, va_list arguments)
{
    printf("%s", (const char *)prefix);
    vprintf(format, arguments);
    putchar('\n');
}

int main(int count, char **paths)
{
    TfLiteXNNPackDelegateOptions settings = TfLiteXNNPackDelegateOptionsDefault();
    settings.num_threads = 2;
    TfLiteDelegate *delegate = TfLiteXNNPackDelegateCreate(&settings);
    TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
    TfLiteInterpreterOptionsSetErrorReporter(options, report, "interpreter: ");
    TfLiteInterpreterOptionsAddDelegate(options, delegate);
    TfLiteInterpreterOptionsEnableCancellation(options, true);
    for (int i = 1; i < count; i++) {
        if (i == count - 1)
            TfLiteInterpreterOptionsAddOperator(options, NULL);
        TfLiteModel *model = TfLiteModelCreateFromFileWithErrorReporter(paths[i], report, "file: ");
        TfLiteInterpreter *it = TfLiteInterpreterCreate(model, options);
        if (it && !TfLiteInterpreterCancel(it) && !TfLiteInterpreterAllocateTensors(it)) {
            *(float *)TfLiteTensorData(TfLiteInterpreterGetInputTensor(it, 0)) = 3;
            TfLiteInterpreterInvoke(it);
            printf("%g\n", *(float *)TfLiteInterpreterGetOutputTensor(it, 0)->data);
        }
        TfLiteInterpreterDelete(it);
        TfLiteModelDelete(model);
    }
    TfLiteInterpreterOptionsDelete(options);
    TfLiteXNNPackDelegateDelete(delegate);
}
"""


def test_a_program_that_was_linked_to_tflite_runs_and_hears_of_errors(ours, theirs, root, tmp_path):
    files = {
        "good": single("NEG", [X]).serialise(),
        "flex": single("FlexErf", [X]).serialise(),
        "onnx": make_model([node("Relu", "x")], {"x": X}),
        "client.c": CLIENT.encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    flags = [f"-I{HEADER.parent}", f"-I{root}/include", f"-L{theirs.path.parent}"]
    subprocess.run(["cc", "client.c", *flags, "-ltensorflowlite_c"], cwd=tmp_path, check=True)
    done = subprocess.run(
        ["./a.out", "good", "flex", "onnx", "absent", "good"],
        cwd=tmp_path,
        env={"LD_LIBRARY_PATH": ours.path.parent, "REDPOLL_DEVICE": "cpu"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(
        r"-3\ninterpreter: .*FlexErf.*\nfile: .*format is onnx\nfile: .*absent.*\n"
        r"interpreter: .* lacks TfLiteInterpreterOptionsAddOperator\n",
        done.stdout,
        re.S,
    )
