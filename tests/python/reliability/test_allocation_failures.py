"""Fails each allocation in turn as files are loaded and run: see c/test_rigged_allocations.c."""

import os
import subprocess
import warnings

from onnx.backend.test import loader

import armnn_cases

RANDOM_OPERATORS = ("bernoulli", "dropout", "random")


def fail_each_allocation(build, paths, device="cpu"):
    program = build / "tests/c/test_rigged_allocations"
    result = subprocess.run([program, device, *paths], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(": failed ") == len(paths)


def test_through_onnx_operators(build, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = loader.load_model_tests(kind="node")
    cases = [case for case in cases if not any(word in case.name for word in RANDOM_OPERATORS)]
    for case in cases[:: 1 if os.environ.get("REDPOLL_EXHAUSTIVE") else 40]:
        (tmp_path / f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
    fail_each_allocation(build, sorted(tmp_path.iterdir()))


def test_through_real_models(build, models):
    names = ["mnist_cntk.onnx", "micro_speech_int8.tflite", "mlperf_kws_int8.tflite"]
    if os.environ.get("REDPOLL_EXHAUSTIVE"):
        names += ["mlperf_resnet8_float.tflite"]
    fail_each_allocation(build, [models / name for name in names])


def test_through_extracting(build, models):
    paths = [models / "mnist_cntk.onnx", models / "mlperf_kws_int8.tflite"]
    fail_each_allocation(build, paths, "extract")


def test_through_an_armnn_file(build, tmp_path):
    cases = {case.kind: case for case in armnn_cases.EARLY}
    paths = [tmp_path / f"{kind}.armnn" for kind in ("Convolution2d", "Concat", "Lstm")]
    for path in paths:
        path.write_bytes(cases[path.stem].network().serialise())
    fail_each_allocation(build, paths)
    fail_each_allocation(build, paths[:1], "extract")
