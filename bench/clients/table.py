"""Runs other people's programs, unchanged, on their own runtime and on Redpoll in its place.

    pip install -r bench/clients/requirements.txt
    python bench/clients/table.py FOLDER [CLIENT...]

FOLDER keeps the models that are downloaded, and REDPOLL_MODELS names the folder of test models.
Prints the median seconds of each client's whole process, and of its work after it has loaded its
models. Fails unless Redpoll gives the peer's results, with the peer not loaded.

To add a client, write its job beside this file, and list it in CLIENTS.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

import page  # noqa: E402


@dataclass
class StandIn:
    """How Redpoll takes a peer's place."""

    peer: str
    library: str
    """A part of the path of the peer's library, as /proc/self/maps has it."""
    arguments: list[str] = field(default_factory=list)
    """What Python is given before the job."""
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Client:
    job: str
    stand_in: StandIn
    tolerance: float = 5e-4
    """Of each result that is floats, as a relative L2 error. The others must be equal."""


ONNXRUNTIME = StandIn("ONNX Runtime", "onnxruntime_pybind11_state", ["-m", "redpoll.onnxruntime"])
ONNXRUNTIME_C = StandIn(
    "ONNX Runtime's C API",
    "sherpa_onnx/lib/libonnxruntime",
    environment={"LD_PRELOAD": str(HERE.parents[1] / "build/libonnxruntime.so")},
)
LITERT = StandIn("LiteRT", "_pywrap_litert_interpreter", ["-m", "redpoll.litert"])
TFLITE_C = StandIn("TFLite's C API", "pymicro_wakeword/lib/", ["-m", "redpoll.litert"])

CLIENTS = {
    "rapidocr": Client("rapidocr_job.py", ONNXRUNTIME),
    "ddddocr": Client("ddddocr_job.py", ONNXRUNTIME),
    "magika": Client("magika_job.py", ONNXRUNTIME),
    "fastembed": Client("fastembed_job.py", ONNXRUNTIME),
    "piper-tts": Client("piper_job.py", ONNXRUNTIME),
    "kokoro-onnx": Client("kokoro_job.py", ONNXRUNTIME, 0.1),
    "openwakeword": Client("openwakeword_job.py", ONNXRUNTIME),
    "sherpa-onnx-vad": Client("sherpa_vad_job.py", ONNXRUNTIME_C),
    "sherpa-onnx-tts": Client("sherpa_tts_job.py", ONNXRUNTIME_C),
    "openwakeword-tflite": Client("openwakeword_tflite_job.py", LITERT),
    # Redpoll rounds int8 as TFLite's reference kernels do, and its faster ones differ from those.
    "pymicro-wakeword": Client("pymicro_wakeword_job.py", TFLITE_C, 0.1),
}


def run(client, folder, device):
    """Runs the job on Redpoll, or on the peer if `device` is None. Returns all that it saved."""
    stand_in = client.stand_in
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    if device:
        environment |= stand_in.environment | {"REDPOLL_DEVICE": device}
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "results.npz")
        arguments = [*(stand_in.arguments if device else []), HERE / client.job, folder, saved]
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{client.job} failed on {device or stand_in.peer}:\n{done.stderr}")
        with np.load(saved) as file:
            results = dict(file)
    if (stand_in.library in str(results["_maps"])) == bool(device):
        sys.exit(f"{client.job} on {device or stand_in.peer} loaded the wrong runtime")
    return results | {"_whole_seconds": seconds}


def largest_error(ours, theirs):
    errors = [0.0]
    for name, expected in theirs.items():
        if name.startswith("_"):
            continue
        if expected.dtype.kind == "f" and expected.shape == ours[name].shape:
            errors.append(np.linalg.norm(ours[name] - expected) / np.linalg.norm(expected))
        elif not np.array_equal(ours[name], expected):
            sys.exit(f"{name} differs: {ours[name]}, but the peer gives {expected}")
    return np.max(errors)


def measure(name, options):
    client = CLIENTS[name]
    rounds = [
        [run(client, options.folder, device) for device in (None, options.device)]
        for _ in range(options.rounds)
    ]
    error = np.max([largest_error(ours, theirs) for theirs, ours in rounds])
    if not error <= client.tolerance:
        sys.exit(f"{name} differs from the peer by {error:.1e}")
    row = [name, client.stand_in.peer]
    for key in "_whole_seconds", "_seconds":
        theirs, ours = (
            statistics.median(float(r[key]) for r in side) for side in zip(*rounds, strict=True)
        )
        row += [f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}"]
    return [*row, f"{error:.0e}" if error else "none"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("clients", nargs="*", help=f"any of {', '.join(CLIENTS)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3, help="the median hides a first download")
    parser.add_argument("--write", action="store_true", help="put it in docs/performance.md too")
    options = parser.parse_args()
    if unknown := set(options.clients) - set(CLIENTS):
        parser.error(f"there is no client {unknown.pop()!r}")
    options.folder.mkdir(parents=True, exist_ok=True)
    heading = ["Client", "Peer", "Whole, peer", "Whole, Redpoll", "Speed"]
    heading += ["Work, peer", "Work, Redpoll", "Speed", "Difference"]
    text = page.table(heading, [measure(name, options) for name in options.clients or CLIENTS])
    print(text)
    if options.write:
        page.rewrite({"clients": text})


if __name__ == "__main__":
    main()
