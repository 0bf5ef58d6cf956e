"""Checks models against ONNX Runtime or LiteRT, then times Redpoll and its peers in turns.

Prints a Markdown table of median milliseconds, from host arrays to host arrays. The exit status is
1 if any result is wrong. The peers are in peers.py.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np

import redpoll
from peers import PEERS, expected_outputs

TOLERANCES = {"fp32": 5e-4, "fp16": 2e-2}
PEER_TOLERANCE = 0.1
PACKAGES = {"litert": "ai-edge-litert"}
NUMPY_TYPES = {"float": "float32", "double": "float64"}


def random_feeds(session, shapes):
    rng = np.random.default_rng(0)
    feeds = {}
    for port in session.get_inputs():
        shape = shapes.get(port.name) or [d if isinstance(d, int) else 1 for d in port.shape]
        dtype = port.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(NUMPY_TYPES.get(dtype, dtype))
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        if dtype.kind in "iu" and dtype.itemsize == 1:
            values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape)
        feeds[port.name] = np.asarray(values, dtype)
    return feeds


def relative_l2(actual, expected):
    if actual.shape != expected.shape:
        return np.inf
    actual, expected = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def largest_error(outputs, expected):
    return float(np.max([relative_l2(*pair) for pair in zip(outputs, expected, strict=True)]))


def median_ms(run, seconds):
    """For work on a GPU, of which the first runs raise the clock."""
    times = []
    while len(times) < 10 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 2 :]) * 1e3


def wait_until_idle():
    """Thread pools spin for a while after a run, and would take cores from the next runtime."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.002:
            return


def time_round(run, feeds, seconds):
    wait_until_idle()
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return times[1:] or times  # The first wakes the threads and fills the caches.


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


def open_peers(path, threads, names, feeds, expected, tolerance=PEER_TOLERANCE):
    """Those that take the model and get it right. A quantised one may round in its own way."""
    runners = {}
    for name in (name for name in names if name in PEERS[path.suffix]):
        try:
            run = PEERS[path.suffix][name](path, threads)
            error = largest_error(run(feeds), expected)
        except (RuntimeError, ValueError, IndexError, subprocess.CalledProcessError) as failure:
            print(f"{name} cannot run {path.name}: {failure}", file=sys.stderr)
            continue
        if error <= tolerance:
            runners[name] = run
        else:
            print(f"{name} is off by {error:.1e} on {path.name}", file=sys.stderr)
    return runners


def measure(path, device, precision, threads, arguments):
    session = redpoll.InferenceSession(path, device, precision, threads)
    feeds = random_feeds(session, dict(arguments.shape))
    runners = {"redpoll": lambda feeds: session.run(None, feeds)}
    expected = expected_outputs(path, feeds)
    runners |= open_peers(path, threads, arguments.peers, feeds, expected)
    error = largest_error(session.run(None, feeds), expected)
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


def result_cells(result, peers):
    if "failure" in result:
        return [f"FAILED: {result['failure']}"]
    cells = [f"{result['error']:.1e}" + ("" if result["correct"] else " WRONG")]
    times = result["times"]
    for name in ["redpoll", *peers] if times else []:
        if name not in times:
            cells += ["", ""]
            continue
        cells.append(f"{times[name]['median_ms']:.3f} ({times[name]['minimum_ms']:.3f})")
        if name != "redpoll":
            cells.append(f"{times['redpoll']['median_ms'] / times[name]['median_ms']:.2f}")
    return cells


def parse_shape(text):
    name, _, dims = text.rpartition("=")
    return name, [int(dim) for dim in dims.split("x")]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="ONNX or TFLite files, or folders of ONNX files")
    add("-d", "--device", nargs="+", default=["auto"])
    add("--precision", nargs="+", choices=TOLERANCES, default=["fp32"])
    add("--threads", nargs="+", type=int, default=[0], help="0 is each runtime's default")
    peers = [name for group in PEERS.values() for name in group]
    add("--peers", nargs="*", choices=peers, default=peers[:1], help="those to time; may be none")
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
        print_row([*case.values(), *result_cells(result, arguments.peers)])
        results.append(case | result)

    names = sorted({result["device_name"] for result in results if "device_name" in result})
    print(f"\nRedpoll {redpoll.__version__} on {', '.join(names)}.")
    for name in arguments.peers:
        print(f"{name} {metadata.version(PACKAGES.get(name, name))} on the CPU.")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if all(result["correct"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
