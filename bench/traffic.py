"""Times streams of requests in which no shape repeats, from host arrays to host arrays.

    traffic.py cpu MODELS RESULTS.json     beside ONNX Runtime
    traffic.py gpu MODELS RESULTS.json     beside PyTorch in eager mode, on an NVIDIA GPU
    traffic.py page RESULTS.json...        writes the tables into the performance page

Each stream runs in a new process, which gives its peak memory. Results are compared with those of
ONNX Runtime on the unquantised model. Redpoll's error must be within the tolerance, or no more
than half as large again as its peer's. If it is not, the exit status is 1.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import page
import traffic_models
from traffic_models import FETCHERS, MAKERS, path_of, unquantised
from traffic_requests import ON_CPU, ON_GPU, Ports, Tensors, Work

TOLERANCES = {"fp32": 5e-4, "fp16": 2e-2}
PEER_ERRORS = 1.5
SAMPLES = 4096  # At most this many numbers of each result are kept, so as not to add to the peak.


Row = dict[str, Any]
Runner = Callable[[Tensors], Tensors]


@dataclass
class Setup:
    runtime: str
    path: Path
    threads: int = 0
    device: str = "cpu"
    precision: str = "fp32"
    network: str = ""  # What PyTorch runs in place of the file.
    replays: int = 0  # How often each request is run again, to time a shape that is not new.


@dataclass
class Outcome:
    new_ms: list[float] = field(default_factory=list)
    replayed_ms: list[float] = field(default_factory=list)
    samples: list[np.ndarray] = field(default_factory=list)
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    peak_mib: float = 0


def open_session(setup: Setup) -> Any:
    if setup.runtime == "redpoll":
        import redpoll

        return redpoll.InferenceSession(setup.path, setup.device, setup.precision, setup.threads)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(setup.path), options, ["CPUExecutionProvider"])


def open_pytorch(setup: Setup) -> Runner:
    import torch

    import traffic_networks

    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    dtype = torch.float16 if setup.precision == "fp16" else torch.float32
    network = traffic_networks.build(setup.network).to(setup.device, dtype)

    def run(feeds: Tensors) -> Tensors:
        tensors = [torch.from_numpy(array).to(setup.device) for array in feeds.values()]
        y = network(*(x.to(dtype) if x.is_floating_point() else x for x in tensors))
        return {"y": y.float().cpu().numpy()}

    return run


def open_runner(setup: Setup) -> tuple[Runner, Ports]:
    if setup.runtime == "pytorch":
        return open_pytorch(setup), {}
    session = open_session(setup)
    names = [port.name for port in session.get_outputs()]
    ports = {port.name: port.shape for port in session.get_inputs()}
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True)), ports


def timed(run: Runner, feeds: Tensors) -> tuple[Tensors, float]:
    start = time.perf_counter()
    outputs = run(feeds)
    return outputs, (time.perf_counter() - start) * 1e3


def serve(setup: Setup, work: Work) -> Outcome:
    run, ports = open_runner(setup)
    outcome, stream, outputs = Outcome(), work.stream(ports), None
    while True:
        try:
            feeds = stream.send(outputs)
        except StopIteration:
            break
        outputs, ms = timed(run, feeds)
        result = next(iter(outputs.values()))
        outcome.shapes.append(result.shape)
        outcome.samples.append(result.flat[:: result.size // SAMPLES | 1])
        if len(outcome.shapes) > work.warm_up:
            outcome.new_ms.append(ms)
            if setup.replays:
                outcome.replayed_ms.append(min(timed(run, feeds)[1] for _ in range(setup.replays)))
    # The peak that getrusage() reports would start at the parent's.
    status = Path("/proc/self/status").read_text()
    peak = re.search(r"VmHWM:\s*(\d+)", status) or re.search(r"VmRSS:\s*(\d+)", status)
    outcome.peak_mib = int(peak[1]) / 1024
    return outcome


def serve_apart(setup: Setup, work: Work) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(serve, setup, work).result()


def error_of(outcome: Outcome, expected: Outcome) -> float:
    """The relative L2 error over the whole stream."""
    if outcome.shapes != expected.shapes:
        return np.inf
    ours, theirs = (np.concatenate(o.samples, dtype="float64") for o in (outcome, expected))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def summarise(rounds: list[Outcome], expected: Outcome) -> Row:
    """Each request's time is its median over the rounds."""
    new = np.median([outcome.new_ms for outcome in rounds], axis=0)
    replayed = [ms for outcome in rounds for ms in outcome.replayed_ms]
    return {
        "mean_ms": float(new.mean()),
        "median_ms": float(np.median(new)),
        "replayed_ms": statistics.median(replayed) if replayed else None,
        "peak_mib": max(outcome.peak_mib for outcome in rounds),
        "error": float(np.max([error_of(outcome, expected) for outcome in rounds])),
    }


def compare(work: Work, ours: Setup, peer: Setup, expected: Outcome, rounds: int) -> Row:
    pairs = [(serve_apart(ours, work), serve_apart(peer, work)) for _ in range(rounds)]
    ours_row, peer_row = (summarise(list(side), expected) for side in zip(*pairs, strict=True))
    bound = max(TOLERANCES[ours.precision], PEER_ERRORS * peer_row["error"])
    return {
        "title": work.title,
        "device": ours.device,
        "threads": ours.threads,
        "precision": ours.precision,
        "redpoll": ours_row,
        "peer": peer_row,
        "is_right": ours_row["error"] <= bound,
    }


