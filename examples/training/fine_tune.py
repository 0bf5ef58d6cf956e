"""Teaches an ONNX image classifier new classes, from a folder with a subfolder for each.

It needs the onnx and Pillow packages. The model's last Gemm, MatMul or Conv, and all that follows
it, give way to a new layer with a score for each class. The result is in float32.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import redpoll

BATCH = 16
IMAGENET_MEAN, IMAGENET_STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
HEAD = ["new_head.weight", "new_head.bias"]


def stored_tensors(graph: onnx.GraphProto) -> dict[str, TensorProto]:
    nodes = (node for node in graph.node if node.op_type == "Constant")
    in_nodes = {node.output[0]: a.t for node in nodes for a in node.attribute if a.name == "value"}
    return {tensor.name: tensor for tensor in graph.initializer} | in_nodes


def keep_only(graph: onnx.GraphProto, output: str) -> None:
    """Removes the nodes, weights and inputs that `output` does not need."""
    needed = {output}
    for node in reversed(list(graph.node)):
        if needed.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            needed.update(node.input)
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in needed]:
        graph.initializer.remove(tensor)
    needed -= {tensor.name for tensor in graph.initializer}
    for port in [port for port in graph.input if port.name not in needed]:
        graph.input.remove(port)


def widen_halves(graph: onnx.GraphProto) -> None:
    """The trainer changes only weights of float32."""
    for tensor in stored_tensors(graph).values():
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in (a for node in graph.node if node.op_type == "Cast" for a in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT


def open_batch(graph: onnx.GraphProto) -> None:
    """A model that was exported for one batch size also has that size in its reshapes."""
    batch = graph.input[0].type.tensor_type.shape.dim[0]
    stored, varying = stored_tensors(graph), {graph.input[0].name}
    for node in graph.node:
        if varying.isdisjoint(node.input):
            continue
        varying.update(node.output)
        if node.op_type == "Reshape" and node.input[-1] in stored:
            shape = numpy_helper.to_array(stored[node.input[1]]).copy()
            if shape[0] == batch.dim_value:
                shape[0], node.input[1] = 0, f"{node.output[0]}.shape"  # 0 keeps the input's size.
                del node.attribute[:]  # Or `allowzero` would take it as it stands.
                graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
    batch.dim_param = "batch"


def remove_head(model: onnx.ModelProto) -> bool:
    """Makes the last layer's input the output. Returns whether the model gave probabilities."""
    graph = model.graph
    keep_only(graph, graph.output[0].name)
    layers = [i for i, node in enumerate(graph.node) if node.op_type in ("Gemm", "MatMul", "Conv")]
    if not layers or len(graph.input) != 1:
        sys.exit("expected a classifier with one input, whose last layer is a Gemm, MatMul or Conv")
    has_softmax = any(node.op_type == "Softmax" for node in graph.node[layers[-1] :])
    features = graph.node[layers[-1]].input[0]
    keep_only(graph, features)
    del graph.value_info[:], graph.output[:]
    graph.output.append(helper.make_tensor_value_info(features, TensorProto.FLOAT, None))
    model.ir_version = max(model.ir_version, 4)  # Before that, weights had to be inputs too.
    return has_softmax


def add_head(
    graph: onnx.GraphProto, output: str, shape: tuple[int, ...], class_count: int, has_softmax: bool
) -> None:
    """`shape` is that of the features. If they are a picture's channels, it averages each."""
    steps = (
        ["GlobalAveragePool"] * (len(shape) == 4) + ["Flatten", "Gemm"] + ["Softmax"] * has_softmax
    )
    name = graph.output[0].name
    for op in steps:
        inputs = [name, *HEAD] if op == "Gemm" else [name]
        name = output if op == steps[-1] else f"{output}.{op}"
        graph.node.append(helper.make_node(op, inputs, [name]))
    depth = shape[1] if len(shape) == 4 else int(np.prod(shape[1:]))
    for weight, size in zip(HEAD, [(depth, class_count), (class_count,)], strict=True):
        graph.initializer.append(numpy_helper.from_array(np.zeros(size, np.float32), weight))
    graph.output[0].CopyFrom(
        helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", class_count])
    )


