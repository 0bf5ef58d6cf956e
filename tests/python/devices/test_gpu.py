"""The GPU kernels under Oclgrind and at a small board's limits, forcing one, and their cache."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import redpoll
from one_layer import FEEDS, MODEL
from oracle import assert_close, make_model, node, random_array, run_onnxruntime


def check_algorithms(build, device, wrapper=(), **environment):
    command = [*wrapper, build / "tests/c/test_gpu_algorithms", device, "1", "40000"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("limits", [[], ["--max-wgsize", "12"]], ids=["default", "12"])
def test_kernels_are_clean_under_oclgrind(build, tmp_path, limits):
    # On one core, since Oclgrind crashes if two threads compile at once.
    wrapper = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    wrapper += ["oclgrind", "--data-races", "--log", tmp_path / "findings", *limits]
    check_algorithms(build, "opencl", wrapper, REDPOLL_OPENCL_LIBRARY="liboclgrind-rt.so")
    assert (tmp_path / "findings").read_text() == ""


def test_every_primitive_runs_at_vulkans_least_limits(build):
    check_algorithms(build, "vulkan", REDPOLL_DEVICE_PROFILE="minimum")


@pytest.mark.parametrize("algorithm", ["", "attention"], ids=["plain", "fused"])
def test_a_driver_may_lower_each_kernels_workgroup_limit(tool, machine, algorithm):
    """No kernel for attention fits so small a group, so that plan has to be made again."""
    machine.opencl_library("crowded")
    feeds = {"x": random_array(2, 40, 40)}
    nodes = [node("MatMul", "x x", "s"), node("Softmax", "s", "p"), node("MatMul", "p x")]
    model = make_model(nodes, feeds)
    command = ["run", tool.write("model.onnx", model), "-i", tool.save("x.npy", feeds["x"])]
    environment = machine.environment | {"REDPOLL_GPU_ALGORITHM": algorithm}
    tool(*command, "-o", "y.npy", "-d", "opencl", env=environment)
    assert_close(np.load(tool.folder / "y.npy"), run_onnxruntime(model, feeds)[0])


def test_a_mali_gets_the_product_that_uses_no_shared_memory():
    feeds = {"x": random_array(256, 256)}
    model = make_model([node("MatMul", "x w")], feeds, constants={"w": random_array(256, 256)})
    session = redpoll.InferenceSession(model, "vulkan", device_profile="mali-g52", preview=True)
    assert session.profile(feeds)[0].kernel.startswith("compact")


@pytest.mark.parametrize("name", ["direct_4x4", "tiled_16x16x32", "direct_1x4_split"])
def test_an_algorithm_can_be_forced(require_device, monkeypatch, name):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", name)
    session = redpoll.InferenceSession(MODEL, require_device("vulkan"))
    assert [layer.kernel for layer in session.profile(FEEDS)] == [name]
    assert_close(session.run(None, FEEDS)[0], run_onnxruntime(MODEL, FEEDS)[0])


def test_a_family_of_algorithms_can_be_forced(require_device, monkeypatch):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", "tiled")
    (layer,) = redpoll.InferenceSession(MODEL, require_device("vulkan")).profile(FEEDS)
    assert layer.kernel.startswith("tiled_")


@pytest.mark.parametrize("name", ["fastest", "tile", "winograd_4_split"])
def test_an_unknown_algorithm_is_refused_with_the_names(monkeypatch, name):
    monkeypatch.setenv("REDPOLL_GPU_ALGORITHM", name)
    with pytest.raises(redpoll.ArgumentError, match=f"REDPOLL_GPU_ALGORITHM.*'{name}'") as error:
        redpoll.InferenceSession(MODEL, "vulkan")
    assert "winograd_4, " in str(error.value)
    assert "direct_4x4[_split], " in str(error.value)


def test_a_second_process_reads_its_kernels_from_the_cache(tool, require_device):
    command = ["run", tool.write("model.onnx", MODEL), "-i", tool.save("x.npy", FEEDS["x"])]
    command += ["-d", require_device("opencl"), "-o", "y.npy"]
    environment = os.environ | {"REDPOLL_CACHE_DIR": str(tool.folder / "cache")}

    def run_and_list_cache():
        tool(*command, env=environment)
        assert_close(np.load(tool.folder / "y.npy"), run_onnxruntime(MODEL, FEEDS)[0])
        return {path: path.stat().st_mtime_ns for path in tool.folder.glob("cache/kernels/*")}

    written = run_and_list_cache()
    assert written
    assert run_and_list_cache() == written


def test_processes_may_fill_one_cache_together(tool, require_device):
    model, x = tool.write("model.onnx", MODEL), tool.save("x.npy", FEEDS["x"])
    environment = os.environ | {"REDPOLL_CACHE_DIR": str(tool.folder / "cache")}

    def run(output):
        tool("run", model, "-i", x, "-d", require_device("vulkan"), "-o", output, env=environment)
        assert_close(np.load(tool.folder / output), run_onnxruntime(MODEL, FEEDS)[0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, ["a.npy", "b.npy", "c.npy", "d.npy"]))
    (kernel,) = tool.folder.glob("cache/kernels/*")
    written = kernel.stat().st_mtime_ns
    run("e.npy")
    assert kernel.stat().st_mtime_ns == written


def test_the_bench_of_convolutions_times_the_algorithms_that_apply(root, tmp_path, require_device):
    command = [sys.executable, root / "bench/convolutions.py", "9,8,8,3,2,8", "--runs", "1"]
    command += ["-d", require_device("vulkan"), "--algorithms", "winograd", "--json", "rows.json"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert list(row["results"]) == ["default"]
    assert row["results"]["default"]["microseconds"] > 0
    assert row["results"]["default"]["error"] < 1e-5


def test_the_report_rewrites_only_the_parts_that_were_measured(root, tmp_path, require_device):
    def bench(script, *arguments):
        command = [sys.executable, root / "bench" / script, *arguments]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)

    before = (root / "docs/performance.md").read_text("utf-8")
    (tmp_path / "performance.md").write_text(before, "utf-8")
    options = ["--layers", "3", "--seconds", "0", "--json", "small_layers.json"]
    bench("small_layers.py", "--devices", require_device("vulkan"), *options)
    bench("gpu_report.py", ".", "--docs", ".")
    after = (tmp_path / "performance.md").read_text("utf-8")
    head, part, tail = re.split("<!-- /?small_layers -->", after)
    assert before.startswith(head)
    assert before.endswith(tail)
    assert "| 3 products of 4x4 matrices |" in part


@pytest.mark.gpu_sample(4)
def test_a_second_process_compiles_none_of_twenty_convs(tool, gpu_device):
    nodes, constants = [], {}
    for i in range(20):
        size = (1, 3)[i % 2]
        constants[f"w{i}"] = random_array(4 * (2 + i), 4 * (1 + i), size, size) / (2 * size + i)
        nodes.append(node("Conv", f"x{i} w{i}", f"x{i + 1}", pads=[size // 2] * 4))
    feeds = {"x0": random_array(1, 4, 6, 6)}
    model = tool.model(nodes, feeds, constants=constants)
    command = ["run", model, "-d", gpu_device, "-i", tool.save("x.npy", feeds["x0"]), "-o", "y.npy"]

    def run_and_list_cache():
        tool(*command, env=os.environ | {"REDPOLL_CACHE_DIR": str(tool.folder / "cache")})
        assert_close(np.load(tool.folder / "y.npy"), run_onnxruntime(model, feeds)[0])
        return {path: path.stat().st_mtime_ns for path in tool.folder.glob("cache/kernels/*")}

    # Each kernel that is compiled is written.
    written = run_and_list_cache()
    assert 0 < len(written) < len(nodes)
    assert run_and_list_cache() == written
