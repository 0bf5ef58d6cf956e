"""Usage: make_seeds.py FOLDER. Writes the fuzzers' first inputs in FOLDER/TARGET/.

The models are those of the tests, so `make` must have built the library.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = map(str, [ROOT / "python", ROOT / "tests/support", *ROOT.glob("tests/python/*")])
os.environ.setdefault("REDPOLL_LIBRARY", str(ROOT / "build/libredpoll.so"))
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import armnn_cases  # noqa: E402
import damaged_models  # noqa: E402
import onnx_cases  # noqa: E402
import oracle  # noqa: E402
import redpoll  # noqa: E402
import test_armnn_files  # noqa: E402
import test_metadata  # noqa: E402
import test_onnx_control  # noqa: E402
import test_onnx_files  # noqa: E402
import test_onnx_fused  # noqa: E402
import test_onnx_leniencies  # noqa: E402
import test_onnx_quantised  # noqa: E402
import test_tflite_graphs  # noqa: E402
import test_tflite_landmarks  # noqa: E402
import test_tflite_operators  # noqa: E402
import test_tflite_recurrent  # noqa: E402
import test_tflite_selection  # noqa: E402
import test_tflite_stablehlo  # noqa: E402
import test_tflite_storage  # noqa: E402
import test_tool_pictures  # noqa: E402
import test_tool_sound  # noqa: E402
import test_tool_tensors  # noqa: E402
import tflite_oracle  # noqa: E402
from random_graph import RandomGraph  # noqa: E402

LARGEST_SEED = 8_000  # Larger models are slow, and mostly weights.


def with_constant_integers(case):
    """Shapes and axes are integer inputs. As constants they start out valid, and can be mutated."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in zip(case.model.graph.input, case.data_sets[0][0], strict=False):
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i":
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
            model.graph.input.remove(port)
    return model.SerializeToString()


def between_quantisers():
    """Each operator that can work on codes, in a model that is small enough to mutate well."""
    bodies = [
        ([1, 2, 3, 3], [2, 2, 2, 2], 0, "p = Conv(a, w, bias) r = Relu(p)"),
        ([1, 2, 3], [2, 2, 2], 0, "p = Conv<pads = [1, 0]>(a, w) r = Clip(p, s, six)"),
        ([3, 2], [2, 2], 0, "r = Gemm<transB = 1>(a, w, bias)"),
        ([2, 3, 4], [4, 2], 1, "p = MatMul(a, w) r = Transpose(p)"),
        ([1, 4, 2, 2], [2], 0, "p = DepthToSpace<blocksize = 2>(a) r = Flatten(p)"),
        ([1, 2, 3, 3], [2], 0, "p = MaxPool<kernel_shape = [2, 2]>(a) r = Gather(p, first)"),
    ]
    constants = """float s = {0.5}, float six = {6}, uint8 z = {3}, int64[1] first = {0},
        float[2] ws = {0.25, 2}, float[2] bs = {0.125, 1}, int32[2] b = {7, -9}"""
    for shape, weights, axis, body in bodies:
        nodes = f"""a = DequantizeLinear(x, s, z) w = DequantizeLinear<axis = {axis}>(codes, ws)
            bias = DequantizeLinear<axis = 0>(b, bs) {body} y = QuantizeLinear(r, s, z)"""
        model = onnx.load_from_string(
            damaged_models.onnx_model(nodes, f"uint8{shape} x", constants)
        )
        tensors = [(t.name, numpy_helper.to_array(t)) for t in model.graph.initializer]
        tensors.append(("codes", np.ones(weights, np.int8)))
        # As raw bytes, which the mutator keeps in step with the shape.
        del model.graph.initializer[:]
        model.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in tensors)
        yield model.SerializeToString()


def sparse_models():
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    for indices in ([1, 5], [[0, 1], [1, 2]]):
        places = numpy_helper.from_array(np.array(indices))
        yield test_onnx_files.constant_model(onnx.helper.make_sparse_tensor(values, places, [2, 3]))


def onnx_seeds():
    yield from between_quantisers()
    yield from sparse_models()
    yield from (test_onnx_leniencies.OVERRIDABLE, test_onnx_leniencies.OPTIONAL)
    yield test_onnx_files.external_model("data.bin")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield from map(with_constant_integers, collect_testcases())
    for case in (
        *onnx_cases.collect().values(),
        *test_onnx_quantised.CASES,
        *test_onnx_fused.CASES,
    ):
        yield case.build()[0]
    yield from (model for model in vars(test_onnx_control).values() if isinstance(model, bytes))
    yield from (RandomGraph(seed).model() for seed in range(60))
    yield from (model for model, _ in damaged_models.ONNX.values())


def tflite_seeds():
    for _, case in test_tflite_operators.CASES:
        # An option that is left out for being the default cannot be mutated.
        yield tflite_oracle.single(*case).serialise(with_defaults=True)
    for case in (
        *test_tflite_recurrent.CASES.values(),
        *test_tflite_selection.CASES,
        *test_tflite_landmarks.CASES,
    ):
        yield tflite_oracle.single(*case).serialise(with_defaults=True)
    for graph in test_tflite_stablehlo.GRAPHS.values():
        yield graph.serialise(with_defaults=True)
    for build in (*test_tflite_graphs.GRAPHS, *test_tflite_storage.GRAPHS.values()):
        yield build().serialise(with_defaults=True)
    yield test_metadata.classifier()
    yield test_metadata.with_archive(b"", {"a.tflite": "a", "b.txt": "b"})
    yield from (model for model, _ in damaged_models.TFLITE.values())


