"""Measures one part of the CPU's figures, and adds the results to PART.json in a folder.

    large   the benchmark set, beside ONNX Runtime, ncnn and OpenVINO
    server  the same and its int8 ResNet-50, beside ONNX Runtime alone
    small   the real float models, beside ONNX Runtime or LiteRT
    int8    the real quantised models, and the int8 ResNet-50
    start   ResNet-50 from the start of a process to its first result

cpu_tables.py writes them into docs/performance.md. The exit status is 1 if any result is wrong.
"""

import argparse
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import peers
import redpoll
from beside_peers import (
    PACKAGES,
    PEER_TOLERANCE,
    TOLERANCES,
    largest_error,
    open_peers,
    random_feeds,
    time_alternately,
)

ROOT = Path(__file__).resolve().parent.parent
# Rounds are short, since a shared machine's speed drifts within a second.
ROUND_SECONDS = 0.04
# A peer may round a quantised model in its own way, or saturate its sums.
QUANTISED_PEER_TOLERANCE = 0.3
ROUNDS = {"large": 9, "server": 3, "small": 15, "int8": 15, "start": 9}


def is_quantised(path):
    return path.stem.endswith("int8")


def models_of(part, arguments):
    resnet = arguments.models / "resnet50.onnx"
    if part in ("large", "server"):
        paths = sorted(arguments.models.glob("*.onnx"))
    else:
        paths = sorted(arguments.real.glob("*.onnx")) + sorted(arguments.real.glob("*.tflite"))
        paths = [path for path in paths if is_quantised(path) == (part == "int8")]
    if not paths:
        sys.exit("found no models: see --models and --real")
    paths += [peers.quantise(resnet)] if part in ("server", "int8") else []
    return [path for path in paths if not arguments.only or path.stem in arguments.only]


def feeds_for(session, path, arguments):
    if path.suffix != ".onnx" or path.parent != arguments.real:
        return random_feeds(session, {})
    sys.path.append(str(ROOT / "tests/support"))
    from real_models import INPUTS

    names = [port.name for port in session.get_inputs()]
    return dict(zip(names, INPUTS[path.stem](path.parent), strict=True))


def tolerance_for(path, feeds, expected, arguments):
    if not is_quantised(path):
        return TOLERANCES["fp16" if expected[0].dtype == "float16" else "fp32"]
    if path.suffix == ".tflite":
        return 0
    # ONNX leaves the rounding open, and random weights magnify it. It must matter less than
    # quantising the model did.
    original = arguments.models / path.name.replace("_int8", "")
    return largest_error(expected, peers.expected_outputs(original, feeds))


def measure(path, threads, arguments):
    session = redpoll.InferenceSession(path, "cpu", threads=threads)
    feeds = feeds_for(session, path, arguments)
    try:
        expected = peers.expected_outputs(path, feeds)
    except ValueError as failure:
        print(f"the peer cannot run {path.name}: {str(failure)[:80]}", file=sys.stderr)
        return None
    error = largest_error(session.run(None, feeds), expected)
    tolerance = tolerance_for(path, feeds, expected, arguments)

    names = ["onnxruntime", "litert", *(["ncnn", "openvino"] if arguments.part == "large" else [])]
    peer_tolerance = QUANTISED_PEER_TOLERANCE if is_quantised(path) else PEER_TOLERANCE
    runners = {"redpoll": lambda feeds: session.run(None, feeds)}
    runners |= open_peers(path, threads, names, feeds, expected, peer_tolerance)
    times = time_alternately(runners, feeds, arguments.rounds, ROUND_SECONDS)
    return {
        "device": session.device_name,
        "error": error,
        "tolerance": tolerance,
        "correct": error <= tolerance,
        "ms": {name: figures["median_ms"] for name, figures in times.items()},
        "versions": {n: metadata.version(PACKAGES.get(n, n)) for n in runners if n != "redpoll"},
    }


def measure_start(threads, arguments):
    """Through a process of its own, since a child's peak memory starts at its parent's."""
    command = [sys.executable, ROOT / "bench/first_result.py", arguments.models / "resnet50.onnx"]
    command += ["--tool", arguments.tool, "--json"]
    command += [f"--threads={threads}", f"--rounds={arguments.rounds}"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def parse_arguments():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("part", choices=ROUNDS)
    add("results", type=Path, help="the folder for the results")
    add("--models", type=Path, default=ROOT / "build/models", help="from export_models.py")
    add("--real", type=Path, default=os.environ.get("REDPOLL_MODELS", "."), help="the real models")
    add("--tool", type=Path, default=ROOT / "build/redpoll")
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--only", nargs="+", metavar="MODEL", help="keeps the other models' earlier results")
    add("--rounds", type=int)
    arguments = parser.parse_args()
    arguments.rounds = arguments.rounds or ROUNDS[arguments.part]
    return arguments


def main():
    arguments = parse_arguments()
    arguments.results.mkdir(parents=True, exist_ok=True)
    file = arguments.results / f"{arguments.part}.json"
    results = json.loads(file.read_text()) if file.exists() else {}

    def keep(model, threads, result):
        results.setdefault(model, {})[str(threads)] = result
        draft = file.with_suffix(".tmp")
        draft.write_text(json.dumps(results, indent=1) + "\n")
        draft.replace(file)

    if arguments.part == "start":
        for threads in arguments.threads:
            keep("resnet50", threads, result := measure_start(threads, arguments))
            print(threads, result)
        return 0
    all_correct = True
    for path in models_of(arguments.part, arguments):
        for threads in arguments.threads:
            if result := measure(path, threads, arguments):
                keep(path.stem, threads, result)
                all_correct &= result["correct"]
                times = ", ".join(f"{name} {ms:.4g} ms" for name, ms in result["ms"].items())
                verdict = "" if result["correct"] else f", WRONG by {result['error']:.1e}"
                print(f"{path.stem} on {threads}: {times}{verdict}", flush=True)
    return 0 if all_correct else 1


if __name__ == "__main__":
    sys.exit(main())
