"""redpoll.InferenceSession."""

import gc
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import redpoll
from oracle import assert_close, make_model, node, random_array, run_onnxruntime
from redpoll import _errors, _native, backend

WEIGHTS = random_array(5, 3)
MODEL = make_model(
    [node("MatMul", "x w", "product"), node("Relu", "product"), node("Neg", "n", "minus")],
    {"x": (np.float32, ["batch", 5]), "n": (np.int32, [None])},
    ["y", "minus"],
    {"w": WEIGHTS},
)


def feeds_for(batch, seed=0):
    return {"x": random_array(batch, 5, seed=seed), "n": np.arange(batch, dtype=np.int32)}


def assert_right(outputs, feeds):
    assert_close(outputs[0], np.maximum(feeds["x"] @ WEIGHTS, 0))
    assert_close(outputs[1], -feeds["n"])


@pytest.fixture
def session():
    return redpoll.InferenceSession(MODEL, "cpu")


def test_ports_read_as_in_onnxruntime(session):
    def describe(ports):
        return [(port.name, port.type, port.shape) for port in ports]

    theirs = onnxruntime.InferenceSession(MODEL)
    assert describe(session.get_inputs()) == describe(theirs.get_inputs())
    assert describe(session.get_outputs())[0] == describe(theirs.get_outputs())[0]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Pixels", "pixels"),
        ("pixles", "pixels"),
        ("pxl", None),
        ("pixels_", "pixels"),
        ("attention", "attention_mask"),
        ("atention_maks", "attention_mask"),
        ("input_3", "input_1"),
        ("input2", "input_2"),
        ("y", None),
    ],
)
def test_a_misspelt_input_gets_a_suggestion(typed, meant):
    names = ["x", "input_1", "input_2", "pixels", "attention_mask"]
    model = make_model([node("Sum", names)], dict.fromkeys(names, random_array(1)))
    with pytest.raises(redpoll.ArgumentError) as caught:
        redpoll.InferenceSession(model, "cpu").run(None, {typed: random_array(1)})
    assert str(caught.value).endswith(f"(did you mean '{meant}'?)" if meant else f"got '{typed}'")


def test_misspelt_devices_and_outputs_get_a_suggestion():
    with pytest.raises(redpoll.ArgumentError, match="did you mean 'opencl'"):
        redpoll.InferenceSession(MODEL, "cpu,OpenGL:1")
    with pytest.raises(redpoll.ArgumentError, match="did you mean 'vulkan'"):
        redpoll.compute.Device("vulcan:0")
    with pytest.raises(redpoll.ArgumentError, match="did you mean 'minus'"):
        redpoll.InferenceSession(MODEL, "cpu", outputs=["mnius"])
    with pytest.raises(redpoll.ArgumentError, match="did you mean 'minus'"):
        redpoll.InferenceSession(MODEL, "cpu").run(["mnius"], feeds_for(1))


def test_the_backend_passes_on_a_sessions_options():
    with pytest.raises(redpoll.LimitError):
        backend.prepare(onnx.load_from_string(MODEL), node_limit=1, rtol=0)


@pytest.mark.parametrize("kind", ["str", "path", "bytes", "bytearray", "memoryview"])
def test_model_sources(kind, tmp_path):
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(MODEL)
    source = {
        "str": str(path),
        "path": path,
        "bytes": MODEL,
        "bytearray": bytearray(MODEL),
        "memoryview": memoryview(MODEL),
    }[kind]
    assert_right(redpoll.InferenceSession(source, "cpu").run(None, feeds_for(2)), feeds_for(2))


def test_external_data_for_a_model_in_memory(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(MODEL), path, save_as_external_data=True, size_threshold=0)
    session = redpoll.InferenceSession(path.read_bytes(), "cpu", data_folder=tmp_path)
    assert_right(session.run(None, feeds_for(2)), feeds_for(2))


def test_outputs_come_in_the_order_asked(session):
    minus, y = session.run(["minus", "y"], feeds_for(3))
    assert_right([y, minus], feeds_for(3))


def test_inner_tensors():
    session = redpoll.InferenceSession(MODEL, "cpu", outputs=["product"])
    (product,) = session.run(["product"], feeds_for(3))
    assert_close(product, feeds_for(3)["x"] @ WEIGHTS)