def armnn_seeds():
    """Shapes that the file gives must agree with the layer, so some seeds leave them open."""
    for i, case in enumerate(armnn_cases.EARLY + armnn_cases.LATER):
        network = case.network(is_later=i % 2 == 1)
        yield (network if i % 3 else network.settle_shapes()).serialise()
    yield test_armnn_files.overridden().serialise()


def spirv_seeds():
    kernels = ROOT / "tests/c/kernels"
    prelude = (ROOT / "include/redpoll/dialect/prelude.glsl").read_text()
    sources = [path.read_text() for path in sorted(kernels.glob("*.comp"))]
    prelude += "#extension GL_GOOGLE_include_directive : require\n"
    sources += [
        prelude + (kernels / f"{name}.kernel").read_text()
        for name in ("mix", "dialect", "control_flow")
    ]
    with tempfile.NamedTemporaryFile() as module:
        for source in sources:
            for version in ("vulkan1.0", "vulkan1.3"):
                options = ["--stdin", "-S", "comp", "--target-env", version, "-o", module.name]
                command = [
                    "glslangValidator",
                    "--quiet",
                    "-g0",
                    f"-I{kernels}",
                    "-DSTEP=1",
                    *options,
                ]
                subprocess.run(command, input=source.encode(), check=True)
                yield Path(module.name).read_bytes()


def numpy_seeds():
    array = np.arange(18).reshape(2, 3, 3)
    for dtype in ("<f4", ">f8", "<f2", "u1", "?", ">i8"):
        yield test_tool_tensors.npy_bytes(array.astype(dtype))
        yield test_tool_tensors.npy_bytes(np.asfortranarray(array, dtype), (2, 0))
    yield test_tool_tensors.npz_bytes(array)
    yield test_tool_tensors.npz_bytes(a=array, x=np.float32(array), save=np.savez_compressed)
    yield numpy_helper.from_array(array).SerializeToString()
    for name in ("FLOAT", "INT32", "INT4", "DOUBLE"):
        dtype = getattr(onnx.TensorProto, name)
        yield onnx.helper.make_tensor("x", dtype, [3], [1, -2, 3]).SerializeToString()


def text_seeds():
    yield from (b"id;name\n0;ant\n1;bee\n", b"ant\tbee", b"0,1,2\n1.000;2,5;3")
    for text in test_tool_tensors.TEXTS.values():
        yield text.encode() if isinstance(text, str) else text


def picture_seeds():
    picture = test_tool_pictures.PICTURE.resize((3, 2))
    for mode in ("RGB", "RGBA", "L", "P", "1"):
        yield test_tool_pictures.encoded(picture.convert(mode), "BMP")
    yield test_tool_pictures.encoded(picture, "PPM")
    yield from (b"P5 # A comment.\n2 1 999\n\1\2\3\4", b"P2 2 1 9 0 9", b"P3 1 1 255 1 2 3")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x10F], exif[0x112] = "maker", orientation
        yield exif.tobytes().removeprefix(b"Exif\0\0")


def sound_seeds():
    yield from test_tool_sound.FILES.values()
    yield test_tool_sound.wav(test_tool_sound.STEREO)


def tuning_seeds():
    yield b"redpoll tuning 1\n0123456789abcdef fedcba9876543210 direct 1\n1 2 tiled 4\n1 2 x 2\n"


def quirks_seeds():
    yield b"""redpoll quirks 1
# A comment.
deny api=vulkan vendor=0x13b5 name="mali-g" before=1.1.87 reason="it hangs" source=tests
no-kernel-cache no-sub-buffers api=opencl lacking=float64 disable=float16 reason=faults
ignore-kernel-group-limit compile-serially name=panvk reason="it is slow"
"""


def checkpoint_seeds():
    """fuzz_checkpoint.c builds the same network."""
    x, w = oracle.random_array(1, 2), oracle.random_array(2, 3)
    model = oracle.make_model([oracle.node("MatMul", "x w")], {"x": x}, constants={"w": w})
    with tempfile.TemporaryDirectory() as folder:
        redpoll.Trainer(model, "reference").save_checkpoint(f"{folder}/checkpoint")
        yield Path(folder, "checkpoint").read_bytes()
    yield (ROOT / "tests/data/version_1.checkpoint").read_bytes()


SEEDS = {
    "armnn": armnn_seeds,
    "checkpoint": checkpoint_seeds,
    "numpy": numpy_seeds,
    "onnx": onnx_seeds,
    "picture": picture_seeds,
    "quirks": quirks_seeds,
    "sound": sound_seeds,
    "spirv": spirv_seeds,
    "text": text_seeds,
    "tflite": tflite_seeds,
    "tuning": tuning_seeds,
}

if __name__ == "__main__":
    for target, make in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for contents in make():
            if len(contents) <= LARGEST_SEED or target == "spirv":
                (folder / hashlib.sha1(contents).hexdigest()).write_bytes(contents)
