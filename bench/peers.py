"""The runtimes that Redpoll is timed beside, all on the CPU in fp32.

Each function takes a model's path and a thread count (0 for the runtime's default), and returns a
function from feeds to a list of outputs. A runtime is imported only when it is asked for.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "redpoll-bench")

# A benchmark should not report to anyone. OpenVINO does so from its converter, which is optional.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None


def cached(folder, fill):
    """Returns a folder of the cache, once `fill(draft)` has made it in this run or an earlier."""
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder


def converted(path, kind, convert):
    """The folder that `convert(folder)` fills from a model, which is kept for later runs."""
    status = path.stat()
    identity = f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return cached(CACHE / f"{path.stem}-{kind}-{digest}", convert)


def open_onnxruntime(path, threads, optimise=True):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def open_openvino(path, threads):
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # It would leave the calling thread pinned for the others.
    }
    request = openvino.Core().compile_model(str(path), "CPU", settings).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).values())


def convert_for_ncnn(path):
    def convert(folder):
        (folder / "model.onnx").symlink_to(path.resolve())
        command = [Path(sys.executable).with_name("pnnx"), "model.onnx", "fp16=0"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        for leftover in folder.iterdir():
            if not leftover.name.startswith("model.ncnn."):
                leftover.unlink()

    return converted(path, "ncnn", convert)


def quantise(path):
    """An int8 copy of a model with one float32 input, by ONNX Runtime's quantiser."""

    def convert(folder):
        import onnxruntime
        from onnxruntime import quantization

        (port,) = onnxruntime.InferenceSession(str(path)).get_inputs()
        samples = np.random.default_rng(1).standard_normal((2, *port.shape), np.float32)
        feeds = ({port.name: sample} for sample in samples)
        quantization.quantize_static(
            path,
            folder / name,
            types.SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    name = f"{path.stem}_int8.onnx"
    return converted(path, "int8", convert) / name


def open_ncnn(path, threads):
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads or ncnn.get_physical_big_cpu_count()
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    folder = convert_for_ncnn(path)
    if net.load_param(f"{folder}/model.ncnn.param") or net.load_model(f"{folder}/model.ncnn.bin"):
        raise RuntimeError("it cannot load what pnnx wrote")

    def run(feeds):
        # ncnn has no batch axis.
        with net.create_extractor() as extractor:
            for name, array in zip(net.input_names(), feeds.values(), strict=True):
                extractor.input(name, ncnn.Mat(array[0]).clone())
            return [np.array(extractor.extract(name)[1])[None] for name in net.output_names()]

    return run


def open_litert(path, threads, kernels="AUTO", shapes=None):
    """By default, through the XNNPACK delegate."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(path),
        num_threads=threads or None,
        experimental_op_resolver_type=OpResolverType[kernels],
    )
    inputs = {port["name"]: port["index"] for port in interpreter.get_input_details()}
    for name, shape in (shapes or {}).items():
        interpreter.resize_tensor_input(inputs[name], shape)
    interpreter.allocate_tensors()
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def run(feeds):
        for name, array in feeds.items():
            interpreter.set_tensor(inputs[name], array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


# For each kind of model file, the runtimes that take it.
PEERS = {
    ".onnx": {"onnxruntime": open_onnxruntime, "ncnn": open_ncnn, "openvino": open_openvino},
    ".tflite": {"litert": open_litert},
}


def expected_outputs(path, feeds):
    if path.suffix == ".onnx":
        return open_onnxruntime(path, 0, optimise=False)(feeds)
    # Only LiteRT's reference kernels define the rounding of a quantised model.
    is_quantised = any(array.dtype.itemsize == 1 for array in feeds.values())
    return open_litert(path, 1, "BUILTIN_REF" if is_quantised else "AUTO")(feeds)
