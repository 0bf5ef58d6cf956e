"""Models of one layer, with the sizes of a mid-sized network's, for looking at a single kernel."""

from pathlib import Path
from typing import Any

Shape = tuple[int, ...]

# The shapes of the input and of the weights.
LAYERS: dict[str, tuple[Shape, Shape]] = {
    "conv1x1": ((1, 256, 28, 28), (128, 256, 1, 1)),
    "conv3x3": ((1, 64, 56, 56), (64, 64, 3, 3)),
    "depthwise": ((1, 128, 56, 56), (128, 1, 3, 3)),
    "matmul": ((128, 768), (768, 768)),
    "token": ((1, 768), (768, 768)),
    "prompt": ((128, 768), (768, 768)),
}
# These have weights of 4 bits, or of 8 if they are to be quantised, under a float input.
CODED = ("token", "prompt")


def write_layer(name: str, is_quantised: bool, path: Path) -> None:
    # These take longer to import than a cached check takes to run.
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    input_shape, weight_shape = LAYERS[name]
    weights = np.random.default_rng(0).normal(size=weight_shape).astype(np.float32)
    operator = "MatMul"
    attributes: dict[str, Any] = {}
    if len(weight_shape) == 4:
        operator = "Conv"
        attributes = {
            "group": input_shape[1] // weight_shape[1],
            "pads": [weight_shape[2] // 2] * 4,
        }

    constants, inputs, dtype = {"w": weights}, ["x", "w"], onnx.TensorProto.FLOAT
    if name in CODED:
        bits, (depth, columns) = 8 if is_quantised else 4, weight_shape
        blocks, is_quantised = (columns, depth // 32), False
        constants = {
            "w": np.ones((*blocks, 4 * bits), np.uint8),
            "scales": np.full(blocks, 0.013, np.float32),
            "zeros": np.ones((columns, blocks[1] * bits // 8), np.uint8),
        }
        operator, inputs = "MatMulNBits", ["x", *constants]
        attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
        attributes["domain"] = "com.microsoft"
    if is_quantised:
        constants = {
            "w": (weights * 20).astype(np.int8),
            "scale": np.array(0.013, np.float32),
            "offset": np.array(-3, np.int8),
            "zero": np.array(0, np.int8),
        }
        inputs = ["x", "scale", "offset", "w", "scale", "zero", "scale", "offset"]
        operator, dtype = f"QLinear{operator}", onnx.TensorProto.INT8
    nodes = [helper.make_node(operator, inputs, ["y"], **attributes)]
    if not is_quantised:
        # A model's own input stays float32, so the layer reads halves only if a node comes first.
        nodes[0].input[0] = "activation"
        nodes.insert(0, helper.make_node("Abs", ["x"], ["activation"]))
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info("x", dtype, input_shape)],
        [helper.make_tensor_value_info("y", dtype, None)],
        [numpy_helper.from_array(value, key) for key, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), path)
