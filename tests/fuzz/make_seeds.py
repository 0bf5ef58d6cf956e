"""Usage: make_seeds.py BUILD. Writes the fuzzers' first inputs in BUILD/seeds/TARGET/."""

import io
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
LARGEST_SEED = 8_000
# The first byte of fuzz_tensor_file's input.
NPY, PB, FLOAT_TEXT, INTEGER_TEXT, PICTURE = (bytes([index]) for index in range(5))


def with_constant_integers(case):
    """Shapes and axes are integer inputs. As constants they start out valid, and can be mutated."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in zip(case.model.graph.input, case.data_sets[0][0], strict=False):
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i":
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
            model.graph.input.remove(port)
    return model.SerializeToString()


def onnx_seeds():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        models = map(with_constant_integers, collect_testcases())
    return [model for model in models if len(model) <= LARGEST_SEED]


class TfliteRecorder:
    """A pytest plugin that keeps the models which the tests build."""

    def __init__(self):
        self.models = set()

    def pytest_collection_finish(self):
        graph = sys.modules["tflite_oracle"].Graph
        serialise = graph.serialise

        def record(*arguments, **options):
            model = serialise(*arguments, **options)
            self.models.add(bytes(model))
            return model

        graph.serialise = record


def tflite_seeds():
    recorder = TfliteRecorder()
    tests = str(ROOT / "tests/test_tflite_operators.py")
    if pytest.main(["--quiet", "-k", "cpu", tests], [recorder]):
        sys.exit("the TFLite tests failed: run `make test` first")
    return sorted(model for model in recorder.models if len(model) <= LARGEST_SEED)


def spirv_seeds(build):
    module = build / "seed.spv"
    for source in sorted(ROOT.glob("tests/**/*.comp")):
        subprocess.run(["glslangValidator", "--quiet", "-V", "-o", module, source], check=True)
        yield module.read_bytes()


def saved(save, *arguments, **options):
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def tensor_file_seeds():
    array = np.arange(18).reshape(2, 3, 3)
    for dtype in ("<f4", ">f8", "<f2", "u1"):
        yield NPY + saved(np.save, array.astype(dtype))
        yield NPY + saved(np.save, np.asfortranarray(array, dtype))
    yield PB + numpy_helper.from_array(array).SerializeToString()
    yield (
        PB + onnx.helper.make_tensor("x", onnx.TensorProto.INT32, [2], [1, -2]).SerializeToString()
    )
    for text in ("a,b,c\r\n1.5,-2,3e2\r\n", '"1,5";2;3 # c\n4;5;6', "[[1, 2, true]]"):
        for encoding in ("utf-8-sig", "utf-16"):
            yield from (kind + text.encode(encoding) for kind in (FLOAT_TEXT, INTEGER_TEXT))
    exif = Image.Exif()
    exif[0x112] = 6
    picture = Image.fromarray(array.astype(np.uint8) * 14)
    for kind, modes in {"PNG": "RGBA P 1", "BMP": "RGB P 1", "JPEG": "RGB L CMYK"}.items():
        for mode in modes.split():
            yield PICTURE + saved(picture.convert(mode).save, kind, exif=exif)


def main(build):
    seeds = {
        "onnx": onnx_seeds(),
        "tflite": tflite_seeds(),
        "spirv": spirv_seeds(build),
        "tensor_file": tensor_file_seeds(),
    }
    for target, inputs in seeds.items():
        folder = build / "seeds" / target
        folder.mkdir(parents=True, exist_ok=True)
        for index, contents in enumerate(inputs):
            (folder / str(index)).write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
