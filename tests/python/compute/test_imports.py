"""Tensors over the application's memory, and DLPack."""

import gc
import mmap
import os
import weakref

import numpy as np
import pytest

import redpoll
from oracle import parse_model
from redpoll import compute

SQUARE = parse_model("square (float[n] x) => (float[n] y) { y = Mul(x, x) }")
COUNT = 3000


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def pages(offset):
    return np.frombuffer(mmap.mmap(-1, 1 << 16), np.float32, COUNT, offset)


@pytest.mark.parametrize("offset", [0, 4])
def test_a_session_reads_and_writes_imported_arrays(gpu_device, offset):
    gpu, session = compute.Device(gpu_device), redpoll.InferenceSession(SQUARE, gpu_device)
    x, y = pages(offset), pages(offset)
    source, target = gpu.from_dlpack(OnlyDlpack(x)), gpu.from_dlpack(y)
    assert (source.copy_reason is None) == (target.copy_reason is None)
    for start in range(3):
        x[:] = np.arange(start, start + COUNT)
        session.run_into({"y": target}, {"x": source})
        np.testing.assert_array_equal(y, x * x)
    (on_cpu,) = redpoll.InferenceSession(SQUARE, "cpu").run(None, {"x": source})
    np.testing.assert_array_equal(on_cpu, y)


def test_an_input_and_an_output_may_be_imports_of_the_same_memory(gpu_device):
    model = parse_model("turn (float[50, 60] x) => (float[60, 50] y) { y = Transpose(x) }")
    gpu, memory = compute.Device(gpu_device), pages(0)
    memory[:] = np.arange(COUNT)
    x, y = memory.reshape(50, 60), memory.reshape(60, 50)
    expected = x.T.copy()
    session = redpoll.InferenceSession(model, gpu_device)
    session.run_into({"y": gpu.from_dlpack(y)}, {"x": gpu.from_dlpack(x)})
    np.testing.assert_array_equal(y, expected)


def test_an_array_lives_as_long_as_the_library_has_it(gpu_device):
    session, x = redpoll.InferenceSession(SQUARE, gpu_device), np.ones(COUNT, np.float32)
    watcher = weakref.ref(x)
    session.run(None, {"x": compute.Device(gpu_device).from_dlpack(x)})
    del x
    gc.collect()
    assert watcher() is not None
    del session
    gc.collect()
    assert watcher() is None


def test_a_descriptor_is_imported_for_every_frame(gpu_device):
    gpu, session = compute.Device(gpu_device), redpoll.InferenceSession(SQUARE, gpu_device)
    with open(os.memfd_create("frames"), "r+b", buffering=0) as file:
        file.truncate(4096 + 4 * COUNT)
        frame = gpu.from_descriptor(file.fileno(), COUNT, np.float32, offset=4096, read_only=True)
        for value in (2, 3):
            os.pwrite(file.fileno(), np.full(COUNT, value, np.float32), 4096)
            assert set(session.submit(None, {"x": frame}).result(60)[0]) == {value * value}
        with pytest.raises(redpoll.ArgumentError, match="read-only"):
            session.run_into({"y": frame}, {"x": np.zeros(COUNT, np.float32)})
        with pytest.raises(redpoll.ArgumentError, match="the descriptor has"):
            gpu.from_descriptor(file.fileno(), 1 << 20)
    assert not frame.view().flags.writeable


def test_what_cannot_be_imported_is_refused(gpu_device):
    gpu = compute.Device(gpu_device)
    with pytest.raises(redpoll.ArgumentError, match="dense"):
        gpu.from_dlpack(np.zeros((4, 4), np.float32).T)
    with pytest.raises(redpoll.ArgumentError, match="DLPack"):
        gpu.from_dlpack([1, 2])


def test_tensors_export_dlpack(gpu_device):
    gpu, values = compute.Device(gpu_device), np.arange(6, dtype=np.int16).reshape(2, 3)
    mapped, hidden = gpu.tensor(OnlyDlpack(values), memory="readback"), gpu.tensor(values)
    shared = np.from_dlpack(mapped)
    assert np.shares_memory(shared, mapped.view())
    assert not np.shares_memory(np.from_dlpack(mapped, copy=True), shared)
    np.testing.assert_array_equal(shared, values, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(hidden), values, strict=True)
    with pytest.raises(BufferError):
        np.from_dlpack(hidden, copy=False)


def test_a_feed_may_speak_only_dlpack():
    session = redpoll.InferenceSession(SQUARE, "cpu")
    assert session.run(None, {"x": OnlyDlpack(np.float32([3]))}) == [9]
    with pytest.raises(redpoll.ArgumentError, match="float64"):
        session.run(None, {"x": OnlyDlpack(np.float64([3]))})
