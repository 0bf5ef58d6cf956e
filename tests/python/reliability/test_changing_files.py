"""Files that change while they are in use, and saves that are killed."""

import contextlib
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
    os.truncate(tool.folder / "data", 1 << 30)
    arguments = ["run", path, "-d", "cpu", "-i", tool.save("x.npy", X), "--memory-limit", "64M"]
    assert "memory limit" in tool.error(*arguments)
    tool(*arguments, "--map-files")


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
