"""Checks models against ONNX Runtime, then times Redpoll and its peers in alternating rounds.

Prints a Markdown table of median milliseconds, from host arrays to host arrays. The exit status is
1 if any result is wrong. To add a peer, add a function to PEERS.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

import redpoll

TOLERANCES = {"fp32": 5e-4, "fp16": 2e-2}
NUMPY_TYPES = {"float": "float32", "double": "float64"}
# Thread pools spin for a while after a run, and would take cores from the next runtime's round.
SETTLE_SECONDS = 0.1


def open_onnxruntime(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


# Each takes a model's path and a thread count, and returns a function from feeds to outputs.
PEERS = {"onnxruntime": open_onnxruntime}


def random_feeds(session, shapes):
    rng = np.random.default_rng(0)
    feeds = {}
    for port in session.get_inputs():
        shape = shapes.get(port.name) or [d if isinstance(d, int) else 1 for d in port.shape]
        dtype = port.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(NUMPY_TYPES.get(dtype, dtype))
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        feeds[port.name] = np.asarray(values, dtype)
    return feeds


def relative_l2(actual, expected):
    if actual.shape != expected.shape:
        return np.inf
    actual, expected = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def time_round(run, feeds, seconds):
    time.sleep(SETTLE_SECONDS)
    run(feeds)
    times = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return times


def time_alternately(runners, feeds, rounds, seconds):
    times = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            times[name] += time_round(run, feeds, seconds)
    return {
        name: {"median_ms": statistics.median(samples) * 1e3, "minimum_ms": min(samples) * 1e3}
        for name, samples in times.items()
        if samples
    }


def measure(path, device, precision, threads, arguments):
    session = redpoll.InferenceSession(path, device, precision, threads)
    feeds = random_feeds(session, dict(arguments.shape))
    runners = {"redpoll": lambda feeds: session.run(None, feeds)}
    runners |= {name: PEERS[name](path, threads) for name in arguments.peers}
    expected = (runners.get("onnxruntime") or open_onnxruntime(path, threads))(feeds)
    pairs = zip(session.run(None, feeds), expected, strict=True)
    error = float(np.max([relative_l2(*pair) for pair in pairs]))
    return {
        "device_name": session.device_name,
        "error": error,
        "correct": error <= TOLERANCES[precision],
        "times": time_alternately(runners, feeds, arguments.rounds, arguments.seconds),
    }


def print_row(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(arguments):
    columns = ["model", "device", "precision", "threads", "error"]
    if arguments.rounds:
        columns.append("redpoll, ms (minimum)")
        for peer in arguments.peers:
            columns += [f"{peer}, ms (minimum)", "time ratio"]
    print_row(columns)
    print_row(["---"] * len(columns))


def result_cells(result):
    if "failure" in result:
        return [f"FAILED: {result['failure']}"]
    cells = [f"{result['error']:.1e}" + ("" if result["correct"] else " WRONG")]
    for name, timing in result["times"].items():
        cells.append(f"{timing['median_ms']:.3f} ({timing['minimum_ms']:.3f})")
        if name != "redpoll":
            cells.append(f"{result['times']['redpoll']['median_ms'] / timing['median_ms']:.2f}")
    return cells


def parse_shape(text):
    name, _, dims = text.rpartition("=")
    return name, [int(dim) for dim in dims.split("x")]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="ONNX files, or folders of them")
    add("-d", "--device", nargs="+", default=["auto"])
    add("--precision", nargs="+", choices=TOLERANCES, default=["fp32"])
    add("--threads", nargs="+", type=int, default=[0], help="0 is each runtime's default")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="those to time; may be none")
    add("--rounds", type=int, default=5, help="0 only checks the results")
    add("--seconds", type=float, default=0.3, help="the length of one runtime's round")
    add("--shape", action="append", type=parse_shape, default=[], metavar="NAME=1x3x224x224")
    add("--json", type=Path, metavar="FILE", help="also save the results there")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    paths = [p for m in arguments.models for p in (sorted(m.glob("*.onnx")) if m.is_dir() else [m])]
    if not paths:
        sys.exit("found no .onnx file: bench/export_models.py writes the benchmark set")
    cases = [
        (path, device, precision, threads)
        for device in arguments.device
        for precision in arguments.precision
        for threads in arguments.threads
        for path in paths
    ]
    print_header(arguments)
    results = []
    for path, device, precision, threads in cases:
        case = {"model": path.stem, "device": device, "precision": precision, "threads": threads}
        try:
            result = measure(path, device, precision, threads, arguments)
        except redpoll.Error as error:
            result = {"correct": False, "failure": str(error)}
        print_row([*case.values(), *result_cells(result)])
        results.append(case | result)

    names = sorted({result["device_name"] for result in results if "device_name" in result})
    print(f"\nRedpoll {redpoll.__version__} on {', '.join(names)}", end="; ")
    print(f"ONNX Runtime {onnxruntime.__version__} on the CPU.")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if all(result["correct"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
