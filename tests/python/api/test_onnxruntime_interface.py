"""redpoll.onnxruntime, held to the real package: each program here runs on both."""

import json
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import redpoll
import redpoll.onnxruntime as ours
from oracle import parse_model, random_array

_PROTO = onnx.load_from_string(
    parse_model("""g (float[n, 2, ?] x, optional(int64[2]) maybe, float[1] w)
        => (float[n, 2, ?] y, float[n, 2, ?] z) <float[1] w = {2}> { y = Mul(x, w) z = Neg(x) }""")
)
onnx.helper.set_model_props(_PROTO, {"character": "a\nb"})
MODEL = _PROTO.SerializeToString()
X = random_array(1, 2, 3)
ENDLESS = parse_model("""g (float[256, 256] x) => (float[256, 256] y) <int64 n = {900000}> {
    y = Loop(n, , x) <body = b (int64 i, bool c, float[256, 256] v) => (bool c, float[256, 256] p) {
        p = MatMul(v, v) }>
}""")


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("REDPOLL_DEVICE", "cpu")


def describes(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.intra_op_num_threads = ort.ExecutionMode.ORT_PARALLEL, 1
    options.add_free_dimension_override_by_name("n", 1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(MODEL, options, [("CPUExecutionProvider", {})])
    about = session.get_modelmeta()
    ports = session.get_inputs() + session.get_overridable_initializers()
    return (
        [(port.name, port.type, port.shape) for port in ports],
        [port.name for port in session.get_outputs()],
        (about.custom_metadata_map, about.graph_name, about.version, about.description),
        (session.get_providers(), session.get_provider_options(), ort.get_device()),
        session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning"),
    )


def runs(ort):
    session = ort.InferenceSession(MODEL)
    value = ort.OrtValue.ortvalue_from_numpy(X)
    return (
        session.run(None, {"x": X}),
        session.run([], {"x": X.tolist(), "maybe": None}),
        session.run(output_names=["z", "y"], input_feed={"x": X[:, ::-1], "w": np.float32([3])}),
        session.run(["y"], {"x": value}, ort.RunOptions()),
        [y.numpy() for y in session.run_with_ort_values(["z"], {"x": value})],
    )


def makes_values(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(2 * X)
    empty = ort.OrtValue.ortvalue_from_shape_and_type([2, 0], onnx.TensorProto.DOUBLE)
    described = [
        (v.shape(), v.data_type(), v.element_type(), v.device_name(), v.tensor_size_in_bytes())
        for v in (value, empty, ort.OrtValue.ortvalue_from_numpy(np.array(True)))
    ]
    return described, array, value.data_ptr() == array.ctypes.data, np.from_dlpack(value)


def binds(ort):
    session = ort.InferenceSession(MODEL)
    x, z = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    first = [array.copy() for array in binding.copy_outputs_to_cpu()]
    x += 1
    session.run_with_iobinding(binding)
    second = [value.numpy().copy() for value in binding.get_outputs()]

    target = ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32)
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", target)
    session.run_with_iobinding(binding)
    return first, second, z, target.numpy()


def runs_async(ort):
    options, seen, done = ort.SessionOptions(), [], threading.Event()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(MODEL, options)
    session.run_async(["y"], {"x": X}, lambda *given: (seen.extend(given), done.set()), "mine")
    assert done.wait(600)
    return seen


def terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    return options


def fails(ort):
    session = ort.InferenceSession(MODEL)
    kinds = []
    for call in [
        lambda: session.run(None, {}),
        lambda: session.run(None, {"x": X, "q": X}),
        lambda: session.run(["q"], {"x": X}),
        lambda: session.run(None, {"x": X.astype(float)}),
        lambda: session.run(None, {"x": X[0]}),
        lambda: session.run(None, {"x": X}, terminated(ort)),
        lambda: ort.InferenceSession("absent.onnx"),
        lambda: ort.InferenceSession(b"not a model"),
        lambda: ort.InferenceSession(3),
        lambda: ort.SessionOptions().get_session_config_entry("absent"),
    ]:
        with pytest.raises(Exception) as caught:
            call()
        kinds.append((caught.type.__name__, str(caught.value).split(" : ")[1:3]))
    return kinds


@pytest.mark.parametrize("program", [describes, runs, makes_values, binds, runs_async, fails])
def test_a_program_sees_no_difference(program):
    np.testing.assert_equal(program(ours), program(onnxruntime))


def test_the_enums_and_the_defaults_are_the_real_ones():
    for name in "GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder":
        for member in getattr(ours, name):
            assert int(getattr(getattr(onnxruntime, name), member.name)) == member
    for name in "SessionOptions", "RunOptions":
        real = getattr(onnxruntime, name)()
        for key, value in vars(getattr(ours, name)()).items():
            if not key.startswith("_"):
                default = getattr(real, key)
                assert getattr(default, "value", default) == value


def test_what_is_lacking_is_refused_by_name():
    with pytest.raises(ours.NotImplemented, match="SparseTensor"):
        ours.SparseTensor(None)
    with pytest.raises(ours.NotImplemented, match="add_initializer"):
        ours.SessionOptions().add_initializer("w", X)
    with pytest.raises(ours.NotImplemented, match="cuda"):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda")
    with pytest.raises(ours.NotImplemented, match=r"local\.Unknown"):
        ours.InferenceSession(parse_model("g (int8[1] x) => (int8[1] y) { y = local.Unknown(x) }"))


def test_a_bound_output_must_fit():
    session = ours.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ours.OrtValue(random_array(4, 2, 3)))
    with pytest.raises(ours.InvalidArgument, match=r"'y' is float32 \[4, 2, 3\]"):
        session.run_with_iobinding(binding)


def test_the_environment_picks_the_device(monkeypatch):
    monkeypatch.setenv("REDPOLL_DEVICE", "vulkan:99")
    with pytest.raises(ours.EPFail, match="vulkan"):
        ours.InferenceSession(MODEL, providers=["CPUExecutionProvider"])


def test_the_files_that_options_ask_for_are_written(tmp_path):
    options = ours.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ours.InferenceSession(MODEL, options)
    expected = session.run(None, {"x": X})
    saved = onnxruntime.InferenceSession(tmp_path / "saved.onnx")
    np.testing.assert_equal(saved.run(None, {"x": X}), expected)
    with open(session.end_profiling()) as trace:
        assert [event["name"] for event in json.load(trace)] == ["model_run"]


def test_threads_share_a_session():
    session, inputs = ours.InferenceSession(MODEL), [X + i for i in range(200)]
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda x: session.run(["z"], {"x": x})[0], inputs))
    np.testing.assert_equal(outputs, [-x for x in inputs])


