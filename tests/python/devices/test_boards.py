"""Device profiles: the table, previews, and the kernels and real models as each board.

As a board, a fake driver and the validation layer hold each call against the board's own report.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import redpoll
from fakes import BOARDS
from one_layer import FEEDS, MODEL, WEIGHTS
from oracle import assert_close, make_model, node, random_array, run_onnxruntime

EXHAUSTIVE = os.environ.get("REDPOLL_EXHAUSTIVE")
# The boards on which everything runs, each with the real model that is its sample.
SAMPLES = {
    "rpi3": "mlperf_anomaly_int8",
    "rpi4": "mlperf_resnet8_float",
    "rpi5": "mlperf_kws_int8",
    "mali-g52": "waifu2x_vgg7_art_x2",
    "mali-g710": "micro_speech_int8",
    "adreno-650": "mnist_cntk",
}
LIMITS = {
    "group_invocations": "max_workgroup_invocations",
    "group_size": "max_workgroup_size",
    "group_count": "max_workgroup_count",
    "shared_bytes": "shared_memory_bytes",
    "binding_alignment": "storage_buffer_offset_alignment",
    "binding_bytes": "max_storage_buffer_range",
    "tensor_bytes": "max_allocation_bytes",
}
FEATURES = {
    "float16": "fp16_arithmetic",
    "float64": "fp64",
    "int8": "int8",
    "int16": "int16",
    "int64": "int64",
    "timestamps": "timestamps",
}


def run(command, environment, **options):
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=7200, **options
    )
    return done.returncode, done.stdout + done.stderr


def test_the_profiles_are_what_the_boards_report():
    profiles = {profile.profile: profile for profile in redpoll.compute.device_profiles()}
    assert list(profiles) == list(BOARDS)
    for name, board in BOARDS.items():
        profile, limits = profiles[name], profiles[name].limits
        assert profile.api == board["api"]
        assert ".".join(map(str, profile.api_version)).startswith(board["api_version"])
        for ours, theirs in LIMITS.items():
            assert np.all(np.equal(limits[ours], board.get(theirs, 0))), (name, ours)
        assert limits["image_size"] == board["images"].get("max_2d", 0)

        features = {ours for ours, theirs in FEATURES.items() if board.get(theirs)}
        features |= {"images"} if board["images"]["supported"] else set()
        features |= {
            f"subgroup-{op}"
            for op in ("basic", "arithmetic", "shuffle")
            if op in board.get("subgroup_ops", [])
        }
        if profile.api == "vulkan":
            features |= {"storage-8bit"} if board.get("int8_storage") else set()
            features |= {"storage-16bit"} if board.get("fp16_storage") else set()
            assert limits["parameter_bytes"] == board["push_constant_bytes"]
            assert limits["bindings"] == min(board["max_storage_buffers_per_stage"], 32)
        else:
            features |= {"storage-8bit", "storage-16bit"}
            used = limits["parameter_bytes"] + 8 * limits["bindings"]
            assert used <= board.get("max_kernel_argument_bytes", 0)
        if name == "mali-g52-opencl":  # Its report does not say, and OpenCL requires them.
            features.add("timestamps")
        assert profile.features - {"unified-memory"} == features, name


def test_sessions_with_other_profiles_share_no_device(require_device):
    names = [None, "rpi4", "mali-g52", "rpi4"]
    sessions = [
        redpoll.InferenceSession(MODEL, require_device("vulkan"), device_profile=name)
        for name in names
    ]
    for name, session in zip(names, sessions, strict=True):
        assert session.device_name.partition(" as ")[2] == (name or "")
        assert_close(session.run(None, FEEDS)[0], run_onnxruntime(MODEL, FEEDS)[0])

    device = redpoll.compute.Device("vulkan", device_profile="rpi4")
    assert (device.info.api_version[:2], device.info.limits["bindings"]) == ((1, 0), 4)
    assert redpoll.InferenceSession(MODEL, device.info.spec).device_name.endswith("as rpi4")


def test_a_wrong_profile_is_refused(tool):
    model = tool.write("model.onnx", MODEL)
    assert "rpi4, rpi5" in tool.error(
        "run", model, "-d", "cpu", "--as", "pi4", "-i", tool.save("x.npy", FEEDS["x"]), status=2
    )
    assert "is opencl:0" in tool("inspect", model, "--as", "rpi3", "-d", "vulkan", status=1).stderr
    with pytest.raises(redpoll.ArgumentError, match="needs a device profile"):
        redpoll.InferenceSession(MODEL, preview=True)


@pytest.mark.parametrize(("name", "gpu"), [("rpi4", "V3D 4.2"), ("mali-g52", "Mali-G52")])
def test_a_preview_needs_no_driver_and_matches_the_device(tool, machine, models, name, gpu):
    def inspect(*options):
        command = ["inspect", models / "mlperf_resnet8_float.tflite", "--json", *options]
        return json.loads(tool(*command, env=machine.environment).stdout)

    preview = inspect("--as", name)
    assert (preview["device"], preview["device_name"]) == ("vulkan:0", f"{gpu}, a preview")
    machine.become(name)
    real = inspect("-d", "vulkan")
    for key in ("layers", "placement", "arena_bytes", "packed_weight_bytes"):
        assert preview[key] == real[key]


@pytest.mark.parametrize("name", BOARDS)
def test_a_preview_follows_data_and_names_what_falls_back(name):
    nodes = [
        node("MatMul", "x w", "product"),
        node("Relu", "product", "positive"),
        node("NonZero", "positive", "places"),
        node("Cast", "places", "reals", to=11),
        node("Sqrt", "reals"),
    ]
    feeds = {"x": random_array(500, 24)}
    model = make_model(nodes, feeds, constants=WEIGHTS)
    session = redpoll.InferenceSession(model, device_profile=name, preview=True, allow_denied=True)
    assert_close(session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0])
    layers = {layer.op: layer for layer in session.profile(feeds)}
    assert layers["MatMul"].device == f"{BOARDS[name]['api']}:0"
    assert (layers["Sqrt"].device, "float64" in layers["Sqrt"].fallback) == ("cpu", True)


@pytest.mark.parametrize(
    ("name", "changes", "complaint"),
    [
        ("rpi4", {"max_workgroup_invocations": 2}, "maxComputeWorkGroupInvocations"),
        ("rpi4", {"max_storage_buffers_per_stage": 3}, "maxPerStageDescriptorStorageBuffers"),
        ("rpi4", {"push_constant_bytes": 8}, "maxPushConstantsSize"),
        ("rpi4", {"max_storage_buffer_range": 16}, "maxStorageBufferRange"),
        ("rpi5", {"api_version": "1.0"}, "api_minor is 0"),
        ("mali-g52", {"int8": False}, "int8 is 0"),
        ("rpi3", {"max_workgroup_invocations": 2}, "max_workgroup_invocations is 2"),
    ],
)
def test_a_passed_limit_would_be_noticed(tool, machine, name, changes, complaint):
    api = machine.become(name, **changes)
    command = [tool.program, "bench", tool.write("model.onnx", MODEL), "-d", api, "--runs", "1"]
    assert complaint in run(command, machine.environment)[1]


def test_a_missing_flush_would_be_noticed(tool, machine):
    machine.become("rpi5", memory_types=["HOST_VISIBLE"])
    tool(
        "compare",
        tool.write("model.onnx", MODEL),
        "-d",
        "vulkan",
        env=machine.environment,
        status=1,
    )


@pytest.mark.parametrize("name", SAMPLES if EXHAUSTIVE else ["rpi4"])
def test_the_kernels(build, machine, name):
    api = machine.become(name)
    commands = [["test_gpu_algorithms", api, "1", "40000", "test_other_types"]]
    if EXHAUSTIVE:
        commands = [[path.name, api] for path in sorted(build.glob("tests/c/test_gpu*"))]
    for program, *arguments in commands:
        status, output = run([build / "tests/c" / program, *arguments], machine.environment)
        assert status == 0, output


@pytest.mark.parametrize("name", SAMPLES)
def test_the_real_models(root, models, machine, name):
    api = machine.become(name)
    chosen = f"{api} and (matches_onnxruntime or real_model_matches_litert)"
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider"]
    command += [
        "tests/python/onnx/test_real_onnx_models.py",
        "tests/python/tflite/test_tflite_models.py",
    ]
    command += ["-k", chosen if EXHAUSTIVE else f"{chosen} and {SAMPLES[name]}"]
    settings = {"REDPOLL_EXHAUSTIVE": "1", "REDPOLL_MODELS": str(models), "CI": "1"}
    status, output = run(command, machine.environment | settings, cwd=root)
    assert status == 0, output