def offline_form(work: Work, folder: Path) -> Work | None:
    """Gives the work on a model that needs no network, or None if there is no such model."""
    source = unquantised(work.model)
    has_files = path_of(folder, source).exists() and (
        work.model not in FETCHERS or path_of(folder, work.model).exists()
    )
    if source not in FETCHERS or has_files:
        return work
    if f"random_{source}" not in MAKERS:
        return None
    return replace(work, title=f"{work.title}, random weights", model=f"random_{work.model}")


def list_setups(name: str, path: Path, arguments: argparse.Namespace) -> list[tuple[Setup, Setup]]:
    if arguments.command == "cpu":
        ours = [Setup("redpoll", path, n, replays=arguments.replays) for n in arguments.threads]
        return [(setup, replace(setup, runtime="onnxruntime")) for setup in ours]
    ours = [
        Setup("redpoll", path, 0, arguments.device, precision, name, replays=3)
        for precision in arguments.precision
    ]
    peer = {"runtime": "pytorch", "device": arguments.pytorch_device}
    return [(setup, replace(setup, **peer)) for setup in ours]


def measure(arguments: argparse.Namespace) -> int:
    works, folder = ON_CPU if arguments.command == "cpu" else ON_GPU, arguments.models
    rows, status = [], 0
    for name in arguments.only:
        work = offline_form(works[name], folder) if arguments.offline else works[name]
        if not work:
            print(f"{name} is left out, because its model needs a network", file=sys.stderr)
            continue
        source = unquantised(work.model)
        subprocess.run(
            [sys.executable, traffic_models.__file__, folder, source, work.model], check=True
        )
        expected = serve_apart(Setup("onnxruntime", path_of(folder, source)), work)
        for ours, peer in list_setups(name, path_of(folder, work.model), arguments):
            if arguments.command == "gpu":
                serve_apart(ours, work)  # This fills the cache of compiled kernels.
            rows.append(compare(work, ours, peer, expected, arguments.rounds))
            arguments.json.write_text(json.dumps(rows, indent=1) + "\n")
            print(json.dumps(rows[-1]), file=sys.stderr)
            status |= not rows[-1]["is_right"]
    print(*tables(rows).values(), sep="\n\n")
    return status


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def title_of(row: Row) -> str:
    return row["title"] + ("" if row["is_right"] else " (WRONG RESULT)")


def cpu_table(rows: list[Row]) -> str:
    heading = ["Requests", "Threads", "Redpoll, ms", "ONNX Runtime, ms", "Speed"]
    heading += ["Redpoll, MiB", "ONNX Runtime, MiB"]
    lines = []
    for row in rows:
        ours, peer = row["redpoll"], row["peer"]
        times = [figure(ours["mean_ms"]), figure(peer["mean_ms"])]
        speed = f"{peer['mean_ms'] / ours['mean_ms']:.2f}"
        peaks = [f"{side['peak_mib']:,.0f}" for side in (ours, peer)]
        lines.append([title_of(row), str(row["threads"]), *times, speed, *peaks])
    return page.table(heading, lines)


def gpu_table(rows: list[Row]) -> str:
    heading = ["Requests", "Precision", "New shape", "New shape, mean", "Replayed"]
    heading += ["PyTorch, new shape", "PyTorch, shape seen", "Redpoll, MiB", "PyTorch, MiB"]
    lines = []
    for row in rows:
        ours, peer = row["redpoll"], row["peer"]
        times = [ours["median_ms"], ours["mean_ms"], ours["replayed_ms"]]
        times += [peer["median_ms"], peer["replayed_ms"]]
        peaks = [f"{side['peak_mib']:,.0f}" for side in (ours, peer)]
        lines.append([title_of(row), row["precision"], *map(figure, times), *peaks])
    return page.table(heading, lines)


def tables(rows: list[Row]) -> dict[str, str]:
    """The keys are the parts of the performance page."""
    on_cpu = [row for row in rows if row["device"] == "cpu"]
    on_gpu = [row for row in rows if row["device"] != "cpu"]
    parts = {"traffic_cpu": (cpu_table, on_cpu), "traffic_gpu": (gpu_table, on_gpu)}
    return {name: table(part) for name, (table, part) in parts.items() if part}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    cpu, gpu = commands.add_parser("cpu"), commands.add_parser("gpu")
    for command, works in (cpu, ON_CPU), (gpu, ON_GPU):
        add = command.add_argument
        add("models", type=Path, help="the models' folder; what it lacks is fetched or made")
        add("json", type=Path, help="where the results go")
        add("--only", nargs="+", choices=works, default=list(works))
        add("--rounds", type=int, default=3, help="how many processes run each stream")
        add("--offline", action="store_true", help="use random weights in place of fetching")
    cpu.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    cpu.add_argument("--replays", type=int, default=0, help="also time each shape again")
    gpu.add_argument("--device", default="vulkan")
    gpu.add_argument("--pytorch-device", default="cuda")
    gpu.add_argument("--precision", nargs="+", choices=TOLERANCES, default=["fp16", "fp32"])
    commands.add_parser("page").add_argument("json", nargs="+", type=Path)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would take the cores.
    if arguments.command != "page":
        return measure(arguments)
    page.rewrite(tables([row for path in arguments.json for row in json.loads(path.read_text())]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