def load_pictures(
    paths: list[Path], port: onnx.ValueInfoProto, arguments: argparse.Namespace
) -> NDArray[np.float32]:
    """Returns them all in the size, the channels and the layout that the model takes."""
    sizes = [dim.dim_value for dim in port.type.tensor_type.shape.dim[1:]]
    if len(sizes) != 3 or not {sizes[0], sizes[2]} & {1, 3}:
        sys.exit(f"expected the input '{port.name}' to be a batch of pictures with 1 or 3 channels")
    is_planar = sizes[0] in (1, 3)
    channels, height, width = sizes if is_planar else (sizes[2], *sizes[:2])
    size = (width or arguments.size[0], height or arguments.size[1])
    mode = "RGB" if channels == 3 else "L"
    pixels = np.stack(
        [np.atleast_3d(Image.open(path).convert(mode).resize(size)) for path in paths]
    )

    mean = np.float32(arguments.mean or (IMAGENET_MEAN if channels == 3 else 0))
    std = np.float32(arguments.std or (IMAGENET_STD if channels == 3 else 255))
    pictures = ((pixels[..., ::-1] if arguments.bgr else pixels) - mean) / std
    return np.ascontiguousarray(pictures.transpose(0, 3, 1, 2) if is_planar else pictures)


def parse_arguments() -> argparse.Namespace:
    def numbers(text: str) -> list[float]:
        return [float(number) for number in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path)
    add("pictures", type=Path)
    add("output", type=Path, help="the new model; its labels go beside it")
    add("--also", nargs="*", default=[], help="more weights, such as 'layer4.*'")
    add(
        "--mean",
        type=numbers,
        help="as for `redpoll run`; the default is ImageNet's, or 0 for grey",
    )
    add("--std", type=numbers, help="likewise; the default is ImageNet's, or 255 for grey")
    add("--bgr", action="store_true", help="the model's channels are blue, green, red")
    add(
        "--size",
        nargs=2,
        type=int,
        default=[224, 224],
        help="the width and height, if they are open",
    )
    add("--learning-rate", type=float, default=1e-3)
    add("--steps", type=int, default=100)
    add("--device", default="auto")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    kinds = Image.registered_extensions()
    paths = [
        path for path in sorted(arguments.pictures.glob("*/*")) if path.suffix.lower() in kinds
    ]
    classes = sorted({path.parent.name for path in paths})
    if len(classes) < 2:
        sys.exit(f"expected two or more subfolders of pictures in {arguments.pictures}")
    labels = np.array([classes.index(path.parent.name) for path in paths])

    model = onnx.load(arguments.model)
    output = model.graph.output[0].name
    has_softmax = remove_head(model)
    widen_halves(model.graph)
    open_batch(model.graph)
    port = model.graph.input[0]
    pictures = load_pictures(paths, port, arguments)
    backbone = redpoll.InferenceSession(model.SerializeToString(), "cpu")
    (features,) = backbone.run(None, {port.name: pictures[:1]})
    add_head(model.graph, output, features.shape, len(classes), has_softmax)

    trainer = redpoll.Trainer(
        model.SerializeToString(),
        arguments.device,
        learning_rate=arguments.learning_rate,
        trained=HEAD + arguments.also,
        freeze_statistics=True,
    )
    random = np.random.default_rng(0)
    for step in range(arguments.steps):
        batch = random.integers(len(paths), size=BATCH)
        loss = trainer.step({port.name: pictures[batch]}, labels[batch])
        print(f"\rstep {step + 1}/{arguments.steps}, loss {loss:.4f}", end="", file=sys.stderr)
    print(file=sys.stderr)
    trainer.save_model(arguments.output)
    arguments.output.with_suffix(".txt").write_text("\n".join(classes) + "\n", "utf-8")


if __name__ == "__main__":
    try:
        main()
    except redpoll.Error as error:
        sys.exit(str(error))