def test_terminate_stops_every_run_whenever_it_is_set():
    session, options = ours.InferenceSession(ENDLESS), ours.RunOptions()
    feeds = {"x": np.eye(256, dtype=np.float32)}
    with ThreadPoolExecutor(3) as pool:
        results = [pool.submit(session.run, None, feeds, options) for _ in range(3)]
        options.terminate = True
    assert [type(result.exception()) for result in results] == [ours.Fail] * 3


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


SCRIPT = """
    import importlib.metadata, multiprocessing, sys
    import onnxruntime
    from onnxruntime.capi import _pybind_state
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    import neighbour

    def who():
        assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
        assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
        return onnxruntime.InferenceSession.__module__.split(".")[0]

    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(who(), pool.apply(who), sys.argv[1:])
        sys.exit(7)
"""


@pytest.mark.parametrize("is_module", [False, True])
def test_a_script_and_its_workers_get_the_stand_in(is_module, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(textwrap.dedent(SCRIPT))
    (tmp_path / "app/neighbour.py").touch()
    folder, program = (
        (tmp_path / "app", ["-m", "main"]) if is_module else (tmp_path, ["app/main.py"])
    )
    done = python(folder, "-m", "redpoll.onnxruntime", *program, "-m", "a b")
    assert (done.stdout, done.returncode) == ("redpoll redpoll ['-m', 'a b']\n", 7), done.stderr


def test_a_real_client_gives_the_peers_results_without_the_peer(tmp_path, root):
    """The script fails unless both hold."""
    done = python(tmp_path, root / "bench/clients/table.py", ".", "magika", "--rounds", "1")
    assert done.returncode == 0, done.stderr
    assert "| magika | ONNX Runtime |" in done.stdout


def test_it_never_hides_the_real_package():
    assert onnxruntime.InferenceSession.__module__.startswith("onnxruntime.")
    with pytest.raises(RuntimeError, match="already imported"):
        ours.install()
    assert sys.modules["onnxruntime"] is onnxruntime


def test_redpolls_own_session_takes_onnxruntimes_keywords():
    session = redpoll.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    np.testing.assert_equal(session.run(output_names=["z"], input_feed={"x": X}), [-X])
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    for listed, device in (providers, "auto"), (providers[::-1], "cpu"):
        state = redpoll.InferenceSession(MODEL, providers=listed).__getstate__()
        assert state["options"]["device"] == device
    for wrong in {"device": "cpu", "providers": providers}, {"providers": ["vulkan"]}:
        with pytest.raises(redpoll.ArgumentError, match="providers"):
            redpoll.InferenceSession(MODEL, **wrong)
    with pytest.raises(redpoll.ArgumentError, match="either feeds or input_feed"):
        session.run(None, {"x": X}, input_feed={"x": X})
