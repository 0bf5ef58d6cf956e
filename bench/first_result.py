"""Times a new process from its start to a model's first result, and gives its peak memory.

The model is an ONNX file with one float32 input, named "input". Each runtime is driven from Python,
and with --tool Redpoll also by its command. Each reads the same input from a file and writes its
result, which is checked against ONNX Runtime's.
"""

import argparse
import array
import compileall
import importlib.util
import json
import math
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

TOLERANCE = 5e-4

OPENERS = {
    "redpoll": """
import redpoll
session = redpoll.InferenceSession(sys.argv[1], "cpu", threads=int(sys.argv[2]))
""",
    "onnxruntime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
""",
}
SCRIPT = """
import os, sys, numpy
{opener}
feed = numpy.fromfile(sys.argv[3], "float32").reshape(session.get_inputs()[0].shape)
session.run(None, dict(input=feed))[0].tofile(sys.argv[4])
os._exit(0)
"""
# NumPy stays out of this process, since a child's peak memory starts at its parent's.
WRITE_FEED = """
numpy.random.default_rng(0).standard_normal(session.get_inputs()[0].shape, "f").tofile(sys.argv[3])
"""


def measure(arguments):
    command = list(map(str, arguments))
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    start = time.perf_counter()
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if status:
        sys.exit(f"this failed: {shlex.join(command)}")
    return (time.perf_counter() - start) * 1e3, usage.ru_maxrss / 1024


def take_floats(path):
    floats = array.array("f", path.read_bytes())
    path.unlink()
    return floats


def compare(model, threads, rounds, tool, folder):
    """For each way to run the model, the median milliseconds and peak MiB."""
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(os.path.dirname(importlib.util.find_spec("redpoll").origin), quiet=1)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    feed, result = folder / "feed.raw", folder / "result.raw"

    def python(opener):
        return [sys.executable, "-c", SCRIPT.format(opener=opener), model, threads, feed, result]

    commands = {name: python(opener) for name, opener in OPENERS.items()}
    if tool:
        commands["redpoll run"] = [tool, "run", model, "-d", "cpu", "-i", feed, "-o", result]
        commands["redpoll run"] += ["--threads", threads] if threads else []
    measure(python(OPENERS["onnxruntime"] + WRITE_FEED))
    expected = take_floats(result)

    samples = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            samples[name].append(measure(command))
            error = math.dist(take_floats(result), expected) / math.hypot(*expected)
            if not error <= TOLERANCE:
                sys.exit(f"the result of {name} is off by {error:.1e}")
    return {
        name: list(map(statistics.median, zip(*pairs, strict=True)))
        for name, pairs in samples.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--tool", metavar="PATH", help="the redpoll command")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        results = compare(
            arguments.model, arguments.threads, arguments.rounds, arguments.tool, Path(folder)
        )
    if arguments.json:
        print(json.dumps(results))
        return
    print("| runtime | median ms | peak MiB |\n| --- | --- | --- |")
    for name, (milliseconds, mebibytes) in results.items():
        print(f"| {name} | {milliseconds:.0f} | {mebibytes:.0f} |")


if __name__ == "__main__":
    main()
