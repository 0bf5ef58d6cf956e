"""Files that change while they are in use, and saves that are killed."""

import contextlib
import gc
import os
import pickle
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import redpoll
from oracle import assert_close, make_model, node, random_array
from tflite_oracle import constant, single

X = random_array(3, 256)
WEIGHTS, OFFSETS = random_array(256, 256), random_array(256)


def save(folder, sign, is_external):
    """Back ends pack the weights, but use the offsets where they lie."""
    folder.mkdir(exist_ok=True)
    nodes = [node("Max", "x b", "a"), node("MatMul", "a w")]
    constants = {"w": sign * WEIGHTS, "b": sign * OFFSETS}
    model = make_model(nodes, {"x": (np.float32, ["n", 256])}, constants=constants)
    external = {"save_as_external_data": is_external, "location": "data", "size_threshold": 0}
    onnx.save(onnx.load_from_string(model), folder / "model.onnx", **external)
    return folder / "model.onnx"


def check(session, x):
    assert_close(session.run(None, {"x": x})[0], np.maximum(x, OFFSETS) @ WEIGHTS)


def mapped_files(folder):
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {Path(line.split(maxsplit=5)[5]).name for line in lines if str(folder) in line}


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("change", ["overwrite", "truncate"])
def test_a_session_goes_on_with_the_model_that_it_loaded(device, tmp_path, is_external, change):
    path = save(tmp_path / "used", 1, is_external)
    save(tmp_path / "new", -1, is_external)
    planned, unplanned = (redpoll.InferenceSession(path, device) for _ in range(2))
    check(planned, X)
    for file in path.parent.iterdir():
        new = (tmp_path / "new" / file.name).read_bytes()
        file.write_bytes(new if change == "overwrite" else b"")
    for session in (planned, unplanned, planned.clone()):
        check(session, X)
        check(session, X[:1])


@pytest.mark.parametrize("map_files", [False, True])
def test_files_are_mapped_only_on_request(tmp_path, map_files):
    session = redpoll.InferenceSession(save(tmp_path, 1, True), "cpu", map_files=map_files)
    assert mapped_files(tmp_path) == ({"model.onnx", "data"} if map_files else set())
    check(session, X)
    check(pickle.loads(pickle.dumps(session)), X)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_file_counts_against_the_memory_limit_unless_it_is_mapped(tool, is_external):
    path = save(tool.folder, 1, is_external)
    name = "data" if is_external else "model.onnx"
    with pytest.raises(redpoll.LimitError, match=f"{name}'.*map_files"):
        redpoll.InferenceSession(path, "cpu", memory_limit=WEIGHTS.nbytes)
    redpoll.InferenceSession(path, "cpu", memory_limit=WEIGHTS.nbytes, map_files=True)


def test_the_tool_maps_files_on_request(tool):
    path = save(tool.folder, 1, True)
    os.truncate(tool.folder / "data", 3 << 20)
    arguments = ["run", path, "-d", "cpu", "-i", tool.save("x.npy", X), "--memory-limit", "2M"]
    assert "memory limit" in tool.error(*arguments)
    tool(*arguments, "--map-files")


# Of a file this large, the weights are read when a plan first needs them.
LARGE = random_array(256, 4100)


def save_large(folder, sign, kind):
    folder.mkdir(exist_ok=True)
    path = folder / "model"
    if kind == "tflite":
        path.write_bytes(single("FULLY_CONNECTED", [X, constant(sign * LARGE.T), None]).serialise())
    else:
        inputs, constants = {"t0": (np.float32, ["n", 256])}, {"w": sign * LARGE}
        model = make_model([node("MatMul", "t0 w")], inputs, constants=constants)
        external = {"save_as_external_data": kind == "external", "location": "data"}
        onnx.save(onnx.load_from_string(model), path, "protobuf", **external)
    wait_for_next_tick(path)
    return path, folder / "data" if kind == "external" else path


def wait_for_next_tick(path):
    """A file whose next change might not move its times is read whole."""
    time.sleep(0.03 if path.stat().st_mtime_ns % 10**9 else 2.1)


def check_large(session, x=X):
    assert_close(session.run(None, {"t0": x})[0], x @ LARGE)


