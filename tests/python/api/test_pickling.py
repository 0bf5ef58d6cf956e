"""Sessions in other processes, and arrays that pass without a copy."""

import copy
import inspect
import multiprocessing
import pickle
import shutil
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import redpoll
from oracle import assert_close, make_model, node, random_array

X, W = random_array(2, 50), random_array(50, 30)
MODEL = make_model([node("MatMul", "x w", "m"), node("Relu", "m")], {"x": X}, constants={"w": W})


def test_a_session_takes_its_model_to_another_process(tmp_path):
    path = tmp_path / "folder/model.onnx"
    path.parent.mkdir()
    path.write_bytes(MODEL)
    session = redpoll.InferenceSession(path, "cpu", outputs=["m"])
    shutil.rmtree(path.parent)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_close(pool.submit(session.run, None, {"x": X}).result()[0], X @ W)
        with pytest.raises(redpoll.ArgumentError, match="did you mean 'x'"):
            pool.submit(session.run, None, {"X": X}).result()


def test_external_data_is_found_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load_from_string(MODEL), "m.onnx", save_as_external_data=True, location="data")
    session = redpoll.InferenceSession("m.onnx", "cpu")
    monkeypatch.chdir("/")
    assert_close(pickle.loads(pickle.dumps(session)).run(None, {"x": X})[0], (X @ W).clip(0))


def test_every_option_is_kept(monkeypatch):
    given = {"precision": "fp16", "threads": 3, "outputs": ["m"], "node_limit": 99, "timeout": 7}
    session = redpoll.InferenceSession(bytearray(MODEL), "reference,cpu", **given).clone()
    session.timeout = 8
    restored = copy.deepcopy(session)
    assert (restored.device, restored.timeout) == ("reference", 8)
    assert_close(restored.run(None, {"x": X})[0], X @ W)

    _, _, *parameters = inspect.signature(redpoll.InferenceSession.__init__).parameters.values()
    expected = {parameter.name: parameter.default for parameter in parameters}
    seen = {}
    monkeypatch.setattr(
        redpoll.InferenceSession, "__init__", lambda _, model, **options: seen.update(options)
    )
    pickle.loads(pickle.dumps(restored))
    del expected["providers"]  # It becomes the device.
    assert seen == expected | given | {"device": "reference,cpu", "timeout": 8}


def test_a_pickle_of_version_1_opens():
    stored = (Path(__file__).parents[2] / "data/version_1.pickle").read_bytes()
    assert b"redpoll._" not in stored
    session = pickle.loads(stored)
    assert (session.device, session.timeout) == ("reference", 600)
    np.testing.assert_array_equal(session.run(["minus"], {"x": X})[0], -X)


def test_a_pickle_of_a_later_version_is_refused():
    session = redpoll.InferenceSession(MODEL, "cpu")
    with pytest.raises(redpoll.UnsupportedError, match="version 2"):
        session.__setstate__(session.__getstate__() | {"version": 2})


def test_arrays_pass_without_a_copy():
    x = random_array(1000, 1000)
    x.flags.writeable = False
    session = redpoll.InferenceSession(make_model([node("Neg", "x")], {"x": x}), "cpu")

    def bytes_allocated(array):
        tracemalloc.start()
        try:
            (y,) = session.run(None, {"x": array})
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        np.testing.assert_array_equal(y, -array)
        return peak

    assert bytes_allocated(x) < x.nbytes / 20
    assert bytes_allocated(x.T) > x.nbytes  # A strided array is the exception.