def test_outputs_outlive_later_runs_and_the_session(device):
    session = redpoll.InferenceSession(MODEL, device)
    cases = [feeds_for(batch, seed) for seed, batch in enumerate([4, 4, 1, 7, 4])]
    results = [session.run(None, feeds) for feeds in cases]
    assert not results[0][0].flags.owndata
    del session
    gc.collect()
    for outputs, feeds in zip(results, cases, strict=True):
        assert_right(outputs, feeds)


def test_a_small_output_may_change_its_shape_with_the_data():
    x = np.array([1, 0, 2, 0], np.float32)
    session = redpoll.InferenceSession(make_model([node("NonZero", "x")], {"x": x}), "cpu")
    for values in (x, x, x[::-1], x + 1, x, 0 * x):
        np.testing.assert_array_equal(session.run(None, {"x": values})[0], np.nonzero(values))


def test_repeated_small_runs_keep_their_results_and_their_checks():
    x = random_array(2, 3)
    session = redpoll.InferenceSession(make_model([node("Sub", "a b")], {"a": x, "b": x}), "cpu")
    results = [session.run(None, {"b": x, "a": x * n})[0] for n in range(4)]
    for n, result in enumerate(results):
        np.testing.assert_array_equal(result, x * n - x)
    for feeds in ({"a": x}, {"a": x, "c": x}, {"a": x, "b": x[:1]}, {"a": x, "b": x.astype("d")}):
        session.run(None, {"a": x, "b": x})
        with pytest.raises(redpoll.ArgumentError):
            session.run(None, feeds)


def test_an_output_is_not_a_view_of_an_input_or_a_weight(device):
    x = random_array(7)
    nodes = [node("Identity", "x"), node("Identity", "w", "z")]
    model = make_model(nodes, {"x": x}, ["y", "z"], {"w": WEIGHTS})
    session = redpoll.InferenceSession(model, device)
    y, z = session.run(None, {"x": x})
    assert not np.shares_memory(x, y)
    z[:] = 0
    del y, z
    assert_close(session.run(["z"], {"x": x})[0], WEIGHTS)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        np.ndarray.tolist,
    ],
    ids=["fortran", "big-endian", "strided", "misaligned-read-only", "list"],
)
def test_array_layouts(session, disguise):
    feeds = feeds_for(3)
    assert_right(session.run(None, {"x": disguise(feeds["x"]), "n": [0, 1, 2]}), feeds)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", ml_dtypes.bfloat16])
def test_every_type_passes_through(dtype, shape):
    x = np.asarray(np.abs(random_array(*shape) * 20), dtype)
    session = redpoll.InferenceSession(make_model([node("Identity", "x")], {"x": x}), "cpu")
    assert_close(session.run(None, {"x": x})[0], x, 0)


def test_any_byte_but_zero_is_true():
    x = np.uint8([0, 1, 255, 2, 0]).view(bool)
    session = redpoll.InferenceSession(make_model([node("Cast", "x", to=1)], {"x": x}), "cpu")
    for _ in range(4):  # Repeated runs take another path.
        assert session.run(None, {"x": x})[0].tolist() == [0, 1, 1, 1, 0]


def test_threads_share_a_session(fast_device):
    session = redpoll.InferenceSession(MODEL, fast_device)

    def work(seed):
        feeds = feeds_for(1 + seed % 3, seed)
        assert_right(session.run(None, feeds), feeds)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(100)))


def test_other_threads_go_on_during_a_run():
    x = random_array(300, 300)
    session = redpoll.InferenceSession(make_model([node("MatMul", "x x")], {"x": x}), "reference")
    worker = threading.Thread(target=session.run, args=(None, {"x": x}))
    worker.start()
    seen_inside = False
    while worker.is_alive() and not seen_inside:
        frame = sys._current_frames().get(worker.ident)
        # Every other native call in this frame is over in microseconds.
        place = frame and frame.f_code.co_name == "call" and frame.f_lasti
        worker.join(0.002)
        seen_inside = place and frame.f_lasti == place and worker.is_alive()
    worker.join()
    assert seen_inside