def overwrite_and_restore_times(file, new):
    before = file.stat()
    file.write_bytes(new.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


KINDS = pytest.mark.parametrize("kind", ["onnx", "external", "tflite"])
HARMLESS = {
    "replace": lambda file, new: new.replace(file),
    "delete": lambda file, new: file.unlink(),
    "rename": lambda file, new: file.rename(file.with_name("moved")),
    "link": lambda file, new: os.link(file, file.with_name("linked")),
    "chmod": lambda file, new: file.chmod(0o400),
}
HARMFUL = {
    "overwrite": lambda file, new: file.write_bytes(new.read_bytes()),
    "truncate": lambda file, new: file.write_bytes(b""),
    "copy with times": overwrite_and_restore_times,
}


@KINDS
@pytest.mark.parametrize("change", HARMLESS)
def test_a_large_file_may_be_replaced_or_deleted(tmp_path, kind, change):
    path, file = save_large(tmp_path / "used", 1, kind)
    session = redpoll.InferenceSession(path, "cpu")
    HARMLESS[change](file, save_large(tmp_path / "new", -1, kind)[1])
    check_large(session)
    if kind != "external":
        check_large(pickle.loads(pickle.dumps(session)))


@KINDS
@pytest.mark.parametrize("change", HARMFUL)
def test_a_large_file_that_is_written_to_is_never_mixed_in(fast_device, tmp_path, kind, change):
    path, file = save_large(tmp_path / "used", 1, kind)
    planned, unplanned = (redpoll.InferenceSession(path, fast_device) for _ in range(2))
    check_large(planned)
    HARMFUL[change](file, save_large(tmp_path / "new", -1, kind)[1])
    check_large(planned)
    check_large(planned.clone(), np.tile(X, (2, 1)) if kind != "tflite" else X)
    for _ in range(2):
        with pytest.raises(OSError, match=f"{file}' was written to"):
            unplanned.run(None, {"t0": X})
    if kind != "external":
        with pytest.raises(OSError, match=f"{file}' was written to"):
            pickle.dumps(planned)


@KINDS
def test_large_weights_take_no_memory_until_they_are_packed(tmp_path, kind):
    path, _ = save_large(tmp_path, 1, kind)
    redpoll.InferenceSession(path, "cpu", memory_limit=LARGE.nbytes // 20)


def test_a_table_of_which_each_shape_converts_a_part_is_read_once(tmp_path):
    nodes = [
        node("Shape", "t0", "length", end=1),
        node("Slice", "table zero length", "used"),
        node("Cast", "used", "wide", to=1),
        node("Add", "t0 wide", "placed"),
        node("MatMul", "placed w"),
    ]
    table = random_array(500, 256).astype(np.float16)
    constants = {"w": LARGE, "table": table, "zero": [0]}
    path = tmp_path / "model"
    path.write_bytes(make_model(nodes, {"t0": (np.float32, ["n", 256])}, constants=constants))
    wait_for_next_tick(path)
    session = redpoll.InferenceSession(path, "cpu")
    for x in (random_array(20, 256), random_array(90, 256)):
        assert_close(session.run(None, {"t0": x})[0], (x + table[: len(x)]) @ LARGE)
        path.write_bytes(b"")


def test_a_trainer_can_save_its_model_whatever_becomes_of_the_file(tmp_path):
    path, _ = save_large(tmp_path, 1, "onnx")
    trainer = redpoll.Trainer(path, loss="mean_squared_error", device="cpu")
    path.write_bytes(b"")
    trainer.save_model(tmp_path / "trained.onnx")
    check_large(redpoll.InferenceSession(tmp_path / "trained.onnx", "cpu"))


def test_a_session_keeps_the_bytes_that_it_was_given(tmp_path):
    file = save_large(tmp_path, 1, "onnx")[0].read_bytes()
    changing = bytearray(file)
    # Under this limit, the load would fail if it copied them.
    redpoll.InferenceSession(file, "cpu", memory_limit=LARGE.nbytes // 20)
    sessions = [redpoll.InferenceSession(given, "cpu").clone() for given in (file, changing)]
    changing[:] = bytes(len(file))
    del file
    gc.collect()
    for session in sessions:
        check_large(session)


def open_files(process):
    with contextlib.suppress(OSError):
        return {Path(os.readlink(link)) for link in Path(f"/proc/{process.pid}/fd").iterdir()}
    return set()


def test_a_tool_that_is_killed_as_it_writes_leaves_nothing_for_good(tool):
    old, model = tool.write("y.txt", "old"), tool.identity(["n"])
    long, short = tool.save("long.npy", random_array(1 << 22)), tool.save("short.npy", OFFSETS)
    before = set(tool.folder.iterdir())
    arguments = ["run", model, "-d", "cpu", "-o", old, "-i"]
    with subprocess.Popen([tool.program, *arguments, long], stdout=subprocess.DEVNULL) as process:
        while not any(path.parent == tool.folder for path in open_files(process) - before):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    assert old.read_text() == "old"
    tool(*arguments, short)
    assert set(tool.folder.iterdir()) == before
