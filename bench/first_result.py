"""Times a new Python process from its start to a model's first result, and gives its peak memory.

The model is an ONNX file with one float32 input, named "input".
"""

import argparse
import os
import statistics
import sys
import time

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
session.run(None, dict(input=numpy.ones(session.get_inputs()[0].shape, "float32")))
os._exit(0)
"""


def measure(opener, model, threads):
    command = [sys.executable, "-c", SCRIPT.format(opener=opener), model, str(threads)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit(f"the process for {model} failed")
    return (time.perf_counter() - start) * 1e3, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    samples = {name: [] for name in OPENERS}
    for _ in range(arguments.rounds):
        for name, opener in OPENERS.items():
            samples[name].append(measure(opener, arguments.model, arguments.threads))
    print("| runtime | median ms | peak MiB |\n| --- | --- | --- |")
    for name, pairs in samples.items():
        milliseconds, mebibytes = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {milliseconds:.0f} | {mebibytes:.0f} |")


if __name__ == "__main__":
    main()
