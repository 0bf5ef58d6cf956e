"""Times a chain of tiny layers on each API, which shows what a layer costs whatever its work.

The data is resident on the GPU. The exit status is 1 if a result is wrong.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import redpoll
import redpoll.compute
from beside_peers import TOLERANCES, median_ms, relative_l2

SIDE = 4


def make_model(matrices):
    names = ["x", *(f"h{i}" for i in range(1, len(matrices))), "y"]
    weights = [numpy_helper.from_array(matrix, f"w{i}") for i, matrix in enumerate(matrices)]
    nodes = [
        helper.make_node("MatMul", [names[i], weight.name], [names[i + 1]])
        for i, weight in enumerate(weights)
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [SIDE] * 2) for name in "xy")
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def measure(device, arguments):
    # Orthogonal matrices, so that the chain neither grows nor dies away.
    noise = np.random.default_rng(0).standard_normal((arguments.layers + 1, SIDE, SIDE))
    x, *matrices = np.linalg.qr(noise)[0].astype(np.float32)
    gpu = redpoll.compute.Device(device)
    session = redpoll.InferenceSession(make_model(matrices), device)
    feeds, outputs = {"x": gpu.tensor(x)}, {"y": gpu.empty(x.shape)}
    session.run_into(outputs, feeds)
    return {
        "device": device,
        "gpu": gpu.info.name,
        "layers": sum(layer.primitive == "matmul" for layer in session.profile(feeds)),
        "ms": median_ms(lambda: session.run_into(outputs, feeds), arguments.seconds),
        "error": relative_l2(outputs["y"].numpy(), np.linalg.multi_dot([x, *matrices])),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--devices", nargs="+", default=["vulkan", "opencl"], metavar="DEVICE")
    add("--layers", type=int, default=55)
    add("--seconds", type=float, default=1, help="the length of one timing")
    add("--json", type=Path, help="a file for the results")
    arguments = parser.parse_args()

    rows = [measure(device, arguments) for device in arguments.devices]
    for row in rows:
        print("{device}: {ms:.3f} ms for {layers} layers, error {error:.1e}".format(**row))
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    return 0 if all(row["error"] <= TOLERANCES["fp32"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