def test_profile_names_the_nodes(device):
    session = redpoll.InferenceSession(MODEL, device)
    layers = session.profile(feeds_for(4))
    assert session.device.startswith(device)
    assert session.device_name
    (product,) = [layer for layer in layers if layer.op == "MatMul" and layer.flops]
    assert product.device == session.device
    assert product.flops >= 2 * 4 * 5 * 3
    assert product.fallback is None
    assert sum(layer.seconds for layer in layers) > 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"input": random_array(2, 5)}, ["'input'", "x"]),
        ({"x": random_array(2, 4)}, ["'x'", "5]", "4]"]),
        ({"x": random_array(5)}, ["'x'", "5"]),
        ({"x": random_array(2, 5, dtype=np.float64)}, ["'x'", "float32", "float64"]),
        ({"x": np.array([["a"] * 5])}, ["'x'", "float32", "<U1"]),
        ({"x": None}, ["'x'", "NoneType"]),
        ({"x": [[1, 2], [3]]}, ["'x'"]),
        ({"n": [0.5]}, ["'n'", "int32"]),
        ({"n": [2**40]}, ["'n'", "int32"]),
        ({3: random_array(2, 5)}, ["string", "3"]),
    ],
)
def test_a_bad_input_is_named_and_the_session_lives(session, change, words):
    with pytest.raises(redpoll.ArgumentError) as caught:
        session.run(None, feeds_for(2) | change)
    assert all(word in str(caught.value) for word in words), caught.value
    assert_right(session.run(None, feeds_for(2)), feeds_for(2))


def test_an_earlier_feed_does_not_stand_in_for_a_missing_one(session):
    session.run(None, feeds_for(2))
    with pytest.raises(redpoll.ArgumentError, match="'n'"):
        session.run(None, {"x": random_array(2, 5)})


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (["z"], feeds_for(1), "no output 'z': it has 'y', 'minus'"),
        ("y", feeds_for(1), "list of output names"),
        (feeds_for(1), None, "list of output names"),
        (None, [random_array(1, 5)], "dict from input names"),
    ],
)
def test_bad_arguments_of_run(session, names, feeds, message):
    with pytest.raises(redpoll.ArgumentError, match=message):
        session.run(names, feeds)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "cuda"}, redpoll.Error, "vulkan.*cuda"),
        ({"device": "vulkan:99"}, redpoll.NoDeviceError, "vulkan"),
        ({"device": ["CPUExecutionProvider"]}, redpoll.ArgumentError, "string as the device"),
        ({"precision": "int8"}, redpoll.ArgumentError, "'fp32' or 'fp16'.*'int8'"),
        ({"threads": -1}, redpoll.ArgumentError, "threads.*-1"),
        ({"plan_limit": 1.5}, redpoll.ArgumentError, r"plan_limit.*1\.5"),
        ({"tuning_file": 7}, redpoll.ArgumentError, "tuning_file.*7"),
        ({"outputs": ["absent"]}, redpoll.ArgumentError, "absent"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        redpoll.InferenceSession(MODEL, **{"device": "cpu", **options})


def test_an_empty_tuning_file_is_the_default(caplog):
    redpoll.InferenceSession(MODEL, "cpu", tuning_file="")
    assert not caplog.messages


def test_bad_models(tmp_path):
    with pytest.raises(OSError, match=r"absent\.onnx"):
        redpoll.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(redpoll.FormatError):
        redpoll.InferenceSession(MODEL[: len(MODEL) // 2])
    with pytest.raises(redpoll.ArgumentError, match="path or bytes, but got a ModelProto"):
        redpoll.InferenceSession(onnx.load_from_string(MODEL))


def test_every_status_has_an_exception():
    statuses = set(_native.ffi.typeof("rp_status").elements) - {0}
    names = {_native.text(_native.lib.rp_status_name(status)) for status in statuses}
    assert names == set(_errors.BY_STATUS_NAME)


def test_warnings_reach_logging(caplog):
    session = redpoll.InferenceSession(MODEL, "vulkan:99,cpu")
    assert_close(session.run(None, feeds_for(1))[0], run_onnxruntime(MODEL, feeds_for(1))[0])
    (record,) = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert record.name == "redpoll"
    assert "vulkan:99" in record.getMessage()


def test_every_c_function_with_a_status_refuses_nulls():
    ffi, lib = _native.ffi, _native.lib
    functions = {name: getattr(lib, name) for name in dir(lib) if name.startswith("rp_")}
    types = {name: ffi.typeof(function) for name, function in functions.items()}
    fallible = [name for name, kind in types.items() if kind.result is ffi.typeof("rp_status")]
    assert len(fallible) > 50
    for name in fallible:
        zeros = [ffi.new(ffi.getctype(kind, "*"))[0] for kind in types[name].args]
        assert functions[name](*zeros) == lib.RP_ERROR_ARGUMENT, name
