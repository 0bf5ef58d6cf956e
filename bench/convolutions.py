"""Times single convolutions on a GPU by each algorithm, and checks each result.

Prints a Markdown table of median microseconds of GPU time. The exit status is 1 if any result is
wrong. A layer is SIDE,INPUTS,OUTPUTS,FILTER[,STRIDE[,GROUPS]], padded to keep its size. The default
is one layer with each filter size from 3 to 21.
"""

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper

import redpoll
import redpoll.compute
from beside_peers import TOLERANCES, print_row, relative_l2

GEMMS = ["compact", "dot", "direct", "tiled", "matrix", "staged", "streamed"]
ALGORITHMS = [*GEMMS, "sliding", "depthwise", "winograd", "fft"]
FILTERS = [3, 4, 5, 7, 9, 11, 15, 21]
CHECKED_PIXELS = 500
WARM_UP_SECONDS = 0.4
BURST_SECONDS = 0.02
# With int8, these are the zero points and the scale. A power of two makes the results exact.
INPUT_ZERO, OUTPUT_ZERO, SCALE = -3, 5, 2.0**-12


class Layer(NamedTuple):
    side: int
    inputs: int
    outputs: int
    filter: int
    stride: int = 1
    groups: int = 1

    def __str__(self):
        return ",".join(str(n) for i, n in enumerate(self) if i < 4 or self[i:] != (1,) * (6 - i))

    @property
    def padding(self):
        return self.filter // 2, (self.filter - 1) // 2


def make_model(layer, weights):
    """Takes and gives channels last, as a layer inside a network does."""
    before, after = layer.padding
    window = {"pads": [before, before, after, after], "strides": [layer.stride] * 2}
    operator, inputs, constants = "Conv", ["planes", "w"], {"w": weights}
    if weights.dtype == np.int8:
        operator = "QLinearConv"
        inputs = ["planes", "scale", "x_zero", "w", "one", "w_zero", "one", "y_zero"]
        constants |= {"scale": np.float32(SCALE), "one": np.float32(1), "w_zero": np.int8(0)}
        constants |= {"x_zero": np.int8(INPUT_ZERO), "y_zero": np.int8(OUTPUT_ZERO)}
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node(operator, inputs, ["sums"], group=layer.groups, **window),
        helper.make_node("Transpose", ["sums"], ["y"], perm=[0, 2, 3, 1]),
    ]
    dtype = helper.np_dtype_to_tensor_dtype(weights.dtype)
    x, y = (helper.make_tensor_value_info(name, dtype, None) for name in "xy")
    tensors = [numpy_helper.from_array(np.array(value), key) for key, value in constants.items()]
    graph = helper.make_graph(nodes, "conv", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def expected_pixels(layer, x, weights, rng):
    """Returns the places of some pixels, the corners among them, and their values in float64."""
    last = (layer.side - 1) // layer.stride
    limits = len(x), last + 1, last + 1
    places = rng.integers(0, limits, (CHECKED_PIXELS, 3))
    places[:4] = (0, 0, 0), (0, 0, last), (len(x) - 1, last, 0), (len(x) - 1, last, last)
    pictures, rows, columns = places.T
    padded = np.pad(x, ((0, 0), layer.padding, layer.padding, (0, 0)))
    grouped = weights.reshape(layer.groups, -1, *weights.shape[1:]).astype(np.float64)
    sums = 0
    for down, across in np.ndindex(layer.filter, layer.filter):
        taps = padded[pictures, rows * layer.stride + down, columns * layer.stride + across]
        taps = taps.reshape(CHECKED_PIXELS, layer.groups, -1).transpose(1, 2, 0)
        sums += np.ascontiguousarray(grouped[..., down, across]) @ taps.astype(np.float64)
    return (pictures, rows, columns), sums.reshape(-1, CHECKED_PIXELS).T


def make_case(layer, batch, is_quantised):
    """Returns an input and weights, and the places and values of some pixels of the output."""
    rng = np.random.default_rng(0)
    input_shape = batch, layer.side, layer.side, layer.inputs
    shape = layer.outputs, layer.inputs // layer.groups, layer.filter, layer.filter
    if not is_quantised:
        x = rng.standard_normal(input_shape, np.float32)
        weights = rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))
        return x, weights, *expected_pixels(layer, x, weights, rng)
    x, weights = (rng.integers(-128, 128, dims, np.int8) for dims in (input_shape, shape))
    places, sums = expected_pixels(layer, x.astype(np.int16) - INPUT_ZERO, weights, rng)
    return x, weights, places, np.clip(np.rint(sums * SCALE) + OUTPUT_ZERO, -128, 127)


def keep_busy(session, outputs, feeds, seconds):
    """A GPU that is mostly idle lowers its clock, and is slow to raise it again."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        session.run_into(outputs, feeds)


def time_once(session, outputs, feeds):
    keep_busy(session, outputs, feeds, BURST_SECONDS)
    return sum(step.seconds for step in session.profile(feeds) if step.primitive == "conv")


def measure(layer, gpu, arguments):
    """Returns the time and error of each algorithm that applies, and the default's name."""
    is_quantised = arguments.precision == "int8"
    precision = "fp32" if is_quantised else arguments.precision
    x, weights, places, expected = make_case(layer, arguments.batch, is_quantised)
    model, feeds = make_model(layer, weights), {"x": gpu.tensor(x)}

    results = {}
    for algorithm in ["default", *arguments.algorithms]:
        os.environ["REDPOLL_GPU_ALGORITHM"] = "" if algorithm == "default" else algorithm
        session = redpoll.InferenceSession(model, arguments.device, precision)
        (conv,) = (step for step in session.profile(feeds) if step.primitive == "conv")
        if algorithm != "default" and not conv.kernel.startswith(algorithm):
            continue
        outputs = {"y": gpu.empty(conv.shape, x.dtype)}
        keep_busy(session, outputs, feeds, WARM_UP_SECONDS)
        times = [time_once(session, outputs, feeds) for _ in range(arguments.runs)]
        results[algorithm] = {
            "kernel": conv.kernel,
            "microseconds": statistics.median(times) * 1e6,
            "error": relative_l2(outputs["y"].numpy()[places], expected),
        }
    return results


def time_layers(arguments):
    gpu = redpoll.compute.Device(arguments.device)
    columns = ["default", *arguments.algorithms]
    print_row(["layer", "default's kernel", *columns, "largest error"])
    print_row(["---"] * (len(columns) + 3))
    rows = []
    for layer in arguments.layers or [Layer(128, 64, 64, size) for size in FILTERS]:
        results = measure(layer, gpu, arguments)
        times = [f"{results[n]['microseconds']:.1f}" if n in results else "" for n in columns]
        error = np.max([result["error"] for result in results.values()])
        print_row([layer, results["default"]["kernel"], *times, f"{error:.1e}"])
        is_right = bool(error <= TOLERANCES.get(arguments.precision, 0))
        row = {"layer": layer._asdict(), "results": results, "is_right": is_right}
        rows.append(row | {"device": gpu.info.name})
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("layers", nargs="*", type=lambda text: Layer(*map(int, text.split(","))), metavar="LAYER")
    add("-d", "--device", default="vulkan")
    add("--precision", choices=[*TOLERANCES, "int8"], default="fp32")
    add("--batch", type=int, default=1)
    add("--algorithms", nargs="+", default=ALGORITHMS, metavar="NAME", help="rows, or families")
    add("--runs", type=int, default=15)
    add("--json", type=Path, help="a file for the results, which gpu_report.py reads")
    arguments = parser.parse_args()

    rows = time_layers(arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    return 0 if all(row["is_right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
